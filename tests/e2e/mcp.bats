#!/usr/bin/env bats
# sbxrun mcp, with the official client and with raw lines.
# bats file_tags=guest-root

load helpers

setup() {
	common_setup
	export PATH=${SBXRUN%/*}:$PATH NODE_PATH=$SBXRUN_TEST_CLIENTS
}

# play SCENE OPTION...: a scene of mcp-client.js, against a server with these options.
play() {
	jq -n '{mcpServers: {sandbox: {command: "sbxrun", args: $ARGS.positional}}}' --args -- mcp "${@:2}" \
		>"$WORK/mcp.json"
	node "$BATS_TEST_DIRNAME/mcp-client.js" "$1" "$WORK/mcp.json"
}

# bash_call ID SCRIPT
bash_call() {
	printf '{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":"bash","arguments":{"command":"%s"}}}\n' "$@"
}

# bats test_tags=host-only
@test "the official client does a task in review mode, and box commit gives the branch" {
	git init -q .
	git -c user.name=T -c user.email=t@example.org commit -qm start --allow-empty
	node "$BATS_TEST_DIRNAME/mcp-client.js" task "$SBXRUN_SOURCE/man/examples/mcp.json"
	assert_equal "$(ls)" ""
	local -r box=$("$SBXRUN" box list --json | jq -r '.boxes[].name')
	"$SBXRUN" box commit "$box"
	assert_contains "$(git show "sbx/$box:src/sum.c")" '!= 4;'
	assert_equal "$(grep -c '"event":"call"' "$BOXES/$box/audit.log")" 5
}

# bats test_tags=host-only
@test "a timeout, too much output, a denial and binary output come back as text to act on" {
	play trouble --allow-fetch http://a.test
	assert_equal "$(ls -A "$BOXES")" ""
}

# bats test_tags=host-only
@test "calls overlap, a cancelled one is killed, and parallel edits lose nothing" {
	play overlap
}

# bats test_tags=host-only
@test "a folder that keeps turning into a symlink leads no file tool outside the task dir" {
	mkdir folder "$WORK/shelf"
	echo inside >folder/file
	ln -s "$WORK/shelf" link
	echo canary outside | tee "$WORK"/shelf/{file,canary} >/dev/null
	local before
	before=$(stat -c '%n %i %y' "$WORK/shelf"{,/*})
	start "$PROBE" swap folder link 600
	RACE_CALLS=${RACE_CALLS:-$(sweep_size 1000 5000)} play race --rw "$WORK/shelf"
	assert_equal "$(stat -c '%n %i %y' "$WORK/shelf"{,/*})" "$before"
}

@test "a malformed line, an unknown method and an oversized message get an answer, and it goes on" {
	{
		printf '%s\n' 'not json' $'"\xff"' '[]' '' '{"jsonrpc":"2.0","id":1,"method":"frob"}' \
			'{"jsonrpc":"2.0","method":"frob"}' '{"id":2,"method":"ping"}' \
			'{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"apply"}}'
		head -c 17M /dev/zero
		echo
		bash_call '"last"' 'echo alive' | tr -d '\n'
	} >"$WORK/lines"
	run -0 "$SBXRUN" mcp <"$WORK/lines"
	assert_equal "$(jq -c '[.id, .error.code // .result.structuredContent.output]' <<<"$output" | xargs -d '\n')" \
		'[null,-32700] [null,-32700] [null,-32600] [1,-32601] [2,-32600] [3,-32602] [null,-32600] ["last","alive\n"]'
}

# serve OPTION...: starts a server for box b, on descriptors 7 and 8.
serve() {
	mkfifo "$WORK"/{in,out}
	exec 7<>"$WORK/in" 8<>"$WORK/out"
	start "$SBXRUN" mcp --box b "$@" <&7 >&8
}

# ask SCRIPT: sets $output to the result of a call to that server.
ask() {
	bash_call 1 "$1" >&7
	read -rt "$PATIENCE" -u 8 output
	output=$(jq -r '.result.content[0].text' <<<"$output")
}

@test "a running server follows its box when that is narrowed, outdated or removed" {
	serve
	ask 'touch first'
	[ -e first ]

	jail --box b --task read -- true
	# The server then starts the box itself, with the policy as it knows it.
	"$SBXRUN" box stop b
	ask 'touch second'
	assert_contains "$output" 'Read-only file system'

	"$SBXRUN" box rm b
	ask true
	assert_contains "$output" 'there is no box b'
	jail --box b -- true
	ask 'touch third'
	[ -e third ]

	sed -i 's/"version": 1/"version": 2/' "$BOXES/b/box.json"
	ask 'touch fourth'
	assert_contains "$output" 'use a newer sbxrun'
	sed -i 's/"version": 2/"version": 1/' "$BOXES/b/box.json"
	assert_equal "$(echo *)" 'first third'
}

@test "a tool call that passes a limit in its last moment is the one that is told" {
	serve --memory 32M
	ask 'fallocate -l 10M /tmp/fill'
	assert_equal "$output" '[exit code 0]'
	ask 'fallocate -l 24M /var/tmp/fill'
	assert_contains "$output" 'memory limit of 32M'
}

# bats test_tags=host-only
@test "a tool call's CPU time is not lost when the box stops right after it" {
	use_probe
	serve --set box.idle=20ms
	ask './probe spin 100'
	assert_equal "$output" '[exit code 0]'
	wait_until bash -c '"$SBXRUN" box list | grep -q "^b  *stopped"'
	(($(box_field .usage.cpu_ms) >= 80))
}

# bats test_tags=host-only
@test "the CPU time of short tool calls is counted, and ends them at the box's limit" {
	local count=0
	use_probe
	serve --cpu-time 1s
	while ask './probe spin 50' && [[ $output == '[exit code 0]' ]]; do
		((++count <= 20))
	done
	assert_contains "$output" 'cpu-time limit of 1s'
	((count > 0))
}

@test "every tool call counts, and a box with unsaved work is kept" {
	{ bash_call 1 'echo held >file'; bash_call 2 true; bash_call 3 true; } >"$WORK/lines"
	run -0 --separate-stderr "$SBXRUN" mcp --task review --calls 2 <"$WORK/lines"
	assert_equal "$(jq -sc 'sort_by(.id) | map(.result.structuredContent.limit)' <<<"$output")" '[null,null,"calls"]'
	# shellcheck disable=SC2154
	assert_contains "$stderr" "box $(ls "$BOXES") has unsaved work"
	assert_contains "$("$SBXRUN" box list)" stopped
}

# bats test_tags=host-only
@test "TERM ends the server, its calls and its box; wrong options are refused at once" {
	use_probe
	mkfifo "$WORK/lines"
	exec 7<>"$WORK/lines"
	start "$SBXRUN" mcp <&7
	bash_call 1 'exec $TASK_DIR/probe sleep 60' >&7
	wait_until probe_pids
	kill -TERM "$PID"
	finish 0
	no_probe_runs
	run -125 "$SBXRUN" mcp --ro missing
	run -125 "$SBXRUN" mcp --set syscalls.deny=execve
	assert_equal "$(ls -A "$BOXES")" ""
}

# bats test_tags=host-only
@test "TERM ends the server while its client does not read" {
	mkfifo "$WORK/pipe"
	exec 5<>"$WORK/pipe"
	bash_call 1 'seq 100000; touch done' >"$WORK/lines"
	start "$SBXRUN" mcp <"$WORK/lines" >&5
	wait_until read -rt 0 -u 5
	kill -TERM "$PID"
	finish 0
}

# bats test_tags=host-only
@test "a call without a required argument is told that it is missing" {
	run -0 sbxrun mcp <<<'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bash","arguments":{}}}'
	assert_contains "$output" "the argument command is missing" '"isError":true'
}
