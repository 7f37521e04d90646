#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every shell script in the checkout is clean under shellcheck.
. tests/lib/tap.sh

mapfile -t scripts < <(grep -rlE '^(#!.*[/ ](ba)?sh\b|# shellcheck shell=)' .ci scripts tests | sort)
check "shellcheck on ${#scripts[@]} scripts" shellcheck -x "${scripts[@]}"
finish
