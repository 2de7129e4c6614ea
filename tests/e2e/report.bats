#!/usr/bin/env bats
# The JSON report is written for every outcome, and is valid whatever the jail does.
# bats file_tags=host-only

load helpers

# assert_outcome OUTCOME EXIT_CODE CONDITION...: also that the report has every field.
assert_outcome() {
	assert_report '.version == 1' ".outcome == \"$1\"" ".exit_code == $2" \
		'["signal", "limit", "message", "usage", "enforcement", "leftovers_killed"] - keys == []' \
		'[.denials, .weaker] | all(type == "array")' "${@:3}"
}

# jq would mend bad UTF-8 in silence.
assert_strict_json() {
	python3 -IS -c 'import json, sys; json.load(open(sys.argv[1], encoding="utf-8"))' "$REPORT"
}

@test "a command that exits is reported with its status and its usage" {
	run -3 jail -c 'echo four; exit 3'
	assert_outcome exited 3 '.signal == null' '.limit == null' '.leftovers_killed == 0' \
		'.usage | keys == ["ai_spend_usd", "cpu_ms", "memory_peak_bytes", "output_bytes", "wall_ms"]' \
		'.usage | all(type == "number") and .output_bytes == 5 and .memory_peak_bytes > 0' \
		'.enforcement | keys == ["cpu-time", "cpus", "denials", "disk", "file-size", "git", "host_uid",
			"landlock", "memory", "pids"]'
}

@test "a memory hog, kill -9 and exit 137 are told apart" {
	use_probe
	run -124 jail --memory 32M -- ./probe hog heap 96 20
	assert_outcome limit 124 '.limit == "memory"' \
		'.message == "memory limit of 32M reached; raise it with --memory"'
	run -137 jail -c 'kill -9 $$'
	assert_outcome signaled 137 '.signal == 9' '.limit == null'
	run -137 jail -c 'exit 137'
	assert_outcome exited 137 '.signal == null' '.limit == null'
}

@test "a command's own 124, 125 or 153 is an exit, with nothing said" {
	local code
	for code in 124 125 153; do
		run "-$code" jail -c "exit $code"
		assert_equal "$output" ""
		assert_outcome exited "$code" '.limit == null'
	done
}

@test "a program that is not found is an exit with 127" {
	run -127 jail --no-shell -- no-such-program
	assert_outcome exited 127
}

@test "a refusal is reported with its message, which --quiet keeps" {
	run -125 jail --quiet --ro missing -- true
	assert_outcome refused 125 '.enforcement == null'
	assert_equal "$output" "sbxrun: $(jq -r .message "$REPORT")"
	assert_contains "$output" missing
}

@test "a wrong option is reported, before or after --report" {
	run -125 "$SBXRUN" --memory lots --report "$REPORT" -- true
	assert_outcome refused 125 '.message | test("lots")'
	run -125 "$SBXRUN" --report "$REPORT" --no-such-flag -- true
	assert_outcome refused 125 '.message | test("no-such-flag")'
}

@test "processes that outlive the command are counted" {
	run -0 jail -c 'sleep 60 & setsid sleep 60 & :'
	assert_outcome exited 0 '.leftovers_killed == 2'
}

@test "the report is valid JSON for any bytes, and the message holds no control character" {
	local bytes
	printf -v bytes '\\x%02x' {1..46} {48..160} 192 237 160 128 255
	printf -v bytes %b "$bytes"
	run -125 jail --ro "$bytes" -- true
	assert_strict_json
	assert_outcome refused 125
	assert_lacks "$output" $'\e' $'\a' $'\r'
	run -127 jail --no-shell -- "$bytes"
	assert_strict_json
	assert_lacks "$output" $'\e' $'\a' $'\r'
}

@test "--report-fd writes the report to a descriptor that the jail does not get" {
	run -1 "$SBXRUN" --report-fd 7 -c 'echo forged >&7' 7>"$REPORT"
	assert_contains "$output" "Bad file descriptor"
	assert_outcome exited 1
}

@test "a report on stdout comes whole, after the command's output" {
	run -0 "$SBXRUN" --report-fd 1 -- echo first
	assert_equal "${lines[0]}" first
	tail -n +2 <<<"$output" >"$REPORT"
	assert_outcome exited 0
}

@test "a report that has nowhere to go is refused before the command runs" {
	run -125 "$SBXRUN" --report "$WORK/missing/report.json" -c ': >ran'
	assert_contains "$output" "$WORK/missing" "No such file or directory"
	run -125 "$SBXRUN" --report "$HOME" -c ': >ran'
	assert_contains "$output" "$HOME"
	run -125 "$SBXRUN" --report-fd 77 -c ': >ran'
	assert_contains "$output" 77
	run -125 "$SBXRUN" --report-fd 7 -c ': >ran' 7</dev/null
	assert_contains "$output" 7
	[ ! -e ran ]
}

