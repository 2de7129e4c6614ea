# shellcheck shell=bash

# jail_own_processes SUPERVISOR...: prints the pids of sbxrun's own processes, one a line: each
# supervisor, and its children, such as the jail's PID 1. Fails if a jail has none.
jail_own_processes() {
	local -r IFS=,
	local children
	children=$(pgrep --parent "$*") && (($(wc -l <<<"$children") >= $#)) || return
	printf '%s\n' "$@" "$children"
}
