#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Transfers on rxe with both ends in peer memory, against ordinary memory.
# shellcheck source=tests/lib/bench.sh
. /mnt/repo/tests/lib/bench.sh

peer-cost transfer | record
