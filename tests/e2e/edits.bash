# Seeded random edits to a folder, and a description of a tree to compare them by: `load edits`.
#
#   edits_populate SEED                  fills the current folder
#   jail ... -c "$(edits_script SEED 40)"  makes 40 edits in a jail
#   jail ... -c "$(edits_describer)"       prints what edits_describe would, as the jail sees it
#
# A top-level .git is left alone. Randomness never comes from a subshell, which bash would reseed.

# Sets $name.
edits_pick_name() {
	local -a names=(a b c d e main.c lib src 'two words' ' lead' 'trail ' -dash 'quo"te' "it's"
		'back\slash' $'tab\there' $'line\nbreak' $'esc\e[31m' 'café' $'latin\xe9' '*' .hidden
		.wh.a 'a => b' dev)
	name=${names[RANDOM % ${#names[@]}]}
}

# edits_pick TYPES: sets $path to something of those find(1) types. Fails if there is none.
edits_pick() {
	local -a found
	mapfile -d '' found < <(find . -mindepth 1 -path ./.git -prune -o -type "$1" -print0 |
		LC_ALL=C sort -z)
	((${#found[@]} > 0)) && path=${found[RANDOM % ${#found[@]}]}
}

# Sets $path to a name that is not taken.
edits_pick_new() {
	local name
	((RANDOM % 3)) && edits_pick d || path=.
	edits_pick_name
	path+=/$name
	while [[ -e $path || -L $path ]]; do path+=x; done
}

edits_content() {
	local -i count=$((RANDOM % 40 + 1))
	local byte
	case $((RANDOM % 9)) in
	0) ;;
	1) printf 'no line end %s' "$RANDOM" ;;
	2) printf 'dos %s\r\n' "$RANDOM" "$RANDOM" ;;
	3) printf '\e]0;%s\a\xc2\x9b2J \xe9\n' "$RANDOM" ;;
	4) printf '%s\n' 'diff --git a/x b/x' '-- a/x' '++ b/x' '@@ -1 +1 @@' "é $RANDOM " ;;
	5 | 6)
		printf '\0'
		for ((count *= 5; count > 0; count--)); do
			printf -v byte '\\x%02x' $((RANDOM % 256))
			printf %b "$byte"
		done
		;;
	*) while ((count-- > 0)); do echo "line $RANDOM"; done ;;
	esac
}

edits_link() {
	local -a targets=(a ../b /nowhere . 'two words' $'esc\e[0m')
	ln -s -- "${targets[RANDOM % ${#targets[@]}]}" "$1"
}

edits_folder() {
	local name
	edits_pick_name
	mkdir "$1" && edits_content >"$1/$name"
}

edits_add() {
	local path
	edits_pick_new
	case $((RANDOM % 6)) in
	0) edits_link "$path" ;;
	1 | 2) edits_folder "$path" ;;
	3)
		edits_content >"$path"
		chmod 755 "$path"
		;;
	*) edits_content >"$path" ;;
	esac
}

edits_one() {
	local path from
	local -a modes=(644 755 600 700 664 750)
	case $((RANDOM % 16)) in
	0) ! edits_pick f || edits_content >"$path" ;;
	1) ! edits_pick f || edits_content >>"$path" ;;
	2) ! edits_pick f || sed -i "1s/^/edited $RANDOM /" "$path" ;;
	3) ! edits_pick f || chmod "${modes[RANDOM % 6]}" "$path" ;;
	4) ! edits_pick d || chmod "7$((RANDOM % 2 * 5))0" "$path" ;;
	5) ! edits_pick f,l || rm "$path" ;;
	6) ! edits_pick d || rm -r "$path" ;;
	7) ! edits_pick f,l,d || { rm -r "$path"; edits_folder "$path"; } ;;
	8) ! edits_pick l,d || { rm -r "$path"; edits_content >"$path"; } ;;
	9) ! edits_pick f,l,d || { rm -r "$path"; edits_link "$path"; } ;;
	10)
		edits_pick f,l,d || return 0
		from=$path
		edits_pick_new
		[[ $path == "$from"/* ]] || mv -T "$from" "$path"
		;;
	11) ! edits_pick f || touch "$path" ;;
	*) edits_add ;;
	esac
}

# edits_populate SEED
edits_populate() {
	local -i left=30
	RANDOM=$1
	while ((left-- > 0)); do edits_add; done
}

# edits_script SEED COUNT
edits_script() {
	declare -f edits_pick_name edits_pick edits_pick_new edits_content edits_link edits_folder \
		edits_add edits_one
	echo "set -e; RANDOM=$(($1 + 1000)); for _ in {1..$2}; do edits_one; done"
}

# edits_describe [git]: a line for each path's type, mode and link, and one for each file's content.
# With `git`, only what git keeps: no folders, and of a mode only the owner's right to execute.
edits_describe() {
	local -a shown=(-printf '%p %y %m %l\0')
	[[ ${1-} != git ]] ||
		shown=(-type l -printf '%p link %l\0' -o -type f -perm -100 -printf '%p program\0')
	{
		find . -path ./.git -prune -o "${shown[@]}"
		find . -path ./.git -prune -o -type f -exec cksum -z {} +
	} | LC_ALL=C sort -z | LC_ALL=C sed -z -n 'l 0' | tr '\0' '\n'
}

# edits_describer [git]
edits_describer() {
	declare -f edits_describe
	echo "edits_describe ${1-}"
}
