# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# An NVMe target and its host, over RDMA on one machine. Needs wait_until.

nvme_target=/sys/kernel/config/nvmet
nqn=nqn.2014-08.org.nvmexpress:test

find_nvme_disk() {
	local file
	file=$(grep -lsx "$nqn$1" /sys/block/nvme*/device/subsysnqn) || return
	file=${file#/sys/block/}
	disk=/dev/${file%%/*}
	[[ -b $disk ]]
}

# nvme_attach NUMBER ADDRESS FILE: serve FILE, connect to it, and set $disk.
nvme_attach() {
	local subsystem=$nvme_target/subsystems/$nqn$1 port=$nvme_target/ports/$1
	modprobe -a nvmet-rdma nvme-rdma
	mkdir "$subsystem" "$subsystem/namespaces/1" "$port"
	echo 1 >"$subsystem/attr_allow_any_host"
	echo "$3" >"$subsystem/namespaces/1/device_path"
	echo 1 >"$subsystem/namespaces/1/buffered_io"
	echo 1 >"$subsystem/namespaces/1/enable"
	echo rdma >"$port/addr_trtype"
	echo ipv4 >"$port/addr_adrfam"
	echo "$2" >"$port/addr_traddr"
	echo 4420 >"$port/addr_trsvcid"
	ln -s "$subsystem" "$port/subsystems/"
	nvme connect -t rdma -a "$2" -s 4420 -n "$nqn$1"
	wait_until find_nvme_disk "$1"
}

nvme_detach() {
	nvme disconnect -n "$nqn$1"
	rm "$nvme_target/ports/$1/subsystems/$nqn$1"
	rmdir "$nvme_target"/{ports/"$1",subsystems/"$nqn$1"/namespaces/1,subsystems/"$nqn$1"}
}
