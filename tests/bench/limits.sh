#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What each object costs in a usual job, and in one ten times as large. A ratio
# near 1 or below means that the cost grows no faster than the job. One round.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

while read -r job large; do
	echo "limits: $job" >&2
	for count in $((large / 10)) "$large"; do
		# What the last job freed must not hide this one's memory.
		echo 2 >/proc/sys/vm/drop_caches
		scaling "$job" "$count"
	done | record
done <<-END
	bar	16384
	extents	10000
	qps	4000
	mrs	100000
END
