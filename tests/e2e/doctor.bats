#!/usr/bin/env bats
# sbxrun doctor, and the same diagnosis in a failed start.
# bats file_tags=guest-root

load helpers

# examine STATUS [PREFIX...]: doctor's JSON goes to $REPORT.
examine() {
	run -"$1" --separate-stderr "${@:2}" "$SBXRUN" doctor --json
	echo "$output" >"$REPORT"
}

# assert_check NAME STATUS [FIX]
assert_check() {
	assert_report "any(.checks[]; .name == \"$1\" and .status == \"$2\" and
		(.fix // \"\" | contains(\"${3-}\")))"
}

# in_private SCRIPT COMMAND...: SCRIPT changes only namespaces of its own, then COMMAND runs there.
in_private() {
	unshare --user --map-root-user --mount bash -ec "$1"'; exec "$@"' - "${@:2}"
}

@test "doctor tries every part, and leaves nothing in the task dir" {
	local name
	examine 0
	for name in kernel user-namespaces apparmor proc seccomp seccomp-listener landlock \
		idmapped-mounts overlay jail; do
		assert_check "$name" ok
	done
	assert_equal "$(ls -A)" ""
	run -0 "$SBXRUN" doctor
	assert_contains "$output" "one ran under the profile locked"
}

@test "with cgroup v2, doctor finds each controller" {
	need_cgroup
	examine 0
	assert_report '.status == "ok"' '[.checks[] | select(.name | startswith("cgroup-"))] | length == 3'
	# On the host, other tests have jails at the same time.
	[ "$SBXRUN_TEST_KERNEL" = host ] || assert_equal "$(find /sys/fs/cgroup -name 'sbxrun-*')" ""
}

@test "without cgroup v2, doctor names what takes over and the fix" {
	need_watchdog
	examine 0
	assert_check cgroup-memory weaker cgroup
	assert_check cgroup-cpu weaker cgroup
	assert_report '.status == "weaker"' 'any(.checks[]; .detail | test("watchdog holds limits.pids"))'
	run -1 "$SBXRUN" doctor --strict
}

# bats test_tags=systemd
@test "under systemd, doctor finds a scope, or says how to get one" {
	examine 0
	assert_report 'any(.checks[]; .name == "cgroup-memory" and (.detail | test("scope")))'
	local apart=(unshare --pid --fork --mount-proc)
	is_root || apart+=(--map-current-user)
	examine 0 "${apart[@]}"
	assert_check cgroup-memory weaker "systemd's pid namespace"
	use_bus "$WORK/no-bus"
	examine 0
	assert_check cgroup-memory weaker dbus
}

@test "with user namespaces off, doctor and a run name the cause and the fix" {
	local off='echo 0 >/proc/sys/user/max_user_namespaces' fix='sysctl -w user.max_user_namespaces='
	examine 1 in_private "$off"
	assert_check user-namespaces broken "$fix"
	run -125 in_private "$off" "$SBXRUN" --report "$REPORT" -- touch ran
	assert_contains "$output" "namespaces: " "user namespaces are turned off" "$fix"
	assert_report '.outcome == "refused"'
	[ ! -e ran ]

	in_private : "$SBXRUN" -- touch ran
	[ -e ran ]
}

@test "with a masked /proc, doctor and a run name the cause and the fix" {
	local mask='mount --bind /dev/null /proc/uptime' fix=systempaths=unconfined
	examine 1 in_private "$mask"
	assert_check user-namespaces ok
	assert_check proc broken "$fix"
	run -125 in_private "$mask" "$SBXRUN" -- touch ran
	assert_contains "$output" "proc: " "masked" "$fix"
	[ ! -e ran ]
}

@test "doctor reports a missing Landlock and a taken listener as weaker" {
	examine 0 "$PROBE" host no-landlock
	assert_check landlock weaker CONFIG_SECURITY_LANDLOCK
	examine 0 "$PROBE" host listener
	assert_check seccomp-listener weaker "outside that sandbox"
}

# bats test_tags=host-only
@test "the AppArmor profile names the installed program, and AppArmor's parser takes it" {
	sed 's|@PROGRAM@|/usr/bin/sbxrun|' "$SBXRUN_SOURCE/profiles/apparmor.in" >profile
	grep -qx '  userns,' profile
	# Before 4.0 the parser knows neither that rule nor that flag.
	if ! [ -e /etc/apparmor.d/abi/4.0 ]; then
		sed -i -e 's|abi/4.0|abi/3.0|; /^  userns,$/d; s/flags=(unconfined)//' profile
	fi
	run -0 apparmor_parser --skip-kernel-load --skip-cache --names profile
	assert_contains "$output" sbxrun
}
