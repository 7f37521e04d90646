/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_ENDPOINT_H
#define SELFTESTS_RDMA_ENDPOINT_H

#include "buffer.h"
#include "qp.h"

#define ENDPOINT_DEPTH 8
#define ENDPOINT_SGES 32
#define ENDPOINT_INLINE 64
#define GRH_BYTES 40

/**
 * struct endpoint - a QP on LOOP_DEV, with a context, PD, CQ and MR of its own
 * @type: optional; RC by default
 * @size: optional; of @buf
 * @cqe: optional; the size of @cq
 * @shared: whether to receive through an SRQ
 * @attr: what endpoint_connect() sets; tests may change it first
 * @pd: its context has a non-blocking async_fd
 * @channel: of @cq; non-blocking
 * @cq: for both queues
 * @srq: if @shared
 * @qp: in the INIT state until it is connected
 * @ah: the way to the device itself, for UD
 * @buf: random bytes, registered with every right
 */
struct endpoint {
	enum ibv_qp_type type;
	size_t size;
	int cqe;
	bool shared;

	struct ibv_qp_attr attr;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct buffer buf;
};

/* A signaled request for the start of the buffers, for a test to adjust. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

void endpoint_open(struct endpoint *end);
void endpoint_close(struct endpoint *end);

/* From any state, through RESET, to INIT; from INIT to RTS; both for two QPs. */
void endpoint_reset(struct endpoint *end);
void endpoint_connect(struct endpoint *end, uint32_t peer_qpn);
void endpoints_connect(struct endpoint *a, struct endpoint *b);

void endpoint_set_state(struct endpoint *end, enum ibv_qp_state state);
enum ibv_qp_state endpoint_state(struct endpoint *end);

void request_init(struct request *req, struct endpoint *from, const struct endpoint *to,
		  enum ibv_wr_opcode opcode, uint32_t length);

/* These return 0 or an errno. */
int request_post(struct request *req, struct endpoint *from);
int endpoint_post(struct endpoint *from, const struct endpoint *to, enum ibv_wr_opcode opcode,
		  uint32_t length);
int endpoint_receive_sges(struct endpoint *end, struct ibv_sge *sges, int num_sge);
int endpoint_receive(struct endpoint *end, uint32_t length);

/* Wait for the next completion, or for the next asynchronous event. */
struct ibv_wc endpoint_wait(struct endpoint *end);
enum ibv_event_type endpoint_event(struct endpoint *end);

/* True if there is no completion now. */
bool endpoint_idle(struct endpoint *end);

/* True if a send from one connected endpoint arrives whole at the other. */
bool endpoints_work(struct endpoint *from, struct endpoint *to);

long loopback_counter(const char *name);

#endif
