# Finds a running jail's cgroup from the host: `load cgroup`.

# start_sleeper [OPTION...]: starts a jail that waits, and sets $CGROUP to its sbxrun-* folder.
start_sleeper() {
	start_jail "$@" -- "$TASK/probe" sleep 60
	find_cgroup
}

find_cgroup() {
	local line
	wait_until probe_pids
	line=$(grep ^0:: "/proc/$(probe_pids)/cgroup")
	[[ $line =~ ^0::(.*/sbxrun-[^/]*) ]] || fail "the job is in no cgroup of sbxrun's: $line"
	CGROUP=/sys/fs/cgroup${BASH_REMATCH[1]}
	[ -d "$CGROUP" ]
}
