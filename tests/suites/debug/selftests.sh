#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The series' kselftests. Upstream's own are in ../plain.
set -e
cd /opt/selftests
# They count a client's callbacks. ../plain repeats some with the pool in front.
rmmod ib_fmr_peer
trap 'modprobe ib_fmr_peer' EXIT
tests=()
for test in $(./run_kselftest.sh --list); do
	[[ $test == rdma:rxe_*.sh ]] || tests+=(--test "$test")
done
((${#tests[@]})) || exit 1
./run_kselftest.sh "${tests[@]}"
