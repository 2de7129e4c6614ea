#!/usr/bin/env bats
# Landlock: the second wall behind the view, and exec.allow.
# bats file_tags=guest-user

load helpers

setup() {
	common_setup
	use_probe
	jail -- true
	[ "$(jq .enforcement.landlock "$REPORT")" -ge 2 ] || skip "this kernel has no Landlock"
}

without_landlock() {
	"$PROBE" host no-landlock "$SBXRUN" --report "$REPORT" "$@"
}

@test "a folder from outside the view stays closed even to a command that is handed it" {
	mkdir "$WORK/outside"
	echo secret >"$WORK/outside/canary"
	start python3 -IS -c 'import os, socket, sys
server = socket.socket(socket.AF_UNIX)
os.umask(0)
server.bind("new")
server.listen()
os.rename("new", "socket")
while True:
    socket.send_fds(server.accept()[0], [b"x"], [os.open(sys.argv[1], os.O_PATH)])' "$WORK/outside"
	wait_for_file socket
	local receive='import os, socket
client = socket.socket(socket.AF_UNIX)
client.connect("socket")
folder = socket.recv_fds(client, 1, 1)[1][0]
os.execv("probe", ["probe", "read", f"/proc/self/fd/{folder}/canary"])'

	run -0 jail -- python3 -IS -c "$receive"
	assert_equal "$output" EACCES
	run -0 without_landlock -- python3 -IS -c "$receive"
	assert_equal "$output" secret
}

@test "without Landlock the report says so, and --strict and exec.allow refuse" {
	run -0 without_landlock -- true
	assert_report '.enforcement.landlock == 0' 'any(.weaker[]; test("Landlock"))'
	run -125 without_landlock --strict -c ': >ran'
	assert_contains "$output" strict
	run -125 without_landlock --allow-exec true -c ': >ran'
	assert_contains "$output" Landlock exec
	[ ! -e ran ]
}

# bats test_tags=host-only
@test "a caller that has used up Landlock's layers is told so" {
	[ "$(jq .enforcement.landlock "$REPORT")" -ge 4 ] || skip "this Landlock has no network rules"
	# Each layer only bars bind(), since one that covers files would also bar mount().
	local stack='import ctypes, os, struct, sys
NO_NEW_PRIVS, CREATE_RULESET, RESTRICT_SELF = 38, 444, 446
libc = ctypes.CDLL(None)
libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0)
ruleset = libc.syscall(CREATE_RULESET, struct.pack("QQ", 0, 1), 16, 0)
for _ in range(int(sys.argv[1])):
    libc.syscall(RESTRICT_SELF, ruleset, 0)
os.execv(sys.argv[2], sys.argv[2:])'
	run -125 python3 -IS -c "$stack" 16 "$SBXRUN" -c ': >ran'
	assert_contains "$output" "at most 16 rulesets" "nest fewer"
	[ ! -e ran ]
	run -0 python3 -IS -c "$stack" 1 "$SBXRUN" -c ': >ran'
	[ -e ran ]
}

@test "exec.allow lets the programs that it names start, and no others" {
	local script='cat /dev/null; echo $?; tac /dev/null; echo $?; ./probe sleep 0; echo $?'
	run -0 --separate-stderr jail --allow-exec cat -c "$script"
	assert_lines "$output" 0 126 126
	assert_contains "$stderr" "tac: Permission denied" "probe: Permission denied"
	run -0 jail --allow-exec cat --allow-exec /usr/bin/tac --allow-exec ./probe -c "$script"
	assert_lines "$output" 0 0 0
	run -0 jail --set exec.allow=any -c "$script"
	assert_lines "$output" 0 0 0
}

# bats test_tags=host-only
@test "exec.allow takes a folder, and a copy of an allowed program is not allowed" {
	mkdir bin
	run -0 --separate-stderr jail --allow-exec cp --allow-exec ./bin -c \
		'cp /usr/bin/cp bin/copy; cp /usr/bin/cp /tmp/copy
		bin/copy probe /tmp/one; echo $?; /tmp/copy probe /tmp/two; echo $?'
	assert_lines "$output" 0 126
	assert_contains "$stderr" "/tmp/copy: Permission denied"
}

# bats test_tags=host-only
@test "exec.allow binds the command itself" {
	run -126 jail --allow-exec cat --no-shell -- tac /dev/null
	assert_contains "$output" tac "Permission denied"
	run -0 jail --allow-exec cat --no-shell -- cat /dev/null
	run -0 jail --allow-exec /usr/bin --no-shell -- tac /dev/null
	refused no-such-program --allow-exec no-such-program
}

@test "--walls landlock runs only where Landlock can keep signals in the jail" {
	jail -- true
	if [ "$(jq .enforcement.landlock "$REPORT")" -ge 6 ]; then
		run -0 jail --walls landlock -- true
	else
		refused "needs Linux 6.12" --walls landlock
	fi
}
