/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_QP_H
#define SELFTESTS_RDMA_QP_H

#include <infiniband/verbs.h>

#include "util.h"

#define MAX_SGES 4
#define UD_QKEY 0x11111111

/* FLUSH has these values in the verbs ABI, but headers before v45 lack them. */
#define ACCESS_FLUSH_GLOBAL 0x100
#define ACCESS_FLUSH_PERSISTENT 0x200
#define QP_EX_WITH_FLUSH 0x800

/* For the device "rxe", the value of RXE_DEV or RXE_ADDR. */
const char *device_env(const char *device, const char *suffix);

/* Opens the device. Its context is the PD's. */
struct ibv_pd *device_open(const char *device);
void device_close(struct ibv_pd *pd);

/**
 * struct qp_pair - two QPs of one device that talk to each other
 * @device: as for device_env(); set by the caller
 * @pd: set by the caller
 * @type: set by the caller
 * @send_ops: set by the caller to get an ibv_qp_ex, else 0
 * @mtu: the port's, unless the caller sets it
 * @requester: posts the sends; like @responder, it has one CQ of its own
 * @responder: posts the receives
 * @ah: the way to the responder, for UD
 * @broken: a request has failed, so the next transfer starts on new QPs
 */
struct qp_pair {
	const char *device;
	struct ibv_pd *pd;
	enum ibv_qp_type type;
	uint64_t send_ops;
	enum ibv_mtu mtu;
	struct ibv_qp *requester;
	struct ibv_qp *responder;
	struct ibv_ah *ah;
	bool broken;
};

/* Replaces the QPs, if any. Skips the test if the device lacks the features. */
void pair_connect(struct qp_pair *pair);
void pair_destroy(struct qp_pair *pair);

/* Drops all that the QPs were doing and connects them again: quicker than new ones. */
void pair_restart(struct qp_pair *pair);

/* Waits for the next completion of one of the pair's QPs. */
struct ibv_wc pair_wait(struct qp_pair *pair, struct ibv_qp *qp);

#endif
