#!/usr/bin/env bats
# Flags and profiles as people write them: a wrong one runs nothing, an untidy one means the same.
# shellcheck disable=SC2016
# bats file_tags=host-only

load helpers

# meaning OPTION...: the policy's values, without their origins.
meaning() {
	"$SBXRUN" explain --json "$@" | jq -ce '.policy | del(.. | .origin?)'
}

# profile LINE...: writes $WORK/p.ini.
profile() {
	printf '%s\n' "$@" >"$WORK/p.ini"
}

@test "a wrong flag or key is refused with the nearest known one" {
	refused "unknown option --memroy; the nearest is --memory" --memroy 1G
	refused "unknown option --mem; the nearest is --memory" --mem=1G
	refused 'unknown key "limits.memroy"; the nearest is limits.memory' --set limits.memroy=1G
	refused 'unknown key "gpu.count"' --set gpu.count=1

	run -0 jail --memory 1G --set limits.memory=1G -c 'echo ran'
	assert_equal "$output" ran
}

@test "a wrong value is refused with its flag and the fix" {
	refused '--memory: "lots" is not a size' --memory lots
	refused 'no limit is spelled "unlimited"' --time 0
	refused '--pids: "-1" is not above zero' --pids -1
	refused 'is too large' --max-output 99999999999G
	refused 'write none, read, temp, review or write' --task rw
	refused 'not a finite time' --grace unlimited
	refused 'not a variable name' --env 'A B=1'
	refused 'unknown system call "mountt"' --set syscalls.deny=mountt
	refused 'not absolute' --mount-at work
	refused '--ro needs a value' --ro ''
}

@test "a missing path is refused with its origin, unless it is optional" {
	local flag
	for flag in --ro --rw --hide --protect --device; do
		refused "$flag: " "$flag" "$WORK/missing"
		assert_contains "$output" "$WORK/missing"
		run -0 jail "$flag" "?$WORK/missing" -- true
	done
	profile '[fs]' '' 'hide = missing'
	refused "$WORK/p.ini:3: " --profile "$WORK/p.ini"
	refused "$WORK/missing" --dir "$WORK/missing"
}

@test "a wrong profile is refused with its file and line" {
	profile '[limits]' '; a comment' 'memroy = 1G'
	refused "$WORK/p.ini:3: unknown key \"limits.memroy\"" --profile "$WORK/p.ini"
	profile '[limits]' 'memory = lots'
	refused "$WORK/p.ini:2: limits.memory: " --profile "$WORK/p.ini"
	profile '[limit]'
	refused "$WORK/p.ini:1: unknown section [limit]" --profile "$WORK/p.ini"
	printf '\xff\xfe[\0f\0s\0]\0' >"$WORK/p.ini"
	refused "save it as UTF-8" --profile "$WORK/p.ini"
	refused "No such file or directory" --profile "$WORK/missing.ini"
	refused "Is a directory" --profile "$WORK"
	refused 'no profile named "lokced"' --profile lokced
}

@test "a refusal reaches a report that is asked for after the mistake" {
	run -125 "$SBXRUN" --memroy 1G --report "$REPORT" -- true
	assert_report '.outcome == "refused"' '.exit_code == 125' '.message | contains("--memroy")'
}

@test "a command without -- is refused, and its own --report is not taken" {
	echo precious >kept
	run -125 "$SBXRUN" touch --report kept
	assert_contains "$output" 'sbxrun -- touch'
	assert_file kept precious
}

@test "control codes in a wrong value do not reach the terminal" {
	refused '\x1b[2J' --memory $'\e[2J'
	assert_lacks "$output" $'\e'
}

@test "a BOM, CRLF, indentation and letter case change nothing" {
	profile '[profile]' 'extends = readonly' '[env]' 'set = A=1' 'keep = B' '[limits]' 'memory = 1G'
	local clean edit
	clean=$(meaning --profile "$WORK/p.ini")
	assert_equal "$clean" "$(meaning --task read --env A=1 --env B --memory 1G)"

	for edit in '1s/^/\xef\xbb\xbf/' 's/$/\r/' 's/^[^[]/\t  &/' 's/.*/\U&/' 's/$/ ; why/'; do
		sed "$edit" "$WORK/p.ini" >"$WORK/untidy.ini"
		assert_equal "$(meaning --profile "$WORK/untidy.ini")" "$clean"
		run -0 jail --profile "$WORK/untidy.ini" -c 'test ! -w . && echo "$A"'
		assert_equal "$output" 1
	done
}

