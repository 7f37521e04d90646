/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BENCH_FLOW_H
#define BENCH_FLOW_H

#include <stdbool.h>

#include "device.h"

#define FLOW_MAX_SGES 32

enum operation {
	WRITE, WRITE_IMM, READ, SEND, SEND_IMM, SEND_INV, LOCAL_INV,
	FETCH_ADD, CMP_SWAP, ATOMIC_WRITE, FLUSH,
};

/* What a flow repeats. For @type, @sges and @qps, 0 means RC, one and one. */
struct traffic {
	enum operation operation;
	size_t size;
	enum ibv_qp_type type;
	unsigned int sges;
	unsigned int qps;
	bool srq;
	bool inline_data;
	bool wr_api;
	/* Wait for each operation before the next, by polling or for an event. */
	bool serial;
	bool events;
};

/* Requests from one process to itself */
struct flow;

/* Data moves from @from to @to, whichever end asks. */
struct flow *flow_create(struct device *device, const struct traffic *traffic, char *from,
			 char *to);
void flow_run(void *flow, unsigned int count);
/* Runs one operation, and exits unless its bytes arrive. */
void flow_check(struct flow *flow);
void flow_destroy(struct flow *flow);

#endif
