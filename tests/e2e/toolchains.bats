#!/usr/bin/env bats
# The same program runs in a jail as outside: fs.toolchains, make's variables, and sbxrun itself.
# bats file_tags=host-only

load helpers

# program PATH SCRIPT
program() {
	mkdir -p "${1%/*}"
	printf '#!/bin/sh\n%s\n' "$2" >"$1"
	chmod +x "$1"
}

setup() {
	common_setup
	PREFIX=$HOME/envs/work
	program "$PREFIX/bin/python3" "cat '$PREFIX/lib/python/name'"
	mkdir -p "$PREFIX"/{lib/python,conda-meta}
	echo mine >"$PREFIX/lib/python/name"
	chmod -R a+rX "$HOME"
}

@test "dev and ci run the first program on the caller's PATH, with its prefix read-only" {
	PATH=$PREFIX/bin:$PATH
	for profile in dev ci; do
		run -0 jail --profile "$profile" -- python3 -V
		assert_equal "$output" mine
		assert_report '.note == null'
	done
	run -0 in_box --profile dev -c 'python3 -V'
	assert_equal "$output" mine
	run -1 jail --profile dev -- touch "$PREFIX/lib/new"
	assert_contains "$output" "Read-only file system"
}

@test "where locked runs another program, one line says so, and following it works" {
	run -0 jail -- python3 -V
	assert_lacks "$output" "in your shell"
	PATH=$PREFIX/bin:$PATH
	run -0 --separate-stderr jail -- python3 -V
	assert_contains "$output" "Python 3"
	assert_equal "${#stderr_lines[@]}" 1
	assert_contains "$stderr" "python3 is /usr/" "but $PREFIX/bin/python3 in your shell" "--set fs.toolchains=path"
	assert_report '.note | test("in your shell")' '.message == null'
	run -0 jail -c 'cd . && A=1 python3 -V'
	assert_contains "$output" "in your shell"
	run -0 jail --quiet -- python3 -V
	assert_lacks "$output" "in your shell"
	run -0 jail -- ls
	assert_equal "$output" ""
	run -0 jail --set fs.toolchains=path -- python3 -V
	assert_equal "$output" mine
}

@test "a box says so when the caller's PATH has changed since it started" {
	in_box --profile dev -- true
	PATH=$PREFIX/bin:$PATH
	run -0 in_box -- python3 -V
	assert_contains "$output" "Python 3" "but $PREFIX/bin/python3 in your shell"
}

@test "a symlink on the PATH brings its program's own prefix along" {
	mkdir -p "$HOME/bin"
	ln -s "$PREFIX/bin/python3" "$HOME/bin/python3"
	PATH=$HOME/bin:$PATH
	run -0 jail --profile dev -- python3 -V
	assert_equal "$output" mine
}

@test "a virtual environment in the task dir brings its Python along" {
	mkdir -p .venv/bin
	ln -s "$PREFIX/bin/python3" .venv/bin/python3
	PATH=$TASK/.venv/bin:$PATH
	run -0 jail --profile dev -- python3 -V
	assert_equal "$output" mine
}

@test "no entry of the PATH shows the home folder, a store of tokens or another project" {
	local file secrets=(.netrc lib/notes share/notes .cargo/credentials.toml .local/share/keyrings/login
		.ssh/id .config/gh/hosts.yml maven/conf/settings.xml envs/work/etc/token ../beside/notes)
	for file in "${secrets[@]}"; do
		mkdir -p "$(dirname "$HOME/$file")"
		echo canary >"$HOME/$file"
	done
	for file in bin/a .cargo/bin/b .local/bin/c maven/bin/d; do program "$HOME/$file" 'echo ran'; done
	# What a jail in another project could have planted.
	mkdir -p "$HOME"/{one,two/bin,maven/boot}
	ln -s ../.ssh "$HOME/one/bin"
	ln -s ../.ssh "$HOME/two/lib"
	ln -s ../../.ssh/id "$HOME/two/bin/id-file"
	program "$HOME/private/bin/deploy" 'echo canary'
	ln -s ../../private/bin/deploy "$HOME/two/bin/python3"
	ln -s "$HOME/.config/gh" bin
	mv "$HOME/.local" "$WORK/local"
	ln -s ../local "$HOME/.local"
	chmod -R a+rX "$HOME" "$WORK/beside"
	PATH=$PATH:$HOME:$WORK:/:/tmp:$HOME/.local/share:$HOME/.cargo:$HOME/.config:$TASK/bin:$PREFIX/bin
	PATH+=$(printf ":$HOME/%s/bin" . .cargo .local maven one two)
	run -0 jail --profile dev -c 'a; b; c; d; cd; cat "$@" one/bin/id two/lib/id two/bin/id-file private/bin/deploy || :' \
		-- "${secrets[@]}"
	assert_equal "${lines[*]:0:4}" "ran ran ran ran"
	assert_lacks "$output" canary
}

