#!/usr/bin/env bats
# Git's clean, smudge and process filters in a jail, with the real git-crypt and git-lfs.
# bats file_tags=host-only
# shellcheck disable=SC2016,SC2154

load helpers

setup() {
	common_setup
	git config --global user.name Tester
	git config --global user.email tester@example.org
	git init -q -b main .
}

commit_all() {
	git add -A && git commit -qm "$1"
}

# After this git cannot tell by the index that a file is unchanged, and has to filter it.
touch_all() {
	git ls-files -z | xargs -0 touch -d '1 hour ago'
}

use_git_crypt() {
	git-crypt init 2>/dev/null
	echo '*.secret filter=git-crypt diff=git-crypt' >.gitattributes
	# Its diff command prints nothing for a file that is shorter than its header.
	echo 'the open one, of some length' >open.secret
	echo 'the pin of the safe is 4711' >hidden.secret
	commit_all first
}

use_lfs() {
	git lfs install --skip-repo >/dev/null
	echo '*.bin filter=lfs diff=lfs merge=lfs -text' >.gitattributes
	echo 'version one' >big.bin
	commit_all first
	echo 'version two' >big.bin
	commit_all second
}

# use_filter CLEAN [SMUDGE]: for *.txt, and not marked as required.
use_filter() {
	git config filter.mine.clean "$1"
	[ -z "${2:-}" ] || git config filter.mine.smudge "$2"
	echo '*.txt filter=mine' >.gitattributes
}

# A cipher with no check of integrity, whose key is in the home folder.
use_cipher() {
	echo canary-of-the-cipher >"$HOME/key"
	chmod 600 "$HOME/key"
	local -r cipher='openssl enc -aes-128-cbc -a -nosalt -pbkdf2 -iter 1 -pass file:$HOME/key'
	use_filter "$cipher" "$cipher -d"
}

# host_blob PATH CONTENT: the id that git on the host gives it.
host_blob() {
	echo "$2" | git hash-object --stdin --path "$1"
}

lfs_object() {
	local id
	id=$(echo "$1" | sha256sum | cut -c-64)
	echo ".git/lfs/objects/${id:0:2}/${id:2:2}/$id"
}

@test "git-crypt: status, diff and log in a plain run are as on the host" {
	use_git_crypt
	touch_all
	echo more >>open.secret
	local -r script='git status --short; git diff; git log -p --format=%s'
	run -0 jail -c "$script"
	assert_contains "$output" ' M open.secret' '+more' '+the pin of'
	assert_equal "$output" "$(bash -c "$script")"
}

@test "git-crypt: a box's own commits are encrypted, and check out again, in write and review mode" {
	use_git_crypt
	local mode
	for mode in review write; do
		run -0 jail --box "$mode" --task "$mode" -c 'set -e
			echo changed >open.secret; echo new >"-it'\''s a.secret"
			git add -A; git commit -qm work
			git rev-parse HEAD:open.secret "HEAD:-it'\''s a.secret"
			git checkout -q HEAD~; cat open.secret
			git checkout -q main; cat open.secret; git status --short'
		assert_lines "$output" "$(host_blob a.secret changed)" "$(host_blob a.secret new)" \
			'the open one, of some length' changed
	done
}

@test "git-crypt: a submodule is filtered with its own key, also where the task dir has moved" {
	git init -q "$WORK/library"
	git -C "$WORK/library" commit -q --allow-empty -m empty
	use_git_crypt
	git -c protocol.file.allow=always submodule -q add "$WORK/library" library
	(cd library && use_git_crypt)
	commit_all submodule
	run -0 jail --mount-at /work -c 'for dir in . library; do
		echo same | git -C $dir hash-object --stdin --path a.secret; done'
	assert_lines "$output" "$(host_blob a.secret same)" "$(cd library && host_blob a.secret same)"
	[ "${lines[0]}" != "${lines[1]}" ]
}

