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

# recorded_runs FOLDER LOG: a run with a denial, one that a limit ends and one that is refused. Their
# reports go to FOLDER.
recorded_runs() {
	local -ra jail=("$SBXRUN" --audit "$2" --report)
	"${jail[@]}" "$1/report-denied.json" -c 'unshare -U true' || [ $? = 1 ]
	"${jail[@]}" "$1/report-limit.json" --max-output 4 -- yes || [ $? = 124 ]
	"${jail[@]}" "$1/report-refused.json" --memory lots -- true || [ $? = 125 ]
}
