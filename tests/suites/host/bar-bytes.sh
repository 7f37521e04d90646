#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The host's view of a BAR: it plants bytes in the file behind the BAR, the
# guest sends them by RDMA to another part of it, and the host compares.
# shellcheck source=tests/lib/tap.sh
. tests/lib/tap.sh

mib=$((1 << 20))
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

# The client sends the first 2 MiB. The server maps from 4 MiB on, and
# receives at byte 8 of its mapping.
# shellcheck disable=SC2016 # the guest expands it
transfer='
	PATH=/opt/selftests/rdma:$PATH
	peer_mem_server "$RXE_ADDR" "$TEST_BAR" $((4 << 20)) | {
		read -r port && peer_mem_client "$RXE_ADDR" "$port" "$TEST_BAR" 0
	}'

bytes_arrive() {
	seq 2000000 >"$dir/expected"
	cp "$dir/expected" "$dir/bar"
	dd if="$dir/bar" of="$dir/expected" bs=$((2 * mib)) count=1 \
		seek=$((4 * mib + 8)) oflag=seek_bytes conv=notrunc
	VM_BAR_FILE=$dir/bar VM_TIMEOUT=300 scripts/vm -- bash -o pipefail -c "$transfer"
	truncate -r "$dir/bar" "$dir/expected"
	cmp "$dir/bar" "$dir/expected"
}

check "the host finds the message in the BAR, and no other change" bytes_arrive
finish
