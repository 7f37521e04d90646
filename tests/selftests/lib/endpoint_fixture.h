/* SPDX-License-Identifier: GPL-2.0 */
/* The fixture of the loopback tests: up to three endpoints, closed at the end. */
#ifndef SELFTESTS_RDMA_ENDPOINT_FIXTURE_H
#define SELFTESTS_RDMA_ENDPOINT_FIXTURE_H

#include "endpoint_set.h"
#include "harness.h"

FIXTURE(loopback) {};

FIXTURE_SETUP(loopback)
{
}

FIXTURE_TEARDOWN(loopback)
{
	if (__test_passed(_metadata))
		close_endpoints();
}

#endif
