#!/usr/bin/env bats
# What keeps a start fast, counted and not timed.
# bats file_tags=guest-user

load helpers

# calls_in_start OPTION...: the system calls of every process, up to the command's own execve.
# On a busy machine the watchdog has time for samples, each between two readings of its CPU clock.
calls_in_start() {
	# The first start makes the copy of /etc.
	jail -- true
	strace -f -qq -o "$WORK/trace" "$SBXRUN" --report "$REPORT" "$@" -- true
	awk 'NR > 1 && $2 ~ /^execve\(/ { exit }
		/ clock_gettime\(CLOCK_THREAD_CPUTIME_ID/ { sampling[$1] = !sampling[$1]; next }
		$2 ~ /^[a-z0-9_]+\(/ && !sampling[$1] { count++ }
		END { print count }' "$WORK/trace"
}

# bats test_tags=host-only,plain-build
@test "a default start stays within its budget of system calls" {
	need_watchdog
	# A user's copy of /etc is behind no symlink.
	rm "${BOXES%/*}/etc"
	# The host decides how many entries of /etc there are, and each is a look-up and a mount.
	assert_between "$(calls_in_start --set fs.etc=none)" 200 802
	assert_between "$(calls_in_start)" 200 922
	# One execve for sbxrun and one for the command; no filter is compiled and no name looked up.
	assert_equal "$(grep -c ' execve(' "$WORK/trace")" 2
	run ! grep -E 'memfd_create|libnss|nscd|libsystemd' "$WORK/trace"
}

# bats test_tags=host-only,plain-build
@test "each grant adds the same number of system calls" {
	local grants=() dir few many
	mkdir -p "$WORK"/grants/{1..200}
	for dir in "$WORK"/grants/*; do grants+=(--ro "$dir"); done
	few=$(($(calls_in_start "${grants[@]:0:200}") - $(calls_in_start "${grants[@]:0:2}")))
	many=$(($(calls_in_start "${grants[@]}") - $(calls_in_start "${grants[@]:0:202}")))
	assert_between "$many" $((few - 40)) $((few + 40))
}

# bats test_tags=host-only,plain-build
@test "the job cannot start before the process that sweeps up after a kill" {
	local -ra trace=(strace -qq -o "$WORK/trace" -e trace=clone)
	"${trace[@]}" "$SBXRUN" -- touch control
	[ -e control ]
	# That process is the supervisor's last child. Making it takes long, and then fails.
	run -125 "${trace[@]}" \
		-e "inject=clone:error=EAGAIN:delay_enter=300ms:when=$(grep -c '^clone(' "$WORK/trace")" \
		"$SBXRUN" -- touch ran
	assert_contains "$output" "cleans up after a kill"
	[ ! -e ran ]
}

# bats test_tags=host-only,plain-build
@test "init and the command may run on all the caller's cores, and no others" {
	local -r own=$(grep ^Cpus_allowed_list /proc/self/status)
	local -r one_core=$(grep -o '[0-9]*$' <<<"$own")
	local -ra show=("$SBXRUN" -- grep -h ^Cpus_allowed_list /proc/{1,self}/status)
	assert_equal "$("${show[@]}")" "$own"$'\n'"$own"
	assert_equal "$(taskset -c "$one_core" "${show[@]}" | cut -f 2 | uniq)" "$one_core"
}

# bats test_tags=host-only,plain-build
@test "a start works under an outer filter that kills for setting a process's cores" {
	(($(nproc) > 1)) || skip "this machine has one core"
	use_probe
	run -159 ./probe host no-affinity taskset 1 true
	run -0 ./probe host no-affinity "$SBXRUN" -- echo ran
	assert_equal "$output" ran
}

# same_as_bash OPTION... -- WORD...: a program that is started directly cannot tell.
same_as_bash() {
	local options=() direct
	while [ "$1" != -- ]; do options+=("$1"); shift; done
	run jail "${options[@]}" "$@"
	direct="$status $(sort <<<"$output")"
	run jail "${options[@]}" -c 'exec -- "$@"' "$@"
	assert_equal "$direct" "$status $(sort <<<"$output")"
}

@test "a program that is started without bash gets what bash would have given it" {
	printf '%s\n' '#!/bin/sh' 'echo "$0" "$@"' >script
	printf '%s\n' 'echo no interpreter line, "$0"' >bare
	echo 'echo sourced' >rc
	chmod +x script bare
	same_as_bash -- env
	same_as_bash --env A='b c' --env SHLVL=4 --env PWD=/ --env _=x -- env
	same_as_bash --env BASH_ENV=rc -- echo ran
	same_as_bash -- grep -E '^(Sig[BIC]|Umask)' /proc/self/status
	same_as_bash -- ls /proc/self/fd
	same_as_bash -- ./script 'two words'
	same_as_bash -- "$TASK/script" ''
	same_as_bash -- "$TASK/bare" word
	same_as_bash -- "$TASK/rc" word
}

# bats test_tags=host-only,plain-build
@test "a signal during set-up cancels the run, also one that waits for its gate" {
	local grant
	for grant in --env=A=b --allow-host=a.test; do
		rm -f "$WORK/trace"
		start strace -Dfqq -o "$WORK/trace" -e trace=umount2,pivot_root \
			-e inject=umount2:delay_enter=700ms "$SBXRUN" --report "$REPORT" "$grant" -- sleep 60
		wait_until grep -qs pivot_root "$WORK/trace"
		kill -TERM "$PID"
		finish 143
		assert_report '.outcome == "cancelled"'
	done
}
