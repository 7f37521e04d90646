#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the series costs those who do not use it. The unpatched modules run
# twice: their ratio to themselves is the noise.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

contenders=(unpatched patched "unpatched again")
queue=$(mktemp -d)
trap 'rm -r "$queue"; rdma-modules patched' EXIT

bandwidth() {
	perftest-pair "$RXE_ADDR" "$1" -s $((1 << 20)) -n 48 -t 4 --output=bandwidth |
		awk 'END { print $1 }'
}

# Swapping modules is slow, so the first measure takes the others' samples too.
register_small() {
	rdma-modules "${1% again}"
	memory-cost register "$RXE_DEV" anon $((16 << 10)) >>"$queue/large $1"
	bandwidth ib_write_bw >>"$queue/write $1"
	bandwidth ib_read_bw >>"$queue/read $1"
	memory-cost register "$RXE_DEV" anon 4
}

take() { sed -i -e '1{w /dev/stdout' -e 'd}' "$queue/$1"; }
register_large() { take "large $1"; }
rdma_write() { take "write $1"; }
rdma_read() { take "read $1"; }

compare "register and deregister, 4 KiB" pairs/s register_small "${contenders[@]}"
compare "register and deregister, 16 MiB" pairs/s register_large "${contenders[@]}"
compare "rxe write, 1 MiB" MiB/s rdma_write "${contenders[@]}"
compare "rxe read, 1 MiB" MiB/s rdma_read "${contenders[@]}"
