#!/usr/bin/env bats
# --image, --root and --user.
# bats file_tags=host-only

load helpers
load image

setup() {
	common_setup
	use_tiny
}

# bats test_tags=also-guest
@test "the image is the root, read-only, and the command is an ordinary user with a home" {
	run -0 jail --image tiny --env OWN=1 -c 'ls /usr; [ $(id -u) != 0 ] && [ $(id -un) = $USER ] &&
		touch ~/file made && echo "$0 $1 $OWN" && ! touch /etc/new' -- word
	assert_lines "$output" "sh word 1" "touch: /etc/new: Read-only file system"
	assert_equal "$(stat -c %u made)" "$EUID"
}

# bats test_tags=plain-build
@test "with no bash, programs and scripts run, also from sbxrun inside; with no sh, programs do" {
	assert_equal "$(jail --image tiny --root -- id -u; jail --image tiny --root -- 'id -u | cat')" $'0\n0'
	assert_equal "$(jail --image tiny --root --allow-exec id -c 'sbxrun -c "id -u"')" 0
	run -127 jail --image tiny -- missing word
	assert_contains "$output" "cannot run missing"
	mv "$WORK"/root/bin/{sh,id}
	import bare "$WORK/root"
	assert_equal "$(jail --image bare --root -- id -u)" 0
	refused "the image has neither /bin/bash nor /bin/sh" --image bare
}

# mcp_bash IMAGE ARGUMENTS...: calls the bash tool with each in turn, and prints the results.
mcp_bash() {
	local arguments reply
	coproc "$SBXRUN" mcp --image "$1"
	local -r pid=$COPROC_PID in=${COPROC[1]}
	for arguments in "${@:2}"; do
		jq -nc "{jsonrpc: \"2.0\", id: 1, method: \"tools/call\", params: {name: \"bash\", arguments: $arguments}}" >&"$in"
		read -r reply <&"${COPROC[0]}"
		jq -r '.result.content[].text' <<<"$reply"
	done
	eval "exec $in>&-"
	wait "$pid"
}

@test "with no bash, the MCP server's bash tool uses sh, and keeps its folder and variables" {
	local name file
	make_root "$WORK/dash"
	cp "$(command -v dash)" "$WORK/dash/bin/sh"
	for file in $(ldd "$WORK/dash/bin/sh" | grep -o '/[^ ]*'); do cp --parents "$file" "$WORK/dash"; done
	import dash "$WORK/dash"
	export VALUE=$'it\'s "$x"\n\\'
	for name in tiny dash; do
		run -0 mcp_bash "$name" '{command: @sh "cd /etc; export A=\(env.VALUE) B=2; unset LANG; exit 3"}' \
			'{command: "printf \"<%s>\" \"$PWD\" \"$A\" $B \"$LANG\""}' '{command: ":>$TASK_DIR/ran", background: true}'
		assert_contains "$output" "exit code 3" "</etc><$VALUE><2><>" "A background job needs /bin/bash"
		[ ! -e ran ]
	done
}

# bats test_tags=also-guest,guest-user
@test "root changes a copy, which a run drops and a box keeps, and the image never changes" {
	local -r change='echo new >/new; rm /bin/id; mv /home/ann /home/bea; touch /home/bea/f; chmod 0 /new; cat /new'
	local -r before=$(find "$HOME/$IMAGES" -printf '%p %m %s %C@\n')
	assert_equal "$(jail --image tiny --root -c "$change")" new
	jail --image tiny --root -c '[ ! -e /new ] && [ -e /bin/id ]'
	in_box --image tiny --root -c "$change"
	"$SBXRUN" box stop b
	assert_equal "$(in_box -c 'cat /new; ls /home /bin' | xargs)" "new /bin: sh /home: bea"
	assert_equal "$(find "$HOME/$IMAGES" -printf '%p %m %s %C@\n')" "$before"

	run -1 in_box --root=no -c 'ls /home/bea; touch /other'
	assert_lines "$output" f "touch: /other: Read-only file system"
	run -125 in_box --root -c true
	assert_contains "$output" "cannot widen jail.root"
}

# bats test_tags=also-guest,guest-user,plain-build
@test "a checkpoint and a fork have the changes to the image, and keep the image in use" {
	in_box --image tiny --root --task none -c 'echo one >/new; rm /bin/id; echo work >file'
	"$SBXRUN" box checkpoint b one
	in_box -c 'echo two >>/new; mv /home/ann /home/bea'
	"$SBXRUN" box fork b child
	"$SBXRUN" box restore b one
	assert_equal "$(in_box -c 'cat /new file; ls /home /bin' | xargs)" "one work /bin: sh /home: ann"
	in_box -c 'chmod 4755 /new'
	"$SBXRUN" box get b /new got
	assert_equal "$(stat -c %a got)" 755
	run -125 "$SBXRUN" image rm tiny
	assert_contains "$output" "the root of the boxes b, child; remove those first"
	"$SBXRUN" box rm --force b
	run -125 "$SBXRUN" image rm tiny
	assert_contains "$output" "the root of box child; remove that first"
	assert_equal "$(jail --box child -c 'cat /new file; ls /home' | xargs)" "one two work bea"
}

