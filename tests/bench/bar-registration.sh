#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Registering a BAR, against the best case for ordinary memory and across sizes.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

declare -A memory=([hugetlb]=hugetlb [BAR]=$TEST_BAR)

# The pool would put off unmapping until after the clock has stopped.
rmmod ib_fmr_peer
trap 'modprobe ib_fmr_peer' EXIT

rate() { memory-cost register "$RXE_DEV" "${memory[$1]}" $((192 << 10)); }
footprint() { memory-cost footprint "$RXE_DEV" "${memory[$1]}" $((192 << 10)); }
rate_by_size() { memory-cost register "$RXE_DEV" "$TEST_BAR" $((${1% MiB} << 10)); }

reserve_huge_pages 96
compare "first register and deregister, 192 MiB" pairs/s rate hugetlb BAR
compare "kernel memory of an MR, 192 MiB" KiB footprint hugetlb BAR
compare "first register and deregister of a BAR" pairs/s rate_by_size "12 MiB" "192 MiB" "768 MiB"
