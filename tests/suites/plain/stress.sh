#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The stress test at the plain kernel's pace, and what its seed decides.
. tests/lib/tap.sh

stress=/opt/selftests/rdma/peer_mem_stress_test

# schedule SEED: run it, and keep the digest of the steps that it took.
schedule() {
	$stress -s "$1" >/tmp/stress.log || { cat /tmp/stress.log; return 1; }
	grep -o 'schedule [0-9a-f]*$' /tmp/stress.log >>/tmp/schedules
}

distinct_schedules() { (($(sort -u /tmp/schedules | wc -l) == $1)); }

check "seed 2" schedule 2
check "seed 2 again" schedule 2
check "a seed replays its schedule" distinct_schedules 1
check "seed 3" schedule 3
check "another seed gives another" distinct_schedules 2
check "a bad seed is refused" fails_with 1 usage $stress -s 2x
finish
