#!/usr/bin/env bats
# Each limit stops the whole tree under its own name, by cgroup or by watchdog.

load helpers

setup() {
	common_setup
	use_probe
}

# stopped_by LIMIT FLAG VALUE SCRIPT: SCRIPT runs in a child beside a detached bystander, while the
# command itself only waits. The limit must end them all.
stopped_by() {
	run -124 --separate-stderr jail --time 25s "$2" "$3" -c \
		'setsid "$TASK_DIR/probe" sleep 60 & ('"$4"') & exec "$TASK_DIR/probe" sleep 60'
	no_probe_runs
	assert_equal "${stderr_lines[-1]}" "sbxrun: $1 limit of $3 reached; raise it with $2"
	assert_report '.outcome == "limit"' ".limit == \"$1\"" '.exit_code == 124' "${@:5}"
}

@test "the report names the mechanism of each limit" {
	run -0 jail -- true
	assert_report '.enforcement | [.memory, ."cpu-time", .pids] | unique == [$mechanism]' \
		'.enforcement | .cpus == null and ."file-size" == null' \
		'any(.weaker[]; test("watchdog")) == ($mechanism == "watchdog")'
	run -0 jail --memory unlimited --cpu-time unlimited --pids unlimited --file-size 1M -- true
	assert_report '.enforcement | [.memory, ."cpu-time", .pids] | unique == [null]' \
		'.enforcement."file-size" == "rlimit"'
}

@test "the time limit stops a tree that ignores TERM, and not early" {
	stopped_by time --time 1s 'trap "" TERM; sleep 60' '.usage.wall_ms | . >= 1000 and . < 10000'
}

# bats test_tags=host-only
@test "a command that ends within its time is neither stopped nor kept waiting" {
	local began
	began=$(now_ms)
	run -0 jail --time 20s --grace 20s -- sleep 0.8
	assert_between $(($(now_ms) - began)) 800 15000
	assert_report '.usage.wall_ms >= 800' '.limit == null'
}

# The second message from the jail says that the command has started.
# bats test_tags=host-only,plain-build
@test "wall time counts from the command's start, however late sbxrun hears of it" {
	run -0 strace -qq -o "$WORK/trace" -e inject=recvmsg:delay_enter=400ms:when=2 \
		"$SBXRUN" --report "$REPORT" -- sleep 0.5
	grep -q DELAYED "$WORK/trace"
	assert_report '.usage.wall_ms >= 500'
}

# bats test_tags=host-only
@test "wall time is right for a caller whose clock is ahead of the box's" {
	local ahead=(unshare --fork --time --monotonic 86400)
	is_root || ahead+=(--user --map-current-user)
	run -0 in_box -- true
	run -0 "${ahead[@]}" "$SBXRUN" --box b --report "$REPORT" -- true
	assert_report '.usage.wall_ms < 3600000'
}

# bats test_tags=host-only
@test "the time limit stops a tree that has stopped itself" {
	run -124 jail --time 500ms -c 'kill -STOP $$'
	assert_report '.limit == "time"'
}

# bats test_tags=guest-user
@test "four spinners share the CPU time" {
	stopped_by cpu-time --cpu-time "${SLOW}s" "for _ in 1 2 3 4; do ./probe spin $((950 * SLOW)) & done" \
		".usage.cpu_ms / $SLOW | . >= 950 and . < 2000"
}

# bats test_tags=guest-user
@test "the CPU time of children that have ended counts, reaped or not" {
	local limit=1s
	[ "$SBXRUN_TEST_KERNEL" != host ] || limit=500ms
	stopped_by cpu-time --cpu-time "$limit" 'for _ in {1..40}; do ./probe spin 100; done'
	stopped_by cpu-time --cpu-time "$limit" 'for _ in {1..40}; do (./probe spin 100 &) | cat; done'
}

# bats test_tags=host-only
@test "waiting uses no CPU time, and work under the limit is measured" {
	run -0 jail --cpu-time 700ms -c './probe spin 200 & sleep 0.8; wait'
	assert_report '.usage.cpu_ms | . >= 180 and . < 700'
}

@test "a memory hog in a child stops the run" {
	stopped_by memory --memory 32M './probe hog heap 96 60' '.usage.memory_peak_bytes > 24 * 1048576'
	run -0 jail --memory 256M -- ./probe hog heap 96 0
}

# bats test_tags=guest-root
@test "the memory of several processes adds up" {
	stopped_by memory --memory 32M 'for _ in 1 2 3 4; do ./probe hog heap 16 60 & done'
}

@test "files in the private folders count as memory, together" {
	stopped_by memory --memory 32M \
		'for dir in /tmp /var/tmp /dev/shm ~; do head -c 10M /dev/zero >"$dir/fill"; done'
}

