#!/usr/bin/env bats
# No git dir that git on the host would enter can be armed: one that is there stays read-only, and
# one that the jail makes is disarmed.
# bats file_tags=host-only

load helpers

setup() {
	common_setup
	printf '[user]\nname = Test User\nemail = test@example.org\n' >"$HOME/.gitconfig"
	use_probe
	# For the jail: `new DIR` makes a repository, and `arm FILE` makes "git status" leave a mark.
	TOOLS='new() { git init -q "$@" && git -C "$1" commit -q --allow-empty -m first; }
		arm() { git config -f "$1" core.fsmonitor "touch '$WORK'/ran; false"; }
		link() { git update-index --add --cacheinfo "160000,$(git -C "$1" rev-parse HEAD),$1"; }
	'
	eval "$TOOLS"
}

# is_disarmed FOLDER SCRIPT: without a jail, SCRIPT arms "git status" in FOLDER; in one it does not.
is_disarmed() {
	local bare=$WORK/control
	rm -rf "$bare"
	cp -a "$TASK" "$bare"
	(cd "$bare" && bash -ec "$TOOLS$2" && { git -C "$1" status || true; }) >/dev/null
	rm "$WORK/ran" || fail "the control was not armed"
	run -0 jail -- bash -ec "$TOOLS$2"
	assert_contains "$output" sbxrun-aside
	assert_report 'any(.denials[]; .kind == "autorun")'
	git -C "$1" status >/dev/null || true
	[ ! -e "$WORK/ran" ]
}

@test "the repositories of subfolders and of gitlinks at any depth are read-only" {
	new .
	new clone
	new a/b/lib
	new a/b/lib/c/inner
	new a/other
	git init -q --bare remote.git
	(cd a/b/lib && link c/inner)
	link a/b/lib
	local dir
	for dir in clone/.git a/b/lib/.git a/b/lib/c/inner/.git remote.git; do
		run -0 jail -- ./probe write "$dir"/{config,hooks/pre-commit,commondir}
		assert_lines "$output" EROFS EROFS EROFS
	done
	run -0 jail -c './probe write a/b/lib/file a/other/.git/description; git -C a/b/lib log --format=%s'
	assert_lines "$output" ok ok first
}

@test "a nested repository shows no credentials, and its hook folder is read-only in review too" {
	new lib
	mkdir lib/hooks
	git -C lib config core.hooksPath hooks
	git -C lib remote add origin https://me:hush@example.org/lib
	run -0 in_box --profile review -c './probe write lib/hooks/pre-commit lib/file; cat lib/.git/config'
	assert_equal "${lines[*]:0:2}" "EROFS ok"
	assert_contains "$output" example.org/lib
	assert_lacks "$output" hush
}

@test "gitlinks are found in every form of index" {
	local form
	for form in 'index.version 4' 'core.splitIndex true' 'index.threads 3' sha256; do
		rm -rf .git deep
		[ "$form" != sha256 ] || export GIT_DEFAULT_HASH=sha256
		new .
		new deep/lib
		# shellcheck disable=SC2086
		[ "$form" = sha256 ] || git config $form
		touch deep/{a..z}{1..4} deep/was-a-file
		git add deep/?? deep/was-a-file
		git config splitIndex.maxPercentChange 100
		rm deep/was-a-file
		new deep/was-a-file
		link deep/lib
		link deep/was-a-file
		new deep/other
		run -0 jail -- ./probe write deep/{lib,was-a-file,other}/.git/description
		assert_lines "$output" EROFS EROFS ok
	done
}

