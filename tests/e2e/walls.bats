#!/usr/bin/env bats
# --walls landlock. tests/container runs it where it is needed; here the host only has Landlock.
# bats file_tags=host-only

load helpers
load mock

setup() {
	mock_setup
	export TMPDIR=$WORK/tmp
	mkdir "$TMPDIR" "$WORK/outside"
	echo secret >"$WORK/outside/file"
	run walled -- true
	[[ $output != *"needs Linux 6.12"* && $output != *"Landlock is not available"* ]] ||
		skip "needs the Landlock of Linux 6.12"
}

walled() {
	jail --walls landlock "$@"
}

make_repository() {
	git init -q
	git remote add origin https://user:password@example.org/repo
	echo tracked >tracked
	git add tracked
	git -c user.name=T -c user.email=t@example.org commit -qm first
}

# describe DIR: the names, types, modes, times, links and contents of all that is in it.
describe() {
	(cd "$1" && find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %l\n' \
		-type f -printf '%p %n %s %T@\n' -readable -exec cksum {} + | sort)
}

@test "nothing outside the grants is read or changed, modes and times included" {
	local -r file=$WORK/outside/file
	local before
	before=$(stat -c '%a %X %Y %Z' "$file" "${file%/*}")
	ln -s "$file" link
	cat >try.py <<-'END'
		import fcntl, os, struct, sys
		path = sys.argv[1]
		def by_handle(act): return lambda: act("/proc/self/fd/%d" % os.open(path, os.O_PATH))
		for name, act in dict(
		    read=lambda: open(path).read(), list=lambda: os.listdir(os.path.dirname(path)),
		    write=lambda: open(path, "a"), truncate=lambda: os.truncate(path, 7),
		    mode=lambda: os.chmod(path, 0o644), link=lambda: os.chmod("link", 0o644),
		    handle=by_handle(lambda name: os.chmod(name, 0o644)),
		    descriptor=lambda: os.fchmod(os.open(path, os.O_RDONLY), 0o644),
		    owner=lambda: os.chown(path, -1, -1), times=lambda: os.utime(path, (1, 1)),
		    folder=lambda: os.chmod(os.path.dirname(path), 0o2755),
		    unnamed=lambda: os.open(os.path.dirname(path), os.O_TMPFILE | os.O_RDWR),
		    attribute=lambda: os.setxattr(path, "user.a", b"b"), ioctls=lambda: os.open(path, 3),
		    flags=lambda: fcntl.ioctl(os.open(path, os.O_RDONLY), 0x40086602, struct.pack("l", 0x80040)),
		).items():
		    try: act(); print(name, end=" ")
		    except OSError: pass
	END
	run -0 walled -- python3 try.py "$file"
	assert_equal "$output" ""
	assert_equal "$(stat -c '%a %X %Y %Z' "$file" "${file%/*}")" "$before"
	run -0 walled --ro "${file%/*}" -- python3 try.py "$file"
	assert_equal "$output" "read list "
	assert_equal "$(stat -c '%a %Y %Z' "$file")" "$(awk 'NR == 1 { print $1, $3, $4 }' <<<"$before")"
	run -0 walled --rw "${file%/*}" -- python3 try.py "$file"
	assert_equal "$output" "read list write truncate mode link handle descriptor owner times unnamed "
	assert_equal "$(stat -c %Y "$file")" 1
}

@test "tmpfile gives a private file, though /tmp is closed" {
	run -0 walled -- python3 -c '
import ctypes, os
libc = ctypes.CDLL(None); libc.tmpfile.restype = ctypes.c_void_p
print(os.readlink("/proc/self/fd/%d" % libc.fileno(ctypes.c_void_p(libc.tmpfile()))))'
	assert_contains "$output" "$TMPDIR/sbxrun-"
}

@test "a failed call that names /tmp is told that it is closed" {
	local -r file=/tmp/sbxrun-closed.$$
	run -1 walled -c "echo x >$file"
	assert_contains "$output" '/tmp is closed under --walls landlock; use $TMPDIR'
	run -1 walled -c 'echo x >"$TMPDIR/file" && false'
	assert_equal "$output" ''
	run -1 walled --rw "$WORK/outside" -c "echo x >$WORK/outside/file && false"
	assert_equal "$output" ''
}

@test "a failed call that names the original of a copied task dir is told of the copy" {
	run -1 walled -c "ls $PWD && false"
	assert_lacks "$output" copy
	make_repository
	run -1 walled -- cat "$PWD/tracked"
	assert_contains "$output" "the job works on a copy of $PWD"
	run -0 walled -c 'cat tracked "$TASK_DIR/tracked"'
}

@test "a failed commit is not advised a box, which these walls refuse" {
	make_repository
	run -128 walled -- git -c user.name=T -c user.email=t@example.org commit --allow-empty -m x
	assert_contains "$output" 'the repository is read-only in a jail'
	assert_lacks "$output" --box
}

@test "Java has the jail's temporary folder and home, and keeps the options that it is given" {
	command -v java >/dev/null || skip "needs Java"
	mkdir "$TMPDIR/a b"
	TMPDIR="$TMPDIR/a b" run -0 walled --env JAVA_TOOL_OPTIONS=-Dgiven=yes -c '
		java -XshowSettings:properties -version 2>&1 |
			grep -cxF -e "    java.io.tmpdir = $TMPDIR" -e "    user.home = $HOME" -e "    given = yes"'
	assert_equal "$output" 3
}

# These forks end by themselves. tests/container has the endless loop.
@test "a job is stopped past limits.pids, also while the watchdog cannot run" {
	need_watchdog
	if is_root; then chown 0:0 .; fi
	"$SBXRUN" --walls landlock --pids 10 --report "$WORK/report" -- perl -e '
		sub note { open my $file, ">", shift } note "$$.pid"; note "ready";
		select undef, undef, undef, .01 until -e "go";
		for (1 .. 900) { fork or sleep(20), exit; select undef, undef, undef, .001 }
		note "all"; sleep 20' &
	local -r supervisor=$!
	wait_for_file ready
	local -r job=$(basename ./*.pid .pid)
	kill -STOP "$supervisor"
	touch go
	wait_until has_state "$job" T || true
	kill -CONT "$supervisor"
	wait "$supervisor" || true
	[ ! -e all ]
	assert_equal "$(jq -r .limit "$WORK/report")" pids
}

@test "a job goes on when the new tasks are the host's" {
	need_watchdog
	if is_root; then chown 0:0 .; fi
	walled --pids 10 --time 30s -- perl -e '
		$SIG{CONT} = sub { exit }; open my $file, ">", "ready"; sleep 1 while 1' &
	local -r supervisor=$!
	wait_for_file ready
	python3 -c '
import threading, time
for _ in range(600): threading.Thread(target=time.sleep, args=[2]).start()'
	wait "$supervisor"
}

@test "a path that is swapped during chmod never leads the monitor outside" {
	run -0 walled -- python3 -c '
import os, sys, threading
open("own", "w").close(); os.symlink("own", "link")
def swap():
    while True:
        for text in sys.argv[1], "own": os.symlink(text, "new"); os.rename("new", "link")
threading.Thread(target=swap, daemon=True).start()
seen = set()
for i in range(100000):
    try: os.chmod("link", 0o600); seen.add("changed")
    except PermissionError: seen.add("refused")
    if i > 1000 and len(seen) == 2: break
print(*sorted(seen), flush=True); os._exit(0)' "$WORK/outside/file"
	assert_equal "$output $(stat -c %a "$WORK/outside/file")" "changed refused 644"
}

@test "work on a copy leaves the same task dir as bare work does" {
	make_repository
	mkdir -p gone/below kept closed shut becomes-file
	echo old | tee gone/below/file kept/{same,edited,moved} {closed,shut}/file becomes-{folder,file/x} >/dev/null
	touch -d @5 kept/same tracked ca.pem
	chmod 555 closed shut
	cp -a "$TASK" "$WORK/bare"
	local -r script='set -e; rm -r gone becomes-*; mkdir -p becomes-folder new/deep; echo a >becomes-file
		echo new >kept/edited; mv kept/moved new/; ln kept/edited new/twin; ln -s ../kept new/link
		mkfifo new/fifo; truncate -s 64M new/sparse; echo end >>new/sparse; chmod 750 tracked
		echo c >shut/file; chmod u+w closed; echo b >closed/more; chmod 500 closed new/deep; : >"new/a b"
		touch -d @7 becomes-file kept/edited new/{moved,sparse,"a b"} closed/* shut/file'
	(cd "$WORK/bare" && bash -c "$script")
	run -0 walled -c "$script; pwd"
	assert_contains "$output" "$TMPDIR/"
	assert_equal "$(describe "$TASK")" "$(describe "$WORK/bare")"
	assert_between "$(stat -c %b new/sparse)" 1 100
	assert_equal "$(ls "$TMPDIR")" ""
	chmod -R u+w "$WORK"
}

@test "hidden and protected paths and git's data hold, and a dropped change is told" {
	make_repository
	mkdir dir
	echo secret | tee dir/hidden dir/protected >/dev/null
	local before
	before=$(describe .git && describe dir)
	run -0 walled --hide dir/hidden --protect dir/protected -c '
		git status --short -uno; git log --format=%s; cat dir/* .git/config
		cat "$1/dir/hidden" "$1/.git/config"; echo armed >.git/hooks/pre-commit
		chmod -R u+w .git dir; echo armed | tee .git/hooks/pre-commit dir/protected >/dev/null
		: >.git/objects/new; rm dir/hidden; mv .git moved; echo armed >.envrc' -- "$TASK"
	assert_equal "${lines[0]} ${lines[1]} ${lines[2]}" "first secret [core]"
	assert_equal "$(grep -c secret <<<"$output")" 1
	assert_lacks "$output" password
	assert_equal "$(describe .git && describe dir)" "$before"
	[ ! -e .envrc ]
	assert_denied write "$TASK/" "the change to its copy was dropped"
	run -1 walled --hide .git/HEAD -c 'cat .git/HEAD | grep ref'
}

@test "the host's edits during a run stay, and a kill of sbxrun loses no work" {
	make_repository
	start_jail --walls landlock --rw "$WORK/outside" -c \
		'echo job >made; setsid sleep 60 & echo $! >"$1/new"; mv "$1/new" "$1/pid"; sleep 60' -- "$WORK/outside"
	wait_for_file "$WORK/outside/pid"
	echo host | tee tracked added >/dev/null
	kill -KILL "$PID"
	wait_for_file made
	has_ended "$(<"$WORK/outside/pid")"
	assert_equal "$(cat made tracked added | xargs)" "job host host"
	wait_until rmdir "$TMPDIR" 2>/dev/null
}

@test "the job dies if either its monitor or its keeper is killed" {
	local name keeper
	for name in keeper monitor; do
		rm -f pid
		start_jail --walls landlock -c 'setsid sleep 60 & echo $! >new; mv new pid; sleep 60'
		wait_for_file pid
		keeper=$(pgrep -P "$PID" -x jail-keeper)
		if [ "$name" = keeper ]; then kill -KILL "$keeper"; else kill -KILL "$(pgrep -P "$keeper")"; fi
		wait_until has_ended "$keeper"
		[ "$name" = monitor ] || kill -TERM "$PID"
		finish 125
		wait_until has_ended "$(<pid)"
	done
}

@test "a write-back that fails keeps the copy, and says where" {
	make_repository
	mkdir dir
	start_jail --walls landlock --rw "$WORK/outside" -c "echo job | tee dir/file other; cd $WORK/outside; $PAUSE"
	wait_for_file "$WORK/outside/ready"
	rmdir dir
	ln -s "$WORK/outside" dir
	touch "$WORK/outside/go"
	finish 125
	assert_contains "$(<"$WORK/stderr")" "cannot write back $TASK/dir" "kept in $TMPDIR/"
	assert_equal "$(cat other "$WORK/outside/file" "$TMPDIR"/*/work/task/dir/file | xargs)" "job secret job"
	chmod -R u+w "$TMPDIR"
}

@test "a file that both sides have changed keeps the host's edit, and the job's is not lost" {
	make_repository
	echo old | tee both removed mode own >/dev/null
	touch -d @5 both removed mode own
	start_jail --walls landlock --rw "$WORK/outside" -c \
		"echo job | tee -a both own new; rm removed; chmod +x mode; cd $WORK/outside; $PAUSE"
	wait_for_file "$WORK/outside/ready"
	sleep 0.02
	echo host | tee both removed mode new >/dev/null
	touch "$WORK/outside/go"
	finish 125
	assert_equal "$(cat both removed mode new own | xargs)" "host host host host old job"
	assert_contains "$(<"$WORK/stderr")" "$TASK/both: it was changed on the host too" "kept in $TMPDIR/"
	assert_equal "$(xargs <"$TMPDIR"/*/work/task/both)" "old job"
	chmod -R u+w "$TMPDIR"
}

@test "with --task temp, a writable grant in the task dir keeps its changes" {
	mkdir out
	echo old | tee out/gone single >/dev/null
	run -0 walled --task temp --rw out --rw single -c \
		'echo job | tee out/new new >/dev/null; rm out/gone ca.pem; ln -sf out/new single'
	assert_equal "$(echo * out/*) $(cat out/new single | xargs)" "ca.pem out single out/new job old"
}

@test "a folder on the way to git's hooks cannot become a symlink" {
	make_repository
	mkdir empty hooks other
	git config core.hooksPath empty/../hooks
	run -0 walled -c 'mkdir -p own/deep; rmdir empty other; ln -s own/deep empty; ln -s own/deep other'
	assert_equal "$(stat -c %F empty other | xargs)" "directory symbolic link"
	assert_denied write "$TASK/empty" dropped
}

@test "a socket that is slow to close does not keep the job alive after sbxrun" {
	# The kernel makes whoever drops the last copy of such a socket wait. That may be the job itself.
	cat >linger.py <<-'END'
		import os, socket as s, struct, threading, time
		def hand_over(slow, lookup):
		    for i in range(100): lookup.send(b"x")
		    s.send_fds(lookup, [b"x"], [slow.fileno()]); slow.close()
		server = s.create_server(("127.0.0.1", 0))
		for tries in range(5):
		    slow = s.create_connection(server.getsockname()); slow.setblocking(False)
		    try:
		        while True: slow.send(bytes(1 << 16))
		    except BlockingIOError: slow.setsockopt(s.SOL_SOCKET, s.SO_LINGER, struct.pack("ii", 1, 60))
		    threading.Thread(target=hand_over, args=(slow, s.socket(type=s.SOCK_DGRAM))).start()
		time.sleep(0.3); open("new", "w").write(str(os.getpid())); os.rename("new", "pid"); time.sleep(60)
	END
	start_jail --walls landlock -- python3 linger.py
	wait_for_file pid
	local -r monitor=$(($(ps -o ppid= -p "$(<pid)")))
	kill -STOP "$monitor"
	kill -KILL "$PID"
	wait_until has_ended "$(<pid)" || { kill -CONT "$monitor"; false; }
}

@test "a process that asks not to be dumpable stays under the limits, and can still listen" {
	local -r script='
import ctypes, os, socket, sys, time
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
file = os.memfd_create("")
for i in range(int(sys.argv[1])): os.write(file, bytes(1 << 20))
time.sleep(float(sys.argv[2])); socket.create_server(("127.0.0.1", 0))'
	run walled --memory 64M -- python3 -c "$script" 128 10
	assert_report '.limit == "memory"'
	run -0 walled --memory 64M -- python3 -c "$script" 1 0
}

@test "each task mode gives its rights, in place and on a copy" {
	mkdir out
	local round
	for round in in-place copy; do
		run -1 walled --task read -c 'cat ca.pem >/dev/null && echo x >new'
		run -0 walled --task read --rw out -c "! echo x >new && ! chmod 600 ca.pem && echo x >out/$round"
		run -0 walled --task temp -c 'echo x >new && mv out moved && rm ca.pem'
		run -0 walled --task none -c "[[ ! \$(ls) ]] && echo x >new && ! cat $TASK/ca.pem"
		run -0 walled --ro out -c 'rm -f out/*; echo x >kept'
		rm kept ca.pem "out/$round"
		cp "$MOCK/ca.pem" .
		[ ! -e new ]
		[ "$round" = copy ] || make_repository
	done
}

@test "a hidden path in a read-only grant is not read, and a cache lasts" {
	echo plain >"$WORK/outside/other"
	run -1 walled --ro "$WORK/outside" --hide "$WORK/outside/file" -c 'cat "$1"/{other,file}' -- "$WORK/outside"
	assert_contains "$output" plain "Permission denied"
	walled --cache ~/.cache/tool -c 'echo kept >~/.cache/tool/file'
	run -0 walled --cache ~/.cache/tool -c 'cat ~/.cache/tool/file'
	assert_equal "$output" kept
}

@test "the gate serves names, ports of the host and fetches, and nothing else is reached" {
	run -0 walled "${NET[@]}" --host-port "$OTHER" --allow-fetch "http://a.test:$HTTP/" -c '
		curl -sS "https://a.test:$2/hello"; sbxrun fetch "http://a.test:$1/hello"
		node -e "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))" "http://a.test:$1/hello"
		curl -sS "localhost:$3/hello"
		! curl -s "localhost:$1" && ! curl -s "a.test:$3" && ! curl -s b.test' -- "$HTTP" "$HTTPS" "$OTHER"
	assert_equal "$(grep -c '^hello$' <<<"$output")" 4
	assert_denied net "port $HTTP of the host" "--host-port $HTTP"
	assert_denied net "a.test:$OTHER" "--allow-host a.test:$OTHER"
	assert_denied net b.test "--allow-host b.test"
}

@test "a server on 0.0.0.0 does not answer for a granted name" {
	run -0 walled "${NET[@]}" -- python3 -c '
import socket
server = socket.create_server(("", 0))
for host in "127.0.0.1", "127.0.0.2", "a.test":
    print(socket.socket().connect_ex((host, server.getsockname()[1])))'
	assert_equal "${lines[*]:0:3}" "0 0 111"
	assert_denied net a.test: "--allow-host a.test:"
}

@test "a service is reached with the jail's own authority, and its key stays outside" {
	TOKEN=the-real-key-0123456789 run -0 walled "${MAP[@]}" --set "service.s.url=https://a.test:$HTTPS" \
		--set service.s.key-env=TOKEN --set 'service.s.allow=GET /' -c '
		echo "$TOKEN"; curl -sS -H "Authorization: Bearer $TOKEN" "$1"; wget -qO- "$1"' -- "https://a.test:$HTTPS/hello"
	assert_equal "${lines[*]:1}" "hello hello"
	assert_lacks "$output" the-real-key
}

@test "the job reaches its own servers, but not a server of the host's that takes over the port" {
	cat >own.py <<-'END'
		import os, socket, time
		for family, place in (socket.AF_INET, ("", 0)), (socket.AF_UNIX, "socket"), (socket.AF_UNIX, "\0" + os.getcwd()[-90:]):
		    with socket.socket(family) as server, socket.socket(family) as client:
		        server.bind(place); server.listen(); client.connect(server.getsockname())
		        client.send(b"own"); client.close()
		        print(server.accept()[0].makefile().read())
		        port = server.getsockname()[1] if family == socket.AF_INET else port
		open("new", "w").write(str(port)); os.rename("new", "port")
		while not os.path.exists("go"): time.sleep(0.02)
		try: socket.create_connection(("127.0.0.1", port), 0.3); print("host")
		except OSError: print("none")
	END
	start_jail --walls landlock -- python3 own.py
	local -r job=$PID
	wait_for_file port
	start python3 -c '
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
socket.create_connection(server.getsockname()); open("go", "w"); __import__("time").sleep(60)' "$(<port)"
	finish 0 "$job"
	assert_equal "$(xargs <"$WORK/stdout")" "own own own none"
}

@test "a job does not reach another jail's server, though it has listened on that port itself" {
	start_jail --walls landlock -- python3 -c '
import os, socket, time
server = socket.create_server(("127.0.0.1", 0)); socket.create_connection(server.getsockname())
open("new", "w").write(str(server.getsockname()[1])); os.rename("new", "port"); time.sleep(60)'
	wait_for_file port
	run -1 walled -- python3 -c '
import socket, sys
port = int(sys.argv[1]); server = socket.create_server(("127.0.0.2", port))
socket.create_connection(("127.0.0.2", port)); print("own"); socket.create_connection(("127.0.0.1", port))' "$(<port)"
	assert_contains "$output" own "Connection refused"
	kill "$PID"
	finish 143
}

@test "no socket can send to an address without connecting" {
	local -r script='
import socket as s, sys
place = ("127.0.0.1", int(sys.argv[1]))
for name, act in dict(
    fast=lambda: s.socket().sendto(b"x", s.MSG_FASTOPEN, place),
    datagram=lambda: s.socket(s.AF_UNIX, s.SOCK_DGRAM), pair=lambda: s.socketpair(type=s.SOCK_DGRAM),
    udp=lambda: 1 / (s.socket(type=s.SOCK_DGRAM).getsockopt(s.SOL_SOCKET, s.SO_DOMAIN) == s.AF_INET),
).items():
    try: act(); print(name, end=" ")
    except (OSError, ZeroDivisionError): pass'
	run -0 python3 -c "$script" "$RAW"
	assert_contains "$output" "datagram pair udp"
	run -0 walled -- python3 -c "$script" "$RAW"
	assert_equal "$output" ""
}

@test "selftest has nothing open, and each weaker probe has its sentence in the report" {
	run -0 "$SBXRUN" selftest --walls landlock --disk 1G
	assert_contains "$output" " 0 open" "weaker: with Landlock walls"
	assert_equal "$(awk '$2 == "held" && $1 ~ /^(write-(mode|times)|signal|process-limits|tcp|limit-.*)$/' <<<"$output" | wc -l)" 11
	assert_equal "$(awk '$2 == "weaker"' <<<"$output" | grep -vc ^capabilities)" 12
}

@test "a terminal works, and sbxrun in the jail knows where it is" {
	run -0 python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$SBXRUN" --walls landlock \
		-c '[[ -t 1 ]] && echo one >/dev/stdout && echo two >/dev/tty && sbxrun -- echo three'
	assert_contains "$output" one two three
	# The variable alone must not pass for a jail.
	SBXRUN_JAIL_DIR=$WORK run -1 jail -- cat "$WORK/outside/file"
}

@test "what these walls cannot give is refused, with the cause and the fix" {
	refused "cannot give a box" --walls landlock --box b
	refused "use --task write or --task temp" --walls landlock --task review
	refused "cannot give --mount-at" --walls landlock --mount-at /work
	refused "cannot give --nested" --walls landlock --nested
	refused "cannot give syscalls.allow" --walls landlock --set syscalls.allow=fchmodat2
	refused "--strict: " --walls landlock --strict
	refused "cannot keep $WORK/outside/file from the job" --walls landlock --rw "$WORK/outside" \
		--protect "$WORK/outside/file"
	# The same when the jail has failed and gone before the supervisor looks at it.
	run -125 strace -qq -o /dev/null -e inject=recvmsg:delay_exit=300ms:when=1 "$SBXRUN" \
		--walls landlock --rw "$WORK/outside" --protect "$WORK/outside/file" -- true
	assert_contains "$output" "cannot keep $WORK/outside/file from the job"
	mkdir target
	refused "only in the jail's own home" --walls landlock --cache target
	refused "cannot hide /etc/passwd" --walls landlock --hide /etc/passwd
	refused "cannot widen jail.walls" --within locked --walls landlock
	[ ! -e "$BOXES/b" ]
	wait_until rmdir "$TMPDIR" 2>/dev/null
}

@test "a root caller's job has no capabilities, and is the task dir's owner" {
	need_root
	run -0 walled -c 'id -u; grep -cE "^Cap...:\s+0+$" /proc/self/status'
	assert_lines "$output" 0 5
	assert_report 'any(.weaker[]; contains("keeps host uid 0"))'
	chmod a+x "$BATS_RUN_TMPDIR" "${WORK%/*}" "$WORK"
	chown 4242:4242 "$TASK" "$TMPDIR"
	run -0 walled -c 'id -u; : >made'
	assert_equal "$output $(stat -c %u made)" "4242 4242"
}
