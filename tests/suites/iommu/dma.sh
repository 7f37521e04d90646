#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The kselftests that need an IOMMU, or that mean something else behind one.
set -e
[[ $(</sys/bus/pci/devices/0000:00:12.0/iommu_group/type) == DMA ]]
# The test machine does not remap interrupts, and these tests raise none.
modprobe vfio_iommu_type1 allow_unsafe_interrupts=1
# They count a client's MRs, which the pool would keep.
rmmod ib_fmr_peer
trap 'modprobe ib_fmr_peer' EXIT
/opt/selftests/run_kselftest.sh --test rdma:peer_mem_dma_test --test rdma:peer_mem_devmap_test
if dmesg | grep 'DMAR:.*fault'; then
	exit 1
fi
