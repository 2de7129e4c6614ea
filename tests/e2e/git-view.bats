#!/usr/bin/env bats
# Git in a jail gives the host's answers, with the user's settings and without their secrets.
# bats file_tags=host-only

load helpers

setup() {
	common_setup
	printf '[user]\nname = Test User\nemail = test@example.org\n' >"$HOME/.gitconfig"
	new_repository .
}

new_repository() {
	git init -q -b main "$@"
	mkdir -p "$1"/{web/src,api}
	echo one | tee "$1"/{file,secret,web/src/page,api/server} >/dev/null
	git -C "$1" add .
	git -C "$1" commit -qm first
}

need_reftable() {
	git init -q --ref-format=reftable "$WORK/trial" 2>/dev/null ||
		skip "needs a git that has reftable; make test-new-git runs it"
}

# as_on_host SCRIPT [OPTION...]: it prints something, and the same in a jail.
as_on_host() {
	local expected
	expected=$(bash -ec "$1" 2>&1)
	[ -n "$expected" ]
	run -0 jail "${@:2}" -- bash -ec "$1"
	assert_equal "$output" "$expected"
}

# can_write PATH...: prints yes or no for each, from a jail.
can_write() {
	jail -c 'for path; do if (: >>"$path") 2>/dev/null; then echo yes; else echo no; fi; done' -- "$@" |
		paste -sd' '
}

@test "the user's ignore file, attributes and line ends count" {
	mkdir -p "$HOME/.config/git"
	echo '*.swp' >"$HOME/.config/git/ignore"
	echo '*.dat binary' >"$HOME/.config/git/attributes"
	git config --global core.autocrlf input
	touch a.swp b.tmp
	printf 'one\r\n' >file
	local -r script='git status --short --ignored -- "*.*"; git check-attr -a x.dat; git hash-object file 2>&-'
	as_on_host "$script"
	assert_contains "$output" '!! a.swp' '?? b.tmp' 'binary: set' "$(git rev-parse HEAD:file)"

	echo '*.tmp' >"$HOME/rules"
	# shellcheck disable=SC2088
	git config --global core.excludesFile '~/rules'
	as_on_host "$script"
	assert_contains "$output" '?? a.swp' '!! b.tmp'
}

@test "a repository cannot have any file of the user's shown as its ignore file" {
	echo hush >"$HOME/key"
	echo mine >"$HOME/work-ignore"
	local -r script='cat "$(git config core.excludesFile)" || true'
	git config core.excludesFile "$HOME/work-ignore"
	run -0 jail -c "$script"
	assert_equal "$output" mine
	git config core.excludesFile "$HOME/key"
	run -0 jail -c "$script"
	assert_lacks "$output" hush
	assert_report 'any(.weaker[]; contains("/key"))'
	ln -s "$HOME/key" ignore
	git config core.excludesFile ignore
	run -0 jail -c "$script"
	assert_lacks "$output" hush
}

@test "conditional includes count as on the host, and follow each change" {
	printf '[user]\nemail = work@example.org\n' >"$HOME/work"
	printf '[user]\nname = Release\n' >"$HOME/release"
	printf '[user]\nemail = other@example.org\n' >"$HOME/other"
	git config --global "includeIf.gitdir:$TASK/.path" work
	git config --global "includeIf.gitdir:$WORK/elsewhere/.path" other
	git config includeIf.onbranch:release.path "$HOME/release"
	local -r script='git config user.name; git config user.email'
	as_on_host "$script"
	assert_lines "$output" 'Test User' work@example.org
	git checkout -qb release
	sed -i s/work@/job@/ "$HOME/work"
	as_on_host "$script"
	assert_lines "$output" Release job@example.org
}

