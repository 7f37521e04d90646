#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# usage: loopback-pyverbs.sh [DEVICE]
#
# rdma-core's own tests, but for those of one vendor's hardware.
set -e
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r /usr/share/doc/rdma-core/tests "$copy/"
rm "$copy"/tests/test_{mlx5,efa,cuda}*
gunzip -rq "$copy/tests"
/mnt/repo/tests/lib/pyverbs_tap.py "$copy" --dev "${1:-$LOOP_DEV}"
