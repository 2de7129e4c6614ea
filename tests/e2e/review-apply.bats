#!/usr/bin/env bats
# box apply: cut off, raced by the host, on a full disk, for some paths, and what it leaves out.
# bats file_tags=host-only

load helpers
load disk

reviewed() {
	in_box --task review "$@"
}

hold_five() {
	echo old | tee f1 f2 f3 f4 f5 >/dev/null
	reviewed -c 'echo new | tee f1 f2 f3 f4 f5 >/dev/null'
	"$SBXRUN" box stop b
}

# apply_until CALL COUNT: starts an apply, whose worker $WORKER stops after that system call.
apply_until() {
	start strace -f -qq -o "$WORK/trace" -e "trace=$1" -e "inject=$1:signal=STOP:when=$2" \
		"$SBXRUN" box apply b >"$WORK/stdout" 2>"$WORK/stderr"
	wait_until grep -qs 'stopped by SIGSTOP' "$WORK/trace"
	WORKER=$(awk '/stopped by SIGSTOP/ { print $1; exit }' "$WORK/trace")
}

kill_apply_at() {
	run ! strace -f -qq -o /dev/null -e "inject=$1:signal=KILL:when=$2" "$SBXRUN" box apply b
}

@test "only apply goes on with one that was cut off, and list and show say that one was" {
	hold_five
	assert_equal "$(box_field .apply_cut_off)" false
	kill_apply_at renameat2 3
	assert_contains "$("$SBXRUN" box list)" "an apply was cut off"
	assert_contains "$("$SBXRUN" box show b)" "an apply was cut off"
	"$SBXRUN" box diff b
	in_box -- true
	assert_equal "$(box_field .apply_cut_off) $(cat f? | xargs)" "true new new old old old"
	run -0 "$SBXRUN" box apply b
	assert_contains "$output" "applied 3 changes"
	assert_equal "$(box_field .apply_cut_off) $(cat f? | xargs)" "false new new new new new"
	assert_equal "$(find . -mindepth 1 | wc -l)" 5
}

@test "removing a box whose apply was cut off writes nothing back, and says what stays" {
	reviewed -c 'touch f1 f2 f3 f4'
	kill_apply_at renameat2 3
	rm f1 f2
	run -0 "$SBXRUN" box rm --force b
	assert_contains "$output" "an apply of this box was cut off"
	assert_equal "$(ls -A)" ""
}

@test "a cancelled apply says how far it got, and leaves nothing of its own" {
	hold_five
	apply_until renameat2 2
	local caller
	caller=$(pgrep -P "$PID")
	kill -TERM "$caller"
	wait_until grep -q '^ShdPnd:\s*0*$' "/proc/$caller/status"
	wait_until has_state "$caller" S
	kill -CONT "$WORKER"
	finish 125
	assert_contains "$(<"$WORK/stderr")" "cut off after 2 changes"
	assert_equal "$(find . -mindepth 1 | wc -l) $(cat f? | xargs)" "5 new new old old old"
}

@test "an apply that was cut off before stages were kept is finished too" {
	mkdir dir
	touch dir/a dir/b
	echo old >was-file
	reviewed -c 'rm -r dir was-file; mkdir was-file; echo new >was-file/f'
	"$SBXRUN" box stop b
	local began
	began=$(date +%s%N)
	echo "$began" >"$BOXES/b/layer/applying"
	rm dir/b was-file
	echo half >".sbxrun-apply-$began"
	"$SBXRUN" box apply b
	assert_equal "$(find . | sort | xargs)" ". ./was-file ./was-file/f"
}

@test "a host edit while the files are staged refuses the whole apply" {
	hold_five
	apply_until syncfs 1
	echo HOSTWORK >f5
	kill -CONT "$WORKER"
	finish 125
	assert_contains "$(<"$WORK/stderr")" "nothing was applied: conflict: f5"
	assert_equal "$(find . -mindepth 1 | wc -l) $(cat f? | xargs)" "5 old old old old HOSTWORK"
}

@test "a host edit while the files are swapped stays, even in the file that is on its way out" {
	hold_five
	exec 7>>f2 8>>f3
	apply_until renameat2 2 7>&- 8>&-
	echo late >&7
	exec 7>&-
	echo HOSTWORK >f5
	kill -CONT "$WORKER"
	finish 125
	echo later >&8
	exec 8>&-
	assert_contains "$(<"$WORK/stderr")" "conflict: f2, f3, f5 changed on the host during the apply"
	assert_equal "$(cat f? | xargs)" "new old late old later new HOSTWORK"
	assert_equal "$(in_box -c 'cat f?' | xargs)" "new new new new new"
}

