#!/usr/bin/env bats
# --within, and sbxrun inside a jail.
# bats file_tags=host-only

load helpers

@test "after --within a flag can narrow, and one that widens is refused by its key" {
	local flags
	mkdir sub "$WORK/shelf"
	touch secret
	local wrapper=(--hide secret --audit "$WORK/log" --within locked)
	jail "${wrapper[@]}" --memory 1G --task read --dir sub -- true
	for flags in "fs.rw --rw $WORK/shelf" 'limits.memory --memory 5G' 'fs.hide --set fs.hide=none' \
		'limits.time --profile ci' "dir --dir $WORK/shelf" 'audit.log --set audit.log=none' \
		"audit.log --audit $WORK/other" 'env.set --env LD_PRELOAD=x' "--box --box b" \
		"--report --report $WORK/other" "--profile --profile $WORK/p.ini" "--cgroup --cgroup /x"; do
		# shellcheck disable=SC2086
		refused "${flags%% *}" "${wrapper[@]}" ${flags#* }
	done
	[ ! -e "$WORK/other" ]
	assert_equal "$(grep -c '"event":"refusal"' "$WORK/log")" 12
}

@test "the wrapper's own flags raise the ceiling, and every --within binds" {
	mkdir "$WORK/shelf"
	jail --rw "$WORK/shelf" --within locked -- touch "$WORK/shelf/file"
	run -1 jail --within locked --within readonly -- touch file
	refused fs.task --within readonly --within locked --task write
}

@test "a symlink in the task dir does not take --dir or a grant out of the ceiling" {
	mkdir "$WORK/outside"
	ln -s "$WORK/outside" link
	refused dir --within locked --dir link
	refused fs.ro --within locked --ro link
}

@test "inside a jail, sbxrun applies a shorter time or output" {
	run -124 jail -- sbxrun --time 100ms --report inner.json -c 'sleep 20 & sleep 20'
	assert_report '.outcome == "exited"' '.leftovers_killed == 0'
	assert_equal "$(jq -r .limit inner.json)" time
	run -124 --separate-stderr in_box -- sbxrun --max-output 4 -- echo abcdefgh
	assert_equal "$output" abcd
	run -7 jail --allow-exec true -- sbxrun -c 'exit 7'
}

@test "inside a jail, any other change is refused and never ignored" {
	local flags
	for flags in 'limits.time --time 11m' 'fs.task --task read' 'limits.memory --memory 1G' \
		'box --box b' 'fs.task --profile readonly'; do
		# shellcheck disable=SC2086
		run -125 jail -- sbxrun ${flags#* } -- touch ran
		assert_contains "$output" "${flags%% *}"
	done
	[ ! -e ran ]
	run -0 jail --memory 1G -- sbxrun explain
	assert_contains "$output" "limits.memory    = 1G"
}