# bats test_tags=guest-user
@test "a memfd, a shared mapping and a detached SysV segment count as memory" {
	local kind
	for kind in memfd shared sysv; do
		stopped_by memory --memory 32M "./probe hog $kind 64 60"
	done
}

# bats test_tags=guest-user
@test "shared memory counts though no process has it resident, or shows its descriptors" {
	local kind
	for kind in workers closed pinned undumpable; do
		stopped_by memory --memory 32M "./probe hide $kind 128 60"
	done
	run -0 jail --memory 64M -c \
		'for kind in workers closed pinned undumpable; do ./probe hide "$kind" 8 1 & done; wait'
	assert_lines "$output" held held held held
}

# bats test_tags=host-only
@test "a sparse shared mapping is not charged with what other programs share on the host" {
	start_jail --memory 32M -c "./probe hide sparse 1024 60 & $PAUSE; sleep 0.5"
	local -r job=$PID
	wait_until grep -q held "$WORK/stdout"
	./probe hide workers 128 1
	./probe hide pinned 128 1
	: >go
	finish 0 "$job"
	assert_report '.usage.memory_peak_bytes < 24 * 1048576'
}

# squeeze SECONDS: a script that thrashes for so long, with under 512K of cache.
squeeze() {
	echo "head -c 512K /dev/zero >mapped && sync mapped && ./probe squeeze mapped $1"
}

# bats test_tags=guest-user
@test "a job that thrashes stays within its limit, may finish, and else is told that memory ran out" {
	need_cgroup
	run -0 jail --memory 32M -c "$(squeeze 3)"
	assert_report '.usage.memory_peak_bytes | . > 31 * 1048576 and . <= 32 * 1048576'
	run -124 jail --time 10s --memory 32M -c "$(squeeze 600)"
	assert_contains "$output" "while it thrashed: memory limit of 32M reached; raise it with --memory"
	# The kernel lets a cgroup pass its limit by a few pages for a moment.
	assert_report '.limit == "memory"' '.usage.memory_peak_bytes <= 32 * 1048576 + 262144'
	run -124 in_box --time 10s --memory 32M -c "$(squeeze 600)"
	assert_report '.limit == "memory"'
}

# bats test_tags=guest-user
@test "a job that only fills its cgroup with cache runs out of time, not of memory" {
	need_cgroup
	run -124 jail --time 4s --memory 32M -c 'head -c 48M /dev/zero >big; sleep 60'
	assert_report '.limit == "time"'
}

# Each write needs a page of the probe and a new one, and the kernel evicts the first for the second.
@test "a hog whose own code is not yet cached is stopped for its memory" {
	need_cgroup
	sync probe
	dd if=probe iflag=nocache count=0 status=none
	run -124 jail --time 8s --memory 32M -- ./probe hog memfd 64 60
	# The kernel lets a cgroup pass its limit by a few pages for a moment.
	assert_report '.limit == "memory"' '.usage.memory_peak_bytes <= 32 * 1048576 + 262144'
	run -0 jail --memory 256M -- ./probe hog memfd 64 0
}

# bats test_tags=guest-root
@test "address space, pages that a fork shares and the page cache are not counted" {
	run -0 jail --memory 64M -c './probe reserve 16384 1 & ./probe hog forked 24 1 &
		head -c 80M /dev/zero >big && cat big >/dev/null && wait'
	assert_equal "$output" "reserve ok"
}

@test "forks past the limit stop the run, though the command ignores their failure" {
	stopped_by pids --pids 16 './probe forks 40 60'
	run -0 jail --pids 64 -- ./probe forks 40 0
}

# bats test_tags=guest-root
@test "threads count as pids" {
	stopped_by pids --pids 16 './probe threads 40 60'
}

@test "a failed fork is the pids limit, even if the command then ends at once" {
	need_cgroup
	run -124 jail --pids 16 -- ./probe forks 40 0
	assert_report '.limit == "pids"'
}

# bats test_tags=guest-root
@test "processes that have ended do not count as pids" {
	run -0 jail --pids 8 -c 'for _ in {1..30}; do (:); done'
}

@test "a fork bomb and an endless hog are stopped" {
	need_cgroup
	[ "$SBXRUN_TEST_KERNEL" = guest ] || skip "runs only in the guest"
	stopped_by pids --pids 64 'bomb() { bomb | bomb & }; bomb 2>/dev/null'
	stopped_by memory --memory 32M 'tail /dev/zero'
}

# bats test_tags=host-only
@test "output past the limit stops the run, and exactly the limit is delivered" {
	stopped_by output --max-output 4K 'yes 1234567 | tr "\n" .' '.usage.output_bytes >= 4096'
	assert_equal "${#output}" 4096
}

