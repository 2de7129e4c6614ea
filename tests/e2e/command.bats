#!/usr/bin/env bats
# How the command line becomes a command, and what its exit status says.
# bats file_tags=host-only

load helpers

@test "arguments reach the program byte for byte" {
	run -0 jail -- printf '<%s>' 'two words' '' '$PWD' '*' $'a\nb' $'\xff' --time
	assert_equal "$output" $'<two words><><$PWD><*><a\nb><\xff><--time>'
	run -0 jail --no-shell -- printf '<%s>' 'two words' '' '$PWD' '*'
	assert_equal "$output" '<two words><><$PWD><*>'
}

@test "a script's arguments start at \$1" {
	run -0 jail -c 'printf "<%s>" "$#" "$@"' -- 'two words' ''
	assert_equal "$output" '<2><two words><>'
}

@test "a lone word that names no program is a script, unless there is no shell" {
	run -0 jail -- 'echo one | tr a-z A-Z'
	assert_equal "$output" ONE
	run -127 jail --no-shell -- 'echo one | tr a-z A-Z'
	assert_lacks "$output" ONE
}

@test "a lone word that names a program is that program, whatever it holds" {
	printf '#!/bin/sh\necho program\n' >'a b;c'
	chmod +x 'a b;c'
	run -0 jail -- './a b;c'
	assert_equal "$output" program
}

@test "bash reads no start-up file" {
	echo 'echo start-up file' | tee "$HOME/.bashrc" "$HOME/.profile" >rc
	BASH_ENV=$TASK/rc run -0 jail --ro "$HOME/.bashrc" --ro "$HOME/.profile" -c 'echo body'
	assert_equal "$output" body
	BASH_ENV=$TASK/rc run -0 jail --env BASH_ENV -c 'echo body'
	assert_lines "$output" 'start-up file' body
}

@test "a file that is not executable gives 126, and one that is missing 127" {
	printf '#!/bin/sh\necho ran\n' >script
	run -126 jail -- ./script argument
	assert_contains "$output" /script "Permission denied"
	run -126 jail --no-shell -- ./script
	assert_contains "$output" /script "Permission denied"
	run -127 jail -- no-such-program argument
	assert_contains "$output" no-such-program
	run -127 jail --no-shell -- no-such-program
	assert_contains "$output" no-such-program

	chmod +x script
	run -0 jail --no-shell -- ./script
	assert_equal "$output" ran
}

@test "a program that is only in ~/.local/bin gives 127 and the flag that grants it" {
	mkdir -p "$HOME/.local/bin"
	printf '#!/bin/sh\necho tool ran\n' >"$HOME/.local/bin/my-tool"
	chmod +x "$HOME/.local/bin/my-tool"
	PATH=$HOME/.local/bin:$PATH

	run -127 jail -- my-tool
	assert_contains "$output" "--ro" ".local/bin"
	run -127 jail --no-shell -- my-tool argument
	assert_contains "$output" "--ro" ".local/bin"
	run -127 jail --quiet -- my-tool
	assert_lacks "$output" "--ro"

	run -0 jail --ro "$HOME/.local/bin" -- my-tool
	assert_equal "$output" "tool ran"
}

@test "with no command and no terminal, sbxrun refuses" {
	run -125 jail
	assert_contains "$output" "sbxrun: " command
}

@test "the command keeps the caller's umask" {
	umask 027
	run -0 jail -c umask
	assert_equal "$output" 0027
}
