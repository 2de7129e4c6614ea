#!/usr/bin/env bats
# More paths (ro, rw, device) and fewer (hide, protect).
# bats file_tags=guest-root

load helpers

setup() {
	common_setup
	use_probe
	DATA=$WORK/data
	mkdir -p "$DATA/inner" a/b
	echo text | tee "$DATA/file" "$DATA/inner/file" a/b/file >file
	# So that only the jail stands in the way, never a file's mode.
	chmod 666 "$DATA/file" "$DATA/inner/file" a/b/file
}

# bats test_tags=host-only
@test "a granted file brings none of its neighbours" {
	run -0 jail --rw "$DATA/file" -c './probe read "$1"/{,inner/}file; ./probe write "$1/file"' -- "$DATA"
	assert_lines "$output" text ENOENT ok
	assert_lines "$(<"$DATA/file")" text written
}

@test "a grant of the caller's private folder can be used" {
	chmod 600 "$DATA/inner/file"
	chmod 700 "$DATA/inner"
	run -0 jail --rw "$DATA" -- ./probe write "$DATA/inner/file"
	assert_equal "$output" ok
	run -0 jail --ro "$DATA/inner" -- ./probe read "$DATA/inner/file"
	assert_equal "$output" text
}

@test "a read-only grant of a public folder keeps root's secrets in it" {
	need_root
	chmod 600 "$DATA/file"
	run -0 jail --ro "$DATA" -- ./probe read "$DATA/file" "$DATA/inner/file"
	assert_lines "$output" EACCES text
}

@test "the deeper of ro and rw wins, in either order" {
	local files=("$DATA/file" "$DATA/inner/file")
	run -0 jail --rw "$DATA/inner" --ro "$DATA" -- ./probe write "${files[@]}"
	assert_lines "$output" EROFS ok
	run -0 jail --rw "$DATA" --ro "$DATA/inner" -- ./probe write "${files[@]}"
	assert_lines "$output" ok EROFS
	run -0 jail --task read --rw a/b -- ./probe write file a/b/file
	assert_lines "$output" EROFS ok
	run -0 jail --ro a -- ./probe write file a/b/file
	assert_lines "$output" ok EROFS
}

# bats test_tags=host-only
@test "a relative path starts at the task dir, and a leading ? allows it to be missing" {
	cd "$HOME"
	run -0 jail --dir "$TASK" --ro ../data --ro '?../absent' --hide file -- \
		./probe read file ../data/file
	assert_lines "$output" "" text
	refused absent --dir "$TASK" --ro ../absent
}

# bats test_tags=host-only
@test "a grant through a symlink that an earlier run planted is refused" {
	local flag
	jail -- ln -s "$DATA" cache
	for flag in --ro --rw; do
		refused symlink "$flag" cache
		refused symlink "$flag" "$TASK/cache/inner"
		refused symlink "$flag" '?cache'
	done
	jail -- ln -s /dev/null node
	refused symlink --device node
	jail --rw "$DATA" -- ln -s "$HOME" "$DATA/link"
	refused symlink --rw "$DATA" --ro "$DATA/link"
}

# bats test_tags=host-only
@test "a grant through a symlink that no jail could have made works" {
	ln -s data "$WORK/link"
	run -0 jail --ro "$WORK/link" -- ./probe read "$WORK/link/file"
	assert_equal "$output" text
}

# bats test_tags=host-only
@test "/, /proc, /dev and a writable /sys cannot be granted" {
	local path
	for path in / /proc /proc/sys /dev; do
		refused "$path" --ro "$path"
	done
	refused /sys --rw /sys
	run -0 jail --ro /sys/devices/system/cpu -- ./probe read /sys/devices/system/cpu/online
	assert_equal "$output" "$(</sys/devices/system/cpu/online)"
}

@test "a device node works only through --device" {
	need_root
	# A node of the test's own, with the numbers of /dev/null.
	mknod -m 666 "$DATA/node" c 1 3
	run -0 jail -- ./probe read "$DATA/node"
	assert_equal "$output" ENOENT
	run -0 jail --rw "$DATA" -- ./probe write "$DATA/node"
	assert_equal "$output" EACCES
	run -0 jail --device "$DATA/node" -- ./probe write "$DATA/node"
	assert_equal "$output" ok
}

@test "--device adds a node of the host's, and takes nothing else" {
	[ -c /dev/kmsg ] || skip "needs /dev/kmsg"
	run -1 jail -- test -e /dev/kmsg
	run -0 jail --device /dev/kmsg -- test -c /dev/kmsg
	refused device --device "$DATA/file"
}

@test "a hidden file or folder shows no content, and cannot be opened up or removed" {
	local try='./probe read file a/b/file; ls a/b; chmod 755 file a/b; ./probe read file; rm -r file a'
	run -1 --separate-stderr jail --hide file --hide a/b -c "$try"
	assert_lines "$output" "" ENOENT
	assert_contains "$stderr" "Read-only file system" "busy"
	assert_file file text
	assert_file a/b/file text

	run -0 jail -c "$try"
	assert_lines "$output" text text file text
}