@test "a host edit in the file that a killed apply had just taken out is kept" {
	hold_five
	exec 7>>f1
	apply_until renameat2 1 7>&-
	echo HOSTWORK >&7
	exec 7>&-
	kill -KILL "$WORKER"
	finish 125
	run -0 "$SBXRUN" box apply b
	assert_contains "$output" "kept sbxrun-rescued-"
	grep -q HOSTWORK sbxrun-rescued-*
}

apply_to_full_disk() {
	mkdir -p "$WORK/disk/task/src" && cd "$WORK/disk/task" || return
	echo code >src/1.c
	echo x >sw
	"$SBXRUN" --box b --task review -c 'head -c 3M /dev/urandom >big; mv src zsrc
		rm sw; mkdir sw; echo y >sw/y'
	head -c 6M /dev/zero >../fill
	assert_contains "$("$SBXRUN" box apply b 2>&1)" "nothing was applied" "No space left"
	assert_equal "$(find . | sort | xargs)" ". ./src ./src/1.c ./sw"
	rm ../fill
	"$SBXRUN" box apply b
	assert_equal "$(find . | sort | xargs)" ". ./big ./sw ./sw/y ./zsrc ./zsrc/1.c"
}

@test "an apply to a full disk changes nothing, and the next one finishes" {
	on_small_disk "$WORK/disk" apply_to_full_disk
}

use_boxes_on_full_disk() {
	export XDG_STATE_HOME=$WORK/disk
	"$SBXRUN" --box other --task review -c 'echo held >h'
	"$SBXRUN" --box b --task review -c 'echo work >w; head -c 2M /dev/zero >big'
	"$SBXRUN" box stop b
	"$SBXRUN" box stop other
	fill_disk "$WORK/disk/fill"
	assert_contains "$("$SBXRUN" box diff other)" +held
	fill_disk "$WORK/disk/fill"
	"$SBXRUN" box apply other
	fill_disk "$WORK/disk/fill"
	"$SBXRUN" --box b -- rm big
	"$SBXRUN" box apply b
	assert_equal "$(cat ./* | xargs)" "held work"
}

@test "a box on a full disk can be read, applied and cleaned" {
	need_layers_in_memory
	on_small_disk "$WORK/disk" use_boxes_on_full_disk
}

edit_on_full_disk() {
	mkdir "$WORK/disk/task"
	cd "$WORK/disk/task" || return
	echo old >f
	ln f g
	fill_disk ../fill
	assert_contains "$(seq 9999 | "$SBXRUN" create --disk unlimited f 2>&1)" "No space left"
	assert_file g old
}

@test "a write in place that does not fit leaves the file as it was" {
	on_small_disk "$WORK/disk" edit_on_full_disk
}

@test "a refused apply changes no state: a commit after it has the box's changes alone" {
	git init -q
	git config user.name n
	git config user.email n@example.org
	echo old >file
	git add .
	git commit -qm first
	echo mine >uncommitted
	reviewed -c 'echo box >file'
	"$SBXRUN" box stop b
	echo host >file
	run -125 "$SBXRUN" box apply b
	"$SBXRUN" box commit b
	assert_equal "$(git diff --name-only HEAD sbx/b)" file
}

@test "an apply that is refused for an unseen change leaves the box running" {
	reviewed -c 'echo seen >file; echo kept >/tmp/note'
	"$SBXRUN" box diff b
	in_box -c 'echo unseen >file'
	run -125 "$SBXRUN" box apply b
	assert_equal "$(in_box -- cat /tmp/note)" kept
}

