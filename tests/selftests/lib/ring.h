/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_RING_H
#define SELFTESTS_RDMA_RING_H

#include "endpoint.h"

#include <rdma/loopback-abi.h>

/* What an endpoint shares with the kernel. With an SRQ, @rq is that. */
struct rings {
	struct loopback_ring *cq;
	struct loopback_ring *sq;
	struct loopback_ring *rq;
	int doorbell;
};

/* Opens the endpoint, which must be the only one, and finds its rings. */
struct rings rings_open(struct endpoint *end);

/* Returns the result of the ioctl. */
int ring_doorbell(const struct rings *rings, const struct endpoint *end);

#endif