@test "no key is anywhere in the jail, even while a filter runs" {
	use_git_crypt
	echo canary-of-the-file >"$HOME/key"
	printf canary-of-git-crypt | dd of=.git/git-crypt/keys/default bs=1 seek=40 conv=notrunc status=none
	git config filter.mine.clean 'grep -q file ~/key && sed s/canary-of-the-command/x/'
	echo '*.txt filter=mine' >>.gitattributes
	local -r search='grep -rshoaE -D skip "canary-of-[gt][a-z-]*" "${@}" | sort -u'
	run -0 bash -c "$search" - "$TASK" "$HOME"
	assert_contains "$output" canary-of-git-crypt canary-of-the-command canary-of-the-file

	run -0 in_box -c "set -e; echo a >a.secret; echo a >a.txt; git add a.secret a.txt
		while :; do git hash-object a.secret a.txt; done >/dev/null &
		git config --list >/tmp/settings
		set -- . ~ /etc /run /tmp /var /dev/shm /proc/[0-9]*/{cmdline,environ}
		$search; kill \$!"
	assert_equal "$output" ""
}

@test "a hidden file's blob is not decrypted under any name, nor after a change" {
	use_cipher
	echo 'an old pin, in more than one block' >hidden.txt
	echo old >open.txt
	commit_all first
	echo 'the new pin, in more than one block' >hidden.txt
	echo new >open.txt
	commit_all second
	local -r changed='$( (git cat-file blob HEAD:hidden.txt; echo) | git hash-object -w --stdin)'
	local blob
	for blob in HEAD:hidden.txt HEAD~:hidden.txt "$changed"; do
		run -0 jail --box all -c "git cat-file --filters --path=other.txt $blob"
		assert_contains "$output" pin
		run -128 in_box --hide hidden.txt -c "git cat-file --filters --path=other.txt $blob"
		assert_contains "$output" "cannot smudge other.txt" hidden
		assert_lacks "$output" pin
	done

	run -0 in_box -c 'git cat-file --filters HEAD:hidden.txt'
	assert_equal "$output" "$(git cat-file blob HEAD:hidden.txt)"
	run -0 in_box -c 'git cat-file --filters HEAD:open.txt; git cat-file --filters HEAD~:open.txt'
	assert_lines "$output" new old
}

@test "a pattern keeps a file closed that is only in the history" {
	use_git_crypt
	run -0 jail --hide '*.none' -- git cat-file --filters --path=a.secret HEAD:hidden.secret
	assert_contains "$output" 4711
	git rm -q hidden.secret
	git commit -qm gone
	run -128 jail --hide '**/hid*.secret' -- git cat-file --filters --path=a.secret HEAD~:hidden.secret
	assert_contains "$output" "a path that is hidden"
}

@test "a hidden file stays closed under its former name, and through a box's branch" {
	use_cipher
	echo pin >former.txt
	commit_all first
	git mv former.txt hidden.txt
	commit_all second
	git checkout -qb sbx/earlier
	git update-index --add --cacheinfo \
		"100644,$( (git cat-file blob :hidden.txt && echo) | git hash-object -w --stdin),planted.txt"
	git commit -qm planted
	git checkout -qf main
	local blob
	for blob in HEAD~:former.txt sbx/earlier:planted.txt; do
		run -0 jail -- git cat-file --filters "$blob"
		assert_equal "$output" pin
		run -128 jail --hide hidden.txt -- git cat-file --filters "$blob"
		assert_lacks "$output" pin
	done
}

@test "git-crypt: guesses at a hidden file cannot be tested, and the right one looks like the rest" {
	use_git_crypt
	run -0 jail -c 'echo the pin of the safe is 4711 | git hash-object --stdin --path a.secret'
	assert_equal "$output" "$(git rev-parse :hidden.secret)"

	run -128 jail --hide hidden.secret -c 'echo the pin of the safe is 0000 | git hash-object --stdin --path a.secret'
	assert_contains "$output" "cannot clean a.secret: it has the size of a hidden file"
	local -r wrong=$output
	run -128 jail --hide hidden.secret -c 'echo the pin of the safe is 4711 | git hash-object --stdin --path a.secret'
	assert_equal "$output" "$wrong"
	run -0 jail --hide hidden.secret -c 'echo another size | git hash-object --stdin --path a.secret'
	assert_equal "$output" "$(host_blob a.secret 'another size')"
}

@test "git-crypt: a box with a hidden file gets its own blobs back, also after a restart" {
	use_git_crypt
	in_box --task review -c 'echo "before it was hidden" >a.secret; git add a.secret'
	in_box --hide hidden.secret -c 'echo "after that" >b.secret; git add b.secret'
	"$SBXRUN" box stop b
	run -0 in_box -c 'rm a.secret b.secret; git checkout -q a.secret b.secret; cat a.secret b.secret'
	assert_lines "$output" "before it was hidden" "after that"
}

