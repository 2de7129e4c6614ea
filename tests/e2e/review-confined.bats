#!/usr/bin/env bats
# What a jail wrote to a layer is read only by confined processes.
# bats file_tags=host-only

load helpers

setup() {
	common_setup
	jail -- true
	[ "$(jq .enforcement.landlock "$REPORT")" -ge 2 ] || skip "this kernel has no Landlock"
	echo secret >"$HOME/secret"
	echo old >file
}

hold_changes() {
	in_box --task review -c 'echo new >file; mkdir by-jail; echo new >by-jail/file'
	"$SBXRUN" box stop b
}

# use_git_that VERB SCRIPT: puts a git on the PATH that runs SCRIPT in place of that verb.
use_git_that() {
	mkdir -p "$WORK/bin"
	cp "$PROBE" "$WORK/bin/probe"
	printf '#!/bin/bash\nPATH=%q\n[[ " $* " == *" %s "* ]] || exec git "$@"\n%s\n' \
		"$PATH" "$1" "$2" >"$WORK/bin/git"
	chmod +x "$WORK/bin/git"
	PATH=$WORK/bin:$PATH
}

# A script that prints the name of each of these that it can do.
tries() {
	cat <<-END
		{
			cat $TASK/file >/dev/null && echo read-task
			cat $HOME/secret >/dev/null && echo read-home
			cat $BOXES/b/policy >/dev/null && echo read-policy
			echo >>$TASK/file && echo write-task
			echo >>$HOME/secret && echo write-home
			true >>$BOXES/b/policy && echo write-policy
			true >>$BOXES/b/layer/note && echo write-layer
			ln -s note $BOXES/b/layer/link && echo symlink
			chmod 600 $HOME/secret && echo chmod
			$WORK/bin/probe call socket-inet | grep -q ok && echo inet
			$WORK/bin/probe call socket-unix | grep -q ok && echo unix
			$WORK/bin/probe call mount | grep -qv ENOSYS && echo mount
			$WORK/bin/probe call new-userns | grep -q ok && echo userns
			strace -o /dev/null true && echo ptrace
			kill -0 $$ && echo signal
		} 2>/dev/null | xargs
	END
}

readonly EVERYTHING="read-task read-home read-policy write-task write-home write-policy \
write-layer symlink chmod inet unix mount userns ptrace signal"

# traced COMMAND...: runs it with its system calls in $WORK/trace.
traced() {
	strace -f -qq -y -o "$WORK/trace" "$@" >/dev/null
}