@test "git is asked about them once, and never a git that a jail can write" {
	: >"$HOME/work"
	git config --global "includeIf.gitdir:$TASK/.path" work
	mkdir bin "$WORK/bin"
	printf '#!/bin/sh\necho >>%s/planted\n' "$WORK" >bin/git
	printf '#!/bin/sh\necho asked >>%s/log\nexec %s "$@"\n' "$WORK" "$(command -v git)" >"$WORK/bin/git"
	chmod +x bin/git "$WORK/bin/git"
	PATH=$TASK/bin:$WORK/bin:$PATH jail -- true
	PATH=$TASK/bin:$WORK/bin:$PATH jail -- true
	assert_equal "$(<"$WORK/log")" asked
	[ ! -e "$WORK/planted" ]
}

@test "a host without git still protects the hooks and the nested repositories" {
	new_repository deep/lib
	git add deep/lib 2>/dev/null
	mkdir hooks
	printf '[core]\nhooksPath = hooks\n' >"$HOME/work"
	git config --global "includeIf.gitdir:$TASK/.path" work
	run -0 unshare --user --map-root-user --mount bash -ec 'mount --bind /dev/null /usr/bin/git
		PATH=/usr/bin exec "$@"' - "$SBXRUN" --hide secret -- "$(command -v sh)" -c \
		'for path in hooks/x deep/lib/.git/config file; do touch $path 2>&- && echo $path; done'
	assert_equal "$output" file
}

@test "safe.directory counts for a checkout of another user, and names no other project" {
	unshare --user --map-root-user true || skip "needs user namespaces"
	git config --global --add safe.directory "$WORK/hush"
	mkdir "$WORK/hush"
	local -r script='GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git log --format=%s; git config --list'
	run -0 jail -c "$script"
	assert_contains "$output" 'dubious ownership'
	git config --global --add safe.directory "$TASK"
	run -0 jail --mount-at /work -c "$script"
	assert_equal "${lines[0]}" first
	assert_lacks "$output" hush
}

@test "scripts that hooks, filters and the like name in the work tree are read-only" {
	mkdir tools
	touch tools/{lint,clean.py,'my conv',merge,piped,alias,data.json,other}
	git config hook.lint.command './tools/lint --config tools/data.json'
	git config filter.a.clean 'python3 -u tools/clean.py %f'
	git config diff.a.textconv '"$(git rev-parse --show-toplevel)/tools/my conv"'
	git config --global merge.a.driver 'X=1 sh tools/merge %A'
	git config filter.a.smudge "sh -c 'cat | tools/piped'"
	git config alias.a '!tools/alias'
	assert_equal "$(can_write tools/{lint,clean.py,'my conv',merge,piped,alias,data.json,other})" \
		'no no no no no no yes yes'
}

@test "such a script that is missing is set aside if the jail makes it, and refused in review" {
	git config hook.lint.command ./tools/lint
	run -0 jail -c 'mkdir tools; touch tools/{lint,other}'
	assert_contains "$output" tools/lint
	assert_lines "$(ls tools)" lint.sbxrun-aside other
	run -125 in_box --profile review -- true
	assert_contains "$output" tools/lint hook.command
}

@test "a hook folder marked :(optional) is read-only, and cannot be planted if it is missing" {
	git config core.hooksPath ':(optional)my-hooks'
	run -0 jail -c 'mkdir {,":(optional)"}my-hooks; touch {,":(optional)"}my-hooks/pre-commit'
	assert_equal "$(find . -name pre-commit)" ""
	assert_equal "$(can_write my-hooks/pre-commit file)" 'no yes'
}

@test "a hidden file counts as unchanged, whether it is tracked or not" {
	echo hush >untracked
	echo two >file
	local -r hide=(--hide secret --hide api --hide untracked)
	run -0 jail "${hide[@]}" -c 'git status --short; git diff --name-only'
	assert_lines "$output" ' M file' file
	run -0 in_box "${hide[@]}" -- bash -ec 'git stash -q; git stash pop -q; git add -A; git commit -qm second
		git show --format= --name-status; git status --short'
	assert_equal "$output" $'M\tfile'
	assert_equal "$(git ls-files -t secret; cat secret untracked)" $'H secret\none\nhush'
}

