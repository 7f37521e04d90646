#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NFSv3 over RDMA to a tmpfs, with one direct I/O at a time.
# shellcheck source=tests/lib/bench.sh
. tests/lib/bench.sh
# shellcheck source=tests/selftests/nfs_rdma_lib.sh
. tests/selftests/nfs_rdma_lib.sh

strategies=(frwr fmr fmr-lazy physical)
declare -A xprts
port=20049

# add_mount NAME STRATEGY ADDRESS: a port of its own gets it its own transport.
add_mount() {
	local mnt=$top/$1 xprt
	mkdir "$mnt"
	echo "rdma $((++port))" >$NFSD/portlist
	nfs_mount "$2" "$3" 3 $port
	[[ $(<"$xprt/memreg") == "$2" ]]
	xprts[$1]=$xprt
}

# rate DIRECTORY: operations a second, of $count in $direction of $size each
rate() {
	local files=(if="$1/data" iflag=direct of=/dev/null)
	[[ $direction == read ]] || files=(if=/dev/zero of="$1/data" oflag=direct conv=notrunc)
	LC_ALL=C dd "${files[@]}" bs="$size" count="$count" 2>&1 |
		awk -v count="$count" '/ copied, / { print count / $(NF - 3) }'
}

rate_on() { rate "$top/$1"; }

# A Send for each RPC, plus REG_MR and LOCAL_INV
work_requests() {
	local mnt=$top/$1 xprt=${xprts[$1]} sends
	sends=$(mount_stat sends)
	case $1 in
	frwr) echo $((sends + $(mount_stat segments) + $(mount_stat local_invs))) ;;
	fmr*) echo $((sends + $(pool_stat registrations) + $(pool_stat invalidations))) ;;
	physical) echo "$sends" ;;
	esac
}

work_requests_per_io() {
	local before
	before=$(work_requests "$1")
	rate_on "$1" >/dev/null
	awk -v n=$(($(work_requests "$1") - before)) -v count="$count" 'BEGIN { print n / count }'
}

# The server holds rpcrdma.ko too. Upstream has no loopback device.
rate_with_modules() {
	nfsd_stop
	rdma-modules "$1" >&2
	modprobe rpcrdma
	nfsd_start
	nfs_mount '' "$SIW_ADDR" 3
	rate "$mnt"
	nfs_umount
}

nfs_available >/dev/null
nfs_setup
trap 'nfs_teardown; rdma-modules patched' EXIT
head -c 32M /dev/urandom >"$export/data"
for address in "$RXE_ADDR" "$SIW_ADDR" "$LOOP_ADDR"; do
	nfs_export "$export" 0 "$address"
done
add_mount rxe frwr "$RXE_ADDR"
add_mount siw frwr "$SIW_ADDR"
add_mount loopback frwr "$LOOP_ADDR"
for strategy in "${strategies[@]}"; do
	add_mount "$strategy" "$strategy" "$LOOP_ADDR"
done

for direction in read write; do
	size=1M count=32
	compare "sequential direct $direction, frwr" MiB/s rate_on siw rxe loopback
	for size in 4K 32K; do
		count=600
		compare "$size direct $direction, loopback" op/s rate_on "${strategies[@]}"
		count=200
		BENCH_ROUNDS=1 compare "$size direct $direction, loopback, work requests" \
			WR/op work_requests_per_io "${strategies[@]}"
	done
done

for name in "${!xprts[@]}"; do
	mnt=$top/$name xprt=${xprts[$name]} nfs_umount
done
direction=read size=4K count=2000
compare "4K direct read, frwr on siw" op/s rate_with_modules unpatched patched
