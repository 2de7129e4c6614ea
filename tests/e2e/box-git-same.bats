#!/usr/bin/env bats
# The same seeded edits and git commands, on the host and in a box, give the same commits.
# `tests/run --env SEEDS='1 2 3' box-git-same` tries more seeds.
# bats file_tags=host-only
# shellcheck disable=SC2317 # each `make` is called by its name

load helpers
load edits
load box-git

setup() {
	git_setup
	mkdir -p "$HOME/.config/git"
	echo '*.swp' >"$HOME/.config/git/ignore"
	echo '*.dos text eol=crlf' >"$HOME/.config/git/attributes"
	printf '[user]\nemail = work@example.org\n' >"$HOME/work.inc"
	git config --global "includeIf.gitdir:$WORK/.path" "$HOME/work.inc"
	OPTIONS=() MESSAGE=(--message last) FIRST=: LAST=:
}

# start_repository [OPTION...]: the random edits are all in play/.
start_repository() {
	git init -q "$@" .
	mkdir other
	cp -a "$WORK/play-$SEED" play
	echo other >other/file
	echo top >top
	echo '*.o' >.gitignore
	commit_all start
}

# same_as_host MAKE: the function MAKE makes a repository in the current folder, and enters the
# task dir. It may set the box's OPTIONS, and commands that run FIRST and LAST in the job.
same_as_host() {
	local side job expected
	for SEED in ${SEEDS:-$BATS_TEST_NUMBER}; do
		mkdir -p "$WORK/play-$SEED"
		env -C "$WORK/play-$SEED" bash -c "$(edits_script $((SEED + 900)) 0); for _ in {1..12}; do edits_add; done"
		for side in host write review; do
			mkdir "$WORK/$side-$SEED"
			cd "$WORK/$side-$SEED" || return
			GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' "$1"
			job=$(job_script)
			if [ "$side" = host ]; then
				bash -c "$job"
				git add -A .
				git commit -q --no-edit "${MESSAGE[@]}"
				expected=$(history HEAD)
				continue
			fi
			in_box --task "$side" "${OPTIONS[@]}" -c "$job"
			run -0 "$SBXRUN" box commit b "${MESSAGE[@]}"
			assert_equal "$(history sbx/b)" "$expected"
			merge_as_printed
			assert_equal "$(history HEAD)" "$expected"
			assert_equal "$(git status --short --ignore-submodules -- "${STATUS_OF:-:/}")" ""
			git fsck --no-dangling --no-progress
			"$SBXRUN" box rm --force b
		done
	done
}

history() {
	git log --topo-order --format='%T %an %ae %cn %ce %s' "$1" --
}

job_script() {
	cat <<-END
		set -e
		$FIRST
		edit() { (cd play; eval "\$1"; echo "\$RANDOM" >"edit\$RANDOM"); }
		edit $(printf %q "$(edits_script "$SEED" 5)")
		if [ ! -e "\$(git rev-parse --git-path MERGE_HEAD)" ]; then
			git add -A .; git commit -qm 'in the job'
			echo stashed >play/stashed; git stash -qu; git stash pop -q
		fi
		edit $(printf %q "$(edits_script $((SEED + 500)) 5)")
		echo staged >play/staged; git add play/staged; echo more >>play/staged
		echo object >play/x.o; echo swap >play/x.swp; printf 'a\r\nb\r\n' >play/x.dos
		echo forced >play/forced.o; git add -f play/forced.o
		$LAST
	END
}

@test "a plain repository, with the user's ignore file, attributes and conditional author" {
	make() {
		start_repository
		LAST='git rm -q --cached top; git mv other/file other/moved; echo new >intent; git add -N intent'
	}
	same_as_host make
	assert_equal "$(git log -1 --format=%ae)" work@example.org
	run ! git cat-file -e HEAD:play/x.swp
}

# bats test_tags=host-user
@test "core.autocrlf, and a split index" {
	git config --global core.autocrlf input
	git config --global core.safecrlf false
	make() {
		start_repository
		git config core.splitIndex true
		git update-index --split-index
		LAST="printf 'dos\r\n' >top"
	}
	same_as_host make
	assert_equal "$(git show HEAD:top)" dos
}

# bats test_tags=host-user
@test "SHA-256" {
	make() { start_repository --object-format=sha256; }
	same_as_host make
}

