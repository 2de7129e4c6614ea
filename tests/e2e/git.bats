#!/usr/bin/env bats
# The task dir's git data can be read and never written, and shows no credentials.
# bats file_tags=guest-root

load helpers

setup() {
	common_setup
	printf '[user]\nname = Test User\nemail = test@example.org\n' >"$HOME/.gitconfig"
	new_repository "$TASK"
	use_probe
}

new_repository() {
	git init -q -b main --template= "$1"
	mkdir "$1/.git/hooks"
	echo one >"$1/file"
	git -C "$1" add file
	git -C "$1" commit -qm first
}

# bats test_tags=host-only
@test "with no HOME, a password database that gives no answer is a refusal" {
	without_home() {
		printf '#!/bin/sh\nexit %s\n' "$1" >"$WORK/getent"
		chmod +x "$WORK/getent"
		unshare --user --map-root-user --mount bash -ec 'mount --bind /dev/null /etc/passwd
			mount --bind "$1" /usr/bin/getent; exec env -u HOME "$2" -- true' - "$WORK/getent" "$SBXRUN"
	}
	run -125 without_home 1
	assert_contains "$output" 'gave no answer' 'set HOME'
	run -0 without_home 2
}

@test "git reads the repository and cannot write to it" {
	run -0 jail -c 'echo two >file; git log --format=%s; git status --short -uno; git diff --name-only'
	assert_lines "$output" first " M file" file
	assert_report '.enforcement.git == "read-only"'
	run -128 jail -- git commit -am second
	assert_contains "$output" "Read-only file system"
	run -0 git commit -am second
}

@test "no hook, setting or new file can be put in the git dir, and it cannot be moved" {
	run -1 jail -c './probe write .git/{hooks/pre-commit,config,commondir,HEAD} file; mv .git old'
	assert_equal "${lines[*]:0:5}" "EROFS EROFS EROFS EROFS ok"
	assert_contains "${lines[5]}" "Device or resource busy"
}

# bats test_tags=host-only
@test "no option makes the git dir writable" {
	local grant
	mkdir -p "$HOME/.config/sbxrun/profiles"
	for grant in . .git .git/hooks .git/config "$WORK"; do
		run jail --rw "$grant" -- ./probe write .git/hooks/pre-commit .git/config
		[ "$status" -eq 125 ] || assert_lines "$output" EROFS EROFS
	done
	run -0 jail --mount-at /app --rw "$TASK" -- ./probe write {/app,"$TASK"}/{.git/commondir,file}
	assert_lines "$output" EROFS ok EROFS ok
}

# bats test_tags=host-only
@test "outside a repository the report says that there is no git data" {
	rm -rf .git
	run -0 jail -- true
	assert_report '.enforcement.git == "none"'
}

# bats test_tags=host-only
@test "a hook folder that the config names in the work tree is read-only" {
	mkdir -p tools/hooks
	run -0 jail -- ./probe write tools/hooks/early
	assert_equal "$output" ok
	git config core.hooksPath tools/hooks
	run -1 jail -c './probe write tools/hooks/pre-commit tools/other; mv tools old'
	assert_equal "${lines[*]:0:2}" "EROFS ok"
	assert_contains "${lines[2]}" busy
}

# bats test_tags=host-only
@test "a hook folder that the user's own config names in the work tree is read-only" {
	mkdir .githooks
	git config --global core.hooksPath .githooks
	run -0 jail -- ./probe write .githooks/pre-commit file
	assert_lines "$output" EROFS ok
}

# bats test_tags=host-only
@test "a hook folder under ~NAME is found in /etc/passwd, and else through getent" {
	local -r account="keeper:x:4242:4242::$TASK:/bin/sh"
	with_file() {
		unshare --user --map-root-user --mount bash -ec 'mount --bind "$1" "$2"; exec "${@:3}"' - \
			"$WORK/${1##*/}" "$1" "$SBXRUN" -- ./probe write hooks/pre-commit
	}
	mkdir hooks
	# shellcheck disable=SC2088
	git config core.hooksPath '~keeper/hooks'
	echo "$account" >"$WORK/passwd"
	printf '#!/bin/sh\n[ "$*" = "-- passwd keeper" ] && echo "%s"\n' "${account^}" >"$WORK/getent"
	chmod +x "$WORK/getent"
	run -0 with_file /etc/passwd
	assert_equal "$output" EROFS
	run -0 with_file /usr/bin/getent
	assert_equal "$output" EROFS
	mkdir '~keeper' '~keeper/hooks'
	run -0 jail -- ./probe write hooks/pre-commit
	assert_equal "$output" ok

	echo 'exit 1' >>"$WORK/getent"
	run -125 with_file /usr/bin/getent
	assert_contains "$output" '~keeper/hooks' 'gave no answer'
	printf '[include]\npath = ~keeper/%s\n' {0..100} >>.git/config
	refused 'more than 100 paths'
}

