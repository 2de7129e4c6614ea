#!/usr/bin/env bats
# The system looks as it does outside: /sys, /run, the caller's settings, and the limits.
# bats file_tags=host-only

load helpers

need() {
	command -v "$1" >/dev/null || skip "$1 is not installed"
}

# passed NAME=VALUE...: what a jail gets of these variables of the caller's.
passed() {
	env "$@" "$SBXRUN" -- printenv "${@%%=*}" | xargs
}

@test "/sys describes the processors and the memory, and no device" {
	local -r script='lscpu -p; nproc --all; cat /sys/devices/system/node/online \
		/sys/kernel/mm/transparent_hugepage/enabled 2>&1; :'
	run -0 jail -c "$script"
	assert_equal "$output" "$(bash -c "$script")"
	[ -d /sys/class/net ]
	run -0 jail -c 'echo /sys/* /sys/devices/* /sys/kernel/*'
	assert_equal "$output" "/sys/devices /sys/kernel /sys/devices/system /sys/kernel/mm"
	run -0 jail -c 'find /sys -writable ! -type l 2>/dev/null; :'
	assert_equal "$output" ""
}

@test "/sys can be granted in whole, or hidden in part" {
	run -0 jail --ro /sys -- test -d /sys/class/net
	run -0 jail -- cat /sys/devices/system/cpu/online
	run -1 jail --hide /sys/devices/system/cpu -- cat /sys/devices/system/cpu/online
}

@test "a jail that keeps the host's uid 0 gets nothing of the host's /sys" {
	need_root
	run -0 jail -- test -e /sys/devices/system
	run -1 setpriv --bounding-set -setuid "$SBXRUN" -- test -e /sys/devices/system
}

@test "/run is private and writable, under its old names too" {
	local -r name=sbxrun-test-$$
	run -0 jail -c 'touch /var/run/$1 /var/lock/$1 "$XDG_RUNTIME_DIR/socket"
		ls /run/$1 /run/lock/$1; stat -c "%a %U" "$XDG_RUNTIME_DIR"; id -un' -- "$name"
	assert_lines "$output" "/run/lock/$name" "/run/$name" "700 ${lines[3]}" "${lines[3]}"
	[ ! -e "/run/$name" ]
	run -1 jail -- test -e "/run/$name"
}

@test "a server's folder in the host's /run is there, empty" {
	need_root
	local -r host='mount -t tmpfs -o mode=755 run /run; install -d -o 1 /run/server
		mkdir /run/roots; touch /run/server/pid; exec "$@"'
	run -0 unshare --mount sh -ec "$host" - \
		"$SBXRUN" -c 'ls -A /var/run/server; touch /var/run/server/socket; [ ! -e /run/roots ]'
	assert_equal "$output" ""
}

@test "sbxrun's own folder can be neither changed nor moved" {
	local -r script='exec 2>/dev/null; cd /run; mkdir mine; mv mine moved && echo control
		mv sbxrun gone || rm -r sbxrun/policy || mv sbxrun/bin sbxrun/old ||
		touch sbxrun/new || chmod 700 sbxrun || sbxrun -- echo held'
	run -0 jail -c "$script"
	assert_lines "$output" control held
	run -0 jail --nested -c "$script"
	assert_lines "$output" control held
	run -0 in_box --task review -c "$script"
	assert_lines "$output" control held
}

# bats test_tags=also-guest,guest-user
@test "a path below /run can be granted, and so can /run" {
	[ -d /run/lock ] || skip "this host has no /run/lock"
	local -r host=$(stat -c %d:%i /run/lock)
	run -0 jail --ro /var/run/lock -c 'touch /run/new; stat -c %d:%i /var/run/lock'
	assert_equal "$output" "$host"
	run -0 jail --ro /run -c 'stat -c %d:%i /run/lock; echo "${XDG_RUNTIME_DIR-unset}"'
	assert_lines "$output" "$host" unset
}

@test "in a flow /run is scratch, which a trusted command does not see" {
	mkdir trusted
	echo 'ls /run/note >trusted/seen 2>&1; ls /run/sbxrun/policy >>trusted/seen' >trusted/look
	run -0 jail --profile flow --memory 250M --set flow.trusted=trusted \
		-c 'touch /run/note; ls /run/note; grep MemTotal /proc/meminfo; with write,clean bash trusted/look'
	assert_contains "$output" /run/note "256000 kB"
	assert_contains "$(<trusted/seen)" "'/run/note': No such file" $'\n/run/sbxrun/policy'
}

@test "colours, the zone and the locale pass" {
	assert_equal "$(passed COLORTERM=truecolor NO_COLOR=please FORCE_COLOR=3 'COLORFGBG=15;0')" \
		"truecolor 1 3 15;0"
	local zone
	for zone in UTC CET-1CEST,M3.5.0,M10.5.0/3 '<+0330>-3:30'; do
		assert_equal "$(passed "TZ=$zone")" "$zone"
	done
	[ ! -e /usr/share/zoneinfo/Asia/Tokyo ] || assert_equal "$(passed TZ=:Asia/Tokyo)" :Asia/Tokyo
	assert_equal "$(passed LANG=C LC_TIME=C.utf8 LANGUAGE=de_AT:de)" "C C.utf8 de_AT:de"
}

