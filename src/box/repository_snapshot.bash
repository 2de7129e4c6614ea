# shellcheck shell=bash
# Runs in a box's jail: makes a commit of the work tree and prints "COMMIT IGNORED OTHERS", then a
# pack of what the host lacks. The two numbers count the changed paths that were left out.
#
# It works in a git dir of its own, with plumbing that never enters a submodule, so no hook, filter
# or setting of the box's is read. It needs no program but git, since exec.allow binds it too.
# Only the changed paths pass through an index, so its time does not grow with the work tree.
set -euo pipefail
shopt -s inherit_errexit
shopt -u patsub_replacement 2>/dev/null || true

readonly work_tree=$1 common_dir=$2 git_dir=$3
# A folder with the files "config", "known" (the host's tips), "changed" and "guarded" (paths).
readonly input=$4
# none: record no files. listed: those that may have changed. all: search the work tree too.
readonly scope=$5
readonly format=$6 message=$7
# Commits, each empty if there is none: HEAD, HEAD when the box began, and the last one saved.
readonly head=$8 first=$9 last=${10} parent=${11}

# Keys are paths with a slash in front, which keeps bash from giving any of them a meaning.
declare -A guarded=() candidates=() in_head=() tracked=() folders=([/]=plain)
declare -a removed=() seeds=() kept=() fresh=()
declare -i ignored=0 others=0

