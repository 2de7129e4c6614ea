# Drives a shell on a terminal, as a person would: `load terminal`.
#
# The shell is dash, because bash would mend the terminal's modes itself. Its prompt shows the last
# status, as "outer 0> ", and `jail` works there as in a test.

# terminal_open pty|tmux: sets $PTY and $SHELL_PID.
terminal_open() {
	TERMINAL=$1 SEEN=0
	cat >"$WORK/rc" <<-'END'
		alias jail='"$SBXRUN" --report "$REPORT"'
		PS1='outer $?> '
		echo "$$ $(tty)" >"$WORK/shell"
	END
	: >"$WORK/screen"
	export WORK REPORT SHELL=/bin/sh TERM=xterm
	local shell='ENV=$WORK/rc exec dash -i'
	if [ "$TERMINAL" = tmux ]; then
		in_tmux -f /dev/null new-session -d -x 80 -y 24 "$shell" \; \
			pipe-pane 'cat >>"$WORK/screen"' 3>&-
	else
		mkfifo "$WORK/keys"
		start script -qfc "stty rows 24 cols 80; $shell" /dev/null <>"$WORK/keys" >"$WORK/screen"
	fi
	see_prompt 0
	# shellcheck disable=SC2034
	read -r SHELL_PID PTY <"$WORK/shell"
}

terminal_close() {
	[ "${TERMINAL:-}" != tmux ] || in_tmux kill-server || true
	[ -n "${BATS_TEST_COMPLETED:-}" ] || cat -v "$WORK/screen" || true
}

in_tmux() {
	tmux -S "$WORK/tmux" "$@"
}

press() {
	if [ "$TERMINAL" = tmux ]; then
		in_tmux send-keys -l -- "$1"
	else
		printf %s "$1" >"$WORK/keys"
	fi
}

enter() {
	press "$1"$'\r'
}

# resize ROWS COLUMNS
resize() {
	if [ "$TERMINAL" = tmux ]; then
		in_tmux resize-window -y "$1" -x "$2"
	else
		stty -F "$PTY" rows "$1" cols "$2"
	fi
}

modes() {
	stty -F "$PTY" -g
}

has_appeared() {
	local screen
	IFS= read -rd '' screen <"$WORK/screen" || true
	screen=${screen:SEEN}
	[[ $screen == *"$1"* ]] || return
	screen=${screen%%"$1"*}
	SEEN=$((SEEN + ${#screen} + ${#1}))
}

# see TEXT: waits for TEXT to be printed after whatever was last seen.
see() {
	wait_until has_appeared "$1"
}

# see_prompt STATUS: waits for the outer shell's next prompt, which must show STATUS.
see_prompt() {
	see "outer "
	local from=$SEEN screen
	see "> "
	screen=$(<"$WORK/screen")
	assert_equal "${screen:from:SEEN-from-2}" "$1"
}