@test "that holds with SHA-256, a split index, a sparse checkout, a worktree and a submodule" {
	local form
	for form in 'true' 'git update-index --split-index' 'git sparse-checkout set --sparse-index web' \
		'git worktree add -q ../linked && cd ../linked'; do
		cd "$WORK"
		rm -rf task
		new_repository task --object-format=sha256
		cd task
		eval "$form"
		echo two >web/src/page
		as_on_host 'git status --short; git diff; git log --oneline' --hide secret
	done
	cd "$TASK"
	new_repository "$WORK/lib" --object-format=sha256
	git -c protocol.file.allow=always submodule -q add "$WORK/lib" lib
	as_on_host 'git status --short; git -C lib status --short; git submodule status' --hide lib/secret
}

@test "a file that changed within the second of its git add is seen as changed beside a hidden one" {
	git config core.trustCtime false
	touch -d @1000000000 file
	git add file
	touch -d @1000000000 .git/index
	echo two >file
	touch -d @1000000000 file
	run -0 jail --hide secret -- git status --short
	assert_equal "$output" ' M file'
}

@test "with --repo git works below the top, and the rest of the work tree stays unseen" {
	echo '*.log' >.gitignore
	echo hush >api/server
	touch web/{new,a.log}
	echo two >web/src/page
	cd web
	as_on_host 'git status --short .; git diff .; git log --oneline; git rev-parse --show-prefix' --repo
	assert_report '.enforcement.git == "read-only"'
	run -0 jail --repo -c 'git diff --name-only; cat ../api/server ../file; touch ../.git/config; ls -A ..'
	assert_equal "${lines[0]}" web/src/page
	assert_contains "$output" 'Read-only file system'
	assert_lacks "$output" hush one
	as_on_host 'git status --short' --repo --ro ..
	refused 'drop --mount-at' --repo --mount-at /work
}

@test "--repo works in a linked worktree, and follows no .git file that does not point back" {
	git worktree add -q "$WORK/linked"
	cd "$WORK/linked/web"
	as_on_host 'git status --short --branch; git log --oneline' --repo
	mkdir -p "$WORK/planted/sub"
	echo "gitdir: $TASK/.git" >"$WORK/planted/.git"
	run -1 jail --repo --dir "$WORK/planted/sub" -- cat "$TASK/.git/HEAD"
}

@test "a hint names --repo below the top and --box for a commit, and following it works" {
	run -128 jail --dir web -- git log
	assert_contains "$output" --repo
	run -0 jail --dir web --repo -- git log
	run -128 jail -c 'git commit --allow-empty -m second'
	assert_contains "$output" --box
	run -0 in_box -c 'git commit --allow-empty -m second'
	run -128 jail -- git log no-such-branch
	assert_lacks "$output" sbxrun:
}

@test "a submodule whose git dir is named by a setting works, in a box too" {
	new_repository "$WORK/lib"
	git config core.repositoryFormatVersion 1
	git config extensions.submodulePathConfig true
	git status >/dev/null 2>&1 || skip "needs a git that has submodulePathConfig; make test-new-git runs it"
	git -c protocol.file.allow=always submodule -q add "$WORK/lib" lib
	as_on_host 'git submodule status; git config submodule.lib.gitdir'
	as_on_host 'git submodule update; git submodule absorbgitdirs; git submodule status' --box b
}

@test "a merge in progress is seen with its message" {
	git checkout -qb side
	git commit -q --allow-empty -m side
	git checkout -q main
	git merge -q --no-ff --no-commit side 2>/dev/null
	as_on_host 'git status; cat .git/MERGE_MSG'
}

