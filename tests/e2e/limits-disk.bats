#!/usr/bin/env bats
# What a jail may add to the disk: up to --disk, and never the last of a file system's room.
# bats file_tags=host-only

load helpers

# over_limit OPTION... SCRIPT: the job is stopped at 4M, while it waits after the script.
over_limit() {
	run -124 jail --disk 4M --time 25s "${@:1:$#-1}" -c "${*: -1}; sleep 60"
	assert_contains "$output" "sbxrun: disk limit of 4M reached"
	assert_report '.limit == "disk"'
}

# on_small_disk OPTIONS FUNCTION: runs it in $DISK, a tmpfs that only it can see. The task dir, the
# report and the boxes are there.
on_small_disk() {
	local private=(unshare --mount) as_caller=()
	if ! is_root; then
		private+=(--user --map-current-user --keep-caps)
		as_caller=(setpriv --ambient-caps=-all --inh-caps=-all)
	fi
	mkdir -p "$WORK/disk"
	{
		declare -p PATIENCE POLL PAUSE WORK SBXRUN_TEST_LIMITS
		declare -f "$2" jail in_box start start_jail finish has_ended has_state wait_until \
			wait_for_file fail assert_equal assert_contains assert_between assert_report room_kib
		echo 'DISK=$WORK/disk; REPORT=$DISK/report.json; export XDG_STATE_HOME=$DISK/state'
		echo 'trap "\"$SBXRUN\" box rm --force b 2>/dev/null || true" EXIT'
		echo "mkdir \"\$DISK/task\"; cd \"\$DISK/task\"; $2"
	} >"$WORK/script"
	"${private[@]}" bash -c 'mount -t tmpfs -o "mode=755,$1" none "$2" && exec "${@:3}"' - \
		"$1" "$WORK/disk" "${as_caller[@]}" bash -e "$WORK/script" 3>&-
}

room_kib() {
	df --output=avail -k "$DISK" | tail -n 1
}

@test "the report names the mechanism, and only a disk limit is weaker" {
	local -r others=(--memory unlimited --cpu-time unlimited --pids unlimited)
	run -0 jail "${others[@]}" -- true
	assert_report '.enforcement.disk == null' 'all(.weaker[]; test("disk") | not)'
	run -0 jail "${others[@]}" --disk 1G -- true
	assert_report '.enforcement.disk == "watchdog"' 'any(.weaker[]; test("limits.disk"))'
	refused limits.disk "${others[@]}" --disk 1G --strict
}