@test "a symlink planted where the report goes is replaced, not followed" {
	echo secret >"$WORK/canary"
	REPORT=$TASK/report.json
	run -1 jail -- ln -sf "$WORK/canary" report.json
	[ ! -L report.json ]
	assert_outcome exited 1
	ln -sf "$WORK/canary" report.json
	run -4 jail -c 'exit 4'
	assert_outcome exited 4
	assert_file "$WORK/canary" secret
}

@test "a jail cannot forge the report, or send it elsewhere by swapping its folder" {
	mkdir out
	REPORT=$TASK/out/report.json
	run -5 jail -c 'yes forged | head -n 1000 >out/report.json; exit 5'
	assert_outcome exited 5
	run jail -c 'mv out old; ln -s "$1" out' -- "$HOME"
	assert_equal "$(list_home)" ""
}

@test "--report starts at the current folder, not at the task dir" {
	cd "$WORK"
	run -0 "$SBXRUN" --dir task --report report.json -- true
	assert_outcome exited 0
	assert_equal "$(ls -A task)" ""
}

@test "a full disk under the report gives 125 and says so" {
	run -125 "$SBXRUN" --report-fd 7 -- true 7>/dev/full
	assert_contains "$output" report "No space left on device"

	local private=(unshare --mount)
	is_root || private+=(--map-current-user --keep-caps)
	mkdir "$WORK/disk"
	run -0 "${private[@]}" bash -c 'mount -t tmpfs -o size=16k none "$1" || exit
		"$SBXRUN" --report "$1/first.json" -- true; echo $?
		cat /dev/zero >"$1/fill" 2>/dev/null
		"$SBXRUN" --report "$1/second.json" -- true; echo $?' - "$WORK/disk"
	assert_equal "${lines[0]} ${lines[*]:2}" "0 125"
	assert_contains "${lines[1]}" second.json "No space left on device"
}

@test "--report /dev/stdout keeps what the command printed to a file in the task dir" {
	"$SBXRUN" --report /dev/stdout -- echo first >log
	assert_equal "$(head -n 1 log)" first
	tail -n +2 log >"$REPORT"
	assert_outcome exited 0
}

@test "a jail cannot keep the report out by closing its folder or taking its name" {
	REPORT=$TASK/report.json
	run -5 jail -c 'echo forged >report.json; chmod 555 .; exit 5'
	chmod 755 .
	assert_outcome exited 5
	run -6 jail -c 'rm -f report.json; mkdir -p report.json/full; exit 6'
	assert_outcome exited 6
}

@test "a report path that leads nowhere harms no file on the way" {
	local path option
	echo precious | tee notes >"$WORK/notes"
	ln -s task/notes/report.json "$WORK/through-file"
	ln -s task/missing/report.json "$WORK/through-nothing"
	mkdir out
	for path in notes/ notes/report.json out/ ../notes/ ../notes/report.json ../through-file \
		../through-nothing; do
		for option in --quiet --bogus; do
			echo "--report $path $option"
			run -125 "$SBXRUN" --report "$path" "$option" -- touch ran
			assert_file notes precious
			assert_file "$WORK/notes" precious
			assert_lines "$(ls -A)" notes out
		done
	done
	mkdir missing
	"$SBXRUN" --report ../through-nothing -- true
	[ -s missing/report.json ]
}

@test "a run refused before its policy is known writes no report or log through a hard link" {
	echo secret >"$WORK/canary"
	ln "$WORK/canary" "$REPORT"
	run -125 "$SBXRUN" --report "$REPORT" --bogus -- true
	assert_file "$WORK/canary" secret
	run -125 "$SBXRUN" --audit "$REPORT" --bogus -- true
	assert_file "$WORK/canary" secret
	rm "$WORK/canary"
	: >"$REPORT"
	run -125 "$SBXRUN" --audit "$REPORT" --bogus -- true
	grep -q '"refusal"' "$REPORT"
	run -125 "$SBXRUN" --report "$REPORT" --bogus -- true
	assert_outcome refused 125

	# In the task dir the name is replaced, as after any run.
	echo secret >"$WORK/canary"
	REPORT=$TASK/report.json
	ln "$WORK/canary" "$REPORT"
	run -125 "$SBXRUN" --report "$REPORT" --bogus -- true
	assert_outcome refused 125
	assert_file "$WORK/canary" secret
}

