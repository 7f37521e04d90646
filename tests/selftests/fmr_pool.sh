#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The FMR pool's cache policy, and its kernel API on each of RDMA_DRIVERS.

# shellcheck source=scratch_device.sh source-path=SCRIPTDIR
. "$(dirname "$0")/scratch_device.sh"
# shellcheck source=/dev/null
. "$(dirname "$0")/../kselftest/ktap_helpers.sh"

declare -A saved

# turn_off SETTING...: those that exist, until the script ends.
turn_off()
{
	local file

	for file; do
		[[ -e $file ]] || continue
		saved[$file]=$(<"$file")
		echo 0 >"$file"
	done
}

clean_up()
{
	local file

	scratch_del
	for file in "${!saved[@]}"; do
		echo "${saved[$file]}" >"$file"
	done
}

test_policy()
{
	modprobe fmr_cache_test && kunit_suite_passed ib_fmr_cache
}

done_or_waiting()
{
	! kill -0 "$1" 2>/dev/null ||
		grep -qs Y /sys/module/fmr_pool_test/parameters/awaiting_removal
}

# The module's last case waits for its device to be removed.
test_api()
{
	modprobe fmr_pool_test address="$SCRATCH_ADDR" removal=Y &
	wait_until done_or_waiting $!
	scratch_del
	wait $! && kunit_suite_passed ib_fmr_pool
}

ktap_print_header
skip_unless "needs root" test "$EUID" = 0
skip_unless "needs the test modules" modprobe -an fmr_cache_test fmr_pool_test
trap clean_up EXIT
# An idle CPU would sit on freed packets, and so on the pages that siw sent.
turn_off /proc/sys/net/core/skb_defer_max
# Let the module fail any allocation, quietly.
turn_off /sys/kernel/debug/{failslab,fail_page_alloc}/{ignore-gfp-wait,verbose} \
	/sys/kernel/debug/fail_page_alloc/min-order
read -ra drivers <<<"$RDMA_DRIVERS"
ktap_set_plan $((1 + ${#drivers[@]}))

ktap_test_result "cache policy" test_policy
rmmod fmr_cache_test

for driver in "${drivers[@]}"; do
	if scratch_add "$driver"; then
		ktap_test_result "kernel API on $driver" test_api
		rmmod fmr_pool_test
	else
		ktap_test_skip "kernel API on $driver: no such driver"
	fi
	scratch_del
done

modprobe -r fmr_link
ktap_finished
