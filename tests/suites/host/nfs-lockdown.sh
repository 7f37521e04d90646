#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Lockdown cannot be undone, so this test has a boot of its own. It also closes
# kmemleak's file, so that is a boot of the plain kernel.
set -e
scripts/build-selftests
scripts/vm -- /opt/selftests/rdma/nfs_rdma_lockdown.sh --lock-down
