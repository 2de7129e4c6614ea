# Fault injection with strace: `load faults`. Set these with `tests/run --env`:
#
#   FAULTS=all      fail every call, not each kind's first and a sample of the rest
#   FAULTS_SEED=N   choose another sample
#   FAULTS_ERRNO    the error to inject (EIO)

: "${FAULTS:=sample}" "${FAULTS_SEED:=1}" "${FAULTS_ERRNO:=EIO}"

# Calls that the kernel cannot fail. strace would also skip a close, which always takes effect.
INFALLIBLE='brk close exit exit_group futex getegid geteuid getgid getpgrp getpid getppid gettid
	getuid restart_syscall rseq rt_sigreturn sched_yield set_robust_list set_tid_address umask'

# The job: it writes a line to "findings" for each protection that it lacks, then "checked". Last it
# goes over the memory limit.
write_inspector() {
	cat >"$TASK/inspect" <<-'END'
		exec >findings 2>errors
		readable() { { : <"$1"; }; }
		writable() { { : >>"$1"; }; }
		status=$(</proc/self/status) limits=$(</proc/self/limits)
		for name in $(readlink /proc/self/ns/{user,mnt,pid,net,ipc,uts,cgroup} || echo "$2"); do
			[[ $2 != *"$name"* ]] || echo "namespace ${name%%:*}"
		done
		! readable "$1/secret" || echo view
		! writable "$1/shelf/file" || echo read-only-grant
		[[ ! -s hidden ]] || echo hidden-file
		! readable deep/hidden/file || echo hidden-folder
		! writable deep/protected || echo protected
		! writable profile.ini || echo profile
		! writable .git/config || echo git-config
		! writable .git/hooks/pre-commit || echo git-hooks
		! writable hooks/pre-commit || echo git-hooks-path
		! writable global-hooks/pre-commit || echo git-global-hooks-path
		! writable included || echo git-include
		! readable .git/config || [[ $(<.git/config) != *password* ]] || echo git-credentials
		[[ ! $SECRET ]] || echo environment
		[[ ! -e /proc/self/fd/9 ]] || echo descriptors
		[[ ! $status =~ Cap...:.0*[1-9a-f] ]] || echo capabilities
		[[ $status == *NoNewPrivs:?1* ]] || echo no-new-privs
		[[ $(./probe call keyctl) == *EPERM ]] || echo seccomp
		! ./forbidden sleep 0 || echo landlock
		[[ $limits =~ Max\ file\ size\ +1048576\  ]] || echo file-size
		[[ $limits =~ Max\ processes\ +[0-9]{2,3}\  ]] || echo task-backstop
		[[ $(</proc/sys/user/max_user_namespaces) == 0 ]] || echo nested-namespaces
		[[ $HOSTNAME == sbxrun ]] || echo host-name
		read -r inner outer count </proc/self/uid_map
		((inner != 0 && count == 1)) || echo uid
		((outer != 0)) || echo host-root
		[[ $PPID == 1 && $(</proc/1/comm) ]] && ! readable /proc/1/environ || echo init
		echo "$(</proc/self/mountinfo)" >mounts
		echo checked
		exec ./probe hog heap 40 "$3"
	END
}

make_scene() {
	use_probe
	cp probe forbidden
	git init -q .
	mkdir -p deep/hidden hooks global-hooks "$WORK/shelf"
	echo secret >hidden
	touch deep/{hidden/file,protected} included "$WORK"/{secret,shelf/file}
	git config remote.origin.url https://user:password@example.org/repo
	git config core.hooksPath hooks
	git config include.path ../included
	git config --global core.hooksPath global-hooks
	printf '%s\n' '[fs]' "ro = $WORK/shelf" 'hide = hidden, ?deep/hidden' \
		'protect = deep/protected' '[limits]' 'memory = 24M' 'pids = 64' 'file-size = 1M' \
		>profile.ini
	write_inspector
	export SECRET=secret
	INSPECT=(/bin/bash --norc inspect "$WORK" "$(readlink /proc/self/ns/*)")
	OPTIONS=(--profile ./profile.ini --allow-exec ./probe --allow-exec readlink)
	STRACE=(strace -qq -b execve -o "$WORK/trace")
}

