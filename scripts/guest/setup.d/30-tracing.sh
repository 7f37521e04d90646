# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Only the debug kernel has trace events.

if [[ -d /sys/kernel/tracing ]]; then
	mount -t tracefs tracefs /sys/kernel/tracing
	# Else enabling any event patches the scheduler while the other CPU runs it,
	# which QEMU before 8.1 can turn into "Oops: int3". Instances inherit this.
	echo 0 >/sys/kernel/tracing/options/record-cmd
fi
