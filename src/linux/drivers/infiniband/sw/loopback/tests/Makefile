# SPDX-License-Identifier: GPL-2.0-only
obj-$(CONFIG_RDMA_LOOPBACK_TEST) += loopback_test.o