# bats test_tags=host-only
@test "stdout and stderr share the output limit, which may be used to the last byte" {
	run -0 --separate-stderr jail --max-output 1K -c 'printf %0512d 0; printf %0512d 0 >&2'
	assert_report '.usage.output_bytes == 1024'
	run -124 --separate-stderr jail --max-output 1K -c 'printf %0512d 0; printf %0513d 0 >&2'
	assert_report '.limit == "output"'
}

# bats test_tags=guest-root
@test "a file cannot grow past the file size limit, which the command cannot raise" {
	run -124 jail --file-size 64K -c 'ulimit -f unlimited; exec head -c 1M /dev/zero >big'
	assert_contains "$output" "Operation not permitted" \
		"sbxrun: file-size limit of 64K reached; raise it with --file-size"
	assert_report '.limit == "file-size"'
	assert_equal "$(stat -c %s big)" 65536
	run -0 jail --file-size 64K -c 'head -c 64K /dev/zero >big'
}

# bats test_tags=guest-user
@test "the file size limit ends the run when a child or an orphan dies of it" {
	run -124 jail --file-size 64K -c 'head -c 1M /dev/zero >big; exit'
	assert_report '.limit == "file-size"'
	stopped_by file-size --file-size 64K 'parent=$BASHPID; (self=$BASHPID
		while grep -qx "PPid:.$parent" /proc/$self/status; do sleep 0.02; done
		exec head -c 1M /dev/zero >big) & exit'
}

# bats test_tags=host-only
@test "the file size limit binds neither relayed output nor the report" {
	jail --file-size 16 -- head -c 4K /dev/zero >"$WORK/big"
	assert_equal "$(stat -c %s "$WORK/big")" 4096
	assert_report '.outcome == "exited"'
}

# bats test_tags=host-only
@test "with no file size limit the caller's own is inherited" {
	run -0 bash -c 'ulimit -f 4096; "$SBXRUN" -c "ulimit -f"'
	assert_equal "$output" 4096
}

# bats test_tags=host-only
@test "a limit that is no whole number of K is named in bytes" {
	run -124 jail --max-output 4 -- yes
	assert_contains "$output" "output limit of 4 bytes reached"
	run -124 jail --max-output 1 -- yes
	assert_contains "$output" "output limit of 1 byte reached"
	run -124 jail --max-output 1024 -- yes
	assert_contains "$output" "output limit of 1K reached"
}

# bats test_tags=host-only
@test "a profile's limit is the flag's limit, and --quiet drops only its line" {
	printf '[limits]\ntime = 100ms\n' >"$WORK/short.ini"
	run -124 jail --profile "$WORK/short.ini" -- sleep 20
	assert_equal "$output" "sbxrun: time limit of 100ms reached; raise it with --time"
	run -124 jail --profile "$WORK/short.ini" --quiet -- sleep 20
	assert_equal "$output" ""
	assert_report '.message == "time limit of 100ms reached; raise it with --time"'
	run -0 jail --profile "$WORK/short.ini" --time unlimited -- sleep 0.2
}

@test "--cpus 0.25 gives about a quarter of a core" {
	need_cgroup
	run -0 jail --cpus 0.25 -c './probe spin 400 & ./probe spin 400; wait'
	assert_report '.enforcement.cpus == "cgroup"' '.usage | .cpu_ms / .wall_ms | . > 0.1 and . < 0.33'
}

# bats test_tags=host-only
@test "with no cpu controller --cpus is refused" {
	need_watchdog
	refused "cpu controller" --cpus 0.25
	assert_report '.outcome == "refused"'
	run -0 jail --cpus unlimited -- true
}

# bats test_tags=host-only
@test "--strict refuses the watchdog" {
	need_watchdog
	refused watchdog --strict
	assert_contains "$output" strict
	assert_report '.outcome == "refused"'
}

@test "--strict runs exactly when nothing is weaker" {
	local no_watchdog=(--memory unlimited --cpu-time unlimited --pids unlimited)
	[ "$SBXRUN_TEST_LIMITS" = watchdog ] || no_watchdog=()
	run -0 jail "${no_watchdog[@]}" -- true
	if [ "$(jq '.weaker | length' "$REPORT")" -eq 0 ]; then
		run -0 jail "${no_watchdog[@]}" --strict -- true
	else
		refused "$(jq -r '.weaker[0]' "$REPORT")" "${no_watchdog[@]}" --strict
	fi
}

# bats test_tags=guest-root
@test "at its time limit a job gets TERM and its grace, and the outcome is still the limit" {
	local way
	for way in jail in_box; do
		rm -f tidied
		run -124 "$way" --time $((500 * SLOW))ms --grace 30s \
			-c 'trap "echo done >tidied; exit 0" TERM; sleep 60 & wait'
		assert_report '.limit == "time"'
		assert_file tidied 'done'
	done
}
