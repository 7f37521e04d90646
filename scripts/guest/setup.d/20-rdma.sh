# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The RDMA modules and devices.

while read -r prefix type address; do
	export "${prefix}_DEV=vm_$type" "${prefix}_ADDR=$address"
done < <(grep '^\w' /mnt/repo/scripts/guest/devices)
rdma-up
