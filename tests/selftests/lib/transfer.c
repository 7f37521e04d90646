// SPDX-License-Identifier: GPL-2.0
/* Posting work requests, and modelling what they do to memory. */
#include <string.h>

#include "transfer.h"

#define IMMEDIATE 0x12345678
#define GRH_SIZE sizeof(struct ibv_grh)

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool has_immediate(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool is_send(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

static size_t header_size(const struct qp_pair *pair)
{
	return pair->type == IBV_QPT_UD ? GRH_SIZE : 0;
}

static void make_ready(struct qp_pair *pair)
{
	if (!pair->requester || pair->broken)
		pair_connect(pair);
}

static int make_sges(struct ibv_sge *sges, unsigned int count, const struct buffer *buf,
		     size_t offset, size_t length)
{
	count = count ?: 1;
	CHECK(count <= MAX_SGES);
	for (unsigned int i = 0; i < count; i++) {
		size_t start = length * i / count, end = length * (i + 1) / count;

		sges[i].addr = buf->iova + offset + start;
		sges[i].length = end - start;
		sges[i].lkey = buf->mr->lkey;
	}
	return count;
}

static void post_receive(struct qp_pair *pair, const struct transfer *xfer)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .sg_list = sges }, *bad;
	size_t header = header_size(pair);

	if (is_send(xfer->opcode))
		wr.num_sge = make_sges(sges, xfer->sges, xfer->to, xfer->to_offset - header,
				       xfer->length + header);
	CHECK(!ibv_post_recv(pair->responder, &wr, &bad));
}

static void post_request(struct qp_pair *pair, const struct transfer *xfer)
{
	bool pulls = xfer->opcode == IBV_WR_RDMA_READ || is_atomic(xfer->opcode);
	const struct buffer *remote = pulls ? xfer->from : xfer->to;
	uint64_t remote_addr = remote->iova + (pulls ? xfer->from_offset : xfer->to_offset);
	uint32_t rkey = xfer->rkey ?: remote->mr->rkey;
	struct ibv_sge sges[MAX_SGES];
	struct ibv_send_wr *bad, wr = {
		.opcode = xfer->opcode,
		.sg_list = sges,
		.imm_data = IMMEDIATE,
	};

	wr.num_sge = make_sges(sges, xfer->sges, pulls ? xfer->to : xfer->from,
			       pulls ? xfer->to_offset : xfer->from_offset, xfer->length);
	if (pair->type == IBV_QPT_UD) {
		wr.wr.ud.ah = pair->ah;
		wr.wr.ud.remote_qpn = pair->responder->qp_num;
		wr.wr.ud.remote_qkey = UD_QKEY;
	} else if (is_atomic(xfer->opcode)) {
		wr.wr.atomic.remote_addr = remote_addr;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = xfer->compare_add;
		wr.wr.atomic.swap = xfer->swap;
	} else {
		wr.wr.rdma.remote_addr = remote_addr;
		wr.wr.rdma.rkey = rkey;
	}
	CHECK(!ibv_post_send(pair->requester, &wr, &bad));
}

enum ibv_wc_status transfer_run(struct qp_pair *pair, const struct transfer *xfer)
{
	bool receives = is_send(xfer->opcode) || has_immediate(xfer->opcode);
	struct ibv_wc wc;

	make_ready(pair);
	if (receives)
		post_receive(pair, xfer);
	post_request(pair, xfer);

	wc = pair_wait(pair, pair->requester);
	if (wc.status || !receives)
		return wc.status;
	wc = pair_wait(pair, pair->responder);
	if (wc.status)
		return wc.status;

	CHECK(wc.byte_len == xfer->length + header_size(pair));
	CHECK(!!(wc.wc_flags & IBV_WC_WITH_IMM) == has_immediate(xfer->opcode));
	CHECK(!has_immediate(xfer->opcode) || wc.imm_data == IMMEDIATE);
	return IBV_WC_SUCCESS;
}

