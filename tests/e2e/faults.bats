#!/usr/bin/env bats
# Each system call of the set-up fails in turn. The run must end with 125 and a cause, or have every
# protection, or name the weaker mechanism in its report.
# bats file_tags=host-only

load helpers
load faults

setup() {
	common_setup
	make_scene
}

@test "outside a jail, the inspector misses every protection" {
	"${INSPECT[@]}" 0 9<inspect
	assert_contains "$(<findings)" "namespace "{user,mnt,pid,net,ipc,uts,cgroup} view \
		read-only-grant hidden-{file,folder} protected profile \
		git-{config,hooks,hooks-path,global-hooks-path,include,credentials} environment \
		descriptors capabilities seccomp landlock file-size task-backstop nested-namespaces \
		host-name uid host-root init checked
	grep -q 'NoNewPrivs:.1' /proc/self/status || grep -qx no-new-privs findings
}

@test "a fault in any process never leaves the command with a protection silently missing" {
	sweep trace_all 50
}

@test "nor does a fault in init or the command alone" {
	# With so few pids, init makes the network namespace without a thread.
	OPTIONS+=(--pids 7)
	sweep trace_init 30
}

@test "without exec.allow, a Landlock fault is refused or named as weaker" {
	local call ended
	for call in landlock_create_ruleset landlock_add_rule landlock_restrict_self; do
		ended=0
		"${STRACE[@]}" -f -e "inject=$call:error=$FAULTS_ERRNO" "$SBXRUN" --report "$REPORT" \
			-- touch "$call" || ended=$?
		if [ "$ended" -eq 0 ]; then
			assert_report '.enforcement.landlock == 0' 'any(.weaker[]; test("Landlock"))'
		else
			assert_report '.exit_code == 125' '.message | test("^[a-z-]+: .*Landlock")'
			[ ! -e "$call" ]
		fi
	done
	jail -- true
	assert_report '.enforcement.landlock > 0'
}

@test "a system path that cannot be looked up is not taken for missing" {
	local path
	for path in /usr /dev/null; do
		run -125 "${STRACE[@]}" -P "$path" -e inject=%%stat:error=EIO "$SBXRUN" -- touch ran
		assert_contains "$output" "cannot use $path: Input/output error"
		[ ! -e ran ]
	done
	"${STRACE[@]}" -P /dev/full -e inject=%%stat:error=ENOENT "$SBXRUN" -- test ! -e /dev/full
	jail -- test -e /dev/full
}
