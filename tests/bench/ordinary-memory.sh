#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the series costs those who do not use it. The unpatched modules run
# twice: their ratio to themselves is the noise.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

contenders=(unpatched patched "unpatched again")
trap 'rdma-modules patched' EXIT

# Swapping modules is slow, so each swap serves all four measures.
for ((round = 1; round <= BENCH_ROUNDS; round++)); do
	for place in 0 1 2; do
		contender=${contenders[(place + round - 1) % 3]}
		rdma-modules "${contender% again}" >&2
		BENCH_ROUNDS=1 peer-cost ordinary | sed "s/\"RAM\",1/$contender,$round/"
	done
done | record