# For each process in the trace that used a path of the jail's: the walls that it or its parent had
# set up by then, and the folders that it could change.
readers() {
	awk '/PR_SET_NO_NEW_PRIVS, 1/ && !walls[$1] { walls[$1] = "no_new_privs" }
		/ landlock_add_rule\(.*MAKE_REG/ { split($0, part, /parent_fd=[0-9]+<|>}/); dirs[$1] = dirs[$1] " " part[2] }
		/ landlock_restrict_self\(/ { walls[$1] = walls[$1] " landlock" }
		/ seccomp\(SECCOMP_SET_MODE_FILTER, 0, \{/ { walls[$1] = walls[$1] " seccomp" }
		/^[0-9]+ +(<... )?(clone3?|v?fork).* = [0-9]+$/ { inherited[$NF] = walls[$1] dirs[$1] }
		/^[0-9]+ +(open|stat|newfstat|unlink|rename).*by-jail/ && !($1 in had) { had[order[++n] = $1] = walls[$1] dirs[$1] }
		END { for (i = 1; i <= n; i++) print inherited[order[i]] had[order[i]] }' "$WORK/trace" |
		sed 's/^$/none/; s/\.aside-[0-9a-f]*$/.aside/' | uniq
}

readonly WALLS="no_new_privs landlock seccomp"

@test "the git that makes a patch can read only the task dir and the layer, and write the layer" {
	hold_changes
	use_git_that diff-tree "$(tries)"
	run -0 "$SBXRUN" box diff b
	assert_equal "$output" "read-task write-layer"
	assert_equal "$(git diff-tree)" "$EVERYTHING"
}

@test "without Landlock it still has no socket, mount, ptrace or signal" {
	hold_changes
	use_git_that diff-tree "$(tries)"
	run -0 "$PROBE" host no-landlock "$SBXRUN" box diff b
	assert_equal "$output" "${EVERYTHING%% chmod*}"
}

@test "the git that is asked what is ignored can read the user's files, and do nothing else" {
	git init -q
	hold_changes
	# Only its status comes out.
	use_git_that check-ignore "can=\$($(tries))
		[ \"\$can\" = 'read-task read-home read-policy' ] && exit 42; exit 43"
	run -0 "$SBXRUN" box diff b
	assert_contains "$output" "check-ignore failed with status 42" +new
	run -43 git check-ignore
}

@test "the pager keeps the user's rights" {
	hold_changes
	use_git_that page "$(tries)"
	run -0 env GIT_PAGER="git page" python3 -c 'import pty, sys
pty.spawn(sys.argv[1:])' "$SBXRUN" box diff b
	assert_equal "${output%$'\r'}" "$EVERYTHING"
}

@test "each command reads the layer in a confined process, which can change only what it must" {
	hold_changes
	local -r layer=$BOXES/b/layer
	traced ls "$layer/upper/by-jail"
	assert_equal "$(readers)" none

	traced "$SBXRUN" box list
	assert_equal "$(readers)" ""
	traced "$SBXRUN" box show b
	assert_equal "$(readers)" "$WALLS"
	traced "$SBXRUN" box diff b
	assert_equal "$(readers)" "$WALLS $layer"
	traced "$SBXRUN" box apply b -- file
	assert_equal "$(readers)" "$WALLS $layer $TASK"
	run -125 traced "$SBXRUN" box rm b
	assert_equal "$(readers)" "$WALLS"
	traced "$SBXRUN" box rm --force b
	assert_equal "$(readers)" "$WALLS $BOXES/.aside"
	assert_equal "$(ls -A "$BOXES")" ""
}

@test "after a commit too, show checks the layer in a confined process" {
	git init -q
	git config user.name n
	git config user.email n@example.org
	git add .
	git commit -qm first
	hold_changes
	assert_equal "$(box_field .unsaved[0])" "3 changed paths"
	"$SBXRUN" box commit b
	assert_equal "$(box_field .unsaved[0])" null
	traced "$SBXRUN" box show b
	assert_equal "$(readers)" "$WALLS"

	# The worker can list this folder, but git in the jail cannot, so no commit has its file.
	in_box -c 'mkdir closed; echo new >closed/file; chmod 0 closed'
	run "$SBXRUN" box commit b
	run -125 "$SBXRUN" box rm b
	assert_contains "$output" "unsaved work"
}

@test "a temporary layer on disk is removed by a confined process" {
	# This is the answer of a kernel before 6.6, whose tmpfs cannot hold a layer.
	traced -e inject=fgetxattr:error=EOPNOTSUPP "$SBXRUN" --task temp -c 'mkdir -p by-jail/d; chmod 0 by-jail'
	assert_equal "$(readers | tail -n 1)" "$WALLS ${BOXES%/*}/temp"
	assert_equal "$(ls -A "${BOXES%/*}/temp")" ""
}

@test "if a wall cannot be set up, nothing is read or applied" {
	hold_changes
	local call
	# libseccomp's own prctl is the worker's third. If seccomp(2) failed, it would use prctl.
	for call in capset/privileges landlock_restrict_self/Landlock prctl:when=3/seccomp; do
		run -125 traced -e "inject=${call%/*}:error=EACCES" "$SBXRUN" box apply b
		assert_contains "$output" "${call#*/} to read a jail's files"
		assert_equal "$(readers) $(<file)" " old"
	done
	"$SBXRUN" box apply b
	assert_file file new
}

@test "an apply is refused if the host's repository is in a folder that the user has closed" {
	! is_root || skip "no folder is closed to root"
	git init -q inner
	in_box --task review -c 'echo new >inner/file'
	chmod 0 inner
	run -125 "$SBXRUN" box apply --force b
	chmod 755 inner
	assert_contains "$output" "cannot tell where the hooks of"
	"$SBXRUN" box apply b
}

@test "a folder that is moved gets no default ACL from its new parent" {
	mkdir moved team
	echo old >moved/file
	setfacl -dm "u:$(id -u):r" team || skip "the file system has no ACLs"
	in_box --task review -c 'mv moved team/; mkdir team/new'
	"$SBXRUN" box apply b
	assert_contains "$(getfacl -cn team/new)" default:
	assert_lacks "$(getfacl -cn team/moved)" default:
}
