/* SPDX-License-Identifier: GPL-2.0 */
/* The fixture of the loopback tests: up to three endpoints, closed at the end. */
#ifndef SELFTESTS_RDMA_ENDPOINT_FIXTURE_H
#define SELFTESTS_RDMA_ENDPOINT_FIXTURE_H

#include "endpoint.h"
#include "harness.h"

/* Each test is a process of its own. It may set options before it opens them. */
static struct endpoint sender, target, other;

static inline void open_pair(enum ibv_qp_type type)
{
	sender.type = type;
	target.type = type;
	endpoint_open(&sender);
	endpoint_open(&target);
}

static inline void connect_pair(enum ibv_qp_type type)
{
	open_pair(type);
	endpoints_connect(&sender, &target);
}

static inline void close_endpoints(void)
{
	struct endpoint *ends[] = { &sender, &target, &other };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (ends[i]->pd)
			endpoint_close(ends[i]);
}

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
