#!/usr/bin/env bats
# Patterns in fs.hide and fs.protect, and what a hidden path looks like.
# bats file_tags=host-only

load helpers

setup() {
	common_setup
	mkdir -p app/deep secrets
	echo canary | tee .env app/deep/.env.local key.pem app/inner.pem secrets/token >/dev/null
	echo text >app/file
	ALL=(--hide '**/.env*' --hide '*.pem' --hide 'secrets/**')
}

# What a job can still read of the canaries.
SEEN='grep -Rls canary . --exclude-dir=.git | sort | xargs'

commit_all() {
	printf '[user]\nname = Test User\nemail = test@example.org\n' >"$HOME/.gitconfig"
	git init -q -b main
	git add .
	git commit -qm first
}

@test "patterns hide what they match, in every mode, and may match nothing" {
	local mode
	for mode in '--task write' '--task read' '--task temp' '--mount-at /work' \
		'--box b --task review' '--set flow.mode=required'; do
		# shellcheck disable=SC2086
		run -0 jail $mode "${ALL[@]}" --hide '?*.none' --hide 'none/*' -- grep -Rl canary .
		assert_equal "$output" ./app/inner.pem
	done
	run -0 jail -c "$SEEN"
	assert_equal "$output" './.env ./app/deep/.env.local ./app/inner.pem ./key.pem ./secrets/token'
	run -0 jail "${ALL[@]}" -- sbxrun explain
	assert_contains "$output" '**/.env*'
}

@test "a pattern protects its matches, and a folder with what is made in it" {
	use_probe
	run -0 jail --protect '*/*.p[a-f]?' --protect 'secrets/**' -- \
		./probe write app/inner.pem secrets/new key.pem app/file
	assert_lines "$output" EROFS EROFS ok ok
}

@test "a name with wildcards in it is still a path, and does not end the pattern" {
	mkdir '[id]'
	echo canary | tee '[id]/.env' '[id]/i' '*.pem' 'a[1,*' >/dev/null
	run -0 jail --hide '[id]/.env' --hide '*.pem' --hide 'a[1,*' -- cat '[id]/.env' ./*.pem 'a[1,*'
	assert_equal "$output" ""
	run -0 jail --dir '[id]' --hide '.e*' -- cat .env i
	assert_equal "$output" canary
	refused "correct the path" --dir '[id]' --hide "$TASK/[id]/missing"
}

@test "a pattern that cannot mean what it seems to is refused" {
	refused "braces do not expand" --hide '*.{pem,key}'
	refused "cannot follow a wildcard" --hide '*/../key.pem'
	refused "variables do not expand" --hide '$HOME/*.pem'
	refused "several patterns" --hide '*.pem,*.key'
	refused "several patterns" --hide '.env* *.pem'
	refused "only between slashes" --hide '**.pem'
	refused "write the host's, $TASK/*.pem" --mount-at /moved --hide '/moved/*.pem'
	refused "cannot make an exception" --hide '!*.pem'
}

@test "a symlink is followed only inside the tree" {
	mkdir "$WORK/outside"
	echo public >"$WORK/outside/a.pem"
	ln -s "$WORK/outside" out
	ln -s "$WORK/outside/a.pem" link.pem
	ln -s secrets/token inside.pem
	ln -s . self.pem
	run -0 jail --ro "$WORK/outside" --hide '**/*.pem' --hide '*/a.pem' -c \
		'cat out/a.pem link.pem inside.pem secrets/token; ! rm inside.pem 2>/dev/null'
	assert_equal "$output" public
	refused "start the pattern with $WORK/outside" --ro "$WORK/outside" --hide 'out/*.pem'
	jail --hide 'out/*.pem' -- true
}

@test "the walk enters only the folders that a pattern can reach" {
	command -v strace >/dev/null || skip "needs strace"
	mkdir -p app/deep/deeper
	strace -o "$WORK/trace" -e trace=%file "$SBXRUN" --hide '*/*.pem' -- true
	assert_lacks "$(<"$WORK/trace")" app/deep
	strace -o "$WORK/trace" -e trace=%file "$SBXRUN" --hide '**/*.pem' -- true
	assert_contains "$(<"$WORK/trace")" app/deep/deeper
}

@test "the number of matches is bounded" {
	touch app/{1..1000}.key
	jail --hide 'app/*.key' -- true
	touch app/more.key
	refused "more than 1000 paths" --hide 'app/*.key'
}