@test "git-crypt: what a box has stored for a path is closed once that path is hidden" {
	use_git_crypt
	run -0 in_box --task review -c 'echo "a later pin" >hidden.secret; git add hidden.secret
		git rev-parse :hidden.secret'
	local -r show="git cat-file --filters --path=a.secret $output"
	run -0 in_box -c "$show"
	assert_equal "$output" "a later pin"
	run -128 in_box --hide hidden.secret -c "$show"
	assert_contains "$output" "a path that is hidden"
}

@test "git-crypt: nothing of a forged blob is shown" {
	use_git_crypt
	local forged
	forged=$( (git cat-file blob :open.secret && echo) | git hash-object -w --stdin)
	git cat-file blob "$forged" | (git-crypt smudge || true) | grep -aq 'the open one'
	run -128 jail -- git cat-file --filters --path=a.secret "$forged"
	assert_lacks "$output" 'the open one'
}

@test "a filter has no network, writes nothing on the host, and sees no work tree" {
	echo note >note
	use_filter 'for dir in ~ .git; do touch $dir/mark 2>/dev/null && echo wrote; done
		tail -n +3 /proc/net/dev | cut -d: -f1 | xargs; cat note 2>/dev/null; cat'
	run -0 in_box -c 'git cat-file blob $(echo end | git hash-object -w --stdin --path a.txt)'
	assert_lines "$output" lo end
	[ ! -e "$HOME/mark" ]
	[ ! -e .git/mark ]

	run -0 git cat-file blob "$(echo end | git hash-object -w --stdin --path a.txt)"
	assert_contains "$output" wrote note
}

@test "a filter cannot connect to a socket in the home folder" {
	start python3 -c 'import socket, sys, signal
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); open(sys.argv[2], "w"); signal.pause()' \
		"$HOME/agent" "$WORK/listens"
	wait_for_file "$WORK/listens"
	echo 'import socket, sys; print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]))' >"$HOME/try.py"
	use_filter 'python3 ~/try.py ~/agent'
	local -r script='git cat-file blob $(git hash-object -w --stdin --path a.txt </dev/null)'
	run -0 bash -c "$script"
	assert_equal "$output" 0
	run -0 in_box -c "$script"
	assert_equal "$output" 1 # EPERM
}

@test "a filter gets the caller's variables, which the job does not" {
	use_filter 'sed "s/$PASSWORD/PASSWORD/"'
	export PASSWORD=sesame
	run -0 in_box -c 'echo "open sesame$PASSWORD" >a.txt; git add a.txt; git cat-file blob :a.txt'
	assert_equal "$output" "open PASSWORD"
}

@test "a filter that opens its path cannot be pointed at a key" {
	use_filter 'cat %f'
	echo '* filter=mine' >.gitattributes
	echo canary >.git/key
	echo canary >"$HOME/key"
	local path
	for path in .git/key ../home/key "$HOME/key"; do
		run -125 jail -- sbxrun internal-git-filter clean 6d696e65 "$path"
		assert_contains "$output" "not a path in the work tree"
	done
	git config filter.mine.clean 'echo %f'
	run -0 jail -- sbxrun internal-git-filter clean 6d696e65 a/key
	assert_equal "$output" a/key
}

@test "a script in the work tree runs with the key, and so the job cannot write it" {
	echo canary >"$HOME/key"
	mkdir tools
	echo helper >tools/helper
	printf '#!/bin/sh\ntr a-z A-Z; cat ~/key; cat tools/helper 2>/dev/null || :\n' >tools/filter
	chmod +x tools/filter
	local command
	local -r script='git cat-file blob $(echo a | git hash-object -w --stdin --path a.txt)'
	for command in tools/filter 'sh tools/filter %f' '"$(git rev-parse --show-toplevel)"/tools/filter'; do
		use_filter "$command"
		run -0 in_box -c "test ! -w tools/filter && test -w tools/helper && $script"
		assert_lines "$output" A canary
		"$SBXRUN" box rm --force b
	done
	run -0 in_box --protect tools -c "$script"
	assert_lines "$output" A canary helper
}

