#!/usr/bin/env bats
# The Slurm recipe, on a cluster of one node that the test starts in the guest.
# bats file_tags=systemd

load helpers

setup() {
	need_root
	common_setup
	CLUSTER=$(mktemp -d /scratch/slurm.XXX)
	chmod 755 "$CLUSTER"
	export SLURM_CONF=$CLUSTER/slurm.conf PATH=${SBXRUN%/*}:$SBXRUN_SOURCE/man/examples:$PATH PATIENCE=120
	# Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as having IPv4.
	busybox ip address replace 127.0.0.2/8 dev lo
	mkdir "$CLUSTER/spool"
	cat >"$SLURM_CONF" <<-END
		ClusterName=test
		SlurmctldHost=guest(127.0.0.1)
		CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
		AuthInfo=socket=$CLUSTER/munge
		StateSaveLocation=$CLUSTER/state
		SlurmdSpoolDir=$CLUSTER/spool
		SlurmctldPidFile=$CLUSTER/slurmctld.pid
		SlurmdPidFile=$CLUSTER/slurmd.pid
		SlurmdParameters=config_overrides
		SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
		MessageTimeout=60
		ProctrackType=proctrack/cgroup
		TaskPlugin=task/cgroup
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU_Memory
		NodeName=guest NodeAddr=127.0.0.1 CPUs=4 RealMemory=2000
		PartitionName=all Nodes=guest Default=YES
	END
	printf '%s\n' CgroupPlugin=cgroup/v2 ConstrainRAMSpace=yes >"$CLUSTER/cgroup.conf"
	(umask 077 && head -c 64 /dev/urandom >"$CLUSTER/key")
	start munged --foreground --force --socket "$CLUSTER/munge" --key-file "$CLUSTER/key" \
		--pid-file "$CLUSTER/munged.pid" --seed-file "$CLUSTER/seed" 2>"$WORK/stderr"
	wait_for_file "$CLUSTER/munge"
	start slurmctld -D &>>"$WORK/stderr"
	start slurmd -D &>>"$WORK/stderr"
}

is_queue_empty() {
	[ -z "$(squeue --noheader)" ]
}

# run_array UID: three jobs of that user, in a folder of their own. One ends, one wants more memory
# than the job has, and one is cancelled.
run_array() {
	TASK=$(mktemp -d "$CLUSTER/task.XXX")
	mkdir "$TASK/reports"
	cd "$TASK" || return
	use_probe
	printf '%s\n' 'hostname' "./probe hog heap 300 60" "$TASK/probe sleep 300" >list
	chown -R "$1:$1" .
	local array
	array=$(HOME=/nonexistent setpriv --reuid "$1" --regid "$1" --clear-groups \
		sbatch --parsable --array=1-3 --mem=100M "$SBXRUN_SOURCE/man/examples/slurm-array" list reports)
	wait_until probe_pids
	scancel "${array}_3"
	wait_until is_queue_empty
	no_probe_runs
	assert_file reports/1.out sbxrun
	assert_equal "$(find /sys/fs/cgroup -name 'sbxrun-*')" ""
}

@test "a job array has a jail and a report for each job, within the job's limits, and scancel leaves nothing" {
	run_array 0
	assert_equal "$(jq -r .outcome reports/*.json | xargs)" "exited limit cancelled"
	assert_contains "$(<reports/2.out)" "a cgroup above the jail"
	assert_equal "$(sum-reports reports/*.json | jq -c '[.jobs, .limits]')" '[3,["memory"]]'

	# The user's systemd gives the jail a cgroup beside the job's.
	run_array "$(id -u tester)"
	assert_equal "$(jq -r .outcome reports/*.json | xargs)" "exited limit cancelled"
	assert_contains "$(<reports/2.out)" "memory limit of 100M reached" "caller's own cgroup"

	# Without one the jail stays in the job's, where the kernel kills the largest process.
	use_bus "$CLUSTER/no-bus"
	run_array "$(id -u tester)"
	assert_equal "$(jq -r .enforcement.memory reports/2.json)" watchdog
	assert_equal "$(jq -r .exit_code reports/*.json | xargs)" "0 137 143"
}