print_all() {
	(($# == 0)) || printf '%s\0' "$@"
}

copy_text() {
	[[ ! -f $1 ]] || printf '%s\n' "$(<"$1")" >"$2"
}

make_git_dir() {
	unset "${!GIT_@}" CDPATH
	export PATH=/usr/local/bin:/usr/bin:/bin:$PATH LC_ALL=C HOME=/nonexistent XDG_CONFIG_HOME=
	export GIT_FLUSH=0 GIT_NO_REPLACE_OBJECTS=1 GIT_OPTIONAL_LOCKS=0
	scratch=$input/git
	[[ -w $input ]] || scratch=/tmp/sbxrun-commit-$$-$RANDOM
	cd /
	git init -q --bare --template= --object-format="$format" "$scratch"
	printf '%s\n' "$(<"$input/config")" >>"$scratch/config"
	printf '%s\n' "$common_dir/objects" >"$scratch/objects/info/alternates"
	copy_text "$common_dir/shallow" "$scratch/shallow"
	copy_text "$common_dir/info/exclude" "$scratch/exclude"
	copy_text "$common_dir/info/attributes" "$scratch/attributes"
	export GIT_DIR=$scratch GIT_WORK_TREE=$work_tree
	cd "$work_tree"
}

# Runs git on the box's index, and still with nothing else of the box's git dir.
git_on_index() {
	GIT_DIR=$git_dir GIT_COMMON_DIR=$scratch git -c core.excludesFile="$scratch/exclude" \
		-c core.attributesFile="$scratch/attributes" "$@"
}

# edit_head COMMAND...: prints HEAD's tree after the fast-import changes that COMMAND prints.
edit_head() {
	{
		printf '%s\n' 'commit refs/scratch' 'mark :1' 'committer x <x> 0 +0000' 'data 0' \
			${head:+"from $head"}
		"$@"
		printf '\nget-mark :1\n'
	} >"$scratch/edits"
	local commit
	commit=$(git fast-import --quiet --force <"$scratch/edits")
	git rev-parse "$commit^{tree}"
}

print_edit() {
	local path=${2//\\/\\\\}
	path=${path//\"/\\\"}
	printf '%s "%s"\n' "$1" "${path//$'\n'/\\n}"
}

print_removals() {
	local key
	for key; do
		print_edit D "${key#/}"
	done
}

list_candidates() {
	local other line
	if [[ $scope == all ]]; then
		# It complains of each file in a hidden folder.
		git_on_index ls-files -z --modified --others --exclude-standard 2>"$scratch/noise" ||
			{ printf '%s\n' "$(<"$scratch/noise")" >&2 && return 1; }
	fi
	for other in $first $last; do
		if [[ $scope == listed ]] && git cat-file -e "$other"; then
			git diff-tree -r -z --name-only "$head_tree" "$other"
		fi
	done
	{ git config -z --blob "$head_tree:.gitmodules" --get-regexp '\.path$' 2>/dev/null || true; } |
		while IFS= read -rd '' line; do
			[[ /${line#*$'\n'}/ == *//* ]] || print_all "${line#*$'\n'}"
		done
}

# Fills `candidates`, and for each of them `in_head` and `tracked` (its entry in the box's index).
find_candidates() {
	local path mode id status stripped
	list_candidates >"$scratch/list"
	while IFS= read -rd '' path; do
		candidates[/${path%/}]=found
	done <"$scratch/list"
	while IFS= read -rd '' path; do
		candidates[/$path]=changed
	done <"$input/changed"

	git_on_index diff-index --cached -z --raw --ignore-submodules=none "$head_tree" >"$scratch/list"
	while read -rd '' _ mode _ id status && IFS= read -rd '' path; do
		candidates[/$path]=${candidates[/$path]-found}
		case $status in
		D) tracked[/$path]= ;;
		U) tracked[/$path]="100644 ${id//?/1}" ;;
		*) tracked[/$path]="$mode $id" ;;
		esac
	done <"$scratch/list"

	# What removing them takes away from HEAD is what HEAD has of them.
	stripped=$(edit_head print_removals "${!candidates[@]}")
	git diff-tree -r -z --raw --ignore-submodules=none "$stripped" "$head_tree" >"$scratch/list"
	while read -rd '' _ mode _ id _ && IFS= read -rd '' path; do
		candidates[/$path]=${candidates[/$path]-found}
		in_head[/$path]=yes
		tracked[/$path]=${tracked[/$path]-$mode $id}
	done <"$scratch/list"
}

is_repository() {
	[[ -e $1/.git ]] && git rev-parse --resolve-git-dir "./$1/.git" >/dev/null 2>&1
}

# judge_folder KEY: sets folders[KEY] to plain, guarded, gone, or nested (another repository's).
judge_folder() {
	local -r above=${1%/*} path=${1#/}
	[[ ${folders[${above:-/}]-} ]] || judge_folder "$above"
	local state=${folders[${above:-/}]}
	if [[ $state == guarded || ${guarded[$1]-} ]]; then
		state=guarded
	elif [[ $state == gone || -L $path || ! -d $path ]]; then
		state=gone
	elif [[ ! -x $path ]]; then
		printf 'cannot enter the folder %s\n' "$path" >&2
		return 1
	elif [[ ${tracked[$1]-} == 160000* || $path == ?(*/).git ]] || is_repository "$path"; then
		state=nested
	fi
	folders[$1]=$state
}

# sort_candidate KEY: decides what becomes of one path.
sort_candidate() {
	local -r above=${1%/*} path=${1#/} entry=${tracked[$1]-}
	[[ ${folders[${above:-/}]-} ]] || judge_folder "$above"
	local -r state=${folders[${above:-/}]}
	if [[ $state == guarded || ${guarded[$1]-} ]]; then
		[[ ${candidates[$1]} != changed ]] || others+=1
		return
	fi
	[[ ! ${in_head[$1]-} ]] || removed+=("$path")
	if [[ $state == gone ]]; then
		return
	elif [[ $entry ]] && [[ -L $path || -f $path || ($entry == 160000* && -d $path) ]]; then
		seeds+=("$entry"$'\t'"$path")
		kept+=("$path")
	elif [[ $state == nested ]]; then
		others+=1
	elif [[ -L $path || -f $path ]]; then
		fresh+=("./$path")
	elif [[ -e $path && ! -d $path ]] || is_repository "$path"; then
		others+=1
	fi
}

keep_unignored() {
	local -A is_ignored=()
	local path
	print_all "${fresh[@]}" >"$scratch/fresh"
	git_on_index check-ignore --no-index -z --stdin <"$scratch/fresh" >"$scratch/list" ||
		(($? == 1))
	while IFS= read -rd '' path; do
		is_ignored[$path]=yes
		ignored+=1
	done <"$scratch/list"
	for path in "${fresh[@]}"; do
		[[ ${is_ignored[$path]-} ]] || kept+=("$path")
	done
}

# Leaves the new entries in `entries`.
hash_files() {
	print_all "${seeds[@]}" | git update-index -z --index-info
	print_all "${kept[@]}" |
		git -c core.attributesFile="$scratch/attributes" update-index -z --add --replace --stdin
	git ls-files -z --stage >"$scratch/list"
	mapfile -td '' entries <"$scratch/list"
	# Git passes over the names that it never records.
	others+=${#kept[@]}-${#entries[@]}
}

print_changes() {
	local entry
	print_removals "${removed[@]}"
	for entry in "${entries[@]}"; do
		print_edit "M ${entry%% 0$'\t'*}" "${entry#*$'\t'}"
	done
}

make_tree() {
	local path key
	while IFS= read -rd '' path; do
		guarded[/$path]=yes
	done <"$input/guarded"
	[[ ! ${guarded[/]-} ]] || folders[/]=guarded
	find_candidates
	for key in "${!candidates[@]}"; do
		sort_candidate "$key"
	done
	keep_unignored
	hash_files
	tree=$(edit_head print_changes)
}

tree_of() {
	if [[ $1 ]]; then git rev-parse --verify "$1^{tree}"; else git mktree </dev/null; fi
}

make_commit() {
	if ! git var GIT_COMMITTER_IDENT >/dev/null 2>&1; then
		export GIT_{AUTHOR,COMMITTER}_NAME=sbxrun GIT_{AUTHOR,COMMITTER}_EMAIL=sbxrun@localhost
	fi
	git commit-tree ${parent:+-p "$parent"} -m "$message" "$tree"
}

print_pack() {
	{
		printf '%s\n' "$commit" --not
		git cat-file --batch-check='%(objectname)' <"$input/known" | while read -r id missing; do
			[[ $missing ]] || printf '%s\n' "$id"
		done
	} | git pack-objects --quiet --revs --stdout --delta-base-offset
}

make_git_dir
head_tree=$(tree_of "$head")
commit=$parent
if [[ $scope != none ]]; then
	make_tree
	parent_tree=$(tree_of "$parent")
	[[ $tree == "$parent_tree" ]] || commit=$(make_commit)
fi
printf '%s %d %d\n' "$commit" "$ignored" "$others"
[[ ! $commit ]] || print_pack
