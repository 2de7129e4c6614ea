# shellcheck shell=bash
# Printing a figure, with its target.

heading() {
	printf '\n%s\n' "$1"
}

# figure LABEL EXPRESSION FORMAT [OPERATOR TARGET]: the expression is for awk.
figure() {
	awk -v label="$1" -v format="$3" -v target="${4-} ${5-}" "BEGIN {
		value = $2
		printf \"  %-56s %14s\", label, sprintf(format, value)
		if (target != \" \")
			printf \"   target %s: %s\", target, (value ${4:-==} ${5:-0}) ? \"met\" : \"MISSED\"
		print \"\"
	}"
}

# milliseconds LABEL MICROSECONDS
milliseconds() {
	figure "$1" "$2 / 1000" '%.2f ms'
}

# ratio LABEL NUMERATOR DENOMINATOR [OPERATOR TARGET]
ratio() {
	figure "$1" "($2) / ($3)" '%.3f   ' "${@:4}"
}

# Reads lines of "sbxrun-trace PROCESS STEP MICROSECONDS", and prints each step's median in the
# order in which the steps first came.
step_medians() {
	awk '$1 == "sbxrun-trace" {
		step = $2 " " $3
		if (!(step in place))
			place[step] = ++steps
		print place[step], $4, step
	}' | sort -k1,1n -k2,2n | awk '
		function flush() {
			if (count)
				printf "  %-56s %11d us\n", step, samples[int(count / 2)]
			count = 0
		}
		$1 != place { flush(); place = $1; step = $3 ": " $4 }
		{ samples[count++] = $2 }
		END { flush(); exit !NR }'
}