@test "a program that is installed in the project runs in the job's jail, without the key" {
	echo canary >"$HOME/key"
	mkdir -p .venv/{bin,lib}
	echo 'cat ~/key 2>/dev/null || echo no key' >.venv/lib/library
	printf '#!/bin/sh\n. .venv/lib/library\n' >.venv/bin/strip
	chmod +x .venv/bin/strip
	PATH=$TASK/.venv/bin:$PATH
	local command
	local -r script='git cat-file blob $(git hash-object -w --stdin --path a.txt </dev/null)'
	for command in .venv/bin/strip strip; do
		use_filter "$command"
		assert_equal "$(bash -c "$script")" canary
		run -0 in_box -c "$script"
		assert_equal "$output" 'no key'
		"$SBXRUN" box rm --force b
	done
}

@test "a formatter reads its settings from the work tree" {
	command -v clang-format || skip "needs clang-format"
	use_filter 'clang-format --assume-filename=a.c' cat
	echo '{ BasedOnStyle: LLVM, PointerAlignment: Left }' >.clang-format
	run -0 in_box -c 'echo "int  *a;" >a.txt; git add a.txt; git cat-file blob :a.txt'
	assert_equal "$output" 'int* a;'
}

@test "a filter with the key never reaches a script that the job can write" {
	echo canary >"$HOME/key"
	mkdir "$HOME/shared"
	echo 'cat ~/key' | tee script.sh >"$HOME/shared/script"
	echo 'for s in script.sh ~/shared/script; do sh $s 2>/dev/null; done; echo end' >"$HOME/outer"
	local -r script='git cat-file blob $(echo a | git hash-object -w --stdin --path a.txt)'
	use_filter 'sh ~/outer'
	run -0 jail --box other -c "$script"
	assert_lines "$output" canary end
	run -0 in_box --rw "$HOME/shared" -c "$script"
	assert_equal "$output" end

	use_filter 'sh $HOME/shared/script | cat'
	run -128 jail --rw "$HOME/shared" -c 'echo a | git hash-object --stdin --path a.txt'
	assert_contains "$output" "cannot clean a.txt" "a file that the jail can write" --protect
}

@test "nor one in a task dir inside the home folder, or in a home folder that the job can write" {
	export HOME=$WORK/homes/me
	mkdir -p "$HOME"/{task,.config/{git,sbxrun/profiles},.local/state/sbxrun} "$WORK/bin"
	touch "$HOME"/{.gitconfig,.config/git/config}
	cd "$HOME/task"
	git init -q
	echo 'echo from the task dir' >script
	echo 'echo from the home folder' >"$HOME/script"
	printf '#!/bin/sh\nsh ~/task/script; sh ~/script; echo end\n' >"$WORK/bin/outer"
	chmod +x "$WORK/bin/outer"
	PATH=$WORK/bin:$PATH
	use_filter outer
	run -0 jail -- sbxrun internal-git-filter clean 6d696e65 a.txt
	assert_lines "$output" 'from the home folder' end
	run -0 jail --rw "$WORK/homes" -- sbxrun internal-git-filter clean 6d696e65 a.txt
	assert_equal "$output" end
}

@test "a filter that fails stops git with the path, though it is not required, and shows no key" {
	use_filter 'echo canary >&2; cat; exit 3'
	run -128 in_box -c 'echo plain >a.txt; git add a.txt'
	assert_contains "$output" "git's filter mine cannot clean a.txt" "status 3"
	assert_lacks "$output" canary
	run -0 in_box -- git ls-files
	assert_equal "$output" ""
	run -0 git add a.txt
	assert_contains "$output" canary
}

@test "a process filter works in both directions, and line ends are converted once" {
	cat >"$HOME/filter.pl" <<-'END'
		$| = 1;
		sub get { read(STDIN, my $size, 4) or exit; read(STDIN, my $data, hex($size) ? hex($size) - 4 : 0); $data }
		sub list { my $all = ''; while (length(my $data = get())) { $all .= $data } $all }
		sub put { printf('%04x%s', length() + 4, $_) for @_; print '0000' }
		list(); put("git-filter-server\n", "version=2\n");
		list(); put("capability=clean\n", "capability=smudge\n");
		for (;;) { list(); (my $text = list()) =~ tr/a-z/n-za-m/; put("status=success\n"); put($text); put() }
	END
	git config filter.mine.process 'perl ~/filter.pl'
	echo '*.txt filter=mine eol=crlf' >.gitattributes
	run -0 in_box -c 'printf "abc\r\n" >a.txt; git add a.txt; git cat-file blob :a.txt
		rm a.txt; git checkout -q a.txt; cat a.txt'
	assert_lines "$output" nop $'abc\r'
}

