# shellcheck shell=bash
# Runs in a jail apart from the job, on the host's repository. It checks the pack on its input as a
# fetch would, and prints a new pack with just what `commit` needs, or nothing if the host has all.
set -euo pipefail
shopt -s inherit_errexit

readonly folder=$1 commit=$2 prefix=$3
export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1

cd "$(git rev-parse --show-toplevel)"
mkdir "$folder"/{info,pack}
ln -s "$(git rev-parse --path-format=absolute --git-path objects)" "$folder/host"
echo host >"$folder/info/alternates"
export GIT_OBJECT_DIRECTORY=$folder

git index-pack --stdin --fsck-objects >/dev/null
[[ $(git cat-file -t "$commit") == commit ]] || { echo "$commit is not a commit" >&2 && exit 1; }
git rev-list "$commit" --not --all >"$folder/new"
[[ -s $folder/new ]] || exit 0

if [[ $prefix ]]; then
	git diff-tree --stdin -r -m --root --no-commit-id --name-only --ignore-submodules=none \
		-- ":(exclude,literal)$prefix" <"$folder/new" >"$folder/outside"
	if read -r path <"$folder/outside"; then
		echo "a commit changes $path, which is outside the task dir; undo that in the box" >&2
		exit 1
	fi
fi
{ printf '%s\n' "$commit" --not && git rev-list --no-walk --all; } |
	git pack-objects --quiet --revs --stdout --window=0 --delta-base-offset
