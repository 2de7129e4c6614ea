#!/usr/bin/env bats
# box diff: paths, --stat, ignored files, the terminal, and what box apply takes after each.
# bats file_tags=host-only

load helpers
load edits

reviewed() {
	in_box --task review "$@"
}

diff_b() {
	"$SBXRUN" box diff b "$@"
}

# patched [ARG...]: the paths that the patch has in full.
patched() {
	diff_b "$@" | sed -n 's|^diff --git a/.* b/||p' | xargs
}

# repository [INIT_OPTION...]: makes the current folder one, with all that it has committed.
repository() {
	git init -q "$@" . && git add . &&
		git -c user.name=n -c user.email=n@example.org commit -q --allow-empty -m first
}

# applies_as_patch: git apply makes of a copy of the task dir what the box sees.
applies_as_patch() {
	cp -a . "$WORK/copy"
	diff_b >"$WORK/patch"
	git -C "$WORK/copy" apply --whitespace=nowarn "$WORK/patch"
	assert_equal "$(cd "$WORK/copy" && edits_describe git)" "$(in_box -c "$(edits_describer git)")"
}

not_applied() {
	run -125 "$SBXRUN" box apply b "${@:2}"
	assert_contains "$output" "no longer those that box diff last showed" " at $1;"
}

# on_terminal [VARIABLE=VALUE...]: box diff with a terminal as its output.
on_terminal() {
	env -u PAGER -u GIT_PAGER -u NO_COLOR -u LESS TERM=xterm "$@" python3 -c 'import pty, sys
sys.exit(pty.spawn(sys.argv[1:]) >> 8)' "$SBXRUN" box diff b | tr -d '\r'
}

@test "--stat gives a line for each file, with its whole name" {
	local long
	long=$(printf 'n%.0s' {1..200})
	seq 3 >edited
	echo x >gone
	mkdir d
	seq 50 >d/f
	reviewed -c "sed -i 2d edited; rm gone; mv d e; printf '\\0' >$long; printf '\\e\\n' >\$'e\\e'"
	run -0 diff_b --stat
	assert_lines "$(tr -s ' ' <<<"$output")" ' "e\033" | 1 +' " {d => e}/f | 0" " edited | 1 -" " gone | 1 -" \
		" $long | Bin 0 -> 1 bytes" " 5 files changed, 1 insertion(+), 2 deletions(-)"
}

@test "paths choose what is shown, count from the current folder, and are no patterns" {
	mkdir a ab
	touch same
	reviewed -c 'for name in a/x a/y ab/x "*" top; do echo new >"$name"; done'
	assert_equal "$(patched -- a)" "a/x a/y"
	assert_equal "$(patched -- top "$PWD/ab/" '*')" "* ab/x top"
	assert_equal "$(cd a && patched -- x ../top)" "a/x top"
	assert_equal "$(diff_b --stat -- top)" $' top | 1 +\n 1 file changed, 1 insertion(+)'
	assert_equal "$(diff_b -- same)" ""
	run -125 diff_b -- topp
	assert_contains "$output" "neither the task dir nor the box has topp"
	run -125 diff_b -- ..
	assert_contains "$output" "outside the box's task dir"
}

@test "ignored files are a line for each folder, and naming one shows it" {
	printf '%s\n' node_modules/ '*.log' cache/ >.gitignore
	mkdir src
	touch src/main
	repository
	mkdir cache
	touch cache/{old,stale}
	echo excluded >.git/info/exclude
	mkdir -p ~/.config/git
	echo '*.swp' >~/.config/git/ignore
	reviewed -c 'mkdir -p node_modules/{a,b}/lib; for name in node_modules/{a,b}/lib/{1..20} \
		src/{main,a.log,b.swp} excluded cache/old; do echo $name >$name; done; rm cache/stale'
	run -0 diff_b
	assert_lines "$(grep '^#' <<<"$output")" "# ignored in ./: 1 file added (excluded)" \
		"# ignored folder cache/: 1 file changed, 1 file removed" \
		"# ignored folder node_modules/: 40 files added" "# ignored in src/: 2 files added (a.log, b.swp)"
	assert_equal "$(patched)" src/main
	assert_equal "$(patched -- . src)" src/main
	assert_equal "$(diff_b --stat | grep -vc '^# ignored')" 2
	assert_equal "$(patched -- src/a.log node_modules/a/lib/7)" "node_modules/a/lib/7 src/a.log"
	assert_equal "$(patched -- node_modules | wc -w)" 40
	"$SBXRUN" box apply b
	assert_file node_modules/b/lib/20 node_modules/b/lib/20
}

