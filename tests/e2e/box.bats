#!/usr/bin/env bats
# Boxes: state between calls, limits over all of them, and rights that only shrink.

load helpers

setup() {
	common_setup
	use_probe
}

start_server() {
	in_box -c '"$TASK_DIR/probe" listen 8000 & until ./probe connect 8000; do sleep 0.05; done' \
		>/dev/null
}

server_answers() {
	run -0 in_box -- ./probe connect 8000
}

@test "/tmp, home and a server last between calls, and each call starts in the task dir" {
	start_server
	in_box -c 'echo kept >/tmp/file; echo too >~/file; cd /tmp; export GONE=1'
	run -0 in_box -c 'cat /tmp/file ~/file; pwd; echo "${GONE-unset}"'
	assert_lines "$output" kept too "$TASK" unset
	assert_report '.box == "b"' '.enforcement.memory == $mechanism'
	# The server prints a line for each connection, long after its own call's reader has gone.
	server_answers
	server_answers
	run -1 jail -- ./probe connect 8000
	run -1 jail --box other -- cat /tmp/file

	"$SBXRUN" box stop b
	no_probe_runs
	run -1 in_box -- cat /tmp/file
}

# bats test_tags=guest-user
@test "the home lasts across stops, is the box's own, and counts against the disk limit" {
	echo host >"$HOME/file"
	in_box --disk 8M -c 'test ! -e ~/file; mkdir ~/.config; echo box >~/file'
	"$SBXRUN" box stop b
	run -0 in_box -c 'cat ~/file; stat -c %a ~; mv ~/.config ~/config'
	assert_lines "$output" box 700
	assert_file "$HOME/file" host
	run -1 jail --box other -c 'cat ~/file'
	run -124 in_box -c 'head -c 64M /dev/zero >~/large; sleep 20'
	assert_report '.limit == "disk"'
	run -0 in_box -c 'rm ~/large'
}

# bats test_tags=host-only
@test "a symlink that a job leaves in its home does not lead a start to the host's files" {
	mkdir -p "$HOME/data/set" "$WORK/bait"
	echo granted >"$HOME/data/set/file"
	in_box --ro "$HOME/data/set" -c 'mv ~/data ~/moved && ln -s "$1" ~/data' -- "$WORK/bait"
	"$SBXRUN" box stop b
	run -0 in_box -c 'cat ~/data/set/file; readlink ~/data.sbxrun-aside'
	assert_lines "$output" granted "$WORK/bait"
	assert_equal "$(ls -A "$WORK/bait")" ""
}

@test "a call that hits its time or output ends alone, with all that it started" {
	start_server
	# On a busy machine a short call may end before it has started anything.
	local time
	for time in 300ms 2s 10s; do
		run -124 in_box --time "$time" -c \
			'setsid sh -c ": >started; exec $TASK_DIR/probe sleep 60" & sleep 60'
		[ ! -e started ] || break
	done
	assert_report '.limit == "time"' '.leftovers_killed >= 1'
	assert_equal "$(probe_pids | wc -l)" 1
	run -124 in_box --max-output 1K -- yes
	assert_report '.limit == "output"' '.usage.output_bytes == 1024'
	server_answers
	assert_equal "$(box_field '.policy | ."limits.time".value, ."limits.output".value' | xargs)" "10m 256M"
}

# bats test_tags=guest-root
@test "statuses, stdin, arguments, denials and hints are those of a lone run" {
	local case lone
	echo $'one\ntwo' >"$WORK/input"
	mkdir -p "$HOME/bin"
	cp probe "$HOME/bin/tool"
	for case in '7 exit 7' '137 kill -9 $$' '0 cat /dev/stdin' '1 ./probe call mount; false' '127 tool' \
		'0 echo out; echo err >&2; umask; printf "<%s>" "$@"; ls /proc/self/fd'; do
		PATH=$PATH:$HOME/bin run "-${case%% *}" jail -c "${case#* }" -- 'a b' '' <"$WORK/input"
		lone="$status $output $(jq -c 'del(.usage, .box)' "$REPORT")"
		PATH=$PATH:$HOME/bin run "-${case%% *}" in_box -c "${case#* }" -- 'a b' '' <"$WORK/input"
		assert_equal "$status $output $(jq -c 'del(.usage, .box)' "$REPORT")" \
			"${lone//grant it with/"a box's rights cannot grow, so make a new one with"}"
	done
	run -0 bash -c '{ "$SBXRUN" --box b -c "read -r line"; cat; } <"$1"' - "$WORK/input"
	assert_equal "$output" two
}