@test "a list of over 5,000 characters reaches the jail whole" {
	local list
	list=$(seq -f 'VARIABLE_%g=x' -s ', ' 400)
	[ "${#list}" -gt 5000 ]
	profile '[env]' "set = $list"
	run -0 jail --profile "$WORK/p.ini" -c 'env | grep -c "^VARIABLE_[0-9]*=x$"'
	assert_equal "$output" 400
}

@test "a profile over 1 MiB is refused, even one that never ends" {
	head -c 1048576 /dev/zero | tr '\0' '\n' >"$WORK/p.ini"
	run -0 jail --profile "$WORK/p.ini" -- true
	echo >>"$WORK/p.ini"
	refused "larger than 1 MiB" --profile "$WORK/p.ini"
	refused "larger than 1 MiB" --profile <(yes '; more' 3>&-)
}

@test "an extends loop is refused" {
	profile '[profile]' 'extends = ./q.ini'
	: >"$WORK/q.ini"
	run -0 jail --profile "$WORK/p.ini" -- true
	printf '[profile]\nextends = ./p.ini\n' >"$WORK/q.ini"
	refused "$WORK/q.ini:2: profiles extend each other in a loop" --profile "$WORK/p.ini"
}

@test "a profile can come from a pipe" {
	run -0 jail --profile <(printf '[env]\nset = A="x, y"\n') -c 'echo "$A"'
	assert_equal "$output" "x, y"
}

@test "a profile in the task dir counts only when it is named" {
	printf '[env]\nset = A=planted\n' >locked.ini
	mkdir -p sbxrun/profiles
	cp locked.ini sbxrun/profiles
	XDG_CONFIG_HOME=. run -0 jail -c 'echo "${A-unset}"'
	assert_equal "$output" unset
	run -0 jail --profile ./locked.ini -c 'echo "${A-unset}"'
	assert_equal "$output" planted
}

@test "the compiled-in profiles are the shipped files" {
	local file name
	for file in "$SBXRUN_SOURCE"/profiles/*.ini; do
		name=${file##*/}
		run -0 meaning --profile "$file"
		assert_equal "$(meaning --profile "${name%.ini}")" "$output"
	done
}

@test "explain gives each value its origin" {
	profile '[limits]' 'memory = 1.5g'
	run -0 "$SBXRUN" explain --profile "$WORK/p.ini" --ro '?/a,b'
	assert_contains "$(tr -s ' ' <<<"$output")" "limits.memory = 1536M ; $WORK/p.ini:2" \
		'fs.ro = ?"/a,b" ; --ro' 'limits.time = 10m ; locked.ini:'

	run -0 "$SBXRUN" explain --json --memory 1K --ro $'/\xff\n'
	assert_equal "$(jq -c '.policy | ."limits.memory", ."fs.ro"' <<<"$output")" \
		'{"value":"1K","origin":"--memory","amount":1024}
[{"value":"/\\xff\\x0a","origin":"--ro","optional":false}]'
}

@test "explain runs no command" {
	run -125 "$SBXRUN" explain -- touch ran
	assert_contains "$output" "runs no command"
	[ ! -e ran ]
}

@test "help prints what --help does" {
	run -0 "$SBXRUN" help
	assert_equal "$output" "$("$SBXRUN" --help)"
	assert_equal "$("$SBXRUN" help explain)" "$output"
	local name
	for name in box cache image flow; do
		run -0 "$SBXRUN" help "$name"
		assert_equal "$output" "$("$SBXRUN" "$name" --help)"
		run -0 "$SBXRUN" "$name" help
		assert_equal "$output" "$("$SBXRUN" "$name" --help)"
	done
	run -125 "$SBXRUN" box show help
	assert_contains "$output" "no box"
}

@test "output that cannot be written is a failure" {
	local words
	for words in explain 'explain --json' --help --version; do
		run -125 bash -c "\"\$SBXRUN\" $words >/dev/full"
		assert_contains "$output" "cannot write to stdout"
	done
}
