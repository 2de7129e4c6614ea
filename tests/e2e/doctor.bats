#!/usr/bin/env bats
# sbxrun doctor, and the same diagnosis in a failed start.
# bats file_tags=guest-root

load helpers

# examine STATUS [PREFIX...]: doctor's JSON goes to $REPORT. Its options are in $OPTIONS.
examine() {
	run -"$1" --separate-stderr "${@:2}" "$SBXRUN" doctor --json "${OPTIONS[@]}"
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

as_in_container() {
	export KUBERNETES_SERVICE_HOST=cluster.test
}

@test "doctor tries every part, and leaves nothing in the task dir" {
	local name
	examine 0
	for name in kernel user-namespaces mounts apparmor proc seccomp seccomp-listener landlock \
		idmapped-mounts overlay layers jail; do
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

# bats test_tags=host-only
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
	stop_shared_scopes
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

@test "with any other kind of namespace off, doctor and a run name the limit" {
	local kind
	for kind in net cgroup ipc; do
		run -125 in_private "echo 0 >/proc/sys/user/max_${kind}_namespaces" "$SBXRUN" -- touch ran
		assert_contains "$output" "a limit on namespaces" "sysctl -a -r '^user.max_'"
		[ ! -e ran ]
	done
	examine 1 in_private 'echo 0 >/proc/sys/user/max_net_namespaces'
	assert_report 'any(.checks[]; .status == "broken" and (.fix // "" | contains("user.max_")))'

	in_private 'echo 1 >/proc/sys/user/max_net_namespaces' "$SBXRUN" -- touch ran
	[ -e ran ]
}

@test "with a masked /proc, doctor and a run name the cause and the fix" {
	local mask='mount --bind /dev/null /proc/uptime' fix=systempaths=unconfined
	as_in_container
	examine 1 in_private "$mask"
	assert_check user-namespaces ok
	assert_check proc broken "$fix"
	run -125 in_private "$mask" "$SBXRUN" -- touch ran
	assert_contains "$output" "proc: " "masked" "$fix"
	[ ! -e ran ]
}

# bats test_tags=host-only
@test "where Yama hides the job's memory, doctor says so, and what has to read it is refused" {
	# Only the setting is staged, and only in these namespaces.
	yama() {
		in_private "mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama
			echo $1 >/proc/sys/kernel/yama/ptrace_scope" "${@:2}"
	}
	local -r fix='sysctl -w kernel.yama.ptrace_scope=1'
	run --separate-stderr yama 2 "$SBXRUN" doctor --json
	echo "$output" >"$REPORT"
	assert_check yama weaker "$fix"
	run -125 yama 2 "$SBXRUN" learn -- true
	assert_contains "$output" "learn: kernel.yama.ptrace_scope is 2" "$fix"
	run yama 1 "$SBXRUN" doctor
	assert_contains "$output" seccomp-listener
	[[ $output != *ptrace_scope* ]]

	run "$SBXRUN" --walls landlock -- true
	[[ $output != *"needs Linux 6.12"* && $output != *"Landlock is not available"* ]] ||
		skip "the rest needs the Landlock of Linux 6.12"
	run -125 yama 3 "$SBXRUN" --walls landlock -- touch ran
	assert_contains "$output" "--walls landlock: kernel.yama.ptrace_scope is 3" reboot
	[ ! -e ran ]
	run -0 yama 1 "$SBXRUN" --walls landlock -- touch ran
	[ -e ran ]
}

@test "doctor reports a missing Landlock and a taken listener as weaker" {
	examine 0 "$PROBE" host no-landlock
	assert_check landlock weaker CONFIG_SECURITY_LANDLOCK
	examine 0 "$PROBE" host listener
	assert_check seccomp-listener weaker "outside that sandbox"
}

# bats test_tags=host-only
@test "behind a container's filter, doctor and a run name its options" {
	as_in_container
	examine 1 "$PROBE" host no-namespaces
	assert_check user-namespaces broken "start the container with --security-opt seccomp=unconfined"
	assert_check mounts broken "mend user-namespaces first"
	run -125 "$PROBE" host no-namespaces "$SBXRUN" -- touch ran
	assert_contains "$output" "a seccomp filter around sbxrun" "start the container with"
	[ ! -e ran ]
}

# bats test_tags=host-only
@test "the Landlock walls that a refusal names do run there, and doctor judges them alone" {
	"$SBXRUN" doctor | grep -qE '^landlock .*ABI ([6-9]|[0-9]{2})' || skip "needs Linux 6.12"
	local filtered=("$PROBE" host no-namespaces)
	run -125 "${filtered[@]}" "$SBXRUN" -- true
	assert_contains "$output" "or pass --walls landlock"
	"${filtered[@]}" "$SBXRUN" --walls landlock -- true
	OPTIONS=(--walls landlock --allow-host a.test)
	examine 0 "${filtered[@]}"
	assert_check walls weaker
	assert_check gate ok
	OPTIONS=(--walls landlock --profile review)
	examine 1 "${filtered[@]}"
	assert_check jail broken
}

# bats test_tags=host-only
@test "where namespaces can be made but nothing mounted, doctor says so" {
	as_in_container
	examine 1 "$PROBE" host no-mounts
	assert_check user-namespaces ok
	assert_check mounts broken "--security-opt apparmor="
}

# bats test_tags=host-only
@test "in a container whose cgroups cannot be written, doctor advises its own limits" {
	as_in_container
	examine 0 in_private 'mount -t tmpfs -o ro none /sys/fs/cgroup'
	assert_check cgroup-memory weaker "docker run --memory"
	assert_check cgroup-pids weaker "docker run --pids-limit"
}

# bats test_tags=host-only
@test "an old kernel is named by a run, and is broken only if no jail runs" {
	local old=(setarch --uname-2.6)
	run -125 "${old[@]}" "$PROBE" host no-mount-setattr "$SBXRUN" -- true
	assert_contains "$output" "this is Linux 2.6." "sbxrun needs 5.15 or later"
	examine 1 "${old[@]}" "$PROBE" host no-mount-setattr
	assert_check kernel broken "Linux 6.1 or later"
	examine 0 "${old[@]}"
	assert_check kernel weaker "Linux 6.1 or later"
}

# bats test_tags=host-only
@test "before Linux 5.19 root's layers are not idmapped, and the report says what that costs" {
	need_root
	echo old >file
	jail --task temp -- true
	assert_report '.enforcement.host_uid != 0'
	run -0 setarch --uname-2.6 "$SBXRUN" --report "$REPORT" --task temp -c 'echo new >>file; cat file'
	assert_lines "$output" old new
	assert_report '.enforcement.host_uid == 0' 'any(.weaker[]; test("a layer cannot be idmapped"))'
	setarch --uname-2.6 "$SBXRUN" --box b --task review -c 'echo new >>file'
	assert_file file old
	"$SBXRUN" box diff b | grep -qx +new
}

# bats test_tags=host-only
@test "with the state folder on overlayfs, doctor and a review ask for a volume" {
	mkdir "$WORK"/{lower,upper,work,state}
	local root="cd '$WORK'; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr \
		overlay state; cd '$TASK'; export XDG_STATE_HOME='$WORK/state'"
	examine 0 in_private "$root"
	assert_check layers weaker volume
	OPTIONS=(--profile review)
	examine 1 in_private "$root"
	assert_check layers broken volume
	assert_check jail broken "mend layers first"
	run -125 in_private "$root" "$SBXRUN" --box b --profile review -- true
	assert_contains "$output" "is on overlayfs" volume
	chmod -R u+rwx "$WORK/work"

	examine 0
	assert_report 'any(.checks[]; .name == "layers" and (.detail | test("one was mounted")))'
	wait_until rmdir "${BOXES%/*}/temp"
	[ ! -e "$BOXES" ]
}

# bats test_tags=host-only
@test "doctor starts the gate, which a run leaves until the network is used" {
	local mode
	mkdir "$WORK/bin"
	cp "$SBXRUN" "$WORK/bin"
	cp /bin/false "$WORK/bin/sbxrun-gate"
	for mode in off required; do
		OPTIONS=(--allow-host a.test --set "flow.mode=$mode")
		examine 0
		assert_check gate ok
		SBXRUN=$WORK/bin/sbxrun examine 1
		assert_check jail ok
		assert_check gate broken "install sbxrun-gate"
	done
}

# bats test_tags=host-only,plain-build
@test "doctor runs its jail in the image, even one with no shell" {
	mkdir -p "$WORK/root/etc"
	tar -C "$WORK/root" -cf "$WORK/root.tar" .
	OPTIONS=(--image bare --root)
	examine 1
	assert_report 'any(.checks[]; .name == "jail" and .status == "broken" and (.detail | test("image")))'
	"$SBXRUN" image import bare "$WORK/root.tar"
	examine 0
	assert_report 'any(.checks[]; .name == "jail" and (.detail | test("in the image bare")))'
}

# bats test_tags=host-only,host-user
@test "a listed call that libseccomp has no name for works as outside, and can be denied" {
	local mseal=(perl -e 'print syscall(462, 0, 0, 0) < 0 ? $! + 0 : 0')
	[ "$("${mseal[@]}")" = 0 ] || skip "needs mseal, from Linux 6.10"
	assert_equal "$(jail -- "${mseal[@]}")" 0
	assert_equal "$(jail --set syscalls.deny=mseal -- "${mseal[@]}")" 1
	assert_report 'any(.denials[]; .what == "mseal")'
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