# bats test_tags=host-only
@test "includes in the work tree are read-only, with what they name in turn" {
	mkdir hooks
	git config include.path ../shared.config
	git config includeIf.onbranch:other.path "$TASK/branch.config"
	printf '[include]\npath = deeper.config\n' >shared.config
	printf '[core]\nhooksPath = hooks\n' >deeper.config
	: >branch.config
	run -0 jail -- ./probe write {shared,deeper,branch,other}.config hooks/pre-commit
	assert_lines "$output" EROFS EROFS EROFS ok EROFS
}

# bats test_tags=host-only
@test "a hook folder or include that is named but missing cannot be planted" {
	git config core.hooksPath hooks
	run jail -c 'mkdir hooks; ./probe write hooks/pre-commit'
	[ ! -e hooks/pre-commit ]
	assert_contains "$output" hooks

	git config --unset core.hooksPath
	git config include.path ../local.config
	run jail -- ./probe write local.config
	[ ! -s local.config ]

	git config --unset include.path
	run -0 jail -- ./probe write local.config
	assert_equal "$output" ok
}

# bats test_tags=host-only
@test "when .git/hooks is a symlink the jail runs, and its target is read-only" {
	mkdir hooks
	rmdir .git/hooks
	ln -s ../hooks .git/hooks
	run -0 jail -- ./probe write hooks/pre-commit file
	assert_lines "$output" EROFS ok

	ln -sfn "$WORK/elsewhere" .git/hooks
	run -0 jail -- ./probe write hooks/pre-commit
	assert_equal "$output" ok
}

# bats test_tags=host-only
@test "a script in the work tree that a hook links to is read-only" {
	: >check.sh
	ln -s ../../check.sh .git/hooks/pre-commit
	run -0 jail -- ./probe write check.sh file
	assert_lines "$output" EROFS ok
}