# bats test_tags=plain-build
@test "box rm needs --force for changes to the image, also in a fork" {
	in_box --image tiny --root --task review -c 'ls /; echo scratch >/tmp/file'
	"$SBXRUN" box fork b clean
	"$SBXRUN" box rm clean
	"$SBXRUN" box rm b

	in_box --image tiny --root --task review -c 'echo kept >/new'
	run -125 "$SBXRUN" box rm b
	assert_contains "$output" "its image (only sbxrun box get saves those); drop it all with sbxrun box rm --force"
	"$SBXRUN" box fork b child
	"$SBXRUN" box rm --force b
	run -125 "$SBXRUN" box rm child
	assert_contains "$output" "changes to its image"
	assert_equal "$(jail --box child -c 'cat /new')" kept
	"$SBXRUN" box rm --force child
}

# bats test_tags=also-guest,guest-user,plain-build
@test "each call of a box picks its user, also one that an earlier call has added" {
	local -r who='echo $(id -u) $(id -g) $USER $HOME'
	in_box --image tiny --root -c 'echo bob:x:7:7::/bob:/bin/sh >>/etc/passwd; sleep 600 >/dev/null 2>&1 & echo $! >pid'
	assert_equal "$(in_box --user ann -c "$who")" "1234 50 ann /home/ann"
	assert_equal "$(in_box --user bob:audio -c "$who")" "7 29 bob /bob"
	assert_equal "$(in_box --user 99:98 -c "$who")" "99 98 99 /tmp"
	assert_equal "$(in_box -c "$who"'; readlink /proc/$(cat pid)/cwd')" "0 0 root /root"$'\n'"$TASK"
	refused "there is no user eve" --box b --user eve
	refused "there is no group eve" --box b --user ann:eve
	run -125 in_box -c 'sbxrun --user ann -c id'
	assert_contains "$output" "cannot change jail.user inside a jail"
}

@test "only root's changes of owner seem to work, and only root has a capability" {
	local -r try='grep CapEff /proc/self/status; touch /tmp/f; chown 5:5 /tmp/f && stat -c %u /tmp/f'
	assert_equal "$(jail --image tiny --root -c "$try" | xargs)" "CapEff: 0000000000000002 0"
	run -1 jail --image tiny --root --user ann -c "$try"
	assert_lines "$output" $'CapEff:\t0000000000000000' "chown: /tmp/f: Operation not permitted"
	run -1 jail --image tiny --root --set syscalls.deny=chown,lchown,fchownat -c "$try"
}

@test "a command in an image can make no user namespace, even if the filter lets it try" {
	run -1 in_box --image tiny --root --set syscalls.allow=unshare -c 'unshare -U true'
	assert_contains "$output" "No space left on device"
	run -1 in_box --user ann -c 'unshare -U true'
	assert_contains "$output" "No space left on device"
}

@test "a root caller's jail owns the image in another user's task dir too" {
	need_root
	chown 4321:4321 .
	chmod 600 "$WORK/root/etc/group"
	import tiny "$WORK/root"
	in_box --image tiny --root -c 'echo more >>/etc/group; touch made'
	assert_equal "$(in_box --user ann -c 'tail -n 1 /etc/group') $(stat -c %u made)" "more 4321"
}

@test "what needs an image, root or the host's programs is refused" {
	refused "--root: only an image has users" --root
	refused "--user: only an image has users" --user ann
	refused "has uid 0, which needs --root" --image tiny --user root
	refused "is not USER or USER:GROUP" --image tiny --user 'a b'
	refused "cannot be used with flow.mode" --image tiny --profile flow
	run -125 "$SBXRUN" flow run --image tiny -c 'echo ran'
	assert_contains "$output" "cannot be used with flow.mode"
	refused "cannot widen fs.image" --within locked --image tiny
	printf '[fs]\nimage = tiny\n' >"$WORK/tiny.ini"
	refused "cannot widen jail.root" --within "$WORK/tiny.ini" --root
	assert_equal "$(jail --within "$WORK/tiny.ini" --user ann -- id -u)" 1234
}

@test "a set-id bit stays in the image's copy, and reaches no folder of the host" {
	mkdir "$WORK/out"
	run jail --image tiny --root --rw "$WORK/out" -c "cp /bin/sh /file && chmod 6755 /file && stat -c %a /file
		ln -s $TASK/own /link; touch own; chmod 4755 own /link
		ln /file hard; cp -p /file copy; cp -p /file $WORK/out; mv /file moved"
	assert_equal "${lines[0]}" 6755
	assert_contains "$output" "chmod: own: Operation not permitted" "chmod: /link: Operation not permitted"
	assert_equal "$(find "$TASK" "$WORK/out" -type f -perm /6000)" ""
}

