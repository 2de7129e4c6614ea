# shellcheck shell=bash
# Shared by the test, benchmark and stress runners. An ordinary user may be unable to read the
# checkout and the guest cannot see it, so both work on a copy: the stage.

SOURCE_DIR=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
readonly SOURCE_DIR

die() {
	echo "$0: $*" >&2
	exit 2
}

# Prints a folder for temporary files that every user can enter and that is on a disk, where root's
# jails can have idmapped mounts.
stage_parent() {
	local dir
	for dir in /tmp /var/tmp; do
		[[ $(stat --file-system --format=%T "$dir") == tmpfs ]] || break
	done
	echo "$dir"
}

# stage_create BUILD PROGRAM...: makes the folder $SCRATCH and in it $STAGE, which holds source/ and
# the named programs of BUILD under build/. The caller arranges for stage_remove.
stage_create() {
	local -r from=$1
	local program
	shift
	for program; do
		[[ -x $from/$program ]] || die "$from/$program is not built; run \"make test-programs\""
	done
	SCRATCH=$(mktemp -d -p "$(stage_parent)" sbx.XXXXXX)
	STAGE=$SCRATCH/stage
	mkdir -p "$STAGE"/{source,build}
	tar -C "$from" -cf - "$@" | tar -C "$STAGE/build" --no-same-owner -xf -
	tar -C "$SOURCE_DIR" --exclude='*.o' --exclude=.deps --exclude=Makefile.in -cf - \
		--ignore-failed-read src man tests profiles Makefile configure.ac README.md \
		.ci .clang-format .clang-tidy .ruff.toml .shellcheckrc |
		tar -C "$STAGE/source" --no-same-owner -xf -
	chmod -R a+rX "$SCRATCH"
}

# stage_clients BUILD: puts the npm packages of tests/clients beside the stage, for the host's passes.
stage_clients() {
	local -r list=$SOURCE_DIR/tests/clients/package.json dir=$1/clients
	if ! cmp -s "$list" "$dir/installed"; then
		echo "Installing the npm packages of tests/clients in $dir"
		mkdir -p "$dir" && cp "$list" "$dir"
		npm install --prefix "$dir" --silent --ignore-scripts --no-audit --no-package-lock ||
			die "npm cannot install the tests' clients"
		chmod -R a+rX "$dir" && cp "$list" "$dir/installed"
	fi
	cp -Rl "$dir/node_modules" "$SCRATCH" 2>/dev/null || cp -R "$dir/node_modules" "$SCRATCH"
}

stage_remove() {
	[[ ${SCRATCH-} ]] || return 0
	chmod -R u+rwX "$SCRATCH" 2>/dev/null || true
	rm -rf --one-file-system "$SCRATCH"
}

# stage_caller root|user [UID]: makes a home and a temporary folder for that caller, and sets the array
# CALLER to the words that run a command as it, in a clean environment. When we are root, the user
# is UID, or else a uid that has no account.
stage_caller() {
	local -i uid=${2:-54321}
	local dir
	dir=$(mktemp -d -p "$SCRATCH" XXX)
	chmod 755 "$dir"
	mkdir "$dir"/{home,tmp}
	CALLER=(env --ignore-environment --default-signal "--chdir=$dir/tmp" LANG=C.UTF-8
		PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
		"HOME=$dir/home" "TMPDIR=$dir/tmp")
	[[ $1 == user && $EUID == 0 ]] || return 0

	while (($# < 2)) && getent passwd "$uid" >/dev/null; do uid+=1; done
	chown -R "$uid:$uid" "$dir"
	CALLER+=(setpriv "--reuid=$uid" "--regid=$uid" --clear-groups --)
}

# stage_guest_caller root|user [OPTION...]: the same in a new guest, where the stage is /payload.
# The options are for tests/guest/run.
stage_guest_caller() {
	CALLER=(env "TMPDIR=$SCRATCH" "$SOURCE_DIR/tests/guest/run" --copy "$STAGE" "${@:2}" --
		env TMPDIR=/scratch)
	[[ $1 == root ]] || CALLER+=(as-user)
}
