#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perftest on rxe with both of its ends in peer memory, against ordinary memory.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

file=$(mktemp -p "$TEST_DAX")
trap 'rm "$file"' EXIT
head -c 16M /dev/zero >"$file"
declare -A memory=([RAM]=anon [DAX]=$file [BAR]=$TEST_BAR)

bandwidth() {
	local -a where=()
	[[ $2 == RAM ]] || where=("--mmap=${memory[$2]}" --client --mmap-offset=$((8 << 20)))
	perftest-pair "$RXE_ADDR" "$1" -s $((1 << 20)) -n 48 -t 4 --output=bandwidth \
		"${where[@]}" | awk 'END { print $1 }'
}

rdma_write() { bandwidth ib_write_bw "$1"; }
rdma_read() { bandwidth ib_read_bw "$1"; }
copy() { memory-cost memcpy "$RXE_DEV" "${memory[$1]}" 1024; }

compare "rxe write, 1 MiB" MiB/s rdma_write RAM DAX BAR
compare "rxe read, 1 MiB" MiB/s rdma_read RAM DAX BAR
compare "memcpy, 1 MiB" MiB/s copy RAM DAX BAR
