# What stored.bats shares with stored/write, which made the files that it reads: `load stored`.

# make_project: fills the current folder, $TASK. Its one commit always has the same id.
make_project() {
	git config --global user.name Tester
	git config --global user.email tester@example.org
	mkdir dir remade ../shelf ../out
	echo old | tee edited gone dir/file remade/old >/dev/null
	git init -q -b main --template= .
	git add .
	GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' git commit -qm first
	export ROUTE_KEY=route-key NOTES_TOKEN=notes-token
}

# The run that wrote report.json and audit.log: a call is denied, and then a limit ends the job.
reported_run() {
	"$SBXRUN" "$@" --max-output 1K -c 'unshare -U true 2>/dev/null; yes' >/dev/null
}
