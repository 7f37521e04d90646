#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe over RDMA to a file in a tmpfs, with one direct I/O at a time.
# shellcheck source=tests/lib/bench.sh
. tests/lib/bench.sh
# shellcheck source=tests/selftests/scratch_device.sh
. tests/selftests/scratch_device.sh
# shellcheck source=tests/lib/nvme.sh
. tests/lib/nvme.sh

file=$(mktemp -p /dev/shm)
head -c 16M /dev/urandom >"$file"
disks=()

clean_up() {
	for number in "${!disks[@]}"; do
		nvme_detach "$number" >&2
	done
	rm "$file"
}

attach() {
	nvme_attach ${#disks[@]} "$2" "$file" >&2
	disks+=("$1=$disk")
}

trap clean_up EXIT
attach siw "$SIW_ADDR"
attach rxe "$RXE_ADDR"
attach loopback "$LOOP_ADDR"
for direction in read write; do
	for kib in 4 1024; do
		io-cost "direct $direction, $kib KiB" $direction $((kib << 10)) 3 "${disks[@]}" | record
	done
done
