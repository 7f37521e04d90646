#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NFS and NVMe over RDMA on the loopback device, with the data compared.
# shellcheck source=tests/lib/loopback.sh
. /mnt/repo/tests/lib/loopback.sh
# shellcheck source=tests/lib/nvme.sh
. /mnt/repo/tests/lib/nvme.sh

size=$((${STORAGE_MIB:-16} << 20))
work=$(mktemp -d)
head -c "$size" /dev/urandom >"$work/data"

start_nfs() {
	wait_until test -s "$work/clients/main.sqlite"
	mount -t tmpfs none "$work/export"
	exportfs -io rw,insecure,no_root_squash,no_subtree_check,fsid=0 "*:$work/export"
	rpc.nfsd -N 3 --rdma=20049 4
}

stop_nfs() {
	rpc.nfsd 0
	exportfs -u "*:$work/export"
	umount "$work/export"
}

# round_trip CLIENT_VIEW SERVER_VIEW: both directions, direct and buffered.
round_trip() {
	dd if="$work/data" of="$1" bs=1M oflag=direct conv=fsync
	cmp "$work/data" "$2"
	dd if="$1" bs=1M iflag=direct | cmp - "$work/data"
	dd if="$1" bs=4k count=64 iflag=direct | cmp -n $((64 << 12)) - "$work/data"
	echo 1 >/proc/sys/vm/drop_caches
	cmp "$1" "$work/data"
}

nfs() {
	mount -t nfs -o vers=4.2,proto=rdma,port=20049,retry=0 "$1:/" "$work/mnt"
	trap 'umount "$work/mnt"' EXIT
	round_trip "$work/mnt/file" "$work/export/file"
	rm "$work/mnt/file"
}

nvme_over_rdma() {
	rm -f "$work/disk"
	truncate -s "$size" "$work/disk"
	trap 'nvme_detach 1' EXIT
	nvme_attach 1 "$1" "$work/disk"
	round_trip "$disk" "$work/disk"
}

rdma link add on_lo type loopback netdev lo
modprobe -a nfsd rpcrdma
mountpoint -q /proc/fs/nfsd || mount -t nfsd none /proc/fs/nfsd
mkdir "$work"/{export,mnt,pipefs,clients}
mount -t rpc_pipefs none "$work/pipefs"
rpc.mountd -F -N 2 -N 3 2>/dev/null &
daemons=($!)
# With no clients on record, the server has no grace period to sit out.
nfsdcld -F -p "$work/pipefs" -s "$work/clients" 2>/dev/null &
daemons+=($!)
check "starting the NFS server" start_nfs
check "NFS" moves "$LOOP_DEV" $((3 * size)) nfs "$LOOP_ADDR"
check "NFS to 127.0.0.1" moves on_lo $((3 * size)) nfs 127.0.0.1
check "stopping the NFS server" stop_nfs
kill "${daemons[@]}"
wait
umount "$work/pipefs"
check "NVMe" moves "$LOOP_DEV" $((3 * size)) nvme_over_rdma "$LOOP_ADDR"
check "NVMe to 127.0.0.1" moves on_lo $((3 * size)) nvme_over_rdma 127.0.0.1
rdma link delete on_lo
rm -rf "$work"
finish
