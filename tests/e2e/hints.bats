#!/usr/bin/env bats
# Every hint is true: each row provokes one, takes the flags out of its text, and runs with them.
#
# A hint that only a changed host could satisfy has no row, since a test may not change the host.
# Those are doctor's fixes, the diagnoses of a failed start, and the limits of an outer cgroup or
# a full disk. doctor.bats checks their texts.
# bats file_tags=host-only

load helpers
load mock

# follow PATTERN VALUE WRONG ARG...: sbxrun fails with the options WRONG and the ARGs, and the group
# of PATTERN finds flags in what it says. With those in place of WRONG it succeeds. VALUE takes the
# place of a closing placeholder, such as DIR, or else is added. The flags are left in $FLAGS.
follow() {
	local -a wrong flags
	read -ra wrong <<<"$3"
	run ! "${CALLER[@]}" "$SBXRUN" "${SUBCOMMAND[@]}" "${wrong[@]}" "${@:4}"
	[[ $(grep -a 'sbxrun: ' <<<"$output" | grep -Em1 -- "$1") =~ $1 ]] || fail "no hint like $1" "in: $output"
	FLAGS=${BASH_REMATCH[1]}
	if [[ $2 && $FLAGS =~ ^(.*[\ =])([A-Z_=:]+|\.\.\.)$ ]]; then
		FLAGS=${BASH_REMATCH[1]}$2
	else
		FLAGS+=${2:+ $2}
	fi
	mapfile -t flags < <(xargs -n1 printf '%s\n' <<<"$FLAGS")
	run "${CALLER[@]}" "$SBXRUN" "${SUBCOMMAND[@]}" "${flags[@]}" "${@:4}"
	[ "$status" = 0 ] || fail "with $FLAGS, status $status: ${*:4}" "$output"
}

