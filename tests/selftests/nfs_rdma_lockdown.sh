#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# usage: nfs_rdma_lockdown.sh --lock-down
#
# The "physical" strategy must be refused under lockdown. This locks the kernel
# down until the next boot, so it is not among the tests that run by default.

# shellcheck disable=SC2317 # the tests are called by name
# shellcheck source=nfs_rdma_lib.sh source-path=SCRIPTDIR
. "$(dirname "$0")/nfs_rdma_lib.sh"
# shellcheck source=/dev/null
. "$(dirname "$0")/../kselftest/ktap_helpers.sh"

LOCKDOWN=/sys/kernel/security/lockdown

read_data()
{
	dd if="$mnt/data" iflag=direct bs=16k status=none | cmp - "$export/data"
}

works_before()
{
	nfs_mount physical "$SCRATCH_ADDR" 3 && read_data
}

no_reconnect()
{
	nfs_drop_connection && ! read_data 2>/dev/null && (($(mount_stat connects) == 1))
}

no_mount()
{
	nfs_umount && ! nfs_mount '' "$SCRATCH_ADDR" 3 2>/dev/null &&
		dmesg | grep -q "'physical' memory registration is refused under lockdown"
}

no_choice()
{
	echo frwr >$MEMREG && ! echo physical 2>/dev/null >$MEMREG &&
		[[ $(<$MEMREG) == frwr ]]
}

frwr_works()
{
	nfs_mount frwr "$SCRATCH_ADDR" 3 && read_data
}

ktap_print_header
skip_unless "needs --lock-down" test "${1-}" = --lock-down
skip_unless "needs NFS/RDMA, nfs-utils and an idle NFS server" nfs_available
mountpoint -q ${LOCKDOWN%/*} || mount -t securityfs none ${LOCKDOWN%/*}
skip_unless "needs the lockdown LSM, switched off" grep -F '[none]' $LOCKDOWN
trap 'nfs_teardown; scratch_del' EXIT
{
	nfs_setup && scratch_add rxe && nfs_export "$export" 0 "$SCRATCH_ADDR" &&
		seq 10000 >"$export/data"
} || ktap_exit_fail_msg "cannot set up the server"

ktap_set_plan 5
ktap_test_result "physical works before lockdown" works_before
echo integrity >$LOCKDOWN
ktap_test_result "it does not reconnect" no_reconnect
ktap_test_result "it does not mount" no_mount
ktap_test_result "it cannot be chosen" no_choice
ktap_test_result "frwr still works" frwr_works
ktap_finished
