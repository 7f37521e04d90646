# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Only the debug kernel has trace events.

[[ ! -d /sys/kernel/tracing ]] || mount -t tracefs tracefs /sys/kernel/tracing