@test "reftable, also in a linked worktree" {
	need_git 2.45 reftable
	make() { start_repository --ref-format=reftable; }
	same_as_host make

	rm -rf "$WORK"/{host,write,review}-*
	make() {
		mkdir main
		cd main
		start_repository --ref-format=reftable
		git worktree add -q ../linked && cd ../linked
	}
	same_as_host make
}

# bats test_tags=host-user
@test "no commit yet" {
	make() { git init -q . && mkdir play; }
	same_as_host make
}

# bats test_tags=host-user
@test "a sparse checkout, with a squashed merge outside the cone" {
	make() {
		start_repository
		git checkout -qb feature
		echo changed >other/file
		echo new >other/new
		commit_all feature
		git checkout -q main
		git sparse-checkout set --sparse-index play
		LAST='git commit -qam staged; git merge -q --squash feature'
	}
	same_as_host make
	assert_equal "$(git show HEAD:other/file HEAD:other/new | xargs)" "changed new"
}

# bats test_tags=host-user
@test "a sparse checkout that the job makes, and a skip-worktree file with a private edit" {
	make() {
		start_repository
		git update-index --skip-worktree top
		echo private >top
		LAST='touch top'
	}
	same_as_host make
	assert_equal "$(git show HEAD:top)" top

	rm -rf "$WORK"/{host,write,review}-*
	make() {
		start_repository
		FIRST='git sparse-checkout set play' LAST=:
	}
	# In write mode the job's sparse checkout also removes the host's files.
	STATUS_OF=play same_as_host make
	assert_equal "$(git show HEAD:other/file)" other
}

@test "a linked worktree" {
	make() {
		mkdir main
		cd main
		start_repository
		git worktree add -q ../linked && cd ../linked
	}
	same_as_host make
}

@test "a submodule that the job moves to another commit" {
	make() {
		git init -q library
		git -C library commit -qm one --allow-empty
		git -C library commit -qm two --allow-empty
		mkdir main
		cd main
		start_repository
		git submodule -q add ../library library
		commit_all submodule
		LAST='git -C library checkout -q HEAD~'
	}
	same_as_host make
	assert_equal "$(git rev-parse HEAD:library)" "$(git -C library rev-parse main~)"
}

# bats test_tags=host-user
@test "a merge in progress" {
	make() {
		start_repository
		git checkout -qb feature
		echo theirs >top
		echo theirs >other/new
		commit_all feature
		git checkout -q main
		echo ours >top
		commit_all ours
		git merge -q feature >/dev/null || true
		LAST='echo resolved >top'
	}
	git config --global commit.cleanup strip
	MESSAGE=()
	same_as_host make
	assert_equal "$(git log -1 --format=%s) $(git log -1 --format=%p | wc -w)" "Merge branch 'feature' 2"
}

@test "a hidden tracked file and folder" {
	make() {
		start_repository
		OPTIONS=(--hide top --hide other)
	}
	same_as_host make
}

@test "a task dir below the top" {
	make() {
		start_repository
		mkdir part
		mv play part
		commit_all moved
		cd part
		OPTIONS=(--repo)
	}
	same_as_host make
}

@test "Git LFS" {
	git lfs install --skip-repo >/dev/null
	make() {
		start_repository
		git lfs track '*.bin' >/dev/null
		echo old >old.bin
		echo same >same.bin
		commit_all lfs
		FIRST='echo early >early.bin'
		LAST='echo changed >old.bin; echo new >new.bin; touch same.bin'
	}
	same_as_host make
	assert_contains "$(git show HEAD:new.bin)" "oid sha256:"
	assert_equal "$(cat early.bin old.bin new.bin | xargs)" "early changed new"
}

@test "git-crypt" {
	git-crypt keygen "$HOME/key" 2>/dev/null
	make() {
		start_repository
		git-crypt unlock "$HOME/key"
		echo '*.secret filter=git-crypt diff=git-crypt' >.gitattributes
		echo old >old.secret
		commit_all secret
		FIRST='echo early >early.secret'
		LAST='echo changed >old.secret; echo new >new.secret'
	}
	same_as_host make
	assert_equal "$(git cat-file blob HEAD~:early.secret | head -c 9 | tail -c 8)" GITCRYPT
	assert_file new.secret new
}

# bats test_tags=host-user
@test "enough new and changed files to be streamed into packs" {
	make() {
		start_repository
		mkdir many
		seq 1100 | split -l 1 -a 4 - many/old
		commit_all many
		LAST='seq 2 1101 | split -l 1 -a 4 - many/old; seq 1100 | split -l 1 -a 4 - many/new'
	}
	same_as_host make
}