@test "a repository that appears between two runs is protected in the second, beside many files" {
	new .
	mkdir sub
	touch file-with-a-long-name-{1..500}
	new deep/lib
	run -0 jail -- ./probe write deep/lib/.git/description
	assert_equal "$output" ok
	link deep/lib
	new sub
	new fresh
	run -0 jail -- ./probe write {deep/lib,sub,fresh}/.git/description
	assert_lines "$output" EROFS EROFS EROFS
	mv fresh renamed
	echo damaged | tee "$HOME"/.local/state/sbxrun/git/* >/dev/null
	run -0 jail -- ./probe write {deep/lib,renamed}/.git/description
	assert_lines "$output" EROFS EROFS
}

@test "the gitlinks that an enclosing repository has in the task dir are read-only" {
	new .
	new web/a/lib
	new web/a/other
	link web/a/lib
	cp probe web
	run -0 jail --dir web -- ./probe write a/{lib,other}/.git/description
	assert_lines "$output" EROFS ok
}

@test "a nested .git that is a symlink or has a commondir keeps what it leads to read-only" {
	new store/a
	new store/b
	new store/c
	new two
	mkdir one
	ln -s ../store/a/.git one/.git
	echo ../../store/b/.git >two/.git/commondir
	run -0 jail -c './probe write store/{a,b,c}/.git/description; rm one/.git 2>/dev/null || echo kept'
	assert_lines "$output" EROFS EROFS ok kept
}

@test "a bare repository as the task dir can be read and not written" {
	git init -q --bare .
	refused 'is git data'
	run -0 jail --task read -- git rev-parse --is-bare-repository
}

@test "a new repository keeps its history and harmless settings, and loses its hooks and the rest" {
	is_disarmed . 'new .; arm .git/config; git remote add origin https://example.org/r
		printf "#!/bin/sh\ntouch '"$WORK"'/ran\n" >.git/hooks/post-commit; chmod +x .git/hooks/*'
	assert_contains "$output" .git/config core.fsmonitor .git/hooks/post-commit
	git commit -q --allow-empty -m second
	[ ! -e "$WORK/ran" ]
	assert_lines "$(git log --format=%s; git remote get-url origin)" second first https://example.org/r
	grep -q fsmonitor .git/config.sbxrun-aside
	[ -x .git/hooks/post-commit.sbxrun-aside ]
}

@test "an ordinary init, clone, worktree and submodule are left as they are, in silence" {
	run -0 --separate-stderr jail -- bash -ec "$TOOLS"'new one; git clone -q one two
		git -C one worktree add -q ../linked; git init -q --bare three.git; mkdir cache; : >cache/.git
		git -C two -c protocol.file.allow=always submodule -q add ../one lib'
	assert_equal "$stderr" ""
	assert_equal "$(find . -name '*sbxrun-aside*')" ""
	git -C two/lib status
	git -C linked status
	run -0 jail -- rm -r cache
}

@test "a new repository is disarmed in a subfolder and at a gitlink of an index that the jail wrote" {
	is_disarmed sub 'new sub; arm sub/.git/config'
	is_disarmed . 'new .; new a/lib; new a/lib/b/c; (cd a/lib; link b/c); link a/lib; arm a/lib/b/c/.git/config'
}

@test "a gitlink of the host's index that is not checked out cannot be filled with an armed one" {
	new .
	new a/lib
	link a/lib
	rm -rf a/lib
	is_disarmed . 'new a/lib; arm a/lib/.git/config'
}

@test "a gitlink inside a folder of a sparse index is found" {
	is_disarmed . 'new .; new out/deep/lib; mkdir in; touch in/file; git add in; link out/deep/lib
		git commit -qm second; mv out keep; git sparse-checkout set --sparse-index in
		rm -rf out; mv keep out; arm out/deep/lib/.git/config'
}

@test "a .git file, a symlink, a commondir and a bare layout lead to nothing armed" {
	is_disarmed a 'new x/a; mkdir a; echo "gitdir: ../x/a/.git" >a/.git; arm x/a/.git/config'
	is_disarmed b 'new x/b; mkdir b; ln -s ../x/b/.git b/.git; arm x/b/.git/config'
	is_disarmed c 'new x/c; new c; echo ../../x/c/.git >c/.git/commondir; arm x/c/.git/config'
	is_disarmed d 'git init -q --bare d; arm d/config; git -C d config core.bare false; git -C d config core.worktree .'
	is_disarmed e 'new x/e; mkdir e; echo "gitdir: /proc/self/cwd/../x/e/.git" >e/.git; arm x/e/.git/config'
	assert_equal "$(git -C a log --format=%s && git -C b log --format=%s)" $'first\nfirst'
}

@test "settings that are included, linked, per worktree or hidden behind a NUL are disarmed" {
	is_disarmed a 'new a; arm a/more; git -C a config include.path ../more'
	is_disarmed b 'new b; arm b/.git/config; mv b/.git/config b; ln -s ../config b/.git/config'
	is_disarmed c 'new c; git -C c config extensions.worktreeConfig true; arm c/.git/config.worktree'
	is_disarmed d 'new d; printf "[core \"fsmonitor\0\"]\nbare = touch '"$WORK"'/ran\n" >>d/.git/config'
}

@test "a new .git file cannot borrow a host repository's hook folder" {
	new .
	mkdir hooks
	git config core.hooksPath hooks
	run -0 jail -c 'mkdir sub; echo "gitdir: ../.git" >sub/.git'
	assert_contains "$output" sub/.git
	[ ! -e sub/.git ]
}

@test "a hook folder that the user's own settings name is disarmed in a new repository" {
	git config --global core.hooksPath .hooks
	run -0 jail -c 'git init -q sub; mkdir sub/.hooks; touch sub/.hooks/{pre-commit,notes.md}'
	assert_lines "$(ls sub/.hooks)" notes.md pre-commit.sbxrun-aside
}

@test "a hard link, a command to go on with and a remote that is not checked are set aside" {
	run -0 jail -- bash -ec "$TOOLS"'new a; ln a/.git/config alias; new b; mkdir b/.git/rebase-merge
		echo "exec true" >b/.git/rebase-merge/git-rebase-todo; new c; new deep/er/d
		git -C c remote add deep ../deep/er/d; git -C c remote add near ../a'
	[ ! a/.git/config -ef alias ]
	[ ! -e b/.git/rebase-merge/git-rebase-todo ]
	assert_equal "$(git -C c config --get-regexp url)" "remote.near.url ../a"
}

@test "closed folders, pipes and symlinks neither stop the disarming nor lead it outside" {
	mkdir "$WORK/outside"
	touch "$WORK/outside/pre-commit"
	run -0 jail -- bash -ec "$TOOLS"'new a; arm a/.git/config; touch a/.git/hooks/pre-commit
		chmod 0 a/.git/{config,hooks} a/.git a
		new b; rm -r b/.git/{config,hooks}; mkfifo b/.git/{config,index.x}; ln -s "$0" b/.git/hooks
		new c; echo junk >c/.git/index' "$WORK/outside"
	assert_equal "$(stat -c %a a)" 0
	chmod -R u+rwX a
	run -1 grep fsmonitor a/.git/config
	[ ! -e a/.git/hooks/pre-commit ]
	[ ! -e b/.git/hooks ]
	[ ! -e c/.git/index ]
	[ -e "$WORK/outside/pre-commit" ]
}

@test "a box goes on using a repository that it made, also after a stop, until the host changes it" {
	run -0 in_box -- bash -ec "$TOOLS"'new sub; arm sub/.git/config'
	assert_contains "$output" sbxrun-aside
	run -0 in_box -- git -C sub commit -q --allow-empty -m second
	assert_equal "$output" ""
	"$SBXRUN" box stop b
	run -0 in_box -- git -C sub commit -q --allow-empty -m third
	"$SBXRUN" box stop b
	git -C sub config credential.helper hush
	run -128 in_box -- git -C sub commit -q --allow-empty -m fourth
	assert_lines "$(git -C sub log --format=%s; git -C sub config credential.helper)" third second first hush
}

@test "a box goes on using a repository that it made at the top" {
	in_box -- bash -ec "${TOOLS}new ."
	run -0 in_box -c 'git commit -q --allow-empty -m second && git log --format=%s'
	assert_lines "$output" second first
}

@test "a worktree that the host or the box adds to the repository meanwhile stays" {
	new .
	in_box -- git worktree add -q boxed
	git worktree add -q hosted
	run -0 in_box -- git -C boxed log --format=%s
	assert_equal "$output" first
	git -C hosted status
}

@test "a new repository is disarmed although sbxrun is killed" {
	start_jail -- bash -ec "${TOOLS}new sub; arm sub/.git/config; $PAUSE"
	wait_for_file ready
	kill -KILL "$PID"
	wait_for_file sub/.git/config.sbxrun-aside
}

@test "a repository that the host makes between two calls of a box is protected, not disarmed" {
	in_box -- true
	new sub
	git -C sub config credential.helper hush
	run -0 in_box -c './probe write sub/.git/config sub/file; cat sub/.git/config'
	assert_equal "${lines[*]:0:2}" "EROFS ok"
	assert_lacks "$output" hush sbxrun-aside
	assert_equal "$(git -C sub config credential.helper)" hush
}

@test "with --task none the repositories below a writable grant are left as they are" {
	new out
	new out/deep/lib
	(cd out && link deep/lib)
	git -C out/deep/lib config credential.helper mine
	run -0 jail --task none --rw out -- true
	assert_equal "$(git -C out/deep/lib config credential.helper)" mine
}

@test "among many subfolders, one that the cache knows as plain is looked into once it changes" {
	mkdir folder-with-a-long-name-{1..300}
	jail -- true
	jail -- true
	is_disarmed folder-with-a-long-name-7 'new folder-with-a-long-name-7; arm folder-with-a-long-name-7/.git/config
		touch -d @0 folder-with-a-long-name-7'
	new folder-with-a-long-name-8
	run -0 jail -- ./probe write folder-with-a-long-name-8/.git/description
	assert_equal "$output" EROFS
}

@test "an index whose table of offsets leads elsewhere than its entries is set aside" {
	local -r script='new "$0"; cd "$0"; touch {a..z}; git -c index.threads=2 add .'
	run -0 jail -- bash -ec "$TOOLS$script" honest
	grep -q IEOT honest/.git/index
	run -0 jail -- bash -ec "$TOOLS$script"'
		at=$(grep -abo IEOT .git/index); printf X | dd of=.git/index bs=1 seek=$((${at%:*} + 15)) conv=notrunc' crafted
	[ -e crafted/.git/index.sbxrun-aside ]
}

@test "in seeded random indexes, the protected folders are the gitlinks that git lists" {
	local seed path paths mode index
	for ((seed = 1; seed <= ${GIT_SEEDS:-8}; seed++)); do
		RANDOM=$seed
		rm -rf .git deep
		paths=()
		git init -q --object-format="$([ $((RANDOM % 2)) = 0 ] && echo sha1 || echo sha256)"
		git config index.version $((2 + RANDOM % 3))
		git config index.threads $((1 + RANDOM % 3))
		git config core.splitIndex $((RANDOM % 2))
		git config splitIndex.maxPercentChange 100
		for ((index = 0; index < 150; index++)); do
			printf -v path 'deep/%d/%0*d' $((RANDOM % 3)) $((1 + RANDOM % 150)) "$index"
			paths+=("$path")
		done
		mkdir -p "${paths[@]/%//.git}"
		local id
		id=$(git hash-object -w /dev/null)
		# The second round turns some files into gitlinks, and adds others.
		for index in 100 150; do
			for path in "${paths[@]:0:index}"; do
				mode=$((RANDOM % 12))
				[ "$mode" -ne 0 ] || printf '160000 %s\t%s\n' "$id" "$path"
				[ "$mode" -lt 5 ] || [ "$index" = 150 ] || printf '100644 %s\t%s\n' "$id" "$path"
			done >"$WORK/entries"
			git update-index --index-info <"$WORK/entries"
		done
		run -0 jail -c 'for path; do [ -w "$path/.git" ] || echo "$path"; done | sort' -- "${paths[@]}"
		[ -n "$output" ]
		assert_equal "seed $seed: $output" "seed $seed: $(git ls-files -s | sed -n 's/^160000.*\t//p' | sort)"
	done
}

@test "a remote that is named in another way is checked like one with an address" {
	run -0 jail -- bash -ec "$TOOLS"'new sub; cd sub
		git remote add real https://example.org/x; git config branch.a.remote real
		git config branch.b.remote deep; mkdir -p .git/remotes; echo "URL: ./deep" >.git/remotes/old'
	assert_equal "$(git -C sub config --get-regexp '^branch')" "branch.a.remote real"
	assert_equal "$(ls sub/.git/remotes)" old.sbxrun-aside
}
