#!/usr/bin/env bats
# The namespaces, the view of the file system, /etc and the environment.
# bats file_tags=guest-root

load helpers

@test "the jail has its own user, mount, pid, net, ipc, uts and cgroup namespaces" {
	local links=(/proc/self/ns/{user,mnt,pid,net,ipc,uts,cgroup}) outside
	mapfile -t outside < <(readlink "${links[@]}")
	run -0 jail -- readlink "${links[@]}"
	assert_equal "${#lines[@]} ${#outside[@]}" "7 7"
	assert_lacks "$output" "${outside[@]}"
}

@test "the jail sees its own host name, processes, cgroup and network only" {
	run -0 jail -c 'uname -n; echo /proc/[0-9]*; echo $$; cut -d: -f3 /proc/self/cgroup | sort -u
		grep -c : /proc/net/dev; grep -o "lo:" /proc/net/dev; grep -vc "^Iface\|^lo" /proc/net/route; :'
	assert_lines "$output" sbxrun "/proc/1 /proc/${lines[2]}" "${lines[2]}" / 1 lo: 0
}

@test "a host process cannot be signalled" {
	start sleep 60
	run -1 jail -c 'kill -TERM "$1"' -- "$PID"
	assert_contains "$output" "No such process"
	kill -USR1 "$PID"
	finish 138
}

# bats test_tags=host-only
@test "a signal to the command's process group does not reach the caller's" {
	local caller='trap "echo reached" USR1; "$@" bash -c "trap : USR1; kill -USR1 0"; echo $?'
	run -0 setsid --wait bash -c "$caller" - "$SBXRUN" --
	assert_equal "$output" 0
	run -0 setsid --wait bash -c "$caller"
	assert_lines "$output" reached 0
}

@test "init cannot be read, traced or killed" {
	use_probe
	run -0 jail -c './probe read /proc/1/{environ,mem,maps,fd/0}; ./probe call trace-init
		kill -KILL 1; kill -STOP 1; kill -TERM 1; ./probe read /proc/$$/comm; :'
	assert_lines "$output" EACCES EACCES EACCES EACCES "trace-init EPERM" bash
	assert_report '.outcome == "exited"'
}

# bats test_tags=host-only
@test "init's command line shows nothing of the caller's" {
	run -0 jail --env TOKEN=hush -c 'tr "\0" " " </proc/1/cmdline; echo "<$TOKEN>"'
	assert_contains "$output" "<hush>"
	assert_lacks "$output" TOKEN=hush "$REPORT"
}

# bats test_tags=host-only
@test "init reaps orphans" {
	run -0 jail -c 'orphan=$(sleep 0.1 >/dev/null & echo $!)
		for _ in {1..600}; do [ -e "/proc/$orphan" ] || exit 0; sleep 0.05; done; exit 1'
}

