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

cd "$(git rev-parse --show-toplevel)"
empty=$(git hash-object -t tree /dev/null)
head=$(git rev-parse -q --verify HEAD) || head=
base=$(git merge-base "$head" "$branch" 2>/dev/null) || base=
changed_since_base "$branch" >/tmp/merged
merge='git merge'
[[ $base || ! $head ]] || merge+=' --allow-unrelated-histories'

if ! is_merging && ! is_in_the_way; then
	[[ $head == "$base" ]] || ! has_staged || merge+=' --autostash'
	printf %s "$merge $branch"
	exit
fi

if [[ ! $files ]]; then
	printf %s "$merge --autostash $branch"
	exit
fi

stage="git reset -q $branch -- $(printf %q ":/$prefix")"
[[ $files != held ]] || printf '%s && ' "sbxrun box apply $name"
! is_merging || printf '%s && ' 'git merge --quit'
if [[ $head == "$base" ]]; then
	[[ ! $head ]] || printf '%s && ' "git merge-base --is-ancestor HEAD $branch"
	[[ ! $prefix ]] || printf '%s && ' "$stage"
	printf %s "git reset -q${prefix:+ --soft} $branch"
	exit
fi

# The job has built on the host's version of each path that it changed, so there the branch counts.
# That holds only for this HEAD.
if ! branch_covers_head; then
	stage="git diff-tree -r -z --name-only ${base:-$empty} $branch | git -C \"\$(git rev-parse"
	stage+=" --show-toplevel)\" --literal-pathspecs reset -q --pathspec-file-nul"
	stage+=" --pathspec-from-file=- $branch"
fi
printf '%s && ' "git merge-base --is-ancestor HEAD ${head:0:12}"
! has_staged || printf '%s && ' 'git reset -q'
printf %s "$merge -s ours --no-commit $branch && $stage && git commit --no-edit"