@test "content past the limit is refused, and the next file is served" {
	use_filter 'tr a b'
	run -0 in_box -c 'head -c 201M /dev/zero | sbxrun internal-git-filter clean 6d696e65 a.txt
		echo a | sbxrun internal-git-filter clean 6d696e65 a.txt'
	assert_contains "${lines[0]}" a.txt "at most 200 MiB"
	assert_equal "${lines[1]}" b
}

@test "a malformed request is refused, and the next is served" {
	use_filter 'tr a b'
	cat >client.py <<-'END'
		import os, socket
		size = 4 + 256 + 2 * 4096
		content, pipe = os.memfd_create("content"), os.pipe()[0]
		for data, fds in ((b"x", [content]), (b"x" * size, [content]), (bytes(size), []), (bytes(size), [pipe])):
		    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as broker:
		        broker.connect("/run/sbxrun/git-filter")
		        socket.send_fds(broker, [data], fds)
		        print(broker.recv(4096).strip(bytes(1)).decode())
	END
	run -0 jail -c 'python3 client.py | uniq -c | xargs; echo a | sbxrun internal-git-filter clean 6d696e65 a.txt'
	assert_lines "$output" "4 the request is malformed" b
}

@test "the broker starts with the first filtered file, and ends with the jail" {
	use_git_crypt
	start_jail -c "$PAUSE; rm ready go; git hash-object open.secret; $PAUSE"
	wait_for_file ready
	local before after
	before=$(pgrep -P "$PID")
	touch go
	wait_until test -s "$WORK/stdout"
	wait_for_file ready
	after=$(pgrep -P "$PID" | grep -vxF "$before")
	assert_equal "$(wc -w <<<"$after")" 1
	touch go
	finish 0
	has_ended "$after"
}

@test "a repository with no filter but LFS gets no socket" {
	use_lfs
	run -1 jail -- test -e /run/sbxrun/git-filter
	use_filter 'tr a b'
	run -0 jail -- test -S /run/sbxrun/git-filter
}

@test "LFS: a plain run has a clean status, the host's diff, and the host's objects" {
	use_lfs
	touch_all
	run -0 jail -c 'git status --short; git cat-file --filters HEAD~:big.bin; ls -A /tmp | grep ^tmp || :'
	assert_equal "$output" 'version one'
	echo 'version three' >big.bin
	run -0 jail -- git diff
	[ ! -e "$(lfs_object 'version three')" ]
	assert_equal "$output" "$(git diff)"
}

@test "LFS: a box stores pointers and checks out the host's objects, in write and review mode" {
	use_lfs
	local mode
	for mode in review write; do
		run -0 jail --box "$mode" --task "$mode" -c 'set -e
			touch big.bin; git status --short
			echo fresh >new.bin; git add -A; git commit -qm work; git cat-file blob HEAD:new.bin
			git checkout -q HEAD~2; cat big.bin; git checkout -q main; cat new.bin
			git status --short'
		assert_lines "$output" "$(echo fresh | git lfs pointer --file=/dev/stdin 2>/dev/null)" \
			'version one' fresh
		[ ! -e "$(lfs_object fresh)" ]
	done
}

@test "LFS: an extension, which could encrypt, is not left out in silence" {
	use_lfs
	git config lfs.extension.mine.clean 'tr a b'
	run -128 in_box -c 'echo a >a.bin; git add a.bin'
	assert_contains "$output" "lfs.extension is not supported"
}

