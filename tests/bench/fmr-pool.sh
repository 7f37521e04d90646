#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The FMR pool's kernel API. The module takes all the samples, in turns.
# shellcheck source=tests/lib/bench.sh
. tests/lib/bench.sh

samples=$(mktemp -d)
# The module runs nine rounds, and the first is the warm-up.
BENCH_ROUNDS=8

# collect PARAMETER CONTENDER
collect() { tr , '\n' <"/sys/module/fmr_pool_bench/parameters/$1" >"$samples/$2"; }

next_sample() {
	head -n 1 "$samples/$1"
	sed -i 1d "$samples/$1"
}

while read -r _ driver address; do
	modprobe fmr_pool_bench address="$address"
	collect plain_ns "no pool"
	collect strict_ns strict
	collect lazy_ns "lazy hit"
	collect few_ns 20
	collect many_ns 20000
	rmmod fmr_pool_bench
	compare "map and unmap 64 pages, $driver" ns next_sample "no pool" strict "lazy hit"
	compare "a hit among so many entries, $driver" ns next_sample 20 20000
done < <(grep '^\w' scripts/guest/devices)
modprobe -r fmr_link
