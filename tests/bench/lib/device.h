/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H

#include <rdma/rdma_cma.h>

#define UD_QKEY 0x11111111

struct ibv_context *open_context(const char *name);
struct ibv_pd *open_pd(const char *name);

/* Register and deregister */
void register_once(struct ibv_pd *pd, void *addr, size_t size);

/* The way from a RoCE device to itself */
struct ibv_ah_attr route_to_self(struct ibv_context *context);

/* Take a QP of a RoCE device to RTS, with no connection manager. */
void start_qp(struct ibv_qp *qp, struct ibv_qp *peer, const struct ibv_ah_attr *route);

/* One of the guest's devices, with an rdma_cm listener on it */
struct device {
	const char *name;
	struct ibv_pd *pd;
	struct rdma_cm_id *listener;
	struct rdma_event_channel *client_events;
};

enum device_index { SIW, RXE, LOOPBACK, NR_DEVICES };

struct device open_device(enum device_index index);

/* Two QPs of one device. Only RC has @ids. */
struct qp_pair {
	struct ibv_qp *requester, *responder;
	struct rdma_cm_id *ids[2];
};

struct qp_pair pair_connect(struct device *device, const struct ibv_qp_init_attr_ex *attr);
void pair_destroy(struct qp_pair *pair);

#endif