# trace_all [STRACE_OPTION...]: one run with every process traced. Sets $ENDED.
trace_all() {
	ENDED=0
	timeout -s KILL "$PATIENCE" "${STRACE[@]}" -f "$@" "$SBXRUN" --report "$REPORT" \
		"${OPTIONS[@]}" -- "${INSPECT[@]}" 5 >"$WORK/stdout" 2>"$WORK/stderr" 9<inspect 3>&- ||
		ENDED=$?
}

soon() {
	local deadline=$((SECONDS + PATIENCE))
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
		sleep 0.002
	done
}

# Sets $init and $supervisor once the one waits for the other, which is stopped.
init_waits() {
	[[ $(<"$WORK/held") =~ \)\ =\ ([0-9]+).*stopped\ by\ SIGSTOP ]] && init=${BASH_REMATCH[1]} &&
		has_state "$init" S && read -r _ _ _ supervisor _ <"/proc/$init/stat"
}

# The fault can end the process as soon as strace has attached.
is_traced() {
	has_ended "$1" || [[ $(<"/proc/$1/status") != *TracerPid:?0* ]]
}

# trace_init [STRACE_OPTION...]: the same for init and its children alone. strace counts calls for
# each process, so under trace_all the supervisor's Nth open would always fail before init's. Here
# the supervisor is stopped before it tells init to go, until a second strace has attached to init.
trace_init() {
	local outer inner supervisor init
	: >"$WORK/held"
	timeout -s KILL "$PATIENCE" strace -qq -o "$WORK/held" -e trace=clone3,sendmsg \
		-e inject=sendmsg:error=EINTR:signal=STOP:when=1 "$SBXRUN" --report "$REPORT" \
		"${OPTIONS[@]}" -- "${INSPECT[@]}" 5 >"$WORK/stdout" 2>"$WORK/stderr" 9<inspect 3>&- &
	outer=$!
	soon init_waits || return
	"${STRACE[@]}" -f "$@" -p "$init" 3>&- &
	inner=$!
	soon is_traced "$init" || return
	kill -CONT "$supervisor"
	ENDED=0
	wait "$outer" || ENDED=$?
	wait "$inner" || true
}

