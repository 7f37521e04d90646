#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The guest is as docs/testing.md says.
. tests/lib/tap.sh

# has_dax DIR: new files there have STATX_ATTR_DAX.
has_dax() {
	local attributes
	attributes=$(xfs_io -f -c 'statx -r' "$1/probe" | awk '$1 == "stat.attributes" { print $3 }')
	rm "$1/probe"
	((attributes & 0x200000))
}

bars() { [[ $(stat -c %s "$TEST_BAR" "$TEST_SPARE_BAR" | paste -sd' ') == "$((1 << 30)) $((16 << 20))" ]]; }

ext4() {
	[[ $(findmnt -no FSTYPE -T "$TEST_DAX") == ext4 ]]
	(($(df -m --output=avail "$TEST_DAX" | tail -n 1) >= 512))
	has_dax "$TEST_DAX"
}

xfs() {
	xfs_info "${TEST_DAX_XFS%/*}" | grep reflink=1
	has_dax "$TEST_DAX_XFS"
	fails_with 1 '' has_dax "${TEST_DAX_XFS%/*}"
}

spare_pmem() { (($(blockdev --getsize64 "$TEST_SPARE_PMEM") == 64 << 20)); }
free_ram() { (($(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo) >= 1 << 20)); }

check "two BARs" bars
check "ext4 with DAX" ext4
check "XFS with and without DAX" xfs
check "a spare pmem device" spare_pmem
check "1 GiB of free RAM" free_ram
check "two processors" test "$(nproc)" = 2
finish
