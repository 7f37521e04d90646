/* SPDX-License-Identifier: GPL-2.0 */
/* The three endpoints that a test of the loopback device can use. */
#ifndef SELFTESTS_RDMA_ENDPOINT_SET_H
#define SELFTESTS_RDMA_ENDPOINT_SET_H

#include "endpoint.h"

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

#endif