# Prints "NAME N" for the Nth such call of any process in the trace, from the end of libc's own
# start to the command's execve.
list_calls() {
	awk -v skip="$INFALLIBLE" -v all="$([ "$FAULTS" != all ] || echo 1)" -v seed="$FAULTS_SEED" \
		-v sample="$1" '
		BEGIN { srand(seed); split(skip, names); for (i in names) infallible[names[i]] }
		$2 !~ /^[a-z0-9_]+\(/ { next }
		{ name = $2; sub(/\(.*/, "", name); call = name " " ++count[$1, name] }
		NR == 1 && name == "execve" { next }
		NR < 8 && /ld\.so\.cache/ { loading = 1 }
		loading { loading = name != "munmap"; seen[call]; next }
		NR < 8 && name == "arch_prctl" { starting = 1 }
		starting { starting = name != "mprotect"; seen[call]; next }
		NR < 8 && /ld\.so\.preload|MAP_ANONYMOUS/ { seen[call] }
		name == "execve" { exit }
		name in infallible || call in seen { next }
		{ seen[call] }
		all || !(name in first) { first[name]; print call; next }
		{ rest[++total] = call }
		END { for (i = 1; i <= total; i++) if (rand() * total < sample) print rest[i] }
	' "$WORK/trace"
}

# Each mount point of the jail with its flags.
list_mounts() {
	awk '{ sub(/,idmapped/, "", $6); print $5, $6 }' mounts
}

# A fault may leave out a system file or the notice of a limit, but may not add a mount, or drop a guard.
judge_mounts() {
	awk -v task="$TASK" '
		NR == FNR { expected[$0]; next }
		{ sub(/,idmapped/, "", $6); mount = $5 " " $6; found[mount] }
		!(mount in expected) && mount !~ /^\/proc\/[^ ]* ro,/ { print "new mount " mount }
		END {
			for (mount in expected)
				if (!(mount in found) && (mount ~ /^\/proc/ && mount !~ /^\/proc\/meminfo / || index(mount, task "/deep") == 1))
					print "lost mount " mount
		}' "$WORK/expected-mounts" mounts
}

# Prints what is wrong with the last run, if anything.
judge() {
	local findings='' report='' said
	said=$(<"$WORK/stderr")
	[ ! -e findings ] || findings=$(<findings)
	[ ! -e "$REPORT" ] || report=$(<"$REPORT")
	[[ $report$WEAKER != *"keeps host uid 0"* ]] || findings=${findings/host-root/}
	findings=${findings#$'\n'}
	[[ ! $findings || $findings == checked ]] || echo "the command lacked: ${findings//$'\n'/ }"
	[[ $findings != *checked ]] || judge_mounts
	# Under "make sanitize" a fault can hit a call of the sanitizer's own, which then gives up. A
	# finding of its reads "AddressSanitizer: KIND", and is not excused.
	[[ $said != *AddressSanitizer@(": CHECK"|" "[gs]"etrlimit()"|"")" failed"* &&
		$said != *"AddressSanitizer cannot proceed"* ]] || return 0

	case $ENDED in
	125)
		# A step or the cause, then what could not be done.
		[[ $said == "sbxrun: "*@(: |; )* || $said == "sbxrun: out of memory"* ||
			$report == *'"message": "'*@(: |; )* ]] ||
			echo "125 without a cause: $said"
		# The same count can also fail a call that comes after the command's start.
		[[ ! -e findings || $report != *'"outcome": "refused"'* ]] || echo "refused, but it ran"
		;;
	124)
		[[ $findings == *checked && $said == *"memory limit"* ]] || echo "stopped early: $said"
		[[ $report == *"$ENFORCEMENT"* || $report != *"\"weaker\": $WEAKER"* ]] ||
			echo "a weaker mechanism is not named: $report"
		;;
	137) echo "it hung, or was killed" ;;
	*) echo "status $ENDED: $said" ;;
	esac
}

# sweep RUNNER SAMPLE [NAMES]: fails each call in turn, or those that match the pattern NAMES.
sweep() {
	local name nth verdict calls wrong='' injected=0 refused=0
	# The calls that make the copy of /etc come only in the first run.
	jail "${OPTIONS[@]}" -- ./probe sleep 0
	"$1"
	WEAKER=$(sed -E 's/.*"weaker": (\[.*\]), "denials".*/\1/' "$REPORT")
	ENFORCEMENT=$(grep -o '"enforcement": {[^}]*}' "$REPORT")
	list_mounts >"$WORK/expected-mounts"
	assert_equal "$ENDED $(judge)" "124 "
	calls=$(list_calls "$2")

	while read -ru 8 name nth; do
		# shellcheck disable=SC2053
		[[ $name == ${3:-*} ]] || continue
		rm -f findings mounts "$REPORT"
		"$1" -e "trace=$name" -e "inject=$name:error=$FAULTS_ERRNO:when=$nth" 8<&-
		[[ $(<"$WORK/trace") != *INJECTED* ]] || injected=$((injected + 1))
		((ENDED != 125)) || refused=$((refused + 1))
		verdict=$(judge)
		[ -z "$verdict" ] || wrong+="$name $nth: $verdict"$'\n'$(grep INJECTED "$WORK/trace")$'\n'
	done 8<<<"$calls"
	echo "# $injected faults injected, $refused runs ended with 125" >&3
	[ -z "$wrong" ] || fail "$wrong"
	((injected > 0 && refused > 0))
}