void transfer_update_models(const struct qp_pair *pair, const struct transfer *xfer)
{
	uint8_t *from = xfer->from->expected + xfer->from_offset;
	uint8_t *to = xfer->to->expected + xfer->to_offset;
	size_t header = header_size(pair);
	uint64_t word;

	memmove(to, from, xfer->length);
	/* The device chooses what the GRH holds. */
	if (header)
		memcpy(to - header, xfer->to->addr + xfer->to_offset - header, header);
	if (!is_atomic(xfer->opcode))
		return;

	memcpy(&word, from, sizeof(word));
	if (xfer->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += xfer->compare_add;
	else if (word == xfer->compare_add)
		word = xfer->swap;
	memcpy(from, &word, sizeof(word));
}

bool transfer_ok(struct qp_pair *pair, const struct transfer *xfer)
{
	enum ibv_wc_status status = transfer_run(pair, xfer);

	if (status == IBV_WC_SUCCESS) {
		transfer_update_models(pair, xfer);
		/* A buffer without a mapping is checked by reading it back. */
		if ((!xfer->from->addr || buffer_intact(xfer->from)) &&
		    (!xfer->to->addr || buffer_intact(xfer->to)))
			return true;
	}
	fprintf(stderr, "# opcode %d, %zu bytes from %s+%zu to %s+%zu: %s\n", xfer->opcode,
		xfer->length, xfer->from->kind->name, xfer->from_offset, xfer->to->kind->name,
		xfer->to_offset, status ? ibv_wc_status_str(status) : "wrong bytes");
	return false;
}

enum ibv_wc_status window_bind(struct qp_pair *pair, struct ibv_mw *mw, struct buffer *buf,
			       size_t offset, size_t length)
{
	struct ibv_mw_bind_info info = {
		.mr = buf->mr,
		.addr = buf->iova + offset,
		.length = length,
		.mw_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				   IBV_ACCESS_REMOTE_ATOMIC,
	};

	make_ready(pair);
	if (mw->type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { .bind_info = info };

		CHECK(!ibv_bind_mw(pair->responder, mw, &bind));
	} else {
		struct ibv_send_wr *bad, wr = {
			.opcode = IBV_WR_BIND_MW,
			.bind_mw = { mw, ibv_inc_rkey(mw->rkey), info },
		};

		CHECK(!ibv_post_send(pair->responder, &wr, &bad));
		mw->rkey = wr.bind_mw.rkey;
	}
	return pair_wait(pair, pair->responder).status;
}

static struct ibv_qp_ex *extended_start(struct qp_pair *pair)
{
	struct ibv_qp_ex *qp;

	make_ready(pair);
	qp = ibv_qp_to_qp_ex(pair->requester);
	CHECK(qp);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static enum ibv_wc_status extended_finish(struct qp_pair *pair, struct ibv_qp_ex *qp)
{
	CHECK(!ibv_wr_complete(qp));
	return pair_wait(pair, pair->requester).status;
}

enum ibv_wc_status atomic_write(struct qp_pair *pair, struct buffer *buf, size_t offset,
				uint64_t value)
{
	struct ibv_qp_ex *qp = extended_start(pair);

	ibv_wr_atomic_write(qp, buf->mr->rkey, buf->iova + offset, &value);
	return extended_finish(pair, qp);
}

/* The end of struct ibv_qp_ex in any library that accepts QP_EX_WITH_FLUSH. */
struct qp_ex_with_flush {
	char before[offsetof(struct ibv_qp_ex, wr_atomic_write)];
	void *wr_atomic_write;
	void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			 size_t length, uint8_t type, uint8_t level);
};

enum ibv_wc_status flush(struct qp_pair *pair, struct buffer *buf, size_t offset,
			 size_t length, enum flush_type type, enum flush_level level)
{
	struct ibv_qp_ex *qp = extended_start(pair);
	struct qp_ex_with_flush *ops = (void *)qp;

	ops->wr_flush(qp, buf->mr->rkey, buf->iova + offset, length, type, level);
	return extended_finish(pair, qp);
}