@test "a setting that could hold a secret or a path, or a locale that is missing, stays out" {
	assert_equal "$(passed COLORTERM=hunter2 FORCE_COLOR=123456 LANGUAGE=hunter2 \
		LC_SECRET=C LC_TIME=C.utf8@hunter2 LC_NAME=C.hunter2 "LC_ALL=$HOME" LANG=xx_XX.UTF-8)" C.UTF-8
	local zone
	for zone in hunter2 ":$HOME" ../../../etc/passwd; do
		assert_equal "$(passed "TZ=$zone" COLORTERM=24bit)" 24bit
	done
}

@test "the policy's values win over the caller's settings" {
	LC_ALL=C TZ=UTC run -0 jail --env LANG=C.utf8 --env TZ=GMT -c 'echo $LANG ${LC_ALL-unset} $TZ'
	assert_equal "$output" "C.utf8 unset GMT"
}

@test "a terminal that only the caller describes is known, and no other file passes for one" {
	need tic
	printf 'own|a terminal of my own,\n\tcolors#77,\n' | tic -o "$HOME/.terminfo" -
	TERM=own run -0 jail -- tput colors
	assert_equal "$output" 77
	mv "$HOME/.terminfo" "$WORK/described"
	TERM=own run ! jail -- tput colors
	TERM=own TERMINFO=$WORK/described run -0 jail -- tput colors
	echo secret >"$WORK/described/o/own"
	TERM=own TERMINFO=$WORK/described run -1 jail -- printenv TERMINFO
}

@test "in a box each call brings its own settings" {
	local -r script='echo $LANG ${TZ-unset} ${NO_COLOR-unset}'
	LANG=C TZ=GMT NO_COLOR=1 run -0 in_box -c "$script"
	assert_equal "$output" "C GMT 1"
	LANG='' run -0 in_box -c "$script"
	assert_equal "$output" "C.UTF-8 unset unset"
}

@test "a memory limit that was asked for is where programs look for it" {
	local -r script='cat /sys/fs/cgroup/{memory,cpu}.max; nproc; echo "${GOMAXPROCS-unset}"
		free -k | awk "/^Mem/ { print \$2 }"'
	run -0 jail --memory 250M -c "$script"
	assert_lines "$output" 262144000 "max 100000" "$(nproc)" unset 256000
	run -0 jail -c "exec 2>/dev/null; $script"
	assert_lines "$output" "$(nproc)" unset "$(free -k | awk '/^Mem/ { print $2 }')"
	run -1 jail --memory 250M -c 'echo 1 >/proc/meminfo || echo 1 >/sys/fs/cgroup/memory.max'
}

@test "sysinfo() tells that limit too, wherever /proc/meminfo does" {
	local -r script='echo $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE)))'
	local options
	for options in '' '--task temp' --nested '--set syscalls.deny=pwrite64'; do
		# shellcheck disable=SC2086
		run -0 jail --memory 250M $options -c "$script"
		assert_equal "$output" 262144000
	done
	run -0 in_box --memory 250M -c "$script"
	assert_equal "$output" 262144000
	run -0 jail --profile flow --memory 250M -c 'getconf _PHYS_PAGES'
	assert_equal "$((output * $(getconf PAGESIZE)))" 262144000
	run -0 jail -c "$script"
	assert_equal "$output" "$(bash -c "$script")"
	run -0 jail --memory 250M --ro /sys -c "$script"
	assert_equal "$output" "$(bash -c "$script")"
}

@test "the kernel answers a sysinfo() that the monitor cannot" {
	run -0 jail --memory 250M -- python3 -IS -c 'import ctypes, errno, os
SET_DUMPABLE = 4
libc = ctypes.CDLL(None, use_errno=True)
print(libc.sysinfo(None), errno.errorcode[ctypes.get_errno()])
libc.prctl(SET_DUMPABLE, 0, 0, 0, 0)
print(os.sysconf("SC_PHYS_PAGES"))'
	assert_lines "$output" "-1 EFAULT" "$(getconf _PHYS_PAGES)"
}

@test "node sizes its heap by the limit" {
	need node
	run -0 jail --memory 250M -- node -p 'os.totalmem() + " " + (v8.getHeapStatistics().heap_size_limit >> 20)'
	assert_equal "${output% *}" 262144000
	assert_between "${output#* }" 1 300
}

@test "Java with 40 MB of live data runs under a limit of 250M" {
	need javac
	cat >Churn.java <<-'END'
		public class Churn {
			public static void main(String[] words) {
				byte[][] live = new byte[4000][];
				for (int i = 0; i < 100000; i++)
					live[i % live.length] = new byte[10000];
				System.out.println(Runtime.getRuntime().maxMemory() >> 20);
			}
		}
	END
	run -0 jail --memory 250M -- java Churn.java
	assert_between "$output" 41 250
}