@test "hide wins over a toolchain, and the key is a right" {
	PATH=$PREFIX/bin:$PATH
	run -1 jail --profile dev --hide "$PREFIX/lib/python" -- python3
	refused "cannot widen fs.toolchains" --within locked --set fs.toolchains=path
	jail --within dev --set fs.toolchains=system -- true
}

write_makefiles() {
	mkdir sub
	printf 'all:\n\t@$(MAKE) --no-print-directory -C sub\n\t@echo "outer $$CC $$OTHER"\n' >Makefile
	printf 'CC = gcc\nall:\n\t@echo "inner $(CC) $(OTHER) $(MAKELEVEL)"; touch made\n' >sub/Makefile
	PATH=${SBXRUN%/*}:$PATH
}

@test "make -n stays a dry run through a jail, under any profile" {
	write_makefiles
	make -n SHELL=sbxrun
	make -n SHELL=sbxrun .SHELLFLAGS='--profile ci -c'
	make -n SHELL=sbxrun .SHELLFLAGS='--box b -c'
	MAKEFLAGS=-n jail -- make
	[ ! -e sub/made ]
	make SHELL=sbxrun .SHELLFLAGS='--box b -c'
	[ -e sub/made ]
}

@test "under ci, make's variables arrive as without the jail; under locked they stay out" {
	write_makefiles
	local -r bare=$(make -j2 CC=clang 'OTHER=two words' 2>&1)
	assert_lines "$bare" "inner clang two words 1" "outer clang two words"
	run -0 make -j2 CC=clang 'OTHER=two words' SHELL="$SBXRUN" .SHELLFLAGS="--profile ci --report $REPORT -c"
	assert_equal "$output" "$bare"
	run -0 make OTHER=canary SHELL=sbxrun
	assert_lacks "$output" canary
}

@test "a route's key on make's command line stays outside" {
	printf '%s\n' '[profile]' extends=ci '[ai.m]' api=openai url=https://a.test key-env=KEY >"$WORK/p.ini"
	printf 'all:\n\t@env\n' >Makefile
	run -0 make SHELL="$SBXRUN" .SHELLFLAGS="--profile $WORK/p.ini -c" KEY=canary-key OTHER=passed
	assert_contains "$output" OTHER=passed
	assert_lacks "$output" canary
}

@test "the sbxrun that a jail finds is the one that runs it" {
	program "$HOME/old/bin/sbxrun" 'echo installed'
	PATH=$HOME/old/bin:$PATH
	assert_equal "$(sbxrun --version)" installed
	run -0 jail --profile dev -- sbxrun --version
	assert_equal "$output" "$("$SBXRUN" --version)"
}

@test "a virtual environment counts as another program, though its python is the system's" {
	/usr/bin/python3 -m venv --without-pip "$HOME/venv"
	PATH=$HOME/venv/bin:$PATH
	run -0 jail -- python3 -V
	assert_contains "$output" "but $HOME/venv/bin/python3 in your shell"
	run -0 jail --profile dev -- python3 -c 'import sys; print(sys.prefix)'
	assert_equal "$output" "$HOME/venv"
}
