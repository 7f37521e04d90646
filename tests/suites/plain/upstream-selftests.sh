#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Upstream's rxe kselftests. They expect to make the only rxe devices.
set -e
cd /opt/selftests
tests=()
for test in $(./run_kselftest.sh --list | grep '^rdma:rxe_.*\.sh$'); do
	tests+=(--test "$test")
done
rdma link delete "$RXE_DEV"
# udev would make this node, through which tun loads on demand.
mkdir -p /dev/net
[[ -e /dev/net/tun ]] || mknod /dev/net/tun c 10 200
./run_kselftest.sh "${tests[@]}"
