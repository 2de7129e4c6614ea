#!/usr/bin/env bats
# Which control codes reach a terminal. tests/unit/escapes.c has the list.
# bats file_tags=host-only

load helpers
load terminal

KEPT=$'\e[31mred\e[m \e]8;;https://example.org\e\\link\e]8;;\e\\'

setup() {
	common_setup
	printf %s $'<\e]52;c;?\a\e[21t\eP$qm\e\\\005\x9b'"$KEPT>" >codes
	export SHELL=/bin/sh
}

teardown() {
	[ -z "${TERMINAL:-}" ] || terminal_close
	common_teardown
}

# on_terminal SCRIPT: prints what reaches the terminal on which SCRIPT runs.
on_terminal() {
	# At the end of its input, script would type a key that is echoed among the output.
	[ -p "$WORK/silence" ] || mkfifo "$WORK/silence"
	script -qec "$1" /dev/null <>"$WORK/silence"
}

@test "a terminal gets colours and links but no clipboard code or leaking query, by every path" {
	local way
	assert_contains "$(on_terminal 'cat codes')" "$(<codes)"
	for way in '-- cat codes' '-- cat codes </dev/null 2>/dev/null' '--box b -- cat codes' \
		'-c "cat codes >&2" >/dev/null' '-c "cat codes >/dev/tty" >/dev/null 2>&1' \
		'-c "head -c 2 codes; tail -c +3 codes >&2"' '-- sbxrun --max-output 1M -- cat codes'; do
		assert_contains "$(on_terminal "\"\$SBXRUN\" $way")" "<$KEPT>"
	done
}

@test "a second terminal on stderr is filtered too" {
	terminal_open pty
	on_terminal "\"\$SBXRUN\" -c 'cat codes >&2' 2>$PTY"
	see "<$KEPT>"
}

@test "two runs cannot make one code between them" {
	assert_contains "$(on_terminal '"$SBXRUN" -c "head -c 2 codes"; "$SBXRUN" -c "tail -c +3 codes"')" \
		$'<]52;c;?\a'"$KEPT>"
}

@test "a file and a pipe get every byte, even beside a terminal" {
	on_terminal '"$SBXRUN" -- cat codes >file; "$SBXRUN" -- cat codes | cat >piped'
	cmp codes file
	cmp codes piped
}

@test "tmux keeps its clipboard, and answers for the cursor and the device" {
	terminal_open tmux
	in_tmux set -s set-clipboard on
	cat >job <<-'END'
		stty -echo
		printf '\e]52;c;aGk=\a\e[6n'
		read -rd R position
		printf '\e[c'
		read -rd c device
		echo "answers ${position//[0-9$'\e']/} ${device:1:2}"
	END
	enter 'jail -- bash job'
	see "answers [; [?"
	see_prompt 0
	assert_equal "$(in_tmux list-buffers)" ""
	enter 'bash job'
	see_prompt 0
	assert_equal "$(in_tmux show-buffer)" hi
}

@test "view escapes control codes, and keeps tabs, line ends and characters across its blocks" {
	printf 'a\e]52;c;?\a\tb\rc\xc2\x9b\xff é\r\n' >file
	assert_equal "$("$SBXRUN" view file)" $'     1\ta\\x1b]52;c;?\\x07\tb\\x0dc\\xc2\\x9b\\xff é\r'
	local size
	for size in {65529..65536}; do
		printf "%0${size}d🐛\r\n" 0 >file
		"$SBXRUN" view file | cut -f 2 | cmp - file
	done
}