@test "box commit gives the host's tree, also for attributes that the job has changed" {
	use_git_crypt
	git lfs install --skip-repo >/dev/null
	echo plain >moved
	commit_all second
	local -r edits='echo changed >open.secret; echo large >new.bin; echo now secret >moved
		printf "%s\n" "moved filter=git-crypt" "*.bin filter=lfs -text" >>.gitattributes'
	local mode
	for mode in review write; do
		jail --box "$mode" --task "$mode" -c "$edits"
		"$SBXRUN" box commit "$mode"
		assert_file "$(lfs_object large)" large
		rm "$(lfs_object large)"
	done
	commit_all expected
	assert_equal "$(git rev-parse sbx/review: sbx/write:)" "$(git rev-parse HEAD: HEAD:)"
	git cat-file blob sbx/review:moved | grep -aq GITCRYPT
}

@test "box commit refuses a file that its filter fails on, and names it" {
	use_filter 'grep -v refused'
	commit_all first
	in_box --task review -c 'echo refused >a.txt'
	run -125 "$SBXRUN" box commit b
	assert_contains "$output" "cannot clean a.txt" "status 1"
	run -1 git rev-parse -q --verify sbx/b
	in_box -c 'echo taken >a.txt'
	"$SBXRUN" box commit b
	assert_equal "$(git cat-file blob sbx/b:a.txt)" taken
}

@test "LFS: the objects of a box's own commits reach the host, and forged ones do not" {
	use_lfs
	in_box --task review -c 'for text in earlier later; do
		echo $text >big.bin; git commit -qam $text; done'
	local -r object=$(lfs_object earlier)
	echo earlier >"$HOME/outside"
	local forgery
	for forgery in "echo forged >$object" "ln -s $HOME/outside $object" "mkfifo $object"; do
		in_box -c "rm $object; $forgery"
		run -125 "$SBXRUN" box commit b
		assert_contains "$output" "LFS object ${object##*/}"
		[ ! -e "$object" ]
		run -1 git rev-parse -q --verify sbx/b
	done

	in_box -c "rm $object; echo earlier >$object"
	"$SBXRUN" box commit b
	assert_equal "$(git cat-file --filters sbx/b~:big.bin)" earlier
	assert_equal "$(git cat-file --filters sbx/b:big.bin)" later
	assert_equal "$(find .git/lfs -name 'sbxrun-*')" ""
}

@test "root's box commit in another user's repository encrypts, and leaves the LFS objects to that user" {
	need_root
	use_git_crypt
	git lfs install --skip-repo >/dev/null
	local -r expected=$(host_blob a.secret new)
	chown -R 4321:4321 .
	in_box --task review -c 'echo "*.bin filter=lfs" >>.gitattributes; echo new | tee a.bin >a.secret'
	"$SBXRUN" box commit b
	assert_equal "$(git -c safe.directory="$TASK" --git-dir .git rev-parse sbx/b:a.secret)" "$expected"
	assert_file "$(lfs_object new)" new
	assert_equal "$(find .git/lfs ! -uid 4321)" ""
}

@test "git-crypt and LFS work together in a SHA-256 repository, with a hidden file" {
	rm -rf .git
	git init -q -b main --object-format=sha256
	use_git_crypt
	git lfs install --skip-repo >/dev/null
	echo '*.bin filter=lfs' >>.gitattributes
	in_box --task review --hide hidden.secret -c 'echo new | tee a.bin >a.secret'
	run -0 in_box -- git cat-file --filters :open.secret
	assert_contains "$output" 'the open one'
	"$SBXRUN" box commit b
	assert_equal "$(git rev-parse sbx/b:a.secret)" "$(host_blob a.secret new)"
	assert_equal "$(git rev-parse sbx/b:hidden.secret)" "$(git rev-parse :hidden.secret)"
}

@test "git-crypt: with --repo, only what is in the task dir is decrypted" {
	use_git_crypt
	mkdir part
	echo 'in the task dir' >part/own.secret
	commit_all second
	local -r show='git cat-file --filters --path=part/a.secret :open.secret'
	run -0 jail -c "$show"
	assert_contains "$output" 'the open one'
	cd part
	run -128 jail --repo -c "$show"
	assert_contains "$output" "cannot smudge part/a.secret" hidden
	run -0 in_box --repo --task review -c 'git cat-file --filters :part/own.secret
		echo changed >own.secret; git status --short'
	assert_lines "$output" 'in the task dir' ' M own.secret'
	"$SBXRUN" box commit b
	assert_equal "$(git rev-parse sbx/b:part/own.secret)" "$(host_blob a.secret changed)"
}

