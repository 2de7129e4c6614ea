#!/usr/bin/env bats
# Where a jail's cgroup is made, what it is set to, and that none is left.

load helpers
load cgroup

setup() {
	common_setup
	use_probe
	DELEGATED=$SBXRUN_TEST_CGROUP
}

teardown() {
	common_teardown
	[ -z "${OWN:-}" ] || wait_until rmdir "$OWN"
}

need_delegated() {
	[ -n "$DELEGATED" ] || skip "needs a delegated cgroup"
}

# Makes $OWN, a cgroup of the test's in the delegated one.
make_own_cgroup() {
	echo "+memory +pids +cpu" >"$DELEGATED/cgroup.subtree_control"
	mkdir "$DELEGATED/own"
	OWN=$DELEGATED/own
}

from_own_cgroup() {
	bash -c 'echo $$ >"$1/cgroup.procs" && exec "${@:2}"' - "$OWN" "$SBXRUN" --report "$REPORT" "$@"
}

@test "a jail's cgroup carries its limits, allows no swap, and is gone afterwards" {
	need_cgroup
	start_sleeper --memory 64M --cpus 0.5
	assert_file "$CGROUP/memory.max" 67108864
	assert_file "$CGROUP/memory.swap.max" 0
	assert_file "$CGROUP/memory.oom.group" 1
	local quota period
	read -r quota period <"$CGROUP/cpu.max"
	assert_equal $((quota * 2)) "$period"
	kill -TERM "$PID"
	finish 143
	[ ! -e "$CGROUP" ]
}

@test "--cgroup and SBXRUN_CGROUP put the jail in the delegated folder" {
	need_delegated
	start_sleeper --cgroup "$DELEGATED"
	assert_equal "${CGROUP%/*}" "$DELEGATED"
	kill -TERM "$PID"
	finish 143
	SBXRUN_CGROUP=$DELEGATED start_sleeper
	assert_equal "${CGROUP%/*}" "$DELEGATED"
}

@test "no cgroup is left after any ending" {
	need_delegated
	export SBXRUN_CGROUP=$DELEGATED
	run -0 jail -c 'setsid ./probe sleep 60 &'
	run -124 jail --memory 16M -- ./probe hog heap 64 20
	run -124 jail --pids 8 -- ./probe forks 20 20
	run -127 jail --no-shell -- no-such-program
	run -125 jail --ro missing -- true
	assert_equal "$(find "$DELEGATED" -mindepth 1 -type d)" ""
}

@test "a --cgroup that cannot be used is an error, never a fallback" {
	refused "$WORK/missing" --cgroup "$WORK/missing"
	mkdir "$WORK/plain"
	refused cgroup --cgroup "$WORK/plain"
	SBXRUN_CGROUP=$WORK/plain refused "$WORK/plain"
	assert_equal "$(ls -A "$WORK/plain")" ""
	run -0 jail -- true
}

@test "a populated cgroup never has controllers turned on" {
	need_delegated
	make_own_cgroup
	run -0 from_own_cgroup -- true
	assert_file "$OWN/cgroup.subtree_control" ""
	run -125 from_own_cgroup --cgroup "$OWN" -- true
	assert_contains "$output" "$OWN"
	assert_file "$OWN/cgroup.subtree_control" ""
	assert_file "$OWN/cgroup.type" domain
}

@test "a jail beside its caller's cgroup is held to the caller's limits" {
	need_delegated
	make_own_cgroup
	run -0 from_own_cgroup --cgroup "$DELEGATED" -c './probe hog heap 64 0; ./probe forks 40 0'

	echo 32M >"$OWN/memory.max"
	echo 20 >"$OWN/pids.max"
	echo "25000 100000" >"$OWN/cpu.max"
	run -124 from_own_cgroup --cgroup "$DELEGATED" --memory unlimited -- ./probe hog heap 64 0
	assert_contains "$output" "memory limit of 32M"
	run -124 from_own_cgroup -- ./probe forks 40 0
	assert_contains "$output" "pids limit of 20"
	run -0 from_own_cgroup -- ./probe spin 400
	assert_report '.usage | .cpu_ms / .wall_ms < 0.4'
}

@test "the next run sweeps a killed supervisor's cgroup, and spares live and foreign ones" {
	need_delegated
	export SBXRUN_CGROUP=$DELEGATED
	make_own_cgroup
	start_jail -c "$PAUSE"
	local live=$PID
	wait_for_file ready
	start_sleeper
	kill -KILL "$PID"
	finish 137
	wait_until grep -q "populated 0" "$CGROUP/cgroup.events"

	run -0 jail -- true
	[ ! -e "$CGROUP" ]
	[ -d "$OWN" ]
	: >go
	finish 0 "$live"
}

@test "a CPU rate is where programs look for it" {
	need_cgroup
	run -0 jail --cpus 0.5 -c 'cat /sys/fs/cgroup/cpu.max; nproc; echo "$GOMAXPROCS"'
	assert_lines "$output" "50000 100000" 1 1
}
