#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What invalidating and registering GPU memory cost, with mock GPUs on loopback.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

declare -A measures=(["64 KiB copy"]=copy [invalidate]=busy
	["ordinary memory"]=scaling-ram ["GPU memory"]=scaling-gpu)

named() { gpu-cost "$LOOP_DEV" "${measures[$1]}"; }
among() { gpu-cost "$LOOP_DEV" idle "${1% MRs}"; }
clients() { gpu-cost "$LOOP_DEV" clients "${1% *}"; }

# So that the mocks are the only clients.
trap rdma-up EXIT
for client in /sys/kernel/mm/memory_peers/*; do
	rmmod "${client##*/}"
done

compare "invalidate under a running transfer" us named "64 KiB copy" invalidate
compare "invalidate among live MRs" us among "10 MRs" "10000 MRs"
compare "register with the last client" us clients "1 client" "8 clients"
compare "two threads registering, over one" times named "ordinary memory" "GPU memory"