# bats test_tags=host-only
@test "the config that the jail sees has the remotes and none of the credentials" {
	cat >>.git/config <<-'END'
		[remote "origin"]
			url = https://user:hush1@example.org/repo.git
			pushurl = https://hush2@example.org/repo.git
			fetch = +refs/heads/*:refs/remotes/origin/*
		[http "https://example.org/"]
			extraHeader = Authorization: Basic hush3
		[credential]
			helper = "!echo password=hush4"
		[url "https://token:hush5@example.org/"]
			insteadOf = https://mirror.test/
		[http]
			proxy = http://user:hush6@proxy.test
	END
	run -0 git config --list
	assert_contains "$output" hush{1..6}
	run -0 jail -c 'git config --list; cat .git/config'
	assert_contains "$output" remote.origin.url=https://example.org/repo.git
	assert_lacks "$output" hush
}

# bats test_tags=host-only
@test "of the user's own config, git gets the name and email only" {
	git config --global alias.secret hush
	git config --global user.signingKey hush
	run -0 jail -c 'git config user.name; git config user.email; git config --list; env'
	assert_equal "${lines[*]:0:2}" "Test User test@example.org"
	assert_lacks "$output" hush
}

@test "a git config on the host meanwhile neither shows credentials nor stops the run" {
	git config remote.origin.url https://user:hush@example.org/repo.git
	start_jail -c "$PAUSE"'; cat .git/config; git log --format=%s; ./probe write .git/config'
	wait_for_file ready
	git config http.extraHeader "Authorization: hush"
	: >go
	finish 0
	assert_contains "$(<"$WORK/stdout")" example.org first EROFS
	assert_lacks "$(<"$WORK/stdout")" hush
}

# bats test_tags=host-only
@test "a commit on the host meanwhile does not stop the run or break its git" {
	start_jail -c "$PAUSE; git log --format=%s && git status --short -uno"
	wait_for_file ready
	git commit -q --allow-empty -m second
	: >go
	finish 0
	assert_contains "$(<"$WORK/stdout")" first
}

# bats test_tags=host-only
@test "git reads a linked worktree, and can write neither git dir nor the .git file" {
	git config remote.origin.url https://user:hush@example.org/repo.git
	git worktree add -q "$WORK/linked"
	cp probe "$WORK/linked"
	run -0 jail --dir "$WORK/linked" -c 'git status --short --branch -uno; git config remote.origin.url
		./probe write .git "$1"/.git/{config,hooks/x,worktrees/linked/commondir} file
		./probe read "$1/file"' -- "$TASK"
	assert_lines "$output" "## linked" https://example.org/repo.git EROFS EROFS EROFS EROFS ok ENOENT
	assert_equal "$(find .git -name '*.lock')" ""
}

add_submodule() {
	new_repository "$WORK/library"
	git -c protocol.file.allow=always submodule -q add "$WORK/library" library
	git -C library config remote.origin.url https://user:hush@example.org/library.git
}

# bats test_tags=host-only
@test "git reads a submodule from the top, without its credentials, and cannot write its git dir" {
	add_submodule
	run -0 jail -c 'git -C library log --format=%s; git -C library config remote.origin.url
		./probe write .git/modules/library/{config,hooks/pre-commit} library/file'
	assert_lines "$output" first https://example.org/library.git EROFS EROFS ok
}

# bats test_tags=host-only
@test "git reads a submodule that is the task dir, and the rest of its parent stays unseen" {
	add_submodule
	cp probe library
	run -0 jail --dir library -c 'git log --format=%s; git config remote.origin.url
		./probe write .git ../.git/modules/library/config; ./probe read ../file ../.git/HEAD'
	assert_lines "$output" first https://example.org/library.git EROFS EROFS ENOENT ENOENT
}

# bats test_tags=host-only
@test "a .git file whose git dir does not point back is not followed" {
	git worktree add -q "$WORK/linked"
	mkdir "$WORK/planted"
	local target
	for target in "$TASK/.git" "$TASK/.git/worktrees/linked"; do
		echo "gitdir: $target" >"$WORK/planted/.git"
		run jail --dir "$WORK/planted" -- cat "$target/HEAD"
		assert_lacks "$output" refs/heads
		[ "$status" -eq 125 ] || assert_contains "$output" "No such file or directory"
	done
	run -0 jail --dir "$WORK/linked" -- cat "$target/HEAD"
	assert_equal "$output" "ref: refs/heads/linked"
}

# bats test_tags=host-only
@test "a commondir file that an earlier run planted shows no other repository" {
	mkdir "$WORK/fresh"
	jail --dir "$WORK/fresh" -c 'git init -q && echo "$1" >.git/commondir' -- "$TASK/.git"
	run jail --dir "$WORK/fresh" -- cat "$TASK/.git/HEAD"
	assert_lacks "$output" refs/heads
	run -0 jail -- cat "$TASK/.git/HEAD"
	assert_equal "$output" "ref: refs/heads/main"
}

# bats test_tags=host-only
@test "a symlinked .git is refused" {
	mv .git "$WORK/git"
	ln -s "$WORK/git" .git
	refused symlink
	assert_contains "$output" .git
	rm .git
	run -0 jail -- true
}

# bats test_tags=host-only
@test "a pipe in place of the git config does not hang the start" {
	rm .git/config
	mkfifo .git/config
	run timeout -s KILL "$PATIENCE" "$SBXRUN" -- true
	[[ $status == @(0|125) ]]
}

# bats test_tags=host-only
@test "an enclosing repository is not visible" {
	mkdir inner
	run -0 git -C inner log
	run -128 jail --dir inner -- git log
	assert_contains "$output" "not a git repository"
	assert_report '.enforcement.git == "none"'
}

# bats test_tags=host-only
@test "an enclosing repository's hook folder inside the task dir is read-only" {
	mkdir -p web/.hooks
	cp probe web
	git config core.hooksPath web/.hooks
	run -0 jail --dir web -- ./probe write .hooks/pre-commit file
	assert_lines "$output" EROFS ok
}

# bats test_tags=host-only
@test "the user's own config is read-only when it lives in the task dir" {
	mv "$HOME/.gitconfig" gitconfig
	ln -s "$TASK/gitconfig" "$HOME/.gitconfig"
	run -0 jail -- ./probe write gitconfig file
	assert_lines "$output" EROFS ok
}

# bats test_tags=host-only
@test "a folder that an earlier run closed does not take a submodule's .git file out of guard" {
	add_submodule
	run -0 jail -- ./probe write library/.git library/file
	assert_lines "$output" EROFS ok
	run jail -- chmod 000 library
	assert_equal "$(stat -c %a library)" 0
	run jail -c 'chmod 755 library; ./probe write library/.git'
	chmod 755 library
	assert_lacks "$(<library/.git)" written
}

# bats test_tags=host-only
@test "a submodule with a git dir of its own, or with none yet, cannot be given a config" {
	new_repository own
	mkdir empty
	git config -f .gitmodules submodule.own.path own
	git config -f .gitmodules submodule.empty.path empty
	run -0 jail -- ./probe write own/.git/config empty/.git .gitmodules own/file
	assert_lines "$output" EROFS EROFS EROFS ok
}

# bats test_tags=host-only
@test "a repository in a writable grant, an fsmonitor script and a way by .. are kept as well" {
	new_repository "$WORK/other"
	mkdir tools hooks
	touch monitor
	git config core.fsmonitor ./monitor
	git config core.hooksPath tools/../hooks
	run -1 jail --rw ../other -c './probe write ../other/{.git/config,file} monitor tools/file; mv tools old'
	assert_equal "${lines[*]:0:4}" "EROFS ok EROFS ok"
	assert_contains "${lines[4]}" busy
	mkdir -p "$HOME/.config/sbxrun/profiles"
	refused .config/git/config --rw "$HOME/.config"
}
