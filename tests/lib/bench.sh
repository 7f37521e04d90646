# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What a benchmark in tests/bench sources. scripts/bench reads the samples.
set -euo pipefail
shopt -s inherit_errexit

export BENCH_ROUNDS=${BENCH_ROUNDS:-5}
first_round=0

csv_field() { printf '"%s",' "${1//\"/\"\"}"; }

# Keep the lines "measure,unit,contender,round,value" on stdin, under the name
# $section, or else the script's.
record() {
	local name=${section:-${0##*/}}
	sed -u "s/^/${name%.sh},/" >>"${BENCH_CSV:-/dev/stdout}"
}

# They are given back before the next benchmark.
reserve_huge_pages() { echo "$1" >/proc/sys/vm/nr_hugepages; }

# compare MEASURE UNIT FUNCTION BASELINE CONTENDER...
#
# "FUNCTION CONTENDER" prints one number. Round 0 is a warm-up, unless
# first_round is 1. Every other round runs backwards, so that drift favours nobody.
compare() {
	local _measure=$1 _unit=$2 _function=$3 _round _i _value _name=${0##*/}
	shift 3
	local -a _contenders=("$@") _values
	echo "${_name%.sh}: $_measure" >&2
	for ((_round = first_round; _round <= BENCH_ROUNDS; _round++)); do
		for _i in "${!_contenders[@]}"; do
			((_round % 2 == 0)) || _i=$(($# - 1 - _i))
			_value=$("$_function" "${_contenders[_i]}")
			if [[ ! $_value =~ ^[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$ ]]; then
				echo "$_function ${_contenders[_i]} printed '$_value', not a number" >&2
				exit 1
			fi
			_values[_i]=$_value
		done
		((_round)) || continue
		for _i in "${!_contenders[@]}"; do
			for _value in "$_measure" "$_unit" "${_contenders[_i]}"; do
				csv_field "$_value"
			done
			echo "$_round,${_values[_i]}"
		done
	done | record
}