@test "a job unhides nothing for the next run by renaming or closing a folder" {
	local mode
	run -0 jail --hide 'app/*/.env*' -c 'mv app/deep deep; mv app other; true'
	assert_contains "${lines[0]}" busy
	assert_contains "${lines[1]}" busy
	for mode in 000 100 400; do
		chmod "$mode" app/deep
		run jail --hide '**/.env*' -c 'chmod 755 app/deep; cat app/deep/.env.local app/file'
		assert_lacks "$output" canary
		assert_contains "$output" text
		chmod 755 app/deep
	done
	jail -- mv app other
}

@test "the ratchet keeps a pattern, or something that covers it" {
	local -r within=(--hide '*.pem' --hide 'secrets/*' --within locked)
	refused "*.pem (--hide) would no longer be hidden" "${within[@]}" \
		--set 'fs.hide=none,key.pem,secrets'
	refused "is out of reach" "${within[@]}" --ro key.pem
	jail "${within[@]}" --set 'fs.hide=none,**/*.pem,secrets' -- true
	jail --hide key.pem --within locked --set 'fs.hide=none,*.pem' -- true
	ln -s ../app/file secrets/link
	refused "would no longer be hidden" "${within[@]}" --set 'fs.hide=none,*.pem,secrets'

	# "*" enters .git, and "**" does not.
	local -r deeper=(--hide '*/token' --within locked --set 'fs.hide=none,**/token')
	jail "${deeper[@]}" -- true
	git init -q
	echo canary >.git/token
	refused "would no longer be hidden" "${deeper[@]}"

	run -0 jail --hide 'app/**/.env*' --within locked --dir app/deep -- cat .env.local
	assert_equal "$output" ""
}

@test "a box hides a match that the host has made since, and restarts for nothing else" {
	local mode
	for mode in write review; do
		jail --box "$mode" --task "$mode" "${ALL[@]}" -- touch /tmp/kept
		mkdir -p "app/$mode/new"
		jail --box "$mode" -- test -e /tmp/kept
		echo canary >"app/$mode/new/.env"
		run -0 jail --box "$mode" -c "$SEEN"
		assert_equal "$output" ./app/inner.pem
	done
}

@test "an idle box stops for a new match" {
	in_box "${ALL[@]}" --audit "$WORK/log" -- true
	echo canary >app/.env
	wait_until grep -q 'has to guard has appeared' "$WORK/log"
}

@test "a hidden file reads as empty and a hidden folder lists as empty, but neither takes a write" {
	run -0 jail --hide .env --hide secrets -c '[ -f .env ]; . ./.env; cat .env; ls -A secrets; echo ran'
	assert_equal "$output" ran
	run -1 jail --hide .env --hide secrets -c 'echo >.env || chmod 666 .env || touch secrets/new'
	assert_file .env canary
	run -1 jail -- cat /proc/kallsyms
}

@test "the file tools say that a path is hidden" {
	local path
	for path in .env secrets secrets/token; do
		run -1 "$SBXRUN" view "${ALL[@]}" "$path"
		assert_contains "$output" "is hidden"
	done
	: >empty
	chmod 444 empty
	"$SBXRUN" view "${ALL[@]}" --protect empty empty
}

@test "git takes no hidden tracked file for an emptied one, also in a box that hides it later" {
	commit_all
	run -0 jail "${ALL[@]}" -- git status --short
	assert_equal "$output" ""
	in_box -c 'echo own >app/.env; git add app/.env; git commit -qm own'
	run -0 in_box "${ALL[@]}" -c 'echo more >>app/file; git add -A; git commit -qm second
		git show --format= --name-status; git status --short'
	assert_equal "$output" $'M\tapp/file'
}

@test "marking a box's index runs nothing that the job has put in its git dir" {
	commit_all
	# shellcheck disable=SC2016
	in_box -c 'git update-index --split-index
		git config core.fsmonitor "echo >\"\${GIT_DIR:-.git}/ran\"; false"'
	run -0 in_box "${ALL[@]}" -c 'test -e .git/ran || echo quiet
		git status --short; test -e .git/ran'
	assert_equal "$output" quiet
}

@test "marking a box's index works on a sparse one, and drops no folder" {
	commit_all
	in_box -c 'git sparse-checkout set --sparse-index app'
	run -0 in_box --hide key.pem -c 'git status --short; git ls-files secrets'
	assert_equal "$output" secrets/token
}

@test "box commit undoes what a job's git has recorded of the stand-ins" {
	echo ignored >.gitignore
	echo canary >ignored
	commit_all
	in_box "${ALL[@]}" --hide ignored -c 'git read-tree HEAD; echo more >>app/file
		git add -A; git add -f ignored; git commit -qm careless'
	run -0 "$SBXRUN" box commit b
	assert_equal "$(git diff --name-status main sbx/b)" $'M\tapp/file'
}
