#!/usr/bin/env bats
# Under systemd, a caller with no delegated cgroup gets one as a transient scope.
# bats file_tags=systemd

load helpers
load cgroup

setup() {
	[ "$SBXRUN_TEST_INIT" = systemd ] || skip "needs systemd"
	common_setup
	use_probe
	# DESKTOP starts a program where its runs can share a scope. Root's always can.
	MANAGER=--user DESKTOP=(systemd-run --user --quiet --scope)
	! is_root || MANAGER=--system DESKTOP=()
	stop_shared_scopes
}

teardown() {
	[ "$SBXRUN_TEST_INIT" = systemd ] || return 0
	common_teardown
	stop_shared_scopes
}

no_scope_is_left() {
	[ -z "$(systemctl "$MANAGER" list-units --all --plain --no-legend 'sbxrun-*')" ]
}

# The scope of a caller that cannot share it goes with its run. Root's has to be stopped.
scope_goes() {
	! is_root || stop_shared_scopes
	wait_until no_scope_is_left
}

# Makes a run from a desktop, and prints the scopes that there are then.
scope_of_run() {
	"${DESKTOP[@]}" "$SBXRUN" --strict -- true
	find /sys/fs/cgroup -type d -name 'sbxrun-*.scope'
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
	scope_goes
	[ ! -e "$CGROUP" ]
}

@test "runs from a desktop share a scope, with limits of their own, and it goes once it is idle" {
	local scope
	scope=$(scope_of_run)
	[ -d "$scope" ]
	# This run can reach no systemd.
	run -124 "${DESKTOP[@]}" env DBUS_{SESSION,SYSTEM}_BUS_ADDRESS="unix:path=$WORK/absent" \
		"$SBXRUN" --report "$REPORT" --memory 32M -- ./probe hog heap 96 20
	assert_report '.limit == "memory"' '.enforcement.memory == "cgroup"'
	assert_equal "$(scope_of_run)" "$scope"
	# Each run removes the cgroups of those that have ended.
	assert_equal "$(find "$scope" -mindepth 1 -type d -name 'sbxrun-*' | wc -l)" 1
	PATIENCE=90 wait_until no_scope_is_left
}

