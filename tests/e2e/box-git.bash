# For the tests of box commit: `load box-git`.

git_setup() {
	common_setup
	git config --global user.name Tester
	git config --global user.email tester@example.org
	git config --global init.defaultBranch main
	git config --global protocol.file.allow always
}

# need_git VERSION WHAT
need_git() {
	printf '%s\n' "git version $1" "$(git --version)" | sort -VC ||
		skip "$2 needs git $1; make test-new-git runs it"
}

# commit_all MESSAGE
commit_all() {
	git add -A && git commit -qm "$1"
}

# Runs the command that the last `run box commit` printed, as a user would.
merge_as_printed() {
	# shellcheck disable=SC2154
	local -r command=$(sed -n 's/^to merge it: //p' <<<"$output")
	[ -n "$command" ] || fail "no merge command in: $output" || return
	PATH=${SBXRUN%/*}:$PATH bash -c "$command"
}