@test "an apply of some paths leaves the rest held" {
	mkdir sub gone remade
	echo old | tee a ab sub/c gone/d gone/e remade/f >/dev/null
	reviewed -c 'rm -r gone remade; mkdir -p new/deep remade
		echo box | tee a ab sub/c new/deep/g new/h remade/i remade/j >/dev/null'
	echo host >ab
	"$SBXRUN" box diff b
	run -0 "$SBXRUN" box apply b -- a new/deep/g gone/d remade/i
	assert_contains "$output" "applied 6 changes"
	(cd sub && "$SBXRUN" box apply b -- c)
	assert_equal "$(grep -r . | sort | xargs)" \
		"a:box ab:host gone/e:old new/deep/g:box remade/f:old remade/i:box sub/c:box"

	# What was applied is the host's again.
	echo later >a
	assert_equal "$(in_box -c 'cat a ab new/h; echo again >remade/i' | xargs)" "later box box"
	"$SBXRUN" box diff b
	run -125 "$SBXRUN" box apply b
	assert_contains "$output" "conflict: ab changed"
	"$SBXRUN" box apply --force b -- "$TASK/ab"
	"$SBXRUN" box apply b
	assert_equal "$(grep -r . | sort | xargs)" \
		"a:later ab:box new/deep/g:box new/h:box remade/i:again remade/j:box sub/c:box"
	[ ! -e gone ]
}

@test "a path with no change, or outside the task dir, refuses the apply" {
	reviewed -- touch file
	run -125 "$SBXRUN" box apply b -- file fil
	assert_contains "$output" "no change at fil;"
	run -125 "$SBXRUN" box apply b -- ../file
	assert_contains "$output" "outside the box's task dir"
	[ ! -e file ]
	"$SBXRUN" box apply b -- .
	[ -e file ]
	"$SBXRUN" box rm b
}

@test "a generator's files arrive without its git dir, and a cache with its empty .git" {
	reviewed -c 'git init -q app; echo code >app/main.c; mkdir cache link; : >cache/.git
		echo gitdir: x >link/.GIT'
	run -0 "$SBXRUN" box apply b
	assert_contains "$output" "left out app/.git," "left out link/.GIT,"
	assert_equal "$(find . | sort | xargs)" ". ./app ./app/main.c ./cache ./cache/.git ./link"
}

@test "a new file that the host would run by itself is set aside, never over another" {
	echo earlier >.envrc.sbxrun-aside
	reviewed -c 'mkdir .vscode .claude; ln -s elsewhere .cursor
		echo box | tee .envrc .vscode/tasks.json .claude/settings.json .claude/notes >/dev/null'
	run -0 "$SBXRUN" box apply b
	assert_contains "$output" "set .envrc aside as .envrc.2.sbxrun-aside" "set .vscode aside"
	assert_lines "$(find . ! -type d | LC_ALL=C sort)" ./.claude/notes \
		./.claude/settings.json.sbxrun-aside ./.cursor.sbxrun-aside ./.envrc.2.sbxrun-aside \
		./.envrc.sbxrun-aside ./.vscode.sbxrun-aside/tasks.json
	assert_file .envrc.sbxrun-aside earlier

	jail --box free --task review --set fs.autorun=none -c 'echo box >.envrc'
	"$SBXRUN" box apply free
	assert_file .envrc box
}

@test "the rest of a folder stays held when one of its files is set aside" {
	reviewed -c 'mkdir .vscode; touch .vscode/a .vscode/b'
	"$SBXRUN" box apply b -- .vscode/a
	assert_equal "$(find . -type f)" ./.vscode.sbxrun-aside/a
	assert_equal "$(in_box -- ls .vscode)" b
}

@test "a file that a symlink of the host's gives such a name is set aside too" {
	mkdir config
	reviewed -c 'echo box | tee config/settings.json config/other env.sh >/dev/null'
	ln -s config .claude
	ln -s hop .envrc
	ln -s "$TASK/env.sh" hop
	"$SBXRUN" box apply b
	[ ! -e .envrc ]
	assert_equal "$(cd config && echo *)" "other settings.json.sbxrun-aside"
}

@test "the hooks and included settings of a repository are set aside, however deep it lies" {
	mkdir -p a/b/lib/hooks
	echo old >a/b/lib/hooks/pre-push
	reviewed -c 'cd a/b/lib; echo box | tee hooks/pre-commit hooks/pre-push check more.cfg code.c'
	cd a/b/lib
	git init -q
	git config core.hooksPath hooks
	git config include.path ../more.cfg
	ln -s ../../check .git/hooks/post-merge
	"$SBXRUN" box apply b
	assert_equal "$(echo * hooks/*)" "check.sbxrun-aside code.c hooks more.cfg.sbxrun-aside \
hooks/pre-commit.sbxrun-aside hooks/pre-push hooks/pre-push.sbxrun-aside"
	assert_file hooks/pre-push old
}

