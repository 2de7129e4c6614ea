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
	sweep trace_all "$(sweep_size 20 50)"
}

@test "nor does a fault in init or the command alone" {
	sweep trace_init "$(sweep_size 10 30)"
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

# each_look_up PATH FOLDER ARGUMENT...: plants FOLDER/record, and fails each look-up of PATH in turn.
each_look_up() {
	local -ra trace=("${STRACE[@]}" -P "$1" -e trace=%%stat) call=("$SBXRUN" "${@:3}" -- true)
	local count nth
	rm -f "$2/record"
	touch "$2/record"
	"${trace[@]}" "${call[@]}"
	count=$(grep -c stat "$WORK/trace")
	for ((nth = 1; nth <= count; nth++)); do
		echo secret >"$WORK/canary"
		ln -sf "$WORK/canary" "$2/record"
		run "${trace[@]}" -e "inject=%%stat:error=EIO:when=$nth" "${call[@]}"
		echo "look-up $nth of $1 with ${*:3}: $output"
		((nth > 1)) || grep -q INJECTED "$WORK/trace"
		assert_file "$WORK/canary" secret
	done
}

@test "a failed look-up does not make a planted symlink trusted" {
	local option
	mkdir "$WORK/granted"
	ln -s granted "$WORK/alias"
	ln -s "$TASK/record" "$WORK/inward"
	ln -s canary "$WORK/own"
	for option in --report --audit; do
		each_look_up "$HOME" "$TASK" "$option" record
		each_look_up "$TASK" "$TASK" "$option" record
		each_look_up "$WORK/inward" "$TASK" "$option" "$WORK/inward"
		each_look_up "$WORK/alias" "$WORK/granted" --rw "$WORK/alias" "$option" ../granted/record
		"$SBXRUN" "$option" "$WORK/own" -- true
		grep -q '^{' "$WORK/canary"
	done
}

@test "nor does the report of a run that it refuses follow one" {
	local -ra failing=("${STRACE[@]}" -P "$WORK/alias" -e inject=/^readlink:error=EIO "$SBXRUN")
	local outer
	mkdir "$WORK/granted"
	ln -s granted "$WORK/alias"
	echo secret >"$WORK/canary"
	printf '[fs]\nrw = %s\n' "$WORK/alias" >"$WORK/ceiling.ini"
	"$SBXRUN" --box b --rw "$WORK/alias" --audit "$WORK/log" -- true
	for outer in --box=b "--within=$WORK/ceiling.ini"; do
		ln -sf "$WORK/canary" "$WORK/granted/record"
		run -125 "${failing[@]}" --profile locked --report ../granted/record "$outer" -- true
		assert_contains "$output" "Input/output error"
		assert_file "$WORK/canary" secret
		"$SBXRUN" --report ../granted/record "$outer" -- true
		grep -q '"exited"' "$WORK/granted/record"
	done
}

@test "a grant that cannot be looked up is not taken to be within a ceiling" {
	mkdir -p "$WORK/data/part"
	printf '[fs]\nro = %s\n' "$WORK/data" >"$WORK/ceiling.ini"
	local -ra call=("$SBXRUN" --within "$WORK/ceiling.ini" --ro "$WORK/data/part" -- true)
	run -125 "${STRACE[@]}" -P "$WORK/data/part" -e inject=%%stat:error=EIO "${call[@]}"
	assert_contains "$output" "cannot widen fs.ro" "cannot be looked up: Input/output error"
	"${call[@]}"
}

@test "a listing that fails is not taken for the end of the folder" {
	local -ra failing=(-e inject=/^getdents:error=EIO "$SBXRUN")
	run -125 "${STRACE[@]}" -P /etc "${failing[@]}" -- touch ran
	assert_contains "$output" "cannot list /etc: Input/output error"
	[ ! -e ran ]
	"${STRACE[@]}" -P /etc "$SBXRUN" -- touch ran
	[ -e ran ]

	"$SBXRUN" --box listed-box -- true
	run -125 "${STRACE[@]}" "${failing[@]}" box list
	assert_contains "$output" "cannot list" "Input/output error"
	assert_contains "$("$SBXRUN" box list)" listed-box

	# Only the watchdog reads a folder named /proc from the supervisor.
	run -125 "${STRACE[@]}" -P /proc "${failing[@]}" --memory 64M -- sleep 30
	assert_contains "$output" "cannot list the jail's processes: Input/output error"
	"${STRACE[@]}" -P /proc "$SBXRUN" --memory 64M -- sleep 0.5
}

@test "view says that a folder cannot be listed, and does not show it as empty" {
	mkdir -p top/inner
	touch top/inner/file
	local -ra failing=(-fqq -o "$WORK/trace" -e inject=/^getdents:error=EIO "$SBXRUN" view top)
	run -1 strace -P "$TASK/top" "${failing[@]}"
	assert_contains "$output" "cannot list" "Input/output error"
	run -0 strace -P "$TASK/top/inner" "${failing[@]}"
	assert_lines "$output" inner/ "inner/(cannot be listed: Input/output error)"
	assert_lines "$("$SBXRUN" view top)" inner/ inner/file
}

@test "a task dir behind a symlink is refused when the current folder cannot be found" {
	mkdir "$WORK/elsewhere"
	ln -s "$WORK/elsewhere" planted
	run -125 "${STRACE[@]}" -e inject=getcwd:error=EIO "$SBXRUN" --dir "$TASK/planted" -- touch ran
	assert_contains "$output" "cannot find the current folder: Input/output error"
	[ ! -e "$WORK/elsewhere/ran" ]

	# A folder that was removed holds no symlink.
	mkdir "$WORK/removed"
	ln -s elsewhere "$WORK/own"
	cd "$WORK/removed"
	rmdir "$WORK/removed"
	"$SBXRUN" --dir "$WORK/own" -- touch ran
	[ -e "$WORK/elsewhere/ran" ]
}

@test "a run whose policy cannot be read follows no symlink to its report or audit log" {
	local option
	mkdir "$WORK/granted"
	echo secret >"$WORK/canary"
	printf '[fs]\nrw = %s\n' "$WORK/granted" >"$WORK/good.ini"
	printf '[limits]\nmemroy = 1G\n' | cat "$WORK/good.ini" - >"$WORK/typo.ini"
	"$SBXRUN" --box b --profile "$WORK/good.ini" -- true
	echo damaged >"$(find "$WORK" -path '*/boxes/b/policy')"
	ln -s "$WORK/canary" "$WORK/granted/record"
	ln -s "$WORK" "$WORK/granted/folder"
	for option in "--profile=$WORK/typo.ini" "--within=$WORK/typo.ini" --box=b \
		"--profiel=$WORK/good.ini"; do
		run -125 "$SBXRUN" --report ../granted/record "$option" -- true
		run -125 "$SBXRUN" --report ../granted/folder/canary "$option" -- true
		run -125 "$SBXRUN" --audit "$WORK/granted/record" "$option" -- true
		assert_file "$WORK/canary" secret

		rm -f "$REPORT" "$WORK/log"
		run -125 "$SBXRUN" --report "$REPORT" --audit "$WORK/log" "$option" -- true
		assert_report '.outcome == "refused"'
		grep -q '"refusal"' "$WORK/log"
		run -125 "$SBXRUN" --report /dev/stdout "$option" -- true
		assert_contains "$output" '"refused"'
	done

	mkfifo "$WORK/granted/pipe"
	run -125 timeout 20 "$SBXRUN" --report ../granted/pipe --profile "$WORK/typo.ini" -- true
	local pipe line
	exec {pipe}<>"$WORK/granted/pipe"
	run -125 "$SBXRUN" --report ../granted/pipe --profile "$WORK/typo.ini" -- true
	read -rt 20 -u "$pipe" line
	assert_contains "$line" '"refused"'

	# Once the policy is known to grant nothing there, the symlink is the caller's own.
	: >"$WORK/log"
	ln -sf "$WORK/log" "$WORK/granted/record"
	"$SBXRUN" --audit "$WORK/granted/record" -- true
	[ -s "$WORK/log" ]
}

@test "no mistake among the options lets a refused run follow a planted symlink" {
	local words
	local -a options
	mkdir "$WORK/granted"
	echo secret >"$WORK/canary"
	printf '[fs]\nrw = %s\n' "$WORK/granted" >"$WORK/good.ini"
	printf '[limits]\nmemroy = 1G\n' | cat "$WORK/good.ini" - >"$WORK/typo.ini"
	"$SBXRUN" --box b -- true
	for words in "--set fs.rww=../granted" "--set fs.rw:../granted" \
		"--box b --rww ../granted" "--box b --within ../typo.ini" \
		"--box b --within ../good.ini --bogus" "--box b --within ../good.ini --memory lots" \
		"--within locked --within ../typo.ini" \
		"--within locked --within ../good.ini --memory lots" "--profile /dev/stdin"; do
		echo "with $words"
		read -ra options <<<"$words"
		ln -sf "$WORK/canary" "$WORK/granted/record"
		run -125 "$SBXRUN" --report ../granted/record "${options[@]}" -- true \
			< <(cat "$WORK/typo.ini")
		assert_file "$WORK/canary" secret

		rm -f "$REPORT"
		run -125 "$SBXRUN" --report "$REPORT" "${options[@]}" -- true < <(cat "$WORK/typo.ini")
		assert_report '.outcome == "refused"'
	done

	# Once the policy is known to grant nothing there, the symlink is the caller's own.
	ln -sf "$REPORT" "$WORK/granted/record"
	"$SBXRUN" --report ../granted/record -- true
	assert_report '.exit_code == 0'
}

@test "memory that cannot be measured is not taken for none" {
	local file
	for file in fd status; do
		local -a trace=("${STRACE[@]}" -P "proc/2/$file" -P "proc/3/$file")
		run -125 "${trace[@]}" -e inject=openat:error=EIO "$SBXRUN" -- sleep 30
		assert_contains "$output" "cannot measure the jail's memory: Input/output error"
		"${trace[@]}" -e inject=openat:error=ENOENT "$SBXRUN" -- sleep 0.5
	done
}
