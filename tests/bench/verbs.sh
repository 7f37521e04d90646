#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every kind of request and of object, on siw, rxe and the loopback device.
# shellcheck source=tests/lib/bench.sh
. tests/lib/bench.sh

reserve_huge_pages 32
data-cost | section=verbs-data record
control-cost | section=verbs-control record
