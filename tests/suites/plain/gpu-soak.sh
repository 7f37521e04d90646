#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Register, invalidate and deregister GPU memory 10,000 times in each mode.
PEER_MEM_ROUNDS=10000 exec /opt/selftests/rdma/peer_mem_invalidate_test -t leaks_nothing