compare_with_bare_run() {
	python3 "$TESTS/review-against-bare.py" "$WORK/disk" "$BARE_SEEDS"
}

@test "for seeded work on both sides, with kills and a full disk: a bare run's tree, or a conflict" {
	: "${BARE_SEEDS:=$(sweep_size 6 12)}"
	export TESTS=$BATS_TEST_DIRNAME BARE_SEEDS
	on_small_disk "$WORK/disk" compare_with_bare_run
	mkdir "$WORK/roomy"
	python3 "$TESTS/review-against-bare.py" --no-fill "$WORK/roomy" "$BARE_SEEDS"
}

@test "an apply that goes on writes no path that a diff has not shown" {
	hold_five
	"$SBXRUN" box diff b -- f1 f2 f3 >/dev/null
	run ! strace -f -qq -o /dev/null -e inject=renameat2:signal=KILL:when=2 \
		"$SBXRUN" box apply b -- f1 f2 f3
	run -125 "$SBXRUN" box apply b
	assert_contains "$output" "f4, f5"
	run -125 "$SBXRUN" box apply b -- typo
	assert_contains "$("$SBXRUN" box list)" "cut off"
	"$SBXRUN" box apply b -- f1 f2 f3
	assert_equal "$(cat f? | xargs)" "new new new old old"
}

@test "apply leaves a box running that holds no changes for review" {
	in_box --task temp -c 'echo work >file'
	"$SBXRUN" box apply b
	assert_equal "$(in_box -- cat file)" work
}

@test "a file that the host removes from a folder that the box moved and moved back is a conflict" {
	mkdir d
	touch -d '1 hour ago' d/f d/g
	reviewed -c 'mv d e; mv e d'
	rm d/f
	run -125 "$SBXRUN" box apply b
	assert_contains "$output" "conflict: d/f"
}

@test "a moved file or folder keeps its ACL, and a copy gives the group no more" {
	mkdir d
	echo one >d/f
	echo other >g
	echo edited >h
	chmod go= d d/f g h
	setfacl -m "u:$(id -u):rwx" d d/f g h || skip "the file system has no ACLs"
	local -r before=$(getfacl -cn d d/f g)
	reviewed -c 'mv d e; mv g g2; mv h h2; echo more >>h2'
	"$SBXRUN" box apply b
	assert_equal "$(getfacl -cn e e/f g2)" "$before"
	assert_equal "$(stat -c %a h2)" 600
}

@test "a file that the box has only touched stays the same file" {
	echo same >file
	local -r inode=$(stat -c %i file)
	reviewed -- touch -d @1000000000 file
	"$SBXRUN" box apply b
	assert_equal "$(stat -c '%i %Y' file)" "$inode 1000000000"
}

@test "a script or a hook folder that the host's settings name later is set aside" {
	git init -q .
	mkdir part
	cd part
	reviewed -c 'mkdir hooks; touch hooks/pre-commit watch.sh plain'
	git config core.hooksPath part/hooks
	git config core.fsmonitor part/watch.sh
	"$SBXRUN" box apply b
	assert_lines "$(ls)" hooks.sbxrun-aside plain watch.sh.sbxrun-aside
}

@test "a file that is moved and edited keeps its folder's ACL, or denies what it denied" {
	mkdir -m 700 d
	echo one >d/x
	echo two >open
	chmod 644 open
	setfacl -m "u:$(id -u):rwx" d d/x || skip "the file system has no ACLs"
	setfacl -m "u:$(id -u):---" open
	local -r before=$(getfacl -cn d d/x)
	reviewed -c 'mv d e; mv open moved; echo more | tee -a e/x moved'
	"$SBXRUN" box apply b
	assert_equal "$(getfacl -cn e e/x)" "$before"
	assert_equal "$(stat -c %a moved)" 600
}

@test "nothing is applied if git fails to list the scripts that it would run" {
	git init -q .
	mkdir "$WORK/bin"
	printf '#!/bin/sh\n[ "$2" != --list ] && exec %s "$@"\n' "$(command -v git)" >"$WORK/bin/git"
	chmod +x "$WORK/bin/git"
	reviewed -- touch new
	PATH=$WORK/bin:$PATH run -125 "$SBXRUN" box apply b
	assert_contains "$output" "nothing was applied" "which scripts git runs"
	"$SBXRUN" box apply b
	[ -e new ]
}