@test "a shared scope outlives the run that made it, and is closed to new runs once it is to stop" {
	local scope holder
	start setsid "${DESKTOP[@]}" "$SBXRUN" --strict -- "$TASK/probe" sleep 60
	find_cgroup
	local -r maker=$PID
	scope=${CGROUP%/*} holder=$(<"${CGROUP%/*}/keeper/cgroup.procs")
	start "${DESKTOP[@]}" "$SBXRUN" --report "$REPORT" -c "$PAUSE"
	local -r other=$PID
	wait_for_file ready
	kill -KILL -- "-$maker"
	finish 137 "$maker"
	wait_until no_probe_runs
	assert_equal "$(scope_of_run)" "$scope"

	kill -TERM "$holder"
	wait_until flock -n 9 9>>"$scope/keeper/cgroup.kill"
	# Only their owner can take the two locks.
	assert_equal "$(stat -c %a "$scope"{,/keeper}/cgroup.kill | xargs)" "200 200"
	assert_equal "$(scope_of_run | wc -l)" 2
	run ! has_ended "$holder"
	: >go
	finish 0 "$other"
	assert_report '.enforcement.memory == "cgroup"'
	wait_until test ! -e "$scope"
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

@test "an sbxrun-scope of another release is not used" {
	cp "$SBXRUN" "$WORK/sbxrun"
	printf '#!/bin/bash\nexec %q "$@"\n' "$SBXRUN-scope" >"$WORK/sbxrun-scope"
	chmod +x "$WORK/sbxrun-scope"
	SBXRUN=$WORK/sbxrun jail --strict -- true
	scope_goes
	printf '#!/bin/bash\nexec %q 0.0.0 "${@:2}"\n' "$SBXRUN-scope" >"$WORK/sbxrun-scope"
	SBXRUN=$WORK/sbxrun jail -- true
	assert_report '.enforcement.memory == "watchdog"' 'any(.weaker[]; test("install both again"))'
	run "$WORK/sbxrun" doctor
	assert_contains "$output" 'install sbxrun-scope beside sbxrun'
}

@test "sbxrun-scope loads no library that a job wrote" {
	jail -c 'echo junk >libsystemd.so.0'
	scope_goes
	LD_LIBRARY_PATH=$TASK run ! /usr/bin/dbus-daemon --version
	LD_LIBRARY_PATH=$TASK jail --strict -- true
}

@test "a killed supervisor leaves no job and no scope" {
	start_sleeper
	kill -KILL "$PID"
	finish 137
	wait_until no_probe_runs
	scope_goes
}

# Sets $SLICE to where systemd puts the caller's scopes, and $DEAD to the pid of an ended sbxrun.
find_slice() {
	start_sleeper
	SLICE=${CGROUP%/sbxrun-*.scope*} DEAD=$PID
	kill -TERM "$PID"
	finish 143
	scope_goes
}

# make_scope NAME PID
make_scope() {
	busctl "$MANAGER" --quiet call org.freedesktop.systemd1 /org/freedesktop/systemd1 \
		org.freedesktop.systemd1.Manager StartTransientUnit 'ssa(sv)a(sa(sv))' "$1" fail 2 \
		PIDs au 1 "$2" CollectMode s inactive-or-failed 0
	wait_until systemctl "$MANAGER" --quiet is-active "$1"
}

@test "the next run removes a killed run's scope that systemd has forgotten" {
	find_slice
	mkdir -p "$SLICE/sbxrun-$DEAD-1.scope/keeper" "$SLICE/sbxrun-$$-1.scope" \
		"$SLICE/sbxrun-$DEAD-backup.scope"
	jail --strict -- true
	[ ! -e "$SLICE/sbxrun-$DEAD-1.scope" ]
	# This one's supervisor lives, so it may be about to be entered.
	rmdir "$SLICE/sbxrun-$$-1.scope"
	# And sbxrun gives no such name.
	rmdir "$SLICE/sbxrun-$DEAD-backup.scope"
}

@test "the next run stops a killed run's scope that no process ever entered" {
	find_slice
	start bash -c 'sleep 60 & echo $! >child; exec sleep 60'
	wait_until test -s child
	wait_until grep -qx sleep "/proc/$PID/comm"
	kill -KILL "$(<child)"
	wait_until has_state "$(<child)" Z
	make_scope "sbxrun-$DEAD-1.scope" "$(<child)"
	grep -qx 'populated 0' "$SLICE/sbxrun-$DEAD-1.scope/cgroup.events"
	jail --strict -- true
	[ ! -e "$SLICE/sbxrun-$DEAD-1.scope" ]
	scope_goes
}

@test "a scope with a process in it is left alone, whatever its name says" {
	find_slice
	start sleep 60
	make_scope "sbxrun-$DEAD-1.scope" "$PID"
	jail --strict -- true
	systemctl "$MANAGER" --quiet is-active "sbxrun-$DEAD-1.scope"
	kill -USR1 "$PID"
	finish 138
	scope_goes
}

@test "memory, pids and the CPU rate are limited in a scope, and no failed unit is left" {
	run -124 jail --memory 32M -c './probe hog heap 96 20 & sleep 20'
	assert_report '.limit == "memory"' '.enforcement.memory == "cgroup"'
	run -124 jail --pids 16 -- ./probe forks 40 20
	assert_report '.limit == "pids"' '.enforcement.pids == "cgroup"'
	run -0 jail --cpus 0.25 -- ./probe spin 600
	assert_report '.enforcement.cpus == "cgroup"' '.usage | .cpu_ms / .wall_ms < 0.35'
	scope_goes
}

@test "a jail started by a service is held to the service's limits" {
	local service=(systemd-run "$MANAGER" --quiet --wait --pipe --collect --same-dir --setenv=HOME)
	local job=("$SBXRUN" --report "$REPORT" -- ./probe hog heap 96 0)
	run -0 "${service[@]}" "${job[@]}"
	assert_report '.enforcement.memory == "cgroup"'
	run -124 "${service[@]}" --property=MemoryMax=48M "${job[@]}"
	assert_contains "$output" "memory limit of 48M"
}

@test "systemd is not given the pids of another pid namespace" {
	local apart=(unshare --mount --fork)
	is_root || apart+=(--map-current-user)
	"${apart[@]}" "$SBXRUN" --report "$REPORT" -- true
	assert_report '.enforcement.memory == "cgroup"'
	scope_goes
	"${apart[@]}" --pid --mount-proc "$SBXRUN" --report "$REPORT" -- true
	assert_report '.enforcement.memory == "watchdog"' \
		'any(.weaker[]; test("systemd is outside this pid namespace"))'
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

manager_has_stopped() {
	! systemctl --quiet is-active "user@$(id -u tester).service"
}

# Last, since it stops the ordinary user's manager.
@test "a logout ends no job that was started outside the login" {
	need_root
	local dir=/home/tester/job
	local apart=(env -C "$dir" /guest/bin/as-user)
	local login=(systemd-run --quiet --collect --uid=tester --property=PAMName=login
		--working-directory="$dir")
	install -d -o tester "$dir"
	REPORT=/home/tester/report.json
	"${login[@]}" --unit=login sleep 600
	wait_until compgen -G '/run/systemd/sessions/*'
	"${apart[@]}" "$SBXRUN" --strict -- true
	loginctl disable-linger tester
	"${login[@]}" --wait "$SBXRUN" --strict -- true
	run -0 "${apart[@]}" "$SBXRUN" doctor
	assert_contains "$output" "a logout would stop" "loginctl enable-linger"

	start "${apart[@]}" systemd-run --user --quiet --scope sleep 600
	local control=$PID
	start "${apart[@]}" "$SBXRUN" --time 5m --report "$REPORT" -c "$PAUSE"
	wait_for_file "$dir/ready"
	wait_until grep -qx sleep "/proc/$control/comm"
	systemctl stop login
	PATIENCE=90 wait_until manager_has_stopped
	finish 143 "$control"
	: >"$dir/go"
	finish 0
	assert_report '.enforcement.memory == "watchdog"' 'any(.weaker[]; test("enable-linger"))'
	loginctl enable-linger tester
}