@test "a protected file or folder can be read, and not changed, replaced or removed" {
	local try='./probe read file a/b/file; ./probe write file a/b/file a/b/new; : >new; mv new file'
	run -1 --separate-stderr jail --protect file --protect a/b -c "$try"
	assert_lines "$output" text text EROFS EROFS EROFS
	assert_contains "$stderr" "busy"
	assert_file file text

	run -0 jail -c "$try"
	assert_lines "$output" text text ok ok ok
}

@test "the folders above a hidden or protected path cannot be renamed, and stay writable" {
	local flag
	for flag in --hide --protect; do
		run -0 jail "$flag" a/b/file -c 'mv a/b a/c; mv a z; ./probe write a/new a/b/new'
		assert_contains "${lines[0]}" "Device or resource busy"
		assert_contains "${lines[1]}" "Device or resource busy"
		assert_equal "${lines[*]:2}" "ok ok"
	done
	run -0 jail -c 'mv a/b a/c && mv a z'
}

# bats test_tags=host-only
@test "hide and protect win over any grant" {
	run -0 jail --ro "$DATA" --hide "$DATA" --rw "$DATA/inner" -- ./probe read "$DATA/inner/file"
	assert_equal "$output" ENOENT
	run -0 jail --protect a --rw a/b --rw a -- ./probe write a/new a/b/file
	assert_lines "$output" EROFS EROFS
	run -0 jail --hide file --protect file --ro file -- ./probe read file
	assert_equal "$output" ""
	run -0 jail --rw "$DATA/inner" --rw a/b -- ./probe write "$DATA/inner/file" a/b/file
	assert_lines "$output" ok ok
}

# bats test_tags=host-only
@test "a path is hidden in every place where the jail sees it" {
	local script='./probe read file "$1/file"; ./probe write a/b/file "$1/a/b/file"'
	run -0 jail --mount-at /app --rw "$TASK" --hide file --protect a -c "$script" -- "$TASK"
	assert_lines "$output" "" "" EROFS EROFS
	run -0 jail --mount-at /app --rw "$TASK" -c "$script" -- "$TASK"
	assert_lines "$output" text text ok ok
}

# bats test_tags=host-only
@test "hiding a symlink does not leave its target readable" {
	ln -s a/b/file link
	run jail --hide link -- ./probe read link
	[ "$status" -eq 125 ] || assert_equal "$output" ""
	run -0 jail -- ./probe read link
	assert_equal "$output" text
}

# bats test_tags=host-only
@test "a program of the system's can be hidden" {
	run -126 jail --hide /usr/bin/tac -- /usr/bin/tac file
	assert_contains "$output" "Permission denied"
	run -0 jail -- /usr/bin/tac file
}

@test "replacing a hidden or protected file on the host stops the run" {
	local flag
	for flag in --hide --protect; do
		rm -f ready
		start_jail "$flag" a/b/file -c "$PAUSE"
		wait_for_file ready
		echo newer >a/b/next
		mv a/b/next a/b/file
		finish 125
		assert_contains "$(<"$WORK/stderr")" "sbxrun: " a/b/file
		assert_report '.outcome == "failed"'
	done
}

# bats test_tags=host-only
@test "editing a protected file in place, or replacing another, does not stop the run" {
	start_jail --protect a/b/file -c "$PAUSE; cat a/b/file file"
	wait_for_file ready
	echo edited >a/b/file
	echo replaced >next
	mv next file
	: >go
	finish 0
	assert_lines "$(<"$WORK/stdout")" edited replaced
}

# bats test_tags=host-only
@test "the profile in use, and what it extends, cannot be changed from the jail" {
	printf '[limits]\ntime = 1m\n' >a/base.ini
	printf '[profile]\nextends = %s\n' "$TASK/a/base.ini" >job.ini
	run -0 jail --profile ./job.ini -- ./probe write job.ini a/base.ini a/other
	assert_lines "$output" EROFS EROFS ok
	run -0 jail -- ./probe write job.ini a/base.ini
	assert_lines "$output" ok ok
}

# bats test_tags=host-only
@test "the user's profile folder is not writable inside a writable grant" {
	mkdir -p "$HOME/.config/sbxrun/profiles"
	run -0 jail --rw "$HOME/.config" -c './probe write ~/.config/{sbxrun/profiles/locked.ini,other}'
	assert_lines "$output" EROFS ok
}

# bats test_tags=host-only
@test "a profile folder that does not exist yet cannot be planted through a writable grant" {
	mkdir "$HOME/.config"
	refused "$HOME/.config/sbxrun/profiles" --rw "$HOME/.config"
	run -0 jail --ro "$HOME/.config" -- true
}
