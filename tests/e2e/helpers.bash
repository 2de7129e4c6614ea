# Shared by every end-to-end test file: `load helpers`.
#
# Each test starts in an empty task dir, $TASK, with an empty home, $HOME. Both are under $WORK,
# which is the test's own and is granted to no jail. A file that defines its own setup or teardown
# calls common_setup or common_teardown from it.

bats_require_minimum_version 1.5.0

# tests/run sets all of these. The defaults are for running one file by hand.
: "${SBXRUN_SOURCE:=${BATS_TEST_DIRNAME%/tests/*}}"
: "${SBXRUN:=$SBXRUN_SOURCE/build/sbxrun}"
: "${PROBE:=${SBXRUN%/*}/tests/probe}"
: "${SBXRUN_TEST_CLIENTS:=${SBXRUN%/*}/clients/node_modules}"
: "${SBXRUN_TEST_KERNEL:=host}"
: "${SBXRUN_TEST_INIT:=plain}"
: "${SBXRUN_TEST_LIMITS:=watchdog}"
: "${SBXRUN_TEST_CGROUP:=}"
# The bin folder of a git to use in place of the system's, on the host and in `jail`.
: "${SBXRUN_TEST_GIT:=}"
export SBXRUN PROBE

# Seconds after which an event that has not come counts as never coming.
: "${PATIENCE:=30}"
# Seconds between looks. In the guest, fast polling would starve what it waits for.
POLL=0.02
[ "$SBXRUN_TEST_KERNEL" = host ] || POLL=0.2
# A factor for the limits that a test has to use up. In the guest a start alone takes much of them.
# shellcheck disable=SC2034
if [ "$SBXRUN_TEST_KERNEL" = host ]; then SLOW=1; else SLOW=2; fi

# To name the line that failed, bats records the stack before every command, which takes longer than
# most commands do. This records it only at a failure: twice, since bats drops the newest record.
trace_only_failures() {
	local -r record='bats_debug_trap "$BASH_SOURCE"'
	declare -F bats_debug_trap bats_error_trap >/dev/null || return 0
	trap - DEBUG
	# shellcheck disable=SC2064
	trap "BATS_ERROR_STATUS=\$?; $record; $record; bats_error_trap" ERR
}

common_setup() {
	trace_only_failures
	WORK=$BATS_TEST_TMPDIR
	TASK=$WORK/task
	REPORT=$WORK/report.json
	BOXES=$WORK/home/.local/state/sbxrun/boxes
	STARTED=()
	export HOME=$WORK/home LANG=C.UTF-8 GIT_CONFIG_NOSYSTEM=1
	export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
	[ -z "$SBXRUN_TEST_GIT" ] || PATH=$SBXRUN_TEST_GIT:$PATH
	unset XDG_CONFIG_HOME XDG_STATE_HOME LC_ALL TMUX "${!GIT_AUTHOR_@}" "${!GIT_COMMITTER_@}"
	if [ "$SBXRUN_TEST_LIMITS" = watchdog ]; then
		use_bus "$WORK/no-bus"
	fi
	umask 022
	# To make a copy of /etc takes longer than many a test, so the tests of a file share theirs.
	mkdir -p "$TASK" "${BOXES%/*}" "$BATS_RUN_TMPDIR/etc"
	ln -s "$BATS_RUN_TMPDIR/etc" "${BOXES%/*}"
	cd "$TASK" || return
	exec </dev/null
}

# What this prints is shown only for a test that failed.
common_teardown() {
	if [ "${#STARTED[@]}" -gt 0 ]; then
		kill -KILL "${STARTED[@]}" 2>/dev/null || true
		wait "${STARTED[@]}" 2>/dev/null || true
	fi
	local box
	for box in "$BOXES"/*/alive; do
		box=${box%/alive}
		[ ! -e "$box" ] || "$SBXRUN" box rm --force "${box##*/}" || true
	done
	if [ -z "${BATS_TEST_COMPLETED:-}" ]; then
		printf 'last output: %s\nlast stderr: %s\n' "${output:-}" "${stderr:-}" | tail -c 2000
		head -c 2000 "$REPORT" "$WORK/stdout" "$WORK/stderr" 2>/dev/null || true
	fi
}

setup() {
	common_setup
}

teardown() {
	common_teardown
}

# --- The test's surroundings ---

# list_home: all that is in the home folder, but for the copies of /etc and the way to them.
list_home() {
	find "$HOME" -mindepth 1 -printf '%P\n' | sed -E '\,^\.local(/state(/sbxrun(/etc)?)?)?$,d'
}

is_root() {
	[ "$EUID" -eq 0 ]
}

need_root() {
	is_root || skip "needs a root caller"
}

need_cgroup() {
	[ "$SBXRUN_TEST_LIMITS" = cgroup ] || skip "needs cgroup v2 controllers"
}

need_watchdog() {
	[ "$SBXRUN_TEST_LIMITS" = watchdog ] || skip "needs a host without cgroup v2 controllers"
}

# sweep_size SAMPLE FULL: how much of a long seeded or repeated test to run. The whole of each runs
# with `tests/run --env SWEEPS=full`.
sweep_size() {
	if [ "${SWEEPS-}" = full ]; then echo "$2"; else echo "$1"; fi
}

# Ends the scope that runs have shared, so that the next one has to ask systemd again.
stop_shared_scopes() {
	local manager=--user
	! is_root || manager=--system
	systemctl "$manager" stop 'sbxrun-*.scope'
}

