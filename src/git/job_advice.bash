# shellcheck shell=bash
# Runs in a jail apart from the job, on the host's work tree. Prints the command that merges the
# branch there. A plain "git merge" refuses if a file that it would write has uncommitted changes,
# even the very same ones. Then the command starts from the work tree as it is.
set -euo pipefail

readonly name=$1 prefix=$2 branch=sbx/$1
# Where else the branch's files are: "written" in the work tree, "held" for an apply, or nowhere.
readonly files=$3
export LC_ALL=C GIT_OPTIONAL_LOCKS=0

changed_since_base() {
	git diff-tree -r -z --name-only "${base:-$empty}" "$1" | sort -z
}

has_staged() {
	! git diff-index --cached --quiet HEAD
}

is_merging() {
	git rev-parse -q --verify MERGE_HEAD >/dev/null
}

is_in_the_way() {
	git status -z --porcelain --no-renames --untracked-files=all --ignore-submodules=all |
		cut -zc4- | sort -z | comm -z -12 - /tmp/merged >/tmp/both
	[[ -s /tmp/both ]]
}

# As in write mode, where the job has seen the host's commits as changes to its files.
branch_covers_head() {
	changed_since_base HEAD | comm -z -23 - /tmp/merged >/tmp/missing
	[[ ! -s /tmp/missing ]]
}

# Whether a merge of some file that both sides changed gives more than the branch has, as when the
# job has gone back to an older version.
branch_lacks_host_edit() {
	local path side
	changed_since_base HEAD | comm -z -12 - /tmp/merged >/tmp/shared
	while IFS= read -rd '' path; do
		for side in base:"$base" host:HEAD job:"$branch"; do
			git cat-file blob "${side#*:}:$path" >"/tmp/${side%%:*}" 2>/dev/null || continue 2
		done
		git merge-file -q /tmp/host /tmp/base /tmp/job 2>/dev/null && ! cmp -s /tmp/host /tmp/job && return
	done </tmp/shared
	return 1
}

# Whether `git COMMAND...` lists a path of the branch (-12) or one that is not (-23).
lists_any() {
	git "${@:2}" -z | sort -z | comm -z "$1" - /tmp/merged >/tmp/listed
	[[ -s /tmp/listed ]]
}

# Such an edit would not outlast a merge, which needs a clean index.
refuse_staged_only() {
	local path
	lists_any -23 diff --cached --name-only --no-renames --diff-filter=ud || return 0
	git diff -z --name-only --no-renames --diff-filter=u --ignore-submodules | sort -z |
		comm -z -12 - /tmp/listed >/tmp/staged
	if IFS= read -rd '' path </tmp/staged; then
		echo "$path has a staged edit that the work tree lacks; commit or stash it," \
			"and run box commit again" >&2
		exit 1
	fi
}

cd "$(git rev-parse --show-toplevel)"
empty=$(git hash-object -t tree /dev/null)
head=$(git rev-parse -q --verify HEAD) || head=
base=$(git merge-base "$head" "$branch" 2>/dev/null) || base=
changed_since_base "$branch" >/tmp/merged
merge='git merge'
[[ $base || ! $head ]] || merge+=' --allow-unrelated-histories'

[[ $head == "$base" ]] || is_merging || refuse_staged_only
if ! is_merging && ! is_in_the_way; then
	[[ $head == "$base" ]] || ! has_staged || merge+=' --autostash'
	printf %s "$merge $branch"
	exit
fi

for_paths="git diff-tree -r -z --name-only ${base:-$empty} $branch |"
for_paths+=" git -C \"\$(git rev-parse --show-toplevel)\""
stage_paths="$for_paths --literal-pathspecs reset -q --pathspec-file-nul --pathspec-from-file=- $branch"

if [[ ! $files ]] || { [[ $head != "$base" ]] && branch_lacks_host_edit; }; then
	# Only what is in the index is stashed.
	! lists_any -12 ls-files --others --exclude-standard ||
		printf '%s && ' "$for_paths update-index --add --remove -z --stdin"
	printf %s "$merge --autostash $branch"
	exit
fi

stage="git reset -q $branch -- $(printf %q ":/$prefix")"
[[ $files != held ]] || printf '%s && ' "sbxrun box apply $name"
! is_merging || printf '%s && ' 'git merge --quit'
if [[ $head == "$base" ]]; then
	[[ ! $head ]] || printf '%s && ' "git merge-base --is-ancestor HEAD $branch"
	if [[ $head ]] && ! is_merging && lists_any -23 diff --cached --name-only --no-renames; then
		printf %s "$stage_paths && git reset -q --soft $branch"
		exit
	fi
	[[ ! $prefix ]] || printf '%s && ' "$stage"
	printf %s "git reset -q${prefix:+ --soft} $branch"
	exit
fi

# The job has built on the host's version of each path that it changed, so there the branch counts.
# That holds only for this HEAD.
branch_covers_head || stage=$stage_paths
printf '%s && ' "git merge-base --is-ancestor HEAD ${head:0:12}"
! has_staged || printf '%s && ' 'git reset -q'
printf %s "$merge -s ours --no-commit $branch && $stage && git commit --no-edit"
