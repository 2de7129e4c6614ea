#!/usr/bin/env bats
# Under systemd, a caller with no delegated cgroup gets one as a transient scope.
# bats file_tags=systemd

load helpers
load cgroup

setup() {
	[ "$SBXRUN_TEST_INIT" = systemd ] || skip "needs systemd"
	common_setup
	use_probe
	MANAGER=--user
	! is_root || MANAGER=--system
}

teardown() {
	[ "$SBXRUN_TEST_INIT" != systemd ] || common_teardown
}

no_scope_is_left() {
	[ -z "$(systemctl "$MANAGER" list-units --all --plain --no-legend 'sbxrun-*')" ]
}

@test "with no flags, every limit is enforced by a cgroup" {
	run -0 jail --strict -- true
	assert_report '.enforcement | [.memory, ."cpu-time", .pids] | unique == ["cgroup"]'
}

@test "the jail runs in a transient scope, which is gone afterwards" {
	start_sleeper
	assert_contains "$CGROUP" .scope
	run -1 no_scope_is_left
	kill -TERM "$PID"
	finish 143
	wait_until no_scope_is_left
	[ ! -e "$CGROUP" ]
}

@test "without sbxrun-scope beside it, sbxrun reports the watchdog and names the fix" {
	run -125 "$SBXRUN-scope"
	cp "$SBXRUN" "$WORK/sbxrun"
	SBXRUN=$WORK/sbxrun jail -- true
	assert_report '.enforcement.memory == "watchdog"' 'any(.weaker[]; test("sbxrun-scope.*install it"))'
	SBXRUN=$WORK/sbxrun refused sbxrun-scope --strict
	run "$WORK/sbxrun" doctor
	assert_contains "$output" 'install sbxrun-scope beside sbxrun'
}

@test "a killed supervisor leaves no job and no scope" {
	start_sleeper
	kill -KILL "$PID"
	finish 137
	wait_until no_probe_runs
	wait_until no_scope_is_left
}

@test "memory, pids and the CPU rate are limited in a scope, and no failed unit is left" {
	run -124 jail --memory 32M -c './probe hog heap 96 20 & sleep 20'
	assert_report '.limit == "memory"' '.enforcement.memory == "cgroup"'
	run -124 jail --pids 16 -- ./probe forks 40 20
	assert_report '.limit == "pids"' '.enforcement.pids == "cgroup"'
	run -0 jail --cpus 0.25 -- ./probe spin 600
	assert_report '.enforcement.cpus == "cgroup"' '.usage | .cpu_ms / .wall_ms < 0.35'
	wait_until no_scope_is_left
}

@test "a jail started by a service is held to the service's limits" {
	local service=(systemd-run "$MANAGER" --quiet --wait --pipe --collect --same-dir --setenv=HOME)
	local job=("$SBXRUN" --report "$REPORT" -- ./probe hog heap 96 0)
	run -0 "${service[@]}" "${job[@]}"
	assert_report '.enforcement.memory == "cgroup"'
	run -124 "${service[@]}" --property=MemoryMax=48M "${job[@]}"
	assert_contains "$output" "memory limit of 48M"
}

@test "with no bus the watchdog takes over" {
	use_bus "$WORK/absent"
	run -124 jail --memory 32M -- ./probe hog heap 96 20
	assert_report '.limit == "memory"' '.enforcement.memory == "watchdog"' \
		'any(.weaker[]; test("watchdog"))'
}

@test "with a bus that never answers the watchdog takes over, in bounded time" {
	start "$PROBE" listen "$WORK/bus" >"$WORK/mock"
	wait_until test -s "$WORK/mock"
	use_bus "$WORK/bus"
	run -0 timeout -s KILL 20 "$SBXRUN" --report "$REPORT" -- echo ran
	assert_equal "$output" ran
	assert_report '.enforcement.memory == "watchdog"'
	assert_contains "$(<"$WORK/mock")" connection
}
