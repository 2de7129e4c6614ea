# Sums up the logs of tests/harness/pass, one file a pass, and exits 1 unless all is well.
#
#   passes     the names of the passes; each has its log in logs/NAME.log
#   totals     "FILE=COUNT ...": how many tests each file has in all
#   left_out   what to do about a test whose tags fit no pass: fail, warn or ignore
#   unmet      the same, for a test that every pass skipped, since this machine lacks what it needs

function problem(text) {
	problems = problems text "\n"
	failed++
}

# A file that bats gave up on, or that ran fewer tests than it planned, is a failure of its own.
function end_file() {
	if (file != "" && !file_failed && (file_status || seen != planned))
		problem("[" pass "] " file ": ran " seen " of " planned " tests, exit status " file_status)
	file = ""
}

function begin_file(name) {
	end_file()
	file = name
	planned = seen = file_failed = file_status = 0
}

function read_result(line,    name, test) {
	seen++
	name = line
	sub(/^(not )?ok [0-9]+ /, "", name)
	sub(/( in [0-9]+ms)?( # (skip|timeout).*)?$/, "", name)
	test = file ": " name
	if (!(test in known))
		known_in[file]++
	known[test] = 1

	if (line ~ /^not ok/) {
		file_failed = in_failure = ran[test] = 1
		problem("[" pass "] " test)
	} else if (line ~ / # skip/) {
		skipped++
		why_skipped[test] = line
		sub(/.* # skip ?/, "", why_skipped[test])
		# It needs what `make test` does not install, and names the command that does.
		if (line ~ /; make test-new-git runs it$/)
			ran[test] = 1
	} else {
		ran[test] = 1
		passed++
	}
}

function read_pass(path,    line, done) {
	while ((getline line < path) > 0) {
		if (line !~ /^# /)
			in_failure = 0
		if (line ~ /^## file /)
			begin_file(substr(line, 9))
		else if (line ~ /^## status /)
			file_status = substr(line, 11) + 0
		else if (line == "## done")
			done = 1
		else if (line ~ /^1\.\.[0-9]+$/)
			planned = substr(line, 4) + 0
		else if (line ~ /^(not )?ok [0-9]+ /)
			read_result(line)
		else if (in_failure)
			problems = problems "    " substr(line, 3) "\n"
	}
	end_file()
	if (!done)
		problem("[" pass "] did not finish; see " path)
}

function never_ran(action, text) {
	if (action == "fail")
		problem(text)
	else if (action == "warn")
		print "note: " text
}

function check_coverage(    test, count, pairs, pair, i) {
	for (test in known)
		if (!(test in ran))
			never_ran(unmet, test ": skipped in every pass: " why_skipped[test])
	count = split(totals, pairs, " ")
	for (i = 1; i <= count; i++) {
		split(pairs[i], pair, "=")
		if (known_in[pair[1]] < pair[2] + 0)
			never_ran(left_out, pair[1] ": " pair[2] - known_in[pair[1]] " left out of every pass")
	}
}

BEGIN {
	pass_count = split(passes, names, " ")
	for (n = 1; n <= pass_count; n++) {
		pass = names[n]
		read_pass(logs "/" pass ".log")
	}
	check_coverage()
	if (!passed && !failed)
		problem("no test ran")
	if (failed)
		printf "\nFailures:\n%s\n", problems
	printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
	exit (failed > 0)
}