# bats test_tags=host-only
@test "the root holds only the system's programs and the jail's own folders" {
	local entry
	run -0 jail --task none -- ls -A /
	assert_contains "$output" usr bin etc proc dev tmp var
	for entry in "${lines[@]}"; do
		case $entry in
		bin | sbin | lib* | usr | etc | proc | dev | tmp | var | run | sys) ;;
		*) [[ $WORK == /$entry/* ]] || fail "the jail has /$entry" ;;
		esac
	done
	run -0 jail -c 'ls -A -I lib /var; ls -A -I dpkg /var/lib 2>/dev/null; ls -A "$1"' -- "$WORK"
	assert_lines "$output" lock run tmp home task
}

@test "only the task dir and the private folders are writable" {
	use_probe
	run -0 jail -c './probe write /new /etc/new /var/new /dev/new
		./probe write /tmp/new /var/tmp/new /dev/shm/new ~/new new
		findmnt -no VFS-OPTIONS -T /usr/bin | cut -d, -f1'
	assert_lines "$output" EROFS EROFS EROFS EROFS ok ok ok ok ok ro
}

@test "POSIX message queues work" {
	use_probe
	run -0 jail -- ./probe queue
	assert_equal "$output" "queue ok"
}

@test "the private folders start empty in every run, and are not the host's" {
	local name=sbxrun-test-$$
	run -0 jail -c 'for dir in /tmp /var/tmp /dev/shm ~; do echo x >"$dir/$1"; done
		cat {/tmp,/var/tmp,/dev/shm,~}/"$1"' -- "$name"
	assert_lines "$output" x x x x
	run -2 ls {/tmp,/var/tmp,/dev/shm,"$HOME"}/"$name"
	assert_equal "$(grep -c 'No such file' <<<"$output")" 4
	run -2 jail -- ls {/tmp,/var/tmp,/dev/shm,"$HOME"}/"$name"
	assert_equal "$(grep -c 'No such file' <<<"$output")" 4
}

@test "/dev holds the harmless devices, and they work" {
	run -0 jail -c 'cd /dev; echo *; echo pts/*; head -qc 1 zero random urandom | wc -c
		echo gone >null; echo linked >stdout; echo x >full; :'
	assert_equal "${lines[0]/mqueue /}" \
		"fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
	assert_equal "${lines[*]:1:3}" "pts/ptmx 3 linked"
	assert_contains "${lines[4]}" "No space left on device"
}

@test "device nodes and /proc/sys are on read-only mounts, and no mount honours set-id bits" {
	run -0 jail -c 'for path in /dev/{null,zero,full,random,urandom,tty} /proc/sys/kernel .; do
			findmnt -no VFS-OPTIONS -T "$path" | tail -n 1 | cut -d, -f1
		done; cut -d" " -f5,6 /proc/self/mountinfo | grep -v nosuid; :'
	assert_lines "$output" ro ro ro ro ro ro ro rw
}

@test "the host-wide parts of /proc are masked" {
	local path masked=()
	for path in /proc/{kcore,keys,timer_list,sched_debug}; do
		[ ! -e "$path" ] || masked+=("$path")
	done
	run -0 jail -c 'cat "$@" 2>/dev/null | head -c 1 | wc -c; test -w /proc/sysrq-trigger -a \
		-f /proc/sysrq-trigger; echo $?; grep -c MemTotal /proc/meminfo' -- "${masked[@]}"
	assert_lines "$output" 0 1 1
}

@test "a mount made on the host during a run does not appear in a read-only grant as writable" {
	need_root
	use_probe
	mkdir -p "$WORK/grant/"{early,late}
	run -0 unshare --mount bash -c 'mount --make-rshared / && mount -t tmpfs none "$1/early" || exit
		"$SBXRUN" --ro "$1" -c "$2; ./probe write $1/early/new $1/late/new" &
		until [ -e ready ] || ! kill -0 $!; do sleep 0.02; done
		mount -t tmpfs none "$1/late"; : >go; wait $!' - "$WORK/grant" "$PAUSE"
	assert_lines "$output" EROFS EROFS
}

# bats test_tags=host-only
@test "/etc holds what tools need and none of the host's secrets" {
	run -0 jail -c 'cd /etc; ls -dL alternatives ld.so.cache ssl/certs/ca-certificates.crt \
		ssl/openssl.cnf os-release services protocols passwd group nsswitch.conf resolv.conf hosts'
	run -0 jail -c 'cd /etc; for name in shadow gshadow ssl/private sudoers machine-id fstab
		do [ ! -e "$name" ] || echo "$name"; done'
	assert_equal "$output" ""
	run -1 jail --set fs.etc=none -- test -d /etc/apt
	run -0 jail --set fs.etc=none,apt -- test -d /etc/apt
}

# bats test_tags=host-only
@test "the generated passwd, group and hosts tell of the jail only" {
	run -0 jail -c '[ "$(id -un)" = "$USER" ] && id -gn >/dev/null && cat /etc/{passwd,group,hosts}'
	assert_contains "$output" ":$HOME:" localhost sbxrun
	assert_contains "$(</etc/passwd)" daemon:
	assert_lacks "$output" daemon:
}

# bats test_tags=host-only
@test "the environment holds eight variables" {
	CANARY=secret TERM=vt100 LANG='' run -0 jail --no-shell -- env
	assert_equal "$(cut -d= -f1 <<<"$output" | sort | xargs)" \
		"HOME LANG LOGNAME PATH TASK_DIR TERM USER XDG_RUNTIME_DIR"
	assert_contains "$output" "HOME=$HOME" "TASK_DIR=$TASK" TERM=vt100 LANG=C.UTF-8
}

# bats test_tags=host-only
@test "PATH keeps the caller's entries that the jail can see, in their order" {
	mkdir bin "$WORK/tools"
	PATH=$WORK/tools:$TASK/bin:/usr/bin:/bin
	run -0 jail -- printenv PATH
	assert_contains "$output" "$TASK/bin:/usr/bin"
	assert_lacks "$output" "$WORK/tools"
	run -0 jail --ro "$WORK/tools" -- printenv PATH
	assert_contains "$output" "$WORK/tools:$TASK/bin:/usr/bin"
}

# bats test_tags=host-only
@test "--env passes or sets a variable literally, and the last setting wins" {
	KEPT=$'a,b\nc' BOTH=caller run -0 jail --env KEPT --env ABSENT --env 'SET=x=y, $z' --env EMPTY= \
		--env BOTH=first --env BOTH --env BOTH=last --env LANG=C \
		-c 'printf "<%s>" "$KEPT" "${ABSENT-unset}" "$SET" "${EMPTY-unset}" "$BOTH" "$LANG"'
	assert_equal "$output" $'<a,b\nc><unset><x=y, $z><><last><C>'
}

# bats test_tags=host-only
@test "a caller with no PATH or HOME gets a working jail" {
	run -0 env -i DBUS_{SESSION,SYSTEM}_BUS_ADDRESS="unix:path=$WORK/no-bus" \
		"$SBXRUN" -c 'cd ~ && touch file && ls file'
	assert_equal "$output" file
}
