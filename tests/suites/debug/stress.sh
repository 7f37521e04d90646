#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A short run of the stress test. "make soak" is the long one.
exec /opt/selftests/rdma/peer_mem_stress_test