# Follows each row of stdin, which reads PATTERN # VALUE # WRONG # ARGS.
follow_rows() {
	local pattern value wrong arguments
	local -a words
	while IFS='#' read -r pattern value wrong arguments; do
		eval "words=($arguments)"
		value=${value# }
		follow "${pattern% }" "${value% }" "$wrong" "${words[@]}" </dev/null
	done
}

# no_flag CAUSE ARG...: the command fails, and sbxrun gives the cause and nothing to type.
no_flag() {
	run ! --separate-stderr jail "${@:2}"
	# shellcheck disable=SC2154
	local -r said=$(grep '^sbxrun: ' <<<"$stderr")
	assert_contains "$said" "$1"
	assert_lacks "$said" " --" learn
}

free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# program PATH INTERPRETER SCRIPT
program() {
	mkdir -p "${1%/*}"
	printf '#!%s\n%s\n' "$2" "$3" >"$1"
	chmod +x "$1"
}

# A prefix whose program `lang` is an interpreter that needs the prefix's lib.
prefix() {
	mkdir -p "$1"/{bin,lib}
	echo library >"$1/lib/data"
	program "$1/bin/lang" /bin/sh "cat '$1/lib/data' && exec sh \"\$@\""
}

@test "the flags for a program that the jail does not see bring all that it needs" {
	prefix "$HOME/conda"
	program "$HOME/conda/bin/from-conda" "$HOME/conda/bin/lang" :
	prefix "$HOME/off the path"
	prefix "$HOME/versions/1"
	ln -s versions/1 "$HOME/current"
	program "$HOME/versions/1/bin/from-link" /bin/sh "cat $HOME/versions/1/lib/data"
	local -r modules=$HOME/npm/lib/node_modules store=$HOME/.config/yarn/global/node_modules
	program "$modules/a/bin/a.js" '/usr/bin/env node' 'require("b")'
	program "$store/a/a.js" '/usr/bin/env lang' "cat $store/b/index.js"
	mkdir -p "$modules/b" "$store/b" "$HOME"/{npm,.yarn}/bin "$HOME/.rustup"
	touch "$modules/b/index.js" "$store/b/index.js" "$HOME/.rustup/settings.toml"
	ln -s ../lib/node_modules/a/bin/a.js "$HOME/npm/bin/from-npm"
	ln -s "$store/a/a.js" "$HOME/.yarn/bin/from-yarn"
	program "$HOME/.cargo/bin/rustup" /bin/sh 'cat ~/.rustup/settings.toml'
	program "$HOME/loose" /bin/sh :
	program ./by-path "$HOME/conda/bin/lang" :
	program ./by-env '/usr/bin/env lang' :
	PATH=$HOME/conda/bin:$HOME/npm/bin:$HOME/.yarn/bin:$HOME/.cargo/bin:$HOME/current/bin:$PATH
	follow_rows <<-'END'
		grant it with (.*) # # # -- from-conda
		grant it with (.*) # # # -c 'cd . && from-npm'
		grant it with (.*) # # # --no-shell -- from-yarn
		grant it with (.*) # # # -- rustup
		grant it with (.*) # # # -- from-link
		grant it with (.*) # # # -- ./by-path
		grant it with (.*) # # # --mount-at /work -- ./by-env
		grant it with (.*) # # # -- "$HOME/off the path/bin/lang" -c :
		grant it with (.*) # # # -- "$HOME/loose"
	END
	assert_equal "$FLAGS" "--ro $HOME/loose"

	program "$HOME/conda/bin/false" "$HOME/conda/bin/lang" :
	follow 'in your shell; (.*) runs yours' '' '' -- false
	no_flag "the toolchains that it was made and started with" --box old -- false
	run -0 jail --box path --set fs.toolchains=path -- false
	run -127 in_box -- from-conda
	[[ $output =~ make\ a\ new\ one\ with\ (.*) ]]
	# shellcheck disable=SC2086
	run -0 jail --box new ${BASH_REMATCH[1]} -- from-conda
}

@test "a program that no grant would bring gets no flag" {
	program "$HOME/private/tool" /bin/sh :
	ln -s "$HOME/private/tool" planted
	no_flag "does not see" -- ./planted
	no_flag "does not see" --hide "$HOME/private" --ro "$HOME/private" -- "$HOME/private/tool"
	PATH=$HOME/private:$PATH no_flag "does not see" --env PATH=/usr/bin -- tool
}

@test "a job that rewrites its script gets no flag for a folder of its choice" {
	program "$HOME/project/configure" /bin/sh :
	program ./job /bin/sh "echo '#!$HOME/project/configure' >new; chmod +x new; mv new job; exit 127"
	no_flag "does not see" -- ./job
	follow 'grant it with (.*)' '' '' -- "$HOME/project/configure"
}

@test "learn is suggested only where the host has the programs, and its profile works" {
	echo : >"$HOME/library"
	program ./job /bin/sh "sh $HOME/library || exit 127"
	run -127 jail -- ./job
	[[ $output =~ \`sbxrun\ ([a-z]*)\`\ finds ]]
	"$SBXRUN" "${BASH_REMATCH[1]}" -- ./job >"$WORK/learned.ini"
	run -0 jail --profile "$WORK/learned.ini" -- ./job
	run -127 jail -- no-such-program
	assert_lacks "$output" 'sbxrun: '
	run -127 jail -c 'exit 127'
	assert_equal "$output" ""
}

@test "the flags for a denied system call or program let it work" {
	use_probe
	cat >call <<-'END'
		#!/usr/bin/perl
		my ($number, @arguments) = map { /^-?\d+$/ ? $_ + 0 : $_ } @ARGV;
		exit(syscall($number, @arguments) < 0);
	END
	program ./script /bin/dash 'echo ran'
	chmod +x call
	follow_rows <<-'END'
		; (--.*) lets it through # # # -c './probe call socket-uevent | grep ok'
		; (--.*) lets it through # # # -- setarch --read-implies-exec true
		TIOCSETD.*; (--.*) lets it through # # # -- python3 -c 'import fcntl, os, termios; fcntl.ioctl(os.openpty()[1], termios.TIOCSETD, bytes(4))'
		; (--.*) allows it # # # -- unshare --map-root-user --mount sh -c 'mount -t tmpfs x /tmp && chroot / true'
		grant it with (.*) # # # --allow-exec cat -c 'cat call && ls'
		grant it with (.*) # # # --allow-exec cat -- ./script
		grant it with (.*) # ls # # --allow-exec cat -c 'list=ls; $list'
	END
	follow '; (--.*) lets it through the filter, and it works' '' '' --nested \
		-- unshare --map-root-user --net perl -e 'socket(S, 17, 3, 0) or exit 1'
	[ "$HOSTTYPE" = x86_64 ] || return 0
	# These are add_key and keyctl on the thread's keyring, userfaultfd for user mode, and
	# adjtimex with nothing to set.
	follow_rows <<-'END'
		; (--.*) lets it through # # # -c './call 248 user a b 1 -1 && ./call 250 0 -1 1'
		; (--.*) lets it through # # # -- ./call 323 1
		; (--.*) lets it through # # # -- perl -e '$state = "\0" x 256; exit(syscall(159, $state) < 0)'
	END
}

@test "a hint names each program once" {
	run -126 jail --allow-exec cat -- ls
	assert_equal "${output##*grant it with }" "--allow-exec ls"
	run -126 jail --allow-exec cat -c 'ls; id; ls'
	assert_equal "${output##*grant it with }" "--allow-exec ls --allow-exec id"
}

@test "a call that needs a capability gets its cause and no flag" {
	use_probe
	no_flag "needs a capability" -- chroot / true
	no_flag "needs a capability" -- hostname other
	no_flag "needs a capability" -c './probe call mount init_module socket-packet; false'
	no_flag "rules out jail.nested" --allow-exec unshare -- unshare --user true
	no_flag "which no jail has" -c './probe call tioclinux; false'
	no_flag "no pairs of sockets" -- perl -e 'socketpair(A, B, 17, 3, 0) or exit 1'
	no_flag "set-user-ID" -c 'touch file; chmod u+s file'
	if [ "$(</proc/sys/kernel/unprivileged_bpf_disabled)" != 0 ]; then
		no_flag "kernel.unprivileged_bpf_disabled" -c './probe call bpf; false'
	fi
}

@test "the flag in a limit's message raises it" {
	use_probe
	follow_rows <<-'END'
		raise it with (.*) # 1m # --time 50ms # -- sleep 0.3
		raise it with (.*) # 1m # --total-time 50ms # -- sleep 0.3
		raise it with (.*) # 1m # --cpu-time 20ms # -- ./probe spin 200
		raise it with (.*) # 1G # --memory 20M # -- ./probe hog heap 60 1
		raise it with (.*) # 100 # --pids 8 # -- ./probe threads 20 1
		raise it with (.*) # 1M # --max-output 100 # -- seq 100
		raise it with (.*) # 1M # --file-size 1K # -c 'seq 1000 >file'
		raise it with (.*) # 1G # --disk 1M # -c 'head -c 4M /dev/zero >big'
	END
}

@test "the flags for a denied host or URL reach it" {
	printf '%s\n' '[ai.m]' 'api = openai' "url = https://a.test:$HTTPS/ai/m" 'price = plain 1 10' >"$WORK/ai.ini"
	echo '{"model": "plain", "max_tokens": 1000, "messages": []}' >ask
	follow_rows <<-'END'
		: (--.*) allows it # # # "${NET[@]}" -- curl -sS "a.test:$OTHER/hello"
		: (--.*) allows it # # # "${MAP[@]}" --allow-fetch http://b.test -- sbxrun fetch "http://a.test:$HTTP/hello?a&b"
		raise it with (--[^ ]* [^ ]*) # 1M # --set fetch.size=2 # "${MAP[@]}" --allow-fetch "http://a.test:$HTTP" -- sbxrun fetch "http://a.test:$HTTP/hello"
		raise it with (--[a-z]*) # 1 # --budget 0.001 # --profile "$WORK/ai.ini" "${MAP[@]}" -c 'curl -fs "$OPENAI_BASE_URL/chat/completions" -d @ask'
	END
	follow '(--host-port)' "$HTTP" "--allow-host localhost:$HTTP" -- curl -sS "localhost:$HTTP/hello"
	follow '(--allow-fetch)' "http://a.test:$HTTP" "--allow-host http://a.test:$HTTP" "${MAP[@]}" \
		-- sbxrun fetch "http://a.test:$HTTP/hello"
	follow 'a name with (--[a-z-]*)' a.test=127.0.0.1 "--allow-host 127.0.0.1:$HTTP" \
		--allow-host "a.test:$HTTP" -- curl -sS "a.test:$HTTP/hello"
	SUBCOMMAND=(fetch)
	follow '; (--.*) allows it' '' '' "${MAP[@]}" "http://a.test:$HTTP/hello"
	SUBCOMMAND=()
	follow 'another with (--[a-z]*)' "$(free_port):8000" "--publish $HTTP:8000" -- true
	# A look-up names no port, so this flag answers the look-up, and the first row the port.
	follow ': (--.*) allows it' '' '' "${MAP[@]}" --allow-host a.test -- getent hosts b.test

	echo "127.0.0.1 a.test" >"$WORK/hosts"
	CALLER=(unshare --user --map-root-user --mount bash -ec 'mount --bind "$0" /etc/hosts; exec "$@"' "$WORK/hosts")
	follow_rows <<-'END'
		not public; (--.*) or # # # --allow-host "a.test:$HTTP" -- curl -sS "a.test:$HTTP/hello"
		or (--.*) allows that # 127.0.0.0/8 # # --allow-host "a.test:$HTTP" -- curl -sS "a.test:$HTTP/hello"
	END
}

@test "in a box, a denial's flag is for a new box" {
	run ! in_box "${NET[@]}" -- curl -sS "a.test:$OTHER/hello"
	assert_contains "$output" "give that flag to a new box"
	[[ $output =~ :\ (--.*)\ allows\ it ]]
	local -a flags
	read -ra flags <<<"${BASH_REMATCH[1]}"
	run -125 in_box "${flags[@]}" -- true
	run -0 jail --box new "${NET[@]}" "${flags[@]}" -- curl -sS "a.test:$OTHER/hello"
}

@test "the option that a refusal names is accepted in place of the wrong one" {
	mkdir "$HOME/project"
	follow_rows <<-'END'
		use (--.*) # /dev/zero # --ro /dev/zero # -- true
		devices with (--.*) # /dev/zero # --ro /dev # -- true
		use (--[a-z]*) or # /etc/hostname # --device /etc/hostname # -- true
		use (--.*) # /sys/kernel # --rw /sys/kernel # -- true
		use (--.*) # # --task read --rw . # -- touch file
		use (--.*) # # --ro . # -- cat file
		use (--.*) # # --hide . # -- true
		use (--.*) # dev # --set profile.extends=dev # -- true
		with (--.*) # report.json # --json # -- true
		the nearest is (--[a-z]*) # 1G # --memroy 1G # -- true
	END
	follow 'pass (--.*) or' "$HOME/project" "--dir $HOME" -- true
	follow ' or (--task.*)' '' '' --dir "$HOME" -- true
	run -125 jail --mount-at /usr/work -- true
	run -0 jail --mount-at "${output##* such as }" -- true
	refused "start it with ?" --ro missing
	run -0 jail --ro '?missing' -- true
	in_box -- true
	cd "$HOME/project"
	follow 'pass (--.*) to work' '' '' --box b -- true
	if [ "$SBXRUN_TEST_LIMITS" = watchdog ]; then
		follow 'use (--[a-z-]*) instead' 1m '--cpus 1' -- true
		refused "run without --strict" --strict
	fi
}

@test "the flags for git and for files that run by themselves work" {
	git init -q .
	git config user.name T
	git config user.email t@example.org
	git commit -qm start --allow-empty
	follow 'with (--.*) git can commit' one '' -c 'git commit -qm next --allow-empty'
	follow 'with (--.*) git can commit' two '' -- git fetch -q .
	follow 'with (--.*) git can commit' three '' -- git pull -q . HEAD
	mkdir part
	follow '; (--[a-z]*) shows git' '' '' --dir part -- git log
	run ! jail --box old --dir part -- git log
	[[ $output =~ in\ a\ new\ box,\ (--[a-z]*) ]]
	run -0 jail --box new --dir part "${BASH_REMATCH[1]}" -- git log

	run -0 jail -- touch .envrc
	[[ ! -e .envrc && $output =~ such\ files\ with\ (.*) ]]
	# shellcheck disable=SC2086
	run -0 jail ${BASH_REMATCH[1]} -- touch .envrc
	[ -e .envrc ]
}

@test "the flags that flow analysis names let the program pass" {
	mkdir "$WORK/out"
	local -a flags
	run -125 jail --set flow.mode=required "${MAP[@]}" -c "curl -sS http://a.test:$HTTP/hello"
	[[ $output =~ (--allow-host\ [^ ]*)\ allows ]]
	read -ra flags <<<"${BASH_REMATCH[1]}"
	run -0 jail --set flow.mode=required "${MAP[@]}" "${flags[@]}" -c "curl -sS http://a.test:$HTTP/hello"
	run -125 jail --set flow.mode=required -c "echo x >/var/no/file"
	assert_contains "$output" "grant the place with --rw"
	run -0 jail --set flow.mode=required --rw "$WORK/out" -c "echo x >$WORK/out/file"
}

@test "sed -i on a file that is granted by itself gets the flag for its folder, but never for home" {
	mkdir "$WORK/conf"
	echo old | tee "$WORK/conf/file" >"$HOME/file"
	follow 'grant it with (.*)' '' '' --rw "$WORK/conf/file" -- sed -i s/old/new/ "$WORK/conf/file"
	assert_file "$WORK/conf/file" new
	no_flag "write that back with cat" --rw "$HOME/file" -- sed -i s/old/new/ "$HOME/file"
	run -0 jail --rw "$HOME/file" -c 'sed s/old/new/ ~/file >copy && cat copy >~/file'
	assert_file "$HOME/file" new
	mkdir "$HOME/.ssh"
	echo old >"$HOME/.ssh/config"
	no_flag "write that back with cat" --rw "$HOME/.ssh/config" -- sed -i s/old/new/ "$HOME/.ssh/config"
	run -1 jail --rw "$HOME/file" -- grep -i old "$HOME/file"
	assert_equal "$output" ""
}

@test "cp -p of a file with another group's ACL gets a command that works" {
	touch -d 2001-01-01 file
	setfacl -m g:daemon:r file || skip "this file system has no ACLs"
	run -1 jail -- cp -p file copy
	[[ $output =~ ACL\ of\ file.*use\ (cp\ .*) ]]
	run -0 jail -c "${BASH_REMATCH[1]} file other"
	assert_equal "$(date -r other +%F)" 2001-01-01
	run -1 jail -- cp -p ca.pem missing/copy
	assert_lacks "$output" "sbxrun: "
}

@test "a 32-bit program is named as the cause, also when a shell or make ran it" {
	[ "$HOSTTYPE" = x86_64 ] || skip "the program is for x86"
	printf '%s\n' '.globl _start' '_start: movl $1, %eax' 'xorl %ebx, %ebx' 'int $0x80' | as --32 -o old.o
	ld -m elf_i386 -o old old.o
	./old || skip "this kernel has no i386 ABI"
	printf 'PROGRAM = old\nall:\n\t@./$(PROGRAM)\n' >Makefile
	program ./wrapper /bin/sh './old; exit $?'
	no_flag "./old is a 32-bit program" -- ./old
	no_flag "./old is a 32-bit program" -c './old || exit 1'
	no_flag "./old is a 32-bit program" -- make
	no_flag "as a 32-bit program does" -- ./wrapper
}

@test "doctor judges the host from the home folder too" {
	cd "$HOME"
	run -0 "$SBXRUN" doctor
	assert_contains "$output" "with no task dir"
	assert_lacks "$output" broken
}

@test "a root without CAP_SETFCAP is told so" {
	need_root
	run -125 setpriv --bounding-set -setfcap "$SBXRUN" -- true
	assert_contains "$output" CAP_SETFCAP
	run -1 setpriv --bounding-set -setfcap "$SBXRUN" doctor
	assert_contains "$output" CAP_SETFCAP
	run -0 setpriv --bounding-set -mknod "$SBXRUN" -- true
}
