#!/usr/bin/env bats
# The recipes of sbxrun-recipes(7), but for Slurm's.
# bats file_tags=host-only

load helpers

setup() {
	common_setup
	EXAMPLES=$SBXRUN_SOURCE/man/examples
	export PATH=${SBXRUN%/*}:$EXAMPLES:$PATH TOKEN=canary CI_COMMIT_SHA=abc
	echo canary >"$WORK/secret"
	printf 'check:\n\t@hostname\n\t@echo "[$$TOKEN]"; cat ../secret; echo $$CI_COMMIT_SHA >made\n' >Makefile
}

@test "with make SHELL=sbxrun each line of a recipe runs in a jail" {
	run -0 make SHELL=sbxrun .SHELLFLAGS='--profile ci -c' check
	assert_contains "$output" sbxrun "[]"
	assert_lacks "$output" canary
	run -0 make check
	assert_contains "$output" "[canary]"
}

@test "the GitHub recipe's shell runs a step's script in a jail" {
	local shell
	shell=$(sed -n 's/^ *shell: //p' "$EXAMPLES/github-actions.yml")
	sed -n 's/^ *- run: //p' "$EXAMPLES/github-actions.yml" >"$WORK/step.sh"
	# shellcheck disable=SC2086
	run -0 ${shell//'{0}'/$WORK/step.sh}
	assert_lacks "$output" canary
	[ -e made ]
}

@test "the GitLab recipe's script runs in a jail, and leaves a report" {
	run -0 bash -ec "$(sed -n 's/^    - //p' "$EXAMPLES/gitlab-ci.yml")"
	assert_lacks "$output" canary
	assert_equal "$(<made) $(jq -r .outcome reports/job.json)" "abc exited"
}

@test "GNU parallel gives each job a jail and a report, and one line sums them up" {
	printf '%s\n' 'echo "a b" >one' 'exit 3' 'sbxrun --time 10ms -- sleep 5' 'echo forged >reports/1.json' >"$WORK/jobs"
	run -3 parallel-jobs "$WORK/jobs" reports --jobs 2
	assert_file one "a b"
	run -125 parallel-jobs "$WORK/jobs" reports
	assert_equal "$(sum-reports reports/*.json | jq -c '[.jobs, .failed, .cpu_ms >= 0]')" '[4,3,true]'
}

@test "cancelling GNU parallel leaves no process" {
	use_probe
	echo "$TASK/probe sleep 300 & : >ready; wait" >"$WORK/jobs"
	start parallel-jobs "$WORK/jobs" reports
	wait_until probe_pids
	kill -TERM "$PID"
	wait_until no_probe_runs
	wait_until test -s reports/1.json
	assert_equal "$(jq -r .outcome reports/1.json)" cancelled
}