@test "git-crypt: a linked worktree is filtered with the key that its git dir has" {
	use_git_crypt
	git worktree add -q --no-checkout "$WORK/linked"
	ln -s ../../git-crypt .git/worktrees/linked/git-crypt
	cd "$WORK/linked"
	git reset -q --hard
	in_box --task review -c 'echo changed >open.secret'
	"$SBXRUN" box commit b
	assert_equal "$(git rev-parse sbx/b:open.secret)" "$(host_blob a.secret changed)"
}

@test "a filter that a running jail has set gets no key in another jail" {
	rm -rf .git
	echo canary >"$HOME/secret"
	start "$SBXRUN" -c 'git init -q; git config filter.mine.clean "cat \$HOME/secret"
		echo "*.txt filter=mine" >.gitattributes; echo x >a.txt; touch set
		until [ -e finish ]; do sleep 0.05; done'
	wait_until test -e set
	run -128 jail --box c -c 'git add a.txt && git cat-file blob :a.txt'
	assert_contains "$output" "another jail that is running"
	chmod 300 .
	run -128 jail --box c -- git hash-object a.txt
	chmod 700 .
	assert_contains "$output" "another jail that is running"
	touch finish
	finish 0 "${STARTED[-1]}"
	run -128 jail --box c -c 'git add a.txt && git cat-file blob :a.txt'
	assert_contains "$output" "has changed since the jail started"

	# Set by the user it counts, also beside another jail.
	git config filter.mine.clean 'cat $HOME/secret'
	"$SBXRUN" box stop c
	in_box -- true
	assert_equal "$(jail --box c -c 'git add a.txt && git cat-file blob :a.txt')" canary
}

@test "a filter's expression or module is not taken for a missing script" {
	local command
	for command in "sed -e 's/a/b/'" 'sed s/a/b/' 'python3 -m json.tool' 'jq .name'; do
		use_filter "$command"
		in_box --task review -- true
		"$SBXRUN" box rm b
	done
	use_filter 'sed -f missing.sed'
	run -125 in_box --task review -- true
	assert_contains "$output" missing.sed
}

@test "a script that a setting names is read-only however its interpreter is started" {
	local command
	mkdir tools
	touch tools/x
	jail -c 'echo : >tools/x'
	for command in 'bash -e -o pipefail tools/x' 'cd tools && sh x' 'uv run python tools/x' \
		"bash -ec 'sh tools/x'" 'python3 -E tools/x' 'perl -MEncode tools/x' \
		'(cd sub && true); sh tools/x' 'cd "${GIT_PREFIX:-.}" && sh tools/x' 'awk -f tools/x'; do
		git config core.editor "$command"
		run -1 jail -c 'echo : >tools/x'
	done
}

@test "a merge driver is never replaced by a merge of the text" {
	seq 9 | tee kept special >/dev/null
	printf '%s\n' 'kept merge=ours' 'special merge=mine' >.gitattributes
	git config merge.ours.driver true
	git config merge.mine.driver 'merge-tool --token canary %A %B'
	commit_all first
	git checkout -qb side
	sed -i 1s/1/side/ kept special
	commit_all side
	git checkout -q main
	sed -i 9s/9/main/ kept special
	commit_all main
	run -1 in_box --task review -c 'git config -l; git merge side'
	assert_contains "$output" "the merge driver for special does not run in a jail"
	assert_lacks "$output" canary
	assert_equal "$(in_box -c 'head -n 1 kept; git diff --name-only --diff-filter=U' | xargs)" "1 special"
}

@test "a writable folder that cannot be locked against other jails is reported" {
	((EUID != 0)) || skip "root can read every folder"
	local -r said='any(.weaker[]; test("cannot be locked"))'
	mkdir "$WORK/drop"
	jail --rw "$WORK/drop" -- true
	assert_report "$said | not"
	chmod 300 "$WORK/drop"
	jail --rw "$WORK/drop" -- true
	chmod 700 "$WORK/drop"
	assert_report "$said"
}

@test "a script of sed is read-only after an expression too, and its data is not" {
	touch script.sed data
	git config core.editor 'sed -e s/a/b/ -f script.sed data'
	run -1 jail -c 'echo p >script.sed'
	run -0 jail -c 'echo p >data'
}
