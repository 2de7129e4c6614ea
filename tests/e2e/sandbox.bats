#!/usr/bin/env bats
# The boundary by itself: a spec that no policy has made, and the filters of its own processes.
# bats file_tags=host-only

load helpers

spec_jail() {
	"${PROBE%/*}/spec-jail" "$@"
}

@test "a root can be a stack of layers, which the job's changes never reach" {
	mkdir -p top/data bottom/data
	echo top | tee top/data/both >top/data/high
	echo bottom | tee bottom/data/both >bottom/data/low
	run -0 spec_jail 'cat /data/{both,high,low}; echo new >/data/low; rm /data/high; ls /data; cat /data/low' \
		"$TASK/top" "$TASK/bottom"
	assert_lines "$output" top top bottom both low new
	assert_file bottom/data/low bottom
	assert_file top/data/high top
}

@test "a spec that asks for no wall still gets them all" {
	mkdir layer
	run -0 spec_jail "grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f 2
		ls -x /proc/sys/net/ipv4/conf | tr -s ' \t' ' '; test -e '$TASK' || echo unseen" "$TASK/layer"
	assert_lines "$output" 0000000000000000 1 2 "all default lo" unseen
}

@test "a symlink in a layer does not lead init to make files on the host" {
	mkdir layer outside
	ln -s "$TASK/outside" layer/dev
	run -125 spec_jail true "$TASK/layer"
	assert_contains "$output" "cannot make a place for /dev"
	assert_equal "$(ls -A outside)" ""

	rm layer/dev
	mkdir layer/dev
	spec_jail true "$TASK/layer"
}

# The monitor answers a denied call only once it is under its filter, so the script waits for one.
@test "init and every monitor run under a filter" {
	local -r show='./probe call mount >/dev/null; cd /proc; grep -h ^Seccomp: 1/status $PPID/status | xargs'
	use_probe
	run -0 jail -c "$show"
	assert_equal "$output" "Seccomp: 2 Seccomp: 2"
	run -0 in_box -c "$show; grep -h ^Seccomp_filters: 1/status \$PPID/status | cut -f 2 | xargs"
	local -ri outer=$(sed -n 's/^Seccomp_filters:\s*//p' /proc/self/status)
	assert_lines "$output" "Seccomp: 2 Seccomp: 2" "$((outer + 1)) $((outer + 2))"
}

@test "a flow that loses a command's jail after another has run is failed, not refused" {
	# strace counts for each process, and only the interpreter makes three.
	run -125 strace -fqq -o "$WORK/trace" -e trace=clone3 -e inject=clone3:error=ENOSPC:when=3 \
		"$SBXRUN" --report "$REPORT" --profile flow -c 'touch first; touch second; touch third'
	[ -e first ]
	[ ! -e third ]
	assert_report '.outcome == "failed"'
}
