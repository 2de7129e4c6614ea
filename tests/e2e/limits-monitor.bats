#!/usr/bin/env bats
# A job in a box can reach the monitors of its calls. That lifts no limit.
# bats file_tags=host-only

load helpers

setup() {
	common_setup
	use_probe
	# The control: what another call has left running is spared.
	in_box -c 'sleep 600 >/dev/null 2>&1 & echo $! >bystander'
}

# A script that leaves probes in its own process group, in another session, and orphaned.
TREE='"$TASK_DIR/probe" forks 5 60 & setsid "$TASK_DIR/probe" sleep 60 & ("$TASK_DIR/probe" sleep 60 &)
	until [ "$(pgrep -cx probe)" -ge 8 ]; do sleep 0.02; done'

only_the_bystander_runs() {
	no_probe_runs
	in_box -c 'kill -0 "$(<bystander)"'
}

@test "a call that kills its monitor ends with all its processes" {
	run -125 in_box -c "$TREE"'; kill -KILL $PPID; exec "$TASK_DIR/probe" sleep 60'
	assert_contains "$output" "killed the call's monitor"
	only_the_bystander_runs
}

@test "a call whose monitor another call kills ends with all its processes" {
	start_jail --box b -c "$TREE"'; echo $PPID >monitor; : >ready; wait'
	wait_for_file ready
	"$SBXRUN" --box b -c 'kill -KILL "$(<monitor)"'
	finish 125
	only_the_bystander_runs
}

@test "what a call has left running ends with its monitor" {
	in_box -c "$TREE"'; echo $PPID >monitor'
	probe_pids
	in_box -c 'kill -KILL "$(<monitor)"'
	wait_until no_probe_runs
	only_the_bystander_runs
}

@test "a call that lowers its monitor's resource limits gets no more time" {
	local limit
	for limit in --nofile=0 --nofile=1 --nofile=4 --nofile=5 --as=0 --data=0 --cpu=0; do
		run in_box --time 1s -c "$TREE; prlimit --pid \$PPID $limit; wait"
		assert_between "$status" 124 125
		only_the_bystander_runs
	done
}

@test "a call that stops its monitor again and again gets no more time" {
	run in_box --time 1s -c "$TREE"'; for _ in {1..200000}; do kill -STOP $PPID; done; wait'
	assert_between "$status" 124 125
	only_the_bystander_runs
}