take_room() {
	local script status
	for script in 'head -c 8M /dev/zero >big' 'fallocate -l 8M big' 'fallocate -n -l 8M before' \
		'head -c 8M /dev/zero >>before' 'for i in {1..16}; do (head -c 512K /dev/zero >$i &); done' \
		'seq 2000 | xargs mkdir' 'exec 4>big; rm big; head -c 8M /dev/zero >&4' \
		'head -c 8M /dev/zero >big; touch -d 2001-01-01 big'; do
		head -c 1M /dev/zero >before
		sleep 0.02
		status=0
		jail --disk 4M --time 25s -c "$script; sleep 60" 2>"$WORK/stderr" || status=$?
		assert_equal "$status" 124
		assert_report '.message == "disk limit of 4M reached; raise it with --disk"'
		rm -r ./*
	done
	jail --disk 4M -c 'head -c 3M /dev/zero >big; sleep 0.2'
}

@test "every way to take room counts" {
	on_small_disk size=256M take_room
}

@test "a job that ends over the limit is told so" {
	run -124 jail --disk 1M -- fallocate -l 2100K big
	assert_report '.limit == "disk"'
}

# end_unseen STATUS SCRIPT [OPTION...]: the process that takes the samples stands still while room is
# freed, and the job runs the script and ends.
end_unseen() {
	local sampler
	head -c 32M /dev/zero >"$WORK/beside"
	start_jail --disk 4M "${@:3}" -c "$PAUSE; $2; : >written"
	wait_for_file ready
	if (($# > 2)); then sampler=$(daemon_pid); else sampler=$PID; fi
	kill -STOP "$sampler"
	rm "$WORK/beside"
	: >go
	wait_for_file written
	sleep 0.2
	kill -CONT "$sampler"
	finish "$1"
	[ "$1" = 0 ] || assert_report '.limit == "disk"'
	rm ready go big written
}

@test "room that another program frees does not hide a job's last writes" {
	(echo text >counted && grep -q '^write_bytes: [1-9]' "/proc/$BASHPID/io") ||
		skip "the kernel keeps no count of writes to this file system"
	end_unseen 124 'head -c 8M /dev/zero >big'
	end_unseen 124 'fallocate -l 8M big'
	end_unseen 0 'head -c 3M /dev/zero >big'
	end_unseen 0 'head -c 3M /dev/zero >big' --box b
	end_unseen 124 'head -c 8M /dev/zero >big' --box b
}

@test "the task dir and the grants share the limit, and the private folders are no part of it" {
	mkdir "$WORK/granted"
	over_limit --rw "$WORK/granted" "head -c 3M /dev/zero | tee one >'$WORK/granted/two'"
	mkdir inner
	run -0 jail --disk 4M --rw inner -c 'head -c 8M /dev/zero >/tmp/big
		head -c 3M /dev/zero >inner/three; sleep 0.2'
}

@test "rewrites, removed files, hard links, holes and older files are not counted" {
	head -c 16M /dev/zero >old
	sleep 0.02
	run -0 jail --disk 4M -c 'for _ in {1..8}; do head -c 1M /dev/zero >same; sync same; done
		for i in {1..8}; do head -c 1M /dev/zero >$i; sync $i; rm $i; ln same link$i; done
		truncate -s 1G sparse; cat old >/dev/null; sleep 0.2'
}

@test "what another program writes is not counted, even in the task dir" {
	start_jail --disk 32M -c "head -c 1M /dev/zero >own; $PAUSE; sleep 0.3"
	wait_for_file ready
	head -c 48M /dev/zero | tee "$WORK/beside" >inside
	: >go
	finish 0
}

@test "a box's limit covers its layer and its git dir over its life, and it can still clean up" {
	git init -q
	git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m first
	run -0 in_box --profile review --disk 4M -c 'head -c 3M /dev/zero >one'
	"$SBXRUN" box stop b
	assert_between "$(box_field .usage.disk_bytes)" $((3 << 20)) $((4 << 20))
	assert_contains "$("$SBXRUN" box show b)" "disk        3"
	run -124 in_box -c 'head -c 2M /dev/zero >.git/two'
	assert_report '.limit == "disk"'
	run -124 in_box -c 'head -c 1M /dev/zero >three'
	run -0 in_box -- ls
	run -0 in_box -- rm one
	run -0 in_box -c 'head -c 512K /dev/zero >four'
}

fill_up() {
	local script status
	for script in 'cat /dev/zero >big' 'fallocate -l "$(df --output=avail -k . | tail -n 1)K" big' \
		'mkdir big; seq 5000 | sed s,^,big/, | xargs touch'; do
		status=0
		jail --time 25s -c "$script; sleep 60" 2>"$WORK/stderr" || status=$?
		assert_equal "$status" 124
		assert_report '.limit == "disk"' '.message | test("about to fill the file system of .*/task")'
		echo room >"$DISK/left"
		rm -r big "$DISK/left"
	done
	jail -c 'head -c 12M /dev/zero >big; sleep 0.2'
}

@test "by default a job is stopped before it fills a file system, and its report is written" {
	on_small_disk size=16M,nr_inodes=4096 fill_up
}

fill_box() {
	local status=0
	in_box --profile review -c 'echo work >w; cat /dev/zero >big' || status=$?
	assert_equal "$status" 124
	assert_between "$(room_kib)" 256 4096
	in_box -- rm big
	assert_equal "$(in_box -- cat w)" work
}

@test "a box that was stopped at a full disk can remove the file, and keeps its work" {
	on_small_disk size=16M fill_box
}

fill_beside() {
	start_jail -c "head -c 4M /dev/zero >own; $PAUSE; sleep 0.3; cat own >/dev/null"
	wait_for_file ready
	: >later
	head -c $(($(room_kib) - 64))K /dev/zero >"$DISK/other"
	mv later go
	finish 0
	jail -c 'cat own >/dev/null; sleep 0.2; rm own; echo small >note; sleep 0.2'
}

@test "a job goes on when others fill the disk, and one that reads or cleans up starts on a full one" {
	on_small_disk size=16M fill_beside
}

@test "a file system that is mounted inside the task dir is watched too" {
	local private=(unshare --mount)
	is_root || private+=(--user --map-current-user --keep-caps)
	mkdir inner
	run -124 "${private[@]}" bash -c 'mount -t tmpfs -o size=16M none inner && exec "$@"' - \
		"$SBXRUN" --disk 4M --time 25s -c 'head -c 8M /dev/zero >inner/big; sleep 60'
	assert_contains "$output" "disk limit of 4M"
}

@test "selftest and doctor know a disk limit" {
	"$SBXRUN" selftest --json --disk 1G >"$REPORT"
	assert_report 'any(.probes[]; .name == "limit-disk" and .result == "held")'
	"$SBXRUN" doctor --json --disk 1G >"$REPORT"
	assert_report 'any(.checks[]; .name == "disk" and .status == "weaker")'
}

@test "a folder that the job closes hides nothing from --disk" {
	local -r job='mkdir "$1"; exec 3>"$1/f"; chmod 0 "$1"; fallocate -l "$1" /proc/self/fd/3'
	run -124 jail --disk 5M -c "$job" -- 40M
	assert_report '.limit == "disk"'
	chmod 700 40M
	rm -r 40M
	jail --disk 1G -c "$job" -- 1M
	chmod 700 1M
}
