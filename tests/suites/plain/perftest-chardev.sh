#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Debian's perftest reads from device memory that a character device maps.
. tests/lib/tap.sh

registered=/sys/kernel/mm/memory_peers/io_peer_mem/num_alloc_mrs

read_bw() {
	local before
	before=$(<"$registered")
	prints ' 65536 +50 ' perftest-pair "$1" ib_read_bw -s 65536 -n 50 \
		--server --mmap=/dev/mem --mmap-offset="$TEST_RESERVED_MEM"
	(($(<"$registered") > before))
}

check "ib_read_bw --mmap=/dev/mem on rxe" read_bw "$RXE_ADDR"
check "ib_read_bw --mmap=/dev/mem on loopback" read_bw "$LOOP_ADDR"
finish
