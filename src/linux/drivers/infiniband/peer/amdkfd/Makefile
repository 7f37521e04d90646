# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_INFINIBAND_AMDKFD_PEER_MEM) += amdkfd_peer_mem.o