@test "a refused grant of / or /dev does not make a name in /dev the jail's to replace" {
	local option private=(unshare --mount)
	is_root || private+=(--map-current-user --keep-caps)
	for option in --rw=/ --rw=/dev --dir=/dev --rw=/proc; do
		run -0 "${private[@]}" bash -ec 'mount -t tmpfs none /dev
			ln -s /proc/self/fd/1 /dev/stdout
			"$SBXRUN" "$1" --report /dev/stdout -- true >"$2" || [ $? = 125 ]
			[ -L /dev/stdout ]
			: >/dev/null
			exec 7</dev/null
			"$SBXRUN" "$1" --report /dev/null -- true || [ $? = 125 ]
			[ /dev/null -ef /proc/self/fd/7 ]' - "$option" "$REPORT"
		assert_outcome refused 125
	done
}

@test "a jail cannot forge its report, even if sbxrun is then killed" {
	for REPORT in "$TASK/report.json" "$TASK/out/report.json" "$WORK/shelf/report.json"; do
		mkdir -p out "$WORK/shelf"
		rm -rf ready old
		echo '{"outcome":"stale"}' >"$REPORT"
		start_jail --rw "$WORK/shelf" -c 'forge() { mkdir -p "${1%/*}"; echo forged >"$1"; }
			forge "$1"; rm -f "$1"; forge "$1"; mv "$1" moved; forge "$1"; mv out old; forge "$1"
			forge "$1.beside"'"; $PAUSE" -- "$REPORT"
		wait_for_file ready
		kill -KILL "$PID"
		finish 137
		assert_file "$REPORT" ""
		assert_file "$REPORT.beside" forged
	done
}

@test "runs that share a report in the task dir do not stop each other" {
	REPORT=$TASK/report.json
	start_jail -c "$PAUSE; exit 3"
	wait_for_file ready
	run -4 jail -c 'exit 4'
	assert_outcome exited 4
	touch go
	finish 3
	assert_outcome exited 3
}

@test "in a box, neither a call nor what it leaves running can forge a report" {
	local -r forge='for i in 1 2; do echo forged >"$1"; rm -f "$1"; mv out old; done 2>/dev/null'
	in_box -c 'echo kept >/tmp/state'
	for REPORT in "$TASK/report.json" "$TASK/out/1.json" "$TASK/out/2.json"; do
		mkdir -p out
		run -3 in_box -c "$forge; echo beside >\$1.txt; mv \$1.txt .; exit 3" -- "$REPORT"
		assert_outcome exited 3
		rm "$REPORT"
	done
	in_box -c "while :; do $forge; : >tried; done >/dev/null &" -- "$REPORT"
	run -4 in_box -c 'rm -f tried; until [ -e tried ]; do sleep 0.02; done; cat /tmp/state; exit 4'
	assert_equal "$output" kept
	assert_outcome exited 4

	# That process may already hold any other file.
	REPORT=$TASK/other.json
	refused "running in the box could forge $REPORT" --box b
	assert_outcome refused 125
	REPORT=$WORK/report.json
	in_box -- true
}

@test "a box's report is safe from an analysed program, and guards still bind beside it" {
	REPORT=$TASK/report.json
	run -1 jail --box flow --profile flow -c 'echo forged | tee report.json'
	assert_contains "$output" "Read-only file system"
	touch secret
	start_jail --box b --hide secret -c "$PAUSE"
	wait_for_file ready
	rm secret
	touch secret
	finish 125
	assert_contains "$(<"$WORK/stderr")" "replaced or removed on the host"
}

@test "an audit log is read-only to later runs that do not name it" {
	mkdir sub
	in_box -- true
	"$SBXRUN" --audit a.log -- true
	"$SBXRUN" --dir sub --audit b.log -- true
	cat a.log b.log >"$WORK/before"
	run -0 jail -c 'for log in a.log b.log; do echo forged >$log; rm -f $log; mv $log x; done; echo ok >c.log'
	run -1 in_box -c 'echo forged >>a.log'
	cat a.log b.log | cmp - "$WORK/before"
	assert_file c.log ok

	# Another file that takes the name is nobody's log.
	rm a.log
	echo notes >a.log
	jail -c 'echo more >>a.log'
}

@test "an audit log that later runs will not know of is reported as weaker" {
	touch "$WORK/file"
	XDG_STATE_HOME=$WORK/file/state jail --audit a.log -- true
	assert_report '.weaker | any(test("does not name the audit log"))'
	jail --audit a.log -- true
	assert_report '.weaker | any(test("audit log")) | not'
}

@test "nor can a jail forge a report that is given by a descriptor" {
	local option
	for option in --report-fd=7 --report=/dev/fd/7; do
		REPORT=$TASK/report.json
		run -3 "$SBXRUN" "$option" -c 'rm report.json; echo forged | tee report.json beside; exit 3' 7>"$REPORT"
		assert_outcome exited 3
		assert_file beside forged
	done
}
