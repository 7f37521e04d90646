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

# time_io MEASURE KIB TURNS MOUNT...
time_io() {
	local name files=()
	for name in "${@:4}"; do
		files+=("$name=$top/$name/data")
	done
	io-cost "$1" "$direction" $(($2 << 10)) "$3" "${files[@]}"
}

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
	local before count=100 files=(if="$top/$1/data" iflag=direct of=/dev/null)
	[[ $direction == read ]] || files=(if=/dev/zero of="$top/$1/data" oflag=direct conv=notrunc)
	before=$(work_requests "$1")
	dd "${files[@]}" bs="${kib}K" count=$count status=none
	awk -v n=$(($(work_requests "$1") - before)) -v count=$count 'BEGIN { print n / count }'
}

# The server holds rpcrdma.ko too. Upstream has no loopback device.
time_with_modules() {
	nfsd_stop
	rdma-modules "$1" >&2
	modprobe rpcrdma
	nfsd_start
	nfs_mount '' "$SIW_ADDR" 3
	BENCH_ROUNDS=1 time_io once 4 50 mnt | cut -d, -f5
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
	# This server takes 512 KiB in an RPC. A longer write needs a COMMIT too.
	for kib in 4 512 1024; do
		time_io "direct $direction, frwr, $kib KiB" $kib 5 siw rxe loopback | record
	done
	for kib in 4 16 32; do
		time_io "direct $direction on loopback, $kib KiB" $kib 25 "${strategies[@]}" | record
	done
	for kib in 4 32; do
		BENCH_ROUNDS=1 compare "work requests for a direct $direction, $kib KiB" \
			WR/op work_requests_per_io "${strategies[@]}"
	done
done

for name in "${!xprts[@]}"; do
	mnt=$top/$name xprt=${xprts[$name]} nfs_umount
done
direction='read'
compare "direct read, frwr on siw, 4 KiB" us time_with_modules unpatched patched