# Puts a canary in each place where git keeps a secret, and sets $SEARCH to look for them.
plant_canaries() {
	local -r url=https://me:hush@example.org/r
	GIT_REFLOG_ACTION="pull $url" git commit -q --allow-empty -m second
	echo two >file
	git stash -qm 'older work'
	echo three >file
	git stash -qm 'newer work'
	git remote add origin "$url"
	git config branch.main.remote "$url"
	mkdir -p .git/{git-crypt/keys,lfs/logs} "$HOME/.config/git"
	echo hush | tee .git/{git-crypt/keys/default,lfs/logs/1.log,FETCH_HEAD,credentials} \
		"$HOME"/{.git-credentials,.config/git/credentials} >/dev/null
	local key file
	for file in .git/config "$HOME/"{.gitconfig,included,conditional}; do
		for key in credential.helper http.extraHeader user.signingKey sendemail.smtpPass lfs.url \
			core.sshCommand alias.a github.token remote.origin.proxy future.setting; do
			git config -f "$file" "$key" hush
		done
		git config -f "$file" "url.$url.insteadOf" short:
	done
	git config --global include.path included
	git config --global "includeIf.gitdir:$TASK/.path" conditional
	SEARCH='env; git config --list; git reflog --all; git log -g --all
		find . /etc/git* /run/sbxrun/git ~ -type f -exec cat {} + | tr -d "\0"; git stash list'
}

finds_no_canary() {
	assert_contains "$(git reflog)" hush
	run -0 jail -c "$SEARCH"
	assert_lacks "$output" hush
	assert_equal "${lines[*]: -1}" "$(git stash list | tail -n 1)"
	run -0 in_box -c "$SEARCH; git stash pop -q && git stash list && cat file"
	assert_lacks "$output" hush
	assert_equal "${lines[*]: -2}" 'stash@{0}: On main: older work three'
}

@test "no key, credential or reflog but the stash's can be read in a jail or a box" {
	plant_canaries
	finds_no_canary
}

@test "nor can they in a reftable repository, whose refs all stay" {
	need_reftable
	local hash
	for hash in sha1 sha256; do
		rm -rf .git "$HOME"/{included,conditional}
		new_repository . --ref-format=reftable --object-format=$hash
		seq -f 'create refs/heads/b%g HEAD' 2000 | git update-ref --stdin
		git worktree add -q inner
		as_on_host 'git for-each-ref; git status --short --branch; git -C inner log --oneline'
		plant_canaries
		as_on_host 'git for-each-ref; git stash list; git stash show -p'
		finds_no_canary
		"$SBXRUN" box rm --force b
		rm -rf inner
	done
}

@test "the reflogs of a reftable stay out when the host's git is too old to read it" {
	need_reftable
	rm -rf .git
	new_repository . --ref-format=reftable
	plant_canaries
	mkdir "$WORK/bin"
	ln -s /bin/false "$WORK/bin/git"
	PATH=$WORK/bin:$PATH run -0 --separate-stderr jail -c 'git log --format=%s; git reflog --all'
	assert_lines "$output" second first
}

@test "an ignore file that the jail has made a symlink does not show the git dir" {
	git init -q .
	git config http.extraHeader canary
	git config core.excludesFile .localignore
	echo rule >.localignore
	assert_contains "$(jail -c 'cat "$(git config core.excludesFile)"; ln -sf .git/config .localignore')" rule
	run -0 jail -c 'grep -r canary /run/sbxrun/git || true'
	assert_lacks "$output" canary
	assert_report 'any(.weaker[]; test("can change the symlink"))'
}

@test "conditional includes that the host's git fails to decide are reported" {
	local -r said='any(.weaker[]; test("conditional includes"))'
	: >"$HOME/work"
	git config --global "includeIf.gitdir:$TASK/.path" work
	jail -- true
	assert_report "$said | not"
	mkdir "$WORK/bin"
	ln -s /bin/false "$WORK/bin/git"
	PATH=$WORK/bin:$PATH jail -- true
	assert_report "$said"
}