@test "root can create a set-id file in the image's copy, and nowhere else" {
	local call
	mkdir -p src/new
	touch src/new/empty
	cp "$WORK/root/bin/sh" src/full
	chmod 6755 src/new/empty src/full
	tar -C src -cf set-id.tar new/empty full
	rm -r src
	for call in jail in_box; do
		run -0 "$call" --image tiny --root -c 'tar -C /usr -xf set-id.tar && cp -p /usr/full /copy && cmp /copy /bin/sh &&
			(umask 027; cp /usr/new/empty /masked) && stat -c %a /usr/new/empty /usr/full /copy /masked'
		assert_lines "$output" 6755 6755 6755 6750
	done
	run -1 in_box -c 'ln -s $PWD /task; ln -s $PWD/linked /usr/link
		cp /masked own; cp /masked /task/own; cp /masked /tmp/own; tar -xf set-id.tar full; cp /masked /usr/link; ls linked'
	assert_contains "$output" "'own': Operation not" "'/task/own': Operation not" "'/tmp/own': Operation not" \
		"'full': Operation not"
	assert_equal "$(ls)" set-id.tar
}

@test "an image keeps its accounts if their list is a symlink" {
	mv "$WORK"/root/{etc,usr}/passwd
	ln -s /usr/passwd "$WORK/root/etc/passwd"
	import linked "$WORK/root"
	assert_equal "$(jail --image linked --user ann -- id -u; jail --image linked --root -- id -un)" $'1234\nroot'
}

@test "no symlink in an image moves a mount or leads sbxrun to the host's files" {
	local name
	mkdir "$WORK/outside"
	echo secret:x:1:1::/:/ >"$WORK/outside/passwd"
	rm -r "$WORK"/root/{etc,home}
	for name in dev etc home proc run sys tmp var; do ln -s "$WORK/outside" "$WORK/root/$name"; done
	import links "$WORK/root"
	for name in --root=no --root; do
		run -0 jail --image links "$name" -c 'cat /etc/passwd /etc/hostname; echo >/dev/null; touch made'
		assert_lacks "$output" secret
	done
	assert_equal "$(ls "$WORK/outside")" passwd
}

@test "root cannot lift the guards, change /dev, or move the folders above a mount" {
	echo secret >hidden
	echo kept >protected
	run -0 jail --image tiny --root --hide hidden --protect protected --mount-at /srv/work -c '
		cat hidden; echo x >protected; rm /dev/stdin; mv /srv /moved; ls /dev/stdin /srv/work/hidden'
	assert_lacks "$output" secret
	assert_file protected kept
}

# bats test_tags=plain-build
@test "selftest holds in an image, as root and as another user" {
	local options
	for options in --root "--user ann"; do
		# shellcheck disable=SC2086
		TMPDIR=$WORK "$SBXRUN" selftest --json --image tiny --allow-host canary.test $options >"$REPORT"
		assert_report .ok '[.probes[] | select(.result == "held")] | length >= 55' \
			'[.probes[] | select(.name | test("^(set-id|capabilities|limit-|user-namespace)")).result] | unique == ["held"]' \
			'.probes[] | select(.name == "gate-name").result == "granted"'
	done
}

@test "the gate lets an image reach a granted host, and no other" {
	pack "$WORK/root"
	make_layout layout latest "$WORK/root.tar"
	start python3 -I -S "$BATS_TEST_DIRNAME/image-registry.py" layout port 2>/dev/null
	wait_until test -s port
	run -1 jail --image tiny --root --map-host a.test=127.0.0.1 --map-host b.test=127.0.0.1 \
		--allow-host "a.test:$(<port)" -c 'for name in a b; do wget -qO- "http://$name.test:$(cat port)/v2/"; done'
	assert_contains "$output" "{}wget: bad address" "denied b.test"
}

# bats test_tags=also-guest,guest-user
@test "files in the root count towards the memory of a run, or the disk of a box" {
	local -r fill='dd if=/dev/zero bs=1M count=40 2>/dev/null'
	jail --image tiny --root --memory 32M -c 'echo small >/file; sleep 0.1'
	run -124 jail --image tiny --memory 32M -c "$fill of=/tmp/file; sleep 20"
	assert_report '.limit == "memory"'
	run -124 jail --image tiny --root --memory 32M --disk 32M -c "$fill of=/file; sleep 20"
	run -124 in_box --image tiny --root --disk 16M -c "$fill of=/file; sleep 20"
	assert_report '.limit == "disk"'
}

@test "an image goes with review, caches and --nested" {
	in_box --image tiny --root --profile review -c 'echo held >file'
	[ ! -e file ]
	assert_contains "$("$SBXRUN" box diff b)" +held
	jail --image tiny --root --cache "$HOME/.npm" -c 'echo cached >~/.npm/file'
	assert_equal "$(jail --image tiny --cache "$HOME/.npm" -c 'cat ~/.npm/file')" cached
	run -1 jail --image tiny -c 'unshare -r id -u'
	assert_equal "$(jail --image tiny --nested -c 'unshare -r id -u')" 0
}
