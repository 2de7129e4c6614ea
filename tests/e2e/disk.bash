# A small file system that a test can fill: `load disk`.

# on_small_disk FOLDER FUNCTION: runs the function with 8 MiB of memory mounted on the folder, in a
# mount namespace of its own. The caller keeps its ids, and an ordinary one gains no capability.
on_small_disk() {
	local -a apart=(unshare --mount) plain=()
	if ! is_root; then
		apart=(unshare --user --map-current-user --keep-caps --mount)
		plain=(setpriv --inh-caps=-all --ambient-caps=-all)
	fi
	mkdir -p "$1"
	declare -f "$2" fill_disk fail assert_equal assert_contains assert_file >"$WORK/on-disk"
	echo "trap '\"\$SBXRUN\" box stop b >/dev/null 2>&1 || true' EXIT; $2" >>"$WORK/on-disk"
	export WORK
	"${apart[@]}" bash -ec 'mount -t tmpfs -o size=8m,mode=700 none "$1"; exec "${@:2}"' \
		- "$1" "${plain[@]}" bash -e "$WORK/on-disk"
}

# fill_disk FILE: makes a file of all the room that is left.
fill_disk() {
	if head -c 16M /dev/zero >>"$1" 2>/dev/null; then
		fail "$1 is not on the small disk"
	fi
}

# Before Linux 6.6, memory has no user attributes, and so cannot hold a box's changes.
need_layers_in_memory() {
	printf '6.6\n%s\n' "$(uname -r)" | sort -VC || skip "needs Linux 6.6"
}
