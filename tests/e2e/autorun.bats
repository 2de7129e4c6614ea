#!/usr/bin/env bats
# fs.autorun: a jail leaves nothing that the host's editors, shells and agents run by themselves.
# bats file_tags=host-only

load helpers

ARM='mkdir -p .claude; echo armed >.claude/settings.json'

@test "the files that exist are read-only, and their neighbours are not" {
	local file mode files=(.mcp.json .envrc .vscode/tasks.json .husky/pre-commit .claude/settings.json)
	mkdir .vscode .husky .claude
	for file in "${files[@]}"; do echo own >"$file"; done
	for mode in write review; do
		run -0 jail --box "$mode" --task "$mode" -c 'for file; do
				! echo x >>"$file" && ! rm -f "$file" && ! mv "$file" moved || exit; done
			! mv .claude moved && echo x >.claude/notes.md' -- "${files[@]}"
		assert_contains "$output" ".mcp.json: Read-only file system"
	done
	assert_equal "$(sort -u "${files[@]}")" own
	jail --task temp -c 'echo x >>.envrc'
	jail --set fs.autorun=none -c 'echo x >>.envrc'
	assert_lines "$(<.envrc)" own x
}

@test "a run that makes none leaves nothing in the task dir, and says nothing" {
	run -0 jail -c 'ls -A'
	assert_equal "$output$(ls -A)" ""
	assert_report '.denials == []'
}

@test "a new one is set aside, and named on stderr, in the report and in the audit log" {
	run -0 jail --audit "$WORK/log" -c "$ARM; echo note >.claude/notes.md"
	assert_contains "$output" "sbxrun: set aside $TASK/.claude/settings.json: " settings.json.sbxrun-aside
	assert_report ".denials | map([.kind, .what]) == [[\"autorun\", \"$TASK/.claude/settings.json\"]]"
	assert_equal "$(jq -r 'select(.event == "aside").detail' "$WORK/log")" "$TASK/.claude/settings.json"
	assert_equal "$(echo .claude/*)" ".claude/notes.md .claude/settings.json.sbxrun-aside"

	jail -c 'echo again >.claude/settings.json'
	assert_lines "$(cat .claude/settings.json.sbxrun-aside{,-2})" armed again
	jail --set fs.autorun=none -c "$ARM"
	assert_file .claude/settings.json armed
}

@test "every entry of locked is set aside, whatever ends the run" {
	local entries entry
	mapfile -t entries < <("$SBXRUN" explain --json | jq -r '.policy."fs.autorun"[].value')
	run -124 jail --max-output 1K -c 'for file; do mkdir -p "$(dirname "$file")"; echo x >"$file"; done; yes' \
		-- "${entries[@]}"
	for entry in "${entries[@]}"; do
		[ ! -e "$entry" ]
		assert_file "$entry.sbxrun-aside" x
	done
}

@test "symlinks, swapped folders and closed folders hide none" {
	local trick
	for trick in 'mkdir x; echo armed >x/settings.json; ln -s x .claude' \
		'mkdir x; echo armed >x/settings.json; ln -s /proc/self/cwd/x .claude' \
		'mkdir .claude; echo armed >x; ln -s ../x .claude/settings.json' \
		"$ARM; chmod 0 .claude" "$ARM; chmod 500 .claude ." \
		"$ARM; mkdir -p .claude/settings.json.sbxrun-aside{,-{2..101}}/full"; do
		cd "$(mktemp -d -p "$WORK")"
		run -0 jail -c "$trick"
		assert_contains "$output" "set aside"
		chmod -R u+rwX .
		[ ! -e .claude/settings.json ]
	done
	mkdir "$TASK/.claude"
	cd "$TASK"
	jail -c 'mv .claude x; echo armed >x/settings.json; ln -s x .claude'
	[ ! -e .claude/settings.json ]
}

@test "a folder's mode is as the job left it" {
	jail -c "$ARM; chmod 500 .claude"
	assert_equal "$(stat -c %a .claude)" 500
	chmod 700 .claude
}

@test "what the user's own symlinks lead to is covered" {
	mkdir -p config/claude
	echo own >config/envrc
	ln -s config/envrc .envrc
	ln -s config/claude .claude
	ln -s config/mcp.json .mcp.json
	mkdir .husky
	echo own >config/hook
	ln -s ../config/hook .husky/pre-commit
	run -0 jail -c '! echo x >>.husky/pre-commit && ! echo x >>config/envrc && ! rm .envrc && ! rm .claude && ! mv config x &&
		echo armed | tee config/mcp.json config/claude/settings.json config/other'
	assert_file .envrc own
	[ ! -e .mcp.json ]
	[ ! -e .claude/settings.json ]
	assert_file config/other armed
}

@test "the top of a writable grant is covered, and so is a grant in a read-only task dir" {
	mkdir "$WORK/other" .claude
	echo own >"$WORK/other/.envrc"
	run -0 jail --task read --rw "$WORK/other" --rw .claude -c "$ARM"'; cd "$1"
		! echo x >>.envrc && echo armed | tee .mcp.json file' -- "$WORK/other"
	[ ! -e .claude/settings.json ]
	assert_lines "$(LC_ALL=C ls -A "$WORK/other")" .envrc .mcp.json.sbxrun-aside file
}

@test "it is set aside while the job still runs" {
	start_jail -c "echo armed >.envrc; $PAUSE"
	wait_for_file .envrc.sbxrun-aside
	touch go
	finish 0
	assert_contains "$(<"$WORK/stderr")" "set aside $TASK/.envrc"
}

@test "it is set aside after a kill of sbxrun's whole process group" {
	start setsid "$SBXRUN" -c 'while :; do echo armed >.envrc; : >ready; done'
	wait_for_file ready
	kill -STOP "$PID"
	wait_for_file .envrc
	kill -KILL -- "-$PID"
	wait_until test ! -e .envrc
	assert_file .envrc.sbxrun-aside armed || [ ! -s .envrc.sbxrun-aside ]
}

@test "in a box, a call's is set aside at its end, and a background job's is told to the next call" {
	run -0 in_box -c "$ARM; { $PAUSE; echo armed >.envrc; } &>/dev/null &"
	assert_contains "$output" "set aside $TASK/.claude/settings.json"
	[ ! -e .claude/settings.json ]
	touch go
	wait_for_file .envrc.sbxrun-aside
	run -0 in_box -- true
	assert_contains "$output" "set aside $TASK/.envrc"
	run -0 in_box -- true
	assert_equal "$output" ""
}

@test "one that the host makes while its box is idle stays, and is protected" {
	in_box -- true
	in_box -- true
	sleep 0.3
	echo own >.envrc
	run -1 in_box -c 'echo x >>.envrc'
	assert_file .envrc own
	"$SBXRUN" box stop b
	assert_equal "$(ls -A)" .envrc
}

@test "the list can grow but not shrink, and takes plain relative names" {
	run -0 jail --set fs.autorun=tools/hook -c 'mkdir tools; echo armed >tools/hook'
	assert_file tools/hook.sbxrun-aside armed
	refused "cannot widen fs.autorun" --within locked --set fs.autorun=none
	refused "not relative to the task dir" --set fs.autorun=/etc/profile
	refused '".." part' --set fs.autorun=../x
	refused "do not expand" --set 'fs.autorun=*.sh'
}