# bats test_tags=host-only
@test "each call brings its own kept variables, umask and long arguments" {
	KEPT=first in_box --env KEPT -- true
	KEPT=second run -0 in_box -- printenv KEPT
	assert_equal "$output" second
	run -1 in_box -- printenv KEPT
	umask 077
	run -0 in_box -c 'umask; echo ${#1} $#' -- "$(printf %100000s '')" "$(printf %100000s '')" x
	assert_lines "$output" 0077 "100000 3"
}

# bats test_tags=guest-root
@test "TERM and INT cancel one call, and a killed caller takes only its own call along" {
	local signal
	start_server
	for signal in TERM:143 INT:130 KILL:137; do
		rm -f ready
		start_jail --box b -c ': >ready; exec "$TASK_DIR/probe" sleep 60'
		wait_for_file ready
		kill "-${signal%:*}" "$PID"
		finish "${signal#*:}"
		[ "$signal" = KILL:137 ] || assert_report '.outcome == "cancelled"'
		wait_until bash -c '! pgrep -f "^$0/probe sleep"' "$TASK"
	done
	server_answers
}

# bats test_tags=guest-root
@test "calls overlap, and stopping the box cancels those that run" {
	start_jail --box b -c ': >ready; sleep 60'
	wait_for_file ready
	"$SBXRUN" --box b -- true
	"$SBXRUN" box stop b
	finish 143
	assert_report '.outcome == "cancelled"' '.message == "the box was stopped"'
}

# bats test_tags=guest-root
@test "of 50 parallel calls under --calls 10, exactly 10 run" {
	local pids=() pid status limited=0
	for _ in {1..50}; do
		"$SBXRUN" --box b --calls 10 --quiet -c 'echo ran >>tally' 3>&- &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid" && status=0 || status=$?
		limited=$((limited + (status == 124)))
	done
	assert_equal "$(wc -l <tally) $limited $(box_field .usage.calls)" "10 40 10"
	"$SBXRUN" box stop b
	run -124 in_box -- true
	assert_report '.limit == "calls"'
}

# bats test_tags=guest-user
@test "total time and CPU time add up over calls and restarts" {
	in_box --total-time $((2 * SLOW))s -- sleep "$SLOW"
	"$SBXRUN" box stop b
	run -124 in_box -- sleep 60
	assert_report '.limit == "total-time"' ".usage.wall_ms < 750 * $SLOW + 1000"
	run -124 in_box -- true

	jail --box c --cpu-time $((1500 * SLOW))ms -- ./probe spin $((900 * SLOW))
	"$SBXRUN" box stop c
	run -124 jail --box c -- ./probe spin $((900 * SLOW))
	assert_report '.limit == "cpu-time"'
	run -124 jail --box c -- true

	run -124 jail --total-time 200ms -- sleep 20
	assert_report '.limit == "total-time"'
}

@test "memory is counted for the whole box, which stops and starts afresh" {
	in_box --memory 64M -c '"$TASK_DIR/probe" hog heap 40 60 &
		until awk "/^VmRSS/ { exit \$2 < 40 * 1024 }" /proc/$!/status; do sleep 0.02; done'
	run -124 in_box -- ./probe hog heap 40 20
	assert_report '.limit == "memory"'
	no_probe_runs
	in_box -- ./probe hog heap 40 0
}

