# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# TAP output for suites written in bash.

tap_count=0 tap_failed=0

# check NAME COMMAND...: run COMMAND in a subshell where any failing step is
# fatal. Its output is shown only if it fails.
check() {
	local name=$1 log status options=$-
	shift
	log=$(mktemp)
	set +e
	(
		set -eE -o pipefail
		trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
		"$@"
	) >"$log" 2>&1
	status=$?
	[[ $options != *e* ]] || set -e
	tap_count=$((tap_count + 1))
	if ((status)); then
		sed 's/^/#  | /' "$log"
		tap_failed=1
		printf 'not '
	fi
	echo "ok $tap_count $name"
	rm -f "$log"
}

finish() {
	echo "1..$tap_count"
	exit $tap_failed
}

# fails_with STATUS REGEX COMMAND...
fails_with() {
	local output status=0
	output=$("${@:3}" 2>&1) || status=$?
	echo "$output"
	[[ $status == "$1" && $output =~ $2 ]]
}

# prints REGEX COMMAND...
prints() { fails_with 0 "$@"; }

# expect_none WHAT: fail, and show standard input, unless that is empty.
expect_none() { awk -v what="$1" '{ print what ": " $0 } END { exit NR > 0 }'; }