# use_bus SOCKET: makes SOCKET the only place where sbxrun looks for systemd.
use_bus() {
	export DBUS_SESSION_BUS_ADDRESS=unix:path=$1 DBUS_SYSTEM_BUS_ADDRESS=unix:path=$1
}

# Puts the probe where a jail can run it, as ./probe.
use_probe() {
	cp "$PROBE" "$TASK/probe"
}

# --- Running ---

# jail ARG...: sbxrun, with its report in $REPORT.
jail() {
	"$SBXRUN" --report "$REPORT" ${SBXRUN_TEST_GIT:+--ro "${SBXRUN_TEST_GIT%/bin*}"} "$@"
}

# in_box ARG...: the same, in the box "b".
in_box() {
	jail --box b "$@"
}

# The supervisor of the box "b".
daemon_pid() {
	local fd
	for fd in $(pgrep -xu "$EUID" sbxrun); do
		! readlink "/proc/$fd/fd/"* 2>/dev/null | grep -qx "$BOXES/b/alive" || echo "$fd"
	done
}

# box_field FILTER: what jq makes of the box "b".
box_field() {
	"$SBXRUN" box show b --json | jq -r "$1"
}

# start COMMAND...: runs a program in the background until teardown at the latest, and sets $PID.
# A shell would leave it with INT and QUIT ignored, and bats waits for whoever holds descriptor 3.
start() {
	env --default-signal=INT,QUIT "$@" <&0 3>&- &
	PID=$!
	STARTED+=("$PID")
}

# start_jail ARG...: jail in the background, with its output in $WORK/stdout and $WORK/stderr.
start_jail() {
	start "$SBXRUN" --report "$REPORT" "$@" >"$WORK/stdout" 2>"$WORK/stderr"
}

# finish STATUS [PID]: waits for a program from start, which must end with STATUS.
finish() {
	local pid=${2:-$PID} ended=0 index
	wait_until has_ended "$pid"
	wait "$pid" 2>/dev/null || ended=$?
	for index in "${!STARTED[@]}"; do
		[ "${STARTED[index]}" != "$pid" ] || unset 'STARTED[index]'
	done
	assert_equal "$ended" "$1"
}

# wait_until COMMAND...: polls until COMMAND succeeds.
wait_until() {
	local deadline=$((SECONDS + PATIENCE))
	until "$@"; do
		[ "$SECONDS" -lt "$deadline" ] || fail "gave up waiting for: $*" || return
		sleep "$POLL"
	done
}

wait_for_file() {
	wait_until test -e "$1"
}

# A line of script for a job: it makes the file "ready", then waits for the test to make "go".
# shellcheck disable=SC2034
PAUSE="{ : >ready; until [ -e go ]; do sleep $POLL; done; }"

# has_state PID LETTER: whether the process is in that state of proc(5).
has_state() {
	local stat
	read -r stat 2>/dev/null <"/proc/$1/stat" && [[ ${stat##*) } == "$2"* ]]
}

has_ended() {
	[ ! -e "/proc/$1" ] || has_state "$1" Z
}

# init_of PID: the child of that supervisor that is a jail's init.
init_of() {
	local child
	for child in $(pgrep -P "$1"); do
		! grep -qs '^NSpid:.*[[:space:]]1$' "/proc/$child/status" || echo "$child"
	done
}

# The host's pids of everything that was started as "$TASK/probe".
probe_pids() {
	pgrep -f "^$TASK/probe"
}

no_probe_runs() {
	! probe_pids >/dev/null
}

now_ms() {
	echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

# --- Assertions ---

fail() {
	printf '%s\n' "$@" >&2
	return 1
}

# assert_equal GOT EXPECTED
assert_equal() {
	[ "$1" = "$2" ] || fail "expected: $2" "     got: $1"
}

# assert_lines TEXT LINE...: TEXT is exactly these lines.
assert_lines() {
	local IFS=$'\n'
	assert_equal "$1" "${*:2}"
}

# assert_contains TEXT PART...
assert_contains() {
	local part
	for part in "${@:2}"; do
		[[ $1 == *"$part"* ]] || fail "expected to find: $part" "in: $1" || return
	done
}

# assert_lacks TEXT PART...
assert_lacks() {
	local part
	for part in "${@:2}"; do
		[[ $1 != *"$part"* ]] || fail "did not expect: $part" "in: $1" || return
	done
}

# assert_between NUMBER LOW HIGH
assert_between() {
	(($1 >= $2 && $1 <= $3)) || fail "expected $2 to $3, got $1"
}

# assert_file PATH CONTENT
assert_file() {
	assert_equal "$(<"$1")" "$2"
}

# assert_report CONDITION...: each jq condition is true of $REPORT. In one, $mechanism is what
# should enforce limits here.
assert_report() {
	local condition all=true
	for condition; do
		all+=" and ($condition)"
	done
	[ "$(jq --arg mechanism "$SBXRUN_TEST_LIMITS" "$all" "$REPORT")" != true ] || return 0
	for condition; do
		[ "$(jq --arg mechanism "$SBXRUN_TEST_LIMITS" "$condition" "$REPORT")" = true ] ||
			fail "not true of the report: $condition" || return
	done
}

# refused REASON OPTION...: with these options sbxrun exits 125, gives REASON and runs nothing.
refused() {
	run -125 jail "${@:2}" -c 'echo "the command" ran'
	assert_contains "$output" "sbxrun: " "$1"
	assert_lacks "$output" "the command ran"
}