# bats test_tags=guest-root
@test "an idle box stops its processes and keeps its record" {
	# A box is not idle while a call runs, however long that takes.
	in_box --set box.idle=300ms -c '"$TASK_DIR/probe" sleep 60 & sleep 0.6'
	wait_until no_probe_runs
	wait_until bash -c '"$SBXRUN" box list | grep -q "^b  *stopped"'
	in_box -- true
	assert_equal "$(box_field .usage.calls)" 2
}

# bats test_tags=host-only
@test "a wider call is refused by the key's name, and leaves the box as it was" {
	local flags before
	mkdir "$WORK/shelf" sub
	touch secret
	in_box --hide secret --memory 1G --calls 50 --audit "$WORK/log" -- true
	start_server
	before=$(cksum "$BOXES"/b/{policy,ledger.json} | cut -d' ' -f1 | head -1)$(box_field .usage.calls)
	for flags in "fs.ro --ro $WORK/shelf" 'limits.memory --memory unlimited' \
		'limits.time --time 11m' 'fs.hide --set fs.hide=none' 'limits.calls --calls 51' \
		'env.keep --env HOME' 'audit.log --set audit.log=none' "dir --dir $WORK/shelf" \
		'fs.hide --profile locked' 'syscalls.allow --set syscalls.allow=mount'; do
		# shellcheck disable=SC2086
		refused "${flags%% *}" --box b ${flags#* }
	done
	refused missing --box b --hide missing
	assert_equal "$(cksum <"$BOXES/b/policy" | cut -d' ' -f1)$(box_field .usage.calls)" "$before"
	server_answers
}

# bats test_tags=guest-root
@test "a narrower call binds the box for good, restarts it, and keeps the counters" {
	echo secret >secret
	in_box --calls 9 -- cat secret
	start_server
	run -0 in_box --hide secret --calls 5 -- cat secret
	assert_equal "$output" ""
	no_probe_runs
	"$SBXRUN" box stop b
	run -0 in_box -- cat secret
	assert_equal "$output" ""
	assert_equal "$(box_field .usage.calls)" 4
	in_box -- true
	run -124 in_box -- true
}

# bats test_tags=host-only
@test "a narrower policy that cannot start does not become the box's" {
	need_watchdog
	in_box -- touch /tmp/kept
	refused "cpu controller" --box b --cpus 1
	in_box -- rm /tmp/kept
	run ! grep -q '"narrow"' "$BOXES/b/audit.log"
	refused "cpu controller" --box new --cpus 1
	assert_equal "$(ls -A "$BOXES")" b
}

# bats test_tags=host-only
@test "a locked box refuses a narrower policy too, but not a shorter call" {
	in_box --set box.locked=yes -- true
	refused "box.locked forbids the change to fs.task" --box b --task read
	refused box.locked --box b --set box.locked=no
	in_box --time 1m -- touch file
}

# bats test_tags=guest-user
@test "a killed supervisor loses no counted use, and the next call recovers" {
	in_box -- sleep 0.3
	start_jail --box b -c ': >ready; exec "$TASK_DIR/probe" sleep 60'
	wait_for_file ready
	sleep 0.5
	kill -KILL "$(daemon_pid)"
	finish 125
	assert_report '.outcome == "failed"' '.message | test("supervisor was killed")'
	wait_until no_probe_runs
	assert_equal "$(box_field '.usage | .calls == 2 and .total_time_ms >= 800')" true
	in_box -- true
}

# bats test_tags=guest-user
@test "killed at any moment, a caller or a supervisor leaves a box that counts every call that ran" {
	local round rounds=30 step=1
	[ "$SBXRUN_TEST_KERNEL" = host ] || rounds=6 step=100
	RANDOM=1
	for ((round = 0; round < rounds; round++)); do
		start "$SBXRUN" --box b --task review -c 'echo ran >>tally; echo ran' >>"$WORK/ran" 2>/dev/null
		sleep "$((RANDOM % 25 * step))e-3"
		# shellcheck disable=SC2046
		kill -KILL "$PID" $( ((round % 2)) || daemon_pid) 2>/dev/null || true
		wait "$PID" || true
	done
	run -0 in_box --task review -c 'echo ran >>tally; wc -l <tally'
	(($(wc -l <"$WORK/ran") < output))
	(($(box_field .usage.calls) >= output))
	[ ! -e tally ]
}

# bats test_tags=host-only
@test "a job that stops or kills its monitor gets neither more time nor a success" {
	run -124 in_box --time 500ms -c 'kill -STOP $PPID; exec "$TASK_DIR/probe" sleep 60'
	no_probe_runs
	run -125 in_box -c 'kill -KILL $PPID'
	assert_contains "$output" "killed the call's monitor"
	in_box -- true
}

@test "a call starts with the signals, walls and descriptors of a lone run" {
	local expected
	local -r look='umask; grep -E "^(Sig(Pnd|Blk|Ign)|ShdPnd|Seccomp|NoNewPrivs|CapEff):" /proc/self/status
		./probe call mount; ls /proc/self/fd'
	in_box -- true
	umask 027
	expected=$(jail -c "$look" 2>&1)
	run -0 in_box -c "$look"
	assert_equal "$output" "$expected"
	assert_report '[.denials[].what] == ["mount"]'
}

# A daemon's lock covers as many bytes as its protocol's version, or the whole file if it has none.
# bats test_tags=host-only
@test "a box that another release is running is left as it is, until it is stopped" {
	local other
	in_box --task review -c 'echo held >file'
	for other in '0:an earlier' '99:a later'; do
		"$SBXRUN" box stop b
		rm -f "$WORK/locked"
		start python3 -c 'if True:
			import fcntl, sys, time
			alive = open(sys.argv[1], "w")
			fcntl.lockf(alive, fcntl.LOCK_EX, int(sys.argv[2]))
			open(sys.argv[3], "w").close()
			time.sleep(600)' "$BOXES/b/alive" "${other%:*}" "$WORK/locked"
		wait_for_file "$WORK/locked"
		run -125 in_box -- touch ran
		assert_contains "$output" "running under ${other#*:} release" "sbxrun box stop b"
		assert_report '.outcome == "refused"'
		run -125 in_box --memory 1G -- touch ran
		assert_contains "$output" "running under ${other#*:} release"
		run ! has_ended "$PID"

		"$SBXRUN" box stop b
		finish 143
		run -0 in_box -c 'cat file; ! test -e ran'
		assert_equal "$output" held
	done
}

# bats test_tags=host-only
@test "a caller whose verdict cannot be sent is not left waiting for it" {
	local daemon
	in_box -- true
	daemon=$(daemon_pid)
	# The first two messages order a monitor and admit the call.
	start strace -qq -o "$WORK/trace" -e inject=sendmsg:error=ENOBUFS:when=3 -p "$daemon"
	wait_until grep -q '^TracerPid:.[1-9]' "/proc/$daemon/status"
	run -125 timeout -s KILL "$PATIENCE" "$SBXRUN" --box b -- touch ran
	assert_contains "$output" "could not send its verdict"
	grep -q 'ENOBUFS.*INJECTED' "$WORK/trace"
	[ -e ran ]
	in_box -- true
}

@test "a job that outlives its call has all of the box's pids" {
	in_box --pids 20 -c '{ sleep 0.5; for i in {1..18}; do "$TASK_DIR/probe" sleep 60 & done; : >full; wait; } &'
	wait_for_file full
	sleep 1
	assert_equal "$(box_field .state) $(probe_pids | wc -l)" "running 18"
	probe_pids | xargs kill
	wait_until no_probe_runs
	in_box -- true
}

# bats test_tags=host-only
@test "a damaged or newer state folder is an error, and is left as it is" {
	local damage before
	in_box -- true
	"$SBXRUN" box stop b
	cp -a "$BOXES/b" "$WORK/sound"
	for damage in 'newer:echo {\"version\": 3} >box.json' 'damaged:echo >box.json' \
		'cut short:truncate -s 200 policy' 'damaged:: >ledger.json' 'ledger.json:rm ledger.json' \
		'newer:sed -i s/^fs.task/fs.later/ policy'; do
		(cd "$BOXES/b" && eval "${damage#*:}")
		before=$(find "$BOXES/b" -type f -exec cksum {} + | sort)
		refused "${damage%%:*}" --box b
		run -125 "$SBXRUN" box rm b
		run -0 "$SBXRUN" box list
		assert_contains "$output" unusable
		assert_equal "$(find "$BOXES/b" -type f -exec cksum {} + | sort)" "$before"
		"$SBXRUN" box rm --force b
		cp -a "$WORK/sound" "$BOXES/b"
	done
	in_box -- true
}

# bats test_tags=host-only
@test "a bad name, verb or option is refused" {
	local name
	for name in .. a/b .hidden -x a..b a.lock 'a b' $'a\e[0m' "$(printf 'a%.0s' {1..65})"; do
		refused "cannot be a box's name" "--box=$name"
	done
	[ ! -e "$BOXES" ]
	run -125 "$SBXRUN" box show missing
	assert_contains "$output" "there is no box missing"
	run -125 "$SBXRUN" box frob
	run -125 "$SBXRUN" box stop
	run -125 "$SBXRUN" box list --memory 1G
	jail --box A-1.b_c -- true
}

# bats test_tags=host-only
@test "list, show, stop and rm tell the state, also as JSON" {
	run -0 "$SBXRUN" box list --json
	assert_equal "$(jq -c .boxes <<<"$output")" "[]"
	in_box --calls 7 -- true
	assert_equal "$(stat -c %a "$BOXES/b")" 700
	run -0 "$SBXRUN" box show b
	assert_contains "$output" running "1 of 7" "$TASK"
	run -0 "$SBXRUN" explain --box b
	assert_contains "$output" "limits.calls     = 7"
	assert_equal "$("$SBXRUN" box stop b --json | jq .stopped)" true
	assert_equal "$("$SBXRUN" box list --json | jq -r '.boxes[] | .name + " " + .state')" "b stopped"
	assert_equal "$("$SBXRUN" box rm --json b | jq .removed)" true
	assert_equal "$(ls -A "$BOXES")" ""
}

# bats test_tags=host-only
@test "no grant shows a jail the state of any box" {
	in_box -- true
	mkdir -p "$HOME/.config/sbxrun/profiles"
	run -0 jail --rw "$HOME" -- ./probe read "$BOXES/b/policy"
	assert_equal "$output" ENOENT
	[ -s "$BOXES/b/policy" ]
	run -0 jail --rw "$HOME" -c 'mv ~/.local ~/moved 2>/dev/null || echo pinned; touch ~/file'
	assert_equal "$output" pinned
	refused "sbxrun's own state" --ro "$BOXES/b"
}

# bats test_tags=systemd
@test "under systemd a box gets a scope, and holds its memory there" {
	in_box --memory 64M -- true
	assert_report '.enforcement.memory == "cgroup"'
	run -124 in_box -- ./probe hog heap 100 20
	assert_report '.limit == "memory"'
}

# bats test_tags=host-only
@test "a repository or an optional hidden file that appears later is guarded from the next call" {
	in_box --hide '?.env' -- true
	echo secret >.env
	git init -q .
	run -0 in_box -c './probe read .env; ./probe write .git/hooks/pre-commit'
	assert_lines "$output" "" ok
	[ ! -e .git/hooks/pre-commit ]
}

# bats test_tags=host-only
@test "a box does not follow a symlink that has taken the place of its task dir" {
	mkdir sub "$WORK/private"
	in_box --dir sub -- true
	"$SBXRUN" box stop b
	rmdir sub
	ln -s "$WORK/private" sub
	refused "is a symlink" --box b --dir "$TASK/sub"
}

# bats test_tags=host-only
@test "a caller that is killed while it narrows a box leaves no wider jail running" {
	local round
	for round in {1..15}; do
		in_box -- true
		start "$SBXRUN" --box b --task read -- true 2>/dev/null
		sleep "$((round * 3))e-3"
		kill -KILL "$PID" 2>/dev/null || true
		in_box -- true
		run -1 in_box --task read -- touch file
		"$SBXRUN" box rm b
	done
}
