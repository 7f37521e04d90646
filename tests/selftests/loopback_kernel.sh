#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The loopback device's verbs, from a module.

# shellcheck source=scratch_device.sh source-path=SCRIPTDIR
. "$(dirname "$0")/scratch_device.sh"
# shellcheck source=/dev/null
. "$(dirname "$0")/../kselftest/ktap_helpers.sh"

ktap_print_header
skip_unless "needs root" test "$EUID" = 0
skip_unless "needs the test module" modprobe -n loopback_test
trap scratch_del EXIT
ktap_set_plan 1

scratch_add loopback && modprobe loopback_test netdev=scratch0
ktap_test_result "kernel verbs" kunit_suite_passed rdma_loopback
rmmod loopback_test
ktap_finished