@test "a job cannot hide a change by what it does to the ignore rules or the index" {
	echo '*.gen' >.gitignore
	mkdir sub
	echo old | tee main >kept.gen
	git init -q .
	git add -f kept.gen
	repository
	reviewed -c 'echo "*" | tee -a .gitignore .git/info/exclude >sub/.gitignore
		git rm -q --cached main kept.gen; echo new | tee main kept.gen sub/new ":(top)x" other.gen'
	assert_equal "$(patched)" ".gitignore :(top)x kept.gen main sub/.gitignore sub/new"
}

@test "a path that changes between folder and file, or is a conflict, is not summed up" {
	printf '%s\n' build/ '*.log' >.gitignore
	ln -s build link
	repository
	mkdir build
	echo old >both.log
	reviewed -c 'rmdir build; rm link; mkdir link; echo new | tee build link/a.log both.log other.log'
	echo host >both.log
	assert_equal "$(patched)" "both.log build link/a.log link"
	assert_contains "$(diff_b)" "# conflict, changed on the host too: both.log" "(other.log)"
}

@test "a repository inside the task dir has its own rules and its own tracked files" {
	echo '*.log' >.gitignore
	repository
	mkdir inner
	(cd inner && echo '*.tmp' >.gitignore && echo old >kept.log && repository)
	git -C inner config core.fsmonitor "touch $WORK/ran"
	reviewed -c 'echo new | tee inner/{kept.log,a.tmp} a.{log,tmp}'
	assert_equal "$(patched)" "a.tmp inner/kept.log"
	[ ! -e "$WORK/ran" ]
}

@test "below the top of a repository its rules count, unless they ignore the task dir itself" {
	echo '*.log' >.gitignore
	repository
	mkdir project
	cd project
	reviewed -c 'echo new | tee a.log main'
	assert_equal "$(patched)" main
	echo project >>../.gitignore
	assert_equal "$(patched)" "a.log main"
}

