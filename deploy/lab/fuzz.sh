#!/usr/bin/env bash
# Runs fuzz targets one after another, and prints a line for each.
#
#   deploy/lab/fuzz.sh                    every target
#   deploy/lab/fuzz.sh FuzzProps FuzzLoad only these
#
# FUZZ_TIME is the time for each target (default 5m), FUZZ_WORKERS the number
# of processes (default 1). An input that fails is saved under the package's
# testdata/fuzz, where `go test` runs it from then on: commit it with the fix.
# Shrinking is cut short, as by default each new input may take a minute of the run.
set -euo pipefail
cd "$(dirname "$0")/../.."

time=${FUZZ_TIME:-5m}
workers=${FUZZ_WORKERS:-1}

# targets prints "directory name" for each target whose name matches $1.
targets() {
	grep -rEo --include='*_test.go' "^func ($1)\(" cmd internal |
		sed -E 's|/[^/]*:func | |; s|\($||' | sort
}

if [ $# -eq 0 ]; then
	set -- 'Fuzz\w+'
fi

status=0
for wanted in "$@"; do
	if ! found=$(targets "$wanted"); then
		echo "fuzz: no target is called $wanted; run without arguments for all of them" >&2
		exit 2
	fi
	while read -r dir name; do
		if out=$(go test "./$dir" -run '^$' -fuzz "^$name\$" -fuzztime "$time" -fuzzminimizetime 20x -parallel "$workers" 2>&1 </dev/null); then
			runs=$(grep -Eo 'execs: [0-9]+' <<<"$out" | tail -n 1)
			echo "ok    $dir $name $time ${runs#execs: } executions"
		else
			echo "FAIL  $dir $name"
			grep -v '^fuzz: elapsed' <<<"$out"
			status=1
		fi
	done <<<"$found"
done
exit "$status"