@test "for root, the rules of another user's repository count too" {
	need_root
	local dir=$WORK
	while [[ $dir == "$BATS_RUN_TMPDIR"* ]]; do chmod o+x "$dir"; dir=${dir%/*}; done
	setpriv --reuid 4242 --regid 4242 --clear-groups test -x "$TASK" || skip "no other user can reach the task dir"
	echo '*.log' >.gitignore
	repository
	chown -R 4242:4242 .
	reviewed -c 'echo new | tee a.log main'
	assert_equal "$(patched)" main
}

@test "after a diff of some paths, apply takes only those" {
	reviewed -c 'mkdir new; echo 1 | tee new/a b c'
	diff_b -- new/a
	not_applied "b, c"
	not_applied b -- b
	"$SBXRUN" box apply b -- new/a
	assert_equal "$(find . -type f)" ./new/a
	diff_b -- b
	diff_b -- c
	"$SBXRUN" box apply b
	assert_equal "$(cat b c | xargs)" "1 1"
}

@test "after --stat, apply takes the files as they were then" {
	reviewed -c 'echo 1 >a'
	diff_b --stat
	reviewed -c 'echo 22 >a'
	not_applied a
	diff_b --stat
	"$SBXRUN" box apply b
	assert_file a 22
}

@test "a file that was read and then changed must be read again, not only counted" {
	echo '*.log' >.gitignore
	repository
	reviewed -c 'echo 1 | tee a b.log'
	diff_b -- a b.log
	reviewed -c 'echo 2 | tee a b.log'
	diff_b --stat
	not_applied "a, b.log"
	diff_b
	not_applied b.log
	diff_b -- b.log
	"$SBXRUN" box apply b
}

@test "apply refuses an ignored file that came or changed after the diff, and a change taken back" {
	echo out >.gitignore
	repository
	reviewed -c 'mkdir out; echo 1 | tee out/a guard'
	diff_b
	reviewed -c 'echo 22 | tee out/a out/b; rm guard'
	not_applied "out/a, out/b, guard"
	diff_b
	"$SBXRUN" box apply b
}

@test "a diff that is stored as a whole patch still binds apply" {
	reviewed -c 'echo 1 >a'
	diff_b >"$WORK/patch"
	cp "$WORK/patch" "$BOXES/b/layer/shown"
	reviewed -c 'echo 2 >a'
	not_applied a
	reviewed -c 'echo 1 >a'
	"$SBXRUN" box apply b
}

@test "a removed folder is called empty only if it was" {
	mkdir d e
	echo x >d/f
	reviewed -- rm -r d e
	assert_equal "$(diff_b | grep '^#')" "# removed empty folder: e"
}

@test "git apply takes a file in the place of a folder with empty folders in it" {
	mkdir -p a/empty b/x/empty b/y
	echo x >b/y/f
	reviewed -c 'rm -r a b; echo file >a; ln -s a b'
	applies_as_patch
}

@test "a moved file is a rename, and git apply takes a folder in the place of a moved symlink" {
	seq 20 >file
	ln -s file link
	reviewed -c 'mv file moved; mv link other; mkdir link; echo new >link/file'
	assert_contains "$(diff_b)" $'rename from file\nrename to moved'
	applies_as_patch
}

@test "git apply takes every kind of change in a folder whose name ends with a space" {
	mkdir 'd '
	touch 'd '/{gone,mode}
	seq 20 >'d /moved'
	echo 1 >'d /text'
	reviewed -c 'cd "d "; rm gone; chmod +x mode; printf "\0" >binary; mv moved there; echo 2 >text'
	applies_as_patch
}

@test "git apply takes a binary file in a SHA-256 repository" {
	printf '\0old' >changed
	mkdir -p a/empty
	repository --object-format=sha256
	reviewed -c 'printf "\0new" | tee changed added; rm -r a; echo file >a'
	applies_as_patch
}

@test "on a terminal the patch has colours, no code of the job's, and no encoded binary" {
	echo old >file
	reviewed -c 'echo new >file; printf "sly\e[2K\n" >sly; mkdir empty'
	run -0 on_terminal PAGER=cat
	assert_contains "$output" $'\e[31m-old\e[m\n\e[32m+new\e[m' $'\e[1m+++ b/file\e[m' $'\e[36m@@' \
		$'\e[33m# new empty folder' '+sly\x1b[2K'
	assert_lacks "$output" $'\e[2K' "GIT binary patch"
	assert_lacks "$(diff_b)" $'\e'
	assert_lacks "$(on_terminal PAGER=cat NO_COLOR=1)" $'\e'
	assert_lacks "$(on_terminal PAGER=cat TERM=dumb)" $'\e'
	git config --global color.diff.new blue
	assert_contains "$(on_terminal PAGER=cat)" $'\e[34m+new'
	git config --global color.ui false
	assert_lacks "$(on_terminal PAGER=cat)" $'\e'
}

@test "the pager is the one that git would choose, and only on a terminal" {
	reviewed -c 'echo new >file'
	paged_by() {
		on_terminal NO_COLOR=1 PAGER='sed "s/^/PAGER $LESS /"' "$@" | tail -n 1
	}
	assert_equal "$(paged_by)" "PAGER FRX +new"
	git config --global core.pager 'sed "s/^/core /"'
	assert_equal "$(paged_by)" "core +new"
	git config --global pager.diff 'sed "s/^/diff /"'
	assert_equal "$(paged_by)" "diff +new"
	assert_equal "$(paged_by GIT_PAGER='sed "s/^/variable /"')" "variable +new"
	assert_equal "$(paged_by GIT_PAGER=no-such-pager)" +new
	assert_equal "$(diff_b | tail -n 1)" +new
	git config --global pager.diff false
	assert_equal "$(paged_by)" +new
}

@test "no pager comes from what a jail can write" {
	mkdir "$WORK/shared" "$WORK/own"
	printf '#!/bin/sh\necho paged\n' | tee pager "$WORK"/{shared,own}/own-pager >/dev/null
	chmod +x pager "$WORK"/{shared,own}/own-pager
	repository
	git config core.pager "$WORK/own/own-pager"
	reviewed --rw "$WORK/shared" -c 'echo new >file'
	last_line() {
		on_terminal NO_COLOR=1 PAGER=cat "$@" | tail -n 1
	}
	assert_equal "$(last_line)" +new
	assert_equal "$(last_line PAGER=./pager)" +new
	assert_equal "$(last_line PAGER="sh $WORK/shared/own-pager")" +new
	assert_equal "$(last_line PAGER=own-pager PATH="$WORK/shared:$PATH")" +new
	assert_equal "$(last_line PAGER=own-pager PATH="$WORK/own:$PATH")" paged
	local place
	for place in shared:+new own:paged; do
		git config --file "$WORK/${place%:*}/config" core.pager "$WORK/own/own-pager"
		git config --global include.path "$WORK/${place%:*}/config"
		assert_equal "$(last_line)" "${place#*:}"
	done
}

@test "a box that writes at once says why it has no diff" {
	in_box -- touch new
	run -0 --separate-stderr "$SBXRUN" box diff b
	assert_equal "$output" ""
	# shellcheck disable=SC2154
	assert_contains "$stderr" "holds no changes"
}

# A merge of frozen layers copies the small file, and links the others.
ignored_of_each_kind() {
	echo out >.gitignore
	repository
	reviewed -c 'mkdir out; echo 1 | tee a b c out/{small,closed,linked}; chmod 400 out/closed
		ln out/linked out/twin; truncate -s 9M out/large; ln -s 1 out/symlink'
}

@test "ignored files still count as shown after their layers are merged, also by a fork" {
	ignored_of_each_kind
	diff_b
	"$SBXRUN" box checkpoint b x
	"$SBXRUN" box fork b child
	"$SBXRUN" box apply child -- c
	"$SBXRUN" box rm --force child
	"$SBXRUN" box apply b -- a
	"$SBXRUN" box checkpoint b x --delete
	"$SBXRUN" box apply b -- b
	"$SBXRUN" box apply b -- out
	assert_equal "$(cat out/{small,closed,twin} | xargs) $(readlink out/symlink)" "1 1 1 1"
	assert_equal "$(python3 -c 'import os; print([a for a in os.listxattr("out/small") if "overlay" in a])')" "[]"
}

@test "a merge does not make an ignored file that changed after the diff count as shown" {
	ignored_of_each_kind
	"$SBXRUN" box checkpoint b x
	"$SBXRUN" box apply b -- a
	diff_b
	reviewed -c 'cd out; for name in small large; do
		touch -r $name /tmp/time; printf 2 1<>$name; touch -r /tmp/time $name; done; ln -sf 2 symlink'
	"$SBXRUN" box checkpoint b y
	"$SBXRUN" box apply b -- b
	not_applied "out/large, out/small, out/symlink"
	diff_b
	"$SBXRUN" box apply b
	assert_file out/small 2
}

@test "a job cannot give a file the stamp of the one that was shown" {
	ignored_of_each_kind
	diff_b
	local stamp
	stamp=$(stat -c '%i, %.9Z' "$BOXES"/b/*/upper/out/small | tr -d .)
	reviewed -c "echo 2 >out/small; python3 -c 'import os, struct
os.setxattr(\"out/small\", \"user.overlay.stamp\", struct.pack(\"Qq\", $stamp))' || true"
	"$SBXRUN" box checkpoint b x
	not_applied out/small
	# The control: the same attribute, set from outside, would pass.
	python3 -c "import os, struct, sys
os.setxattr(sys.argv[1], 'user.overlay.stamp', struct.pack('Qq', $stamp))" "$(find "$BOXES" -path '*/out/small')"
	"$SBXRUN" box apply b
}

@test "box rm advises only what can keep the work that the box has" {
	reviewed -c 'echo 1 >a'
	run -125 "$SBXRUN" box rm b
	assert_contains "$output" "1 changed path; keep the changed paths with sbxrun box apply, or drop"
	"$SBXRUN" box checkpoint b x
	"$SBXRUN" box apply b
	run -125 "$SBXRUN" box rm b
	assert_contains "$output" "1 checkpoint; drop it all with"
	"$SBXRUN" box rm --force b
	repository
	reviewed -c 'git -c user.name=n -c user.email=n@example.org commit -q --allow-empty -m second'
	run -125 "$SBXRUN" box rm b
	assert_contains "$output" "; keep its commits with sbxrun box commit"
	reviewed -c 'echo 2 >a'
	run -125 "$SBXRUN" box rm b
	assert_contains "$output" "with sbxrun box apply or sbxrun box commit"
}
