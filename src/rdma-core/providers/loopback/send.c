// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The send queue. ibv_post_send() and the ibv_wr_*() calls build requests with
 * the same functions, and ring the doorbell once for a list.
 */
#include <config.h>

#include <string.h>

#include "loopback.h"

#define OP(name) (1U << IBV_WR_##name)

#define LB_UD_OPCODES (OP(SEND) | OP(SEND_WITH_IMM))
#define LB_UC_OPCODES (LB_UD_OPCODES | OP(SEND_WITH_INV) | OP(RDMA_WRITE) | \
		       OP(RDMA_WRITE_WITH_IMM) | OP(LOCAL_INV) | OP(BIND_MW))
#define LB_RC_OPCODES (LB_UC_OPCODES | OP(RDMA_READ) | OP(ATOMIC_CMP_AND_SWP) | \
		       OP(ATOMIC_FETCH_AND_ADD) | OP(ATOMIC_WRITE) | OP(FLUSH))

/* These have the same values in enum loopback_send_flags. */
#define LB_SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)

#define LB_KEY_TAG_MASK 0xffU

static struct lb_qp *ex_to_lb_qp(struct ibv_qp_ex *qp)
{
	return container_of(qp, struct lb_qp, vqp.qp_ex);
}

/*
 * As on an adapter, slots become free when a completion is polled. Looking for
 * those only when the queue seems full keeps QPs out of the polling code.
 */
static void lb_sq_reclaim(struct lb_qp *qp)
{
	struct lb_cq *cq = to_lb_cq(qp->vqp.qp.send_cq);
	struct lb_sq *sq = &qp->sq;
	uint32_t end = lb_load(&sq->ring.shared->consumer);
	uint32_t first, unpolled, index;

	pthread_spin_lock(&cq->map_lock);
	first = lb_load(&cq->ring.shared->consumer);
	unpolled = lb_load(&cq->ring.shared->producer) - first;
	pthread_spin_unlock(&cq->map_lock);

	for (index = sq->tail; index != end && index != sq->head; index++) {
		struct loopback_send_wqe *wqe = lb_ring_slot(&sq->ring, index);

		if (!wqe->has_cqe)
			continue;
		if (wqe->cqe_index - first < unpolled)
			break;
		sq->tail = index + 1;
	}
}

/* The first error is kept, and nothing more of the list is built. */
static void lb_sq_fail(struct lb_sq *sq, int error)
{
	if (!sq->error)
		sq->error = error;
	sq->wqe = NULL;
}

static void lb_sq_start(struct lb_qp *qp)
{
	pthread_spin_lock(&qp->sq.lock);
	qp->sq.wqe = NULL;
	qp->sq.error = qp->vqp.qp.state < IBV_QPS_RTS ? EINVAL : 0;
}

static inline struct loopback_send_wqe *lb_sq_add(struct lb_qp *qp,
						  unsigned int opcode,
						  uint64_t wr_id,
						  unsigned int flags)
{
	struct lb_sq *sq = &qp->sq;

	if (unlikely(opcode > IBV_WR_ATOMIC_WRITE || !(sq->opcodes >> opcode & 1)))
		lb_sq_fail(sq, EINVAL);

	if (unlikely(sq->head - sq->tail == sq->ring.slots)) {
		lb_sq_reclaim(qp);
		if (sq->head - sq->tail == sq->ring.slots)
			lb_sq_fail(sq, ENOMEM);
	}
	if (unlikely(sq->error))
		return NULL;

	sq->wqe = lb_ring_slot(&sq->ring, sq->head++);
	*sq->wqe = (struct loopback_send_wqe) {
		.wr_id = wr_id,
		.opcode = opcode,
		.flags = flags & LB_SEND_FLAGS,
	};
	return sq->wqe;
}

/* Hand the requests before @head to the kernel, and forget any others. */
static inline int lb_sq_finish(struct lb_qp *qp, uint32_t head)
{
	bool any = head != qp->sq.ring.shared->producer;

	qp->sq.head = head;
	lb_store(&qp->sq.ring.shared->producer, head);
	pthread_spin_unlock(&qp->sq.lock);

	return any ? lb_ring_doorbell(&qp->vqp.qp, LOOPBACK_DOORBELL_SEND,
				      &qp->sq.ring) : 0;
}

static inline void lb_set_sges(struct lb_sq *sq, const struct ibv_sge *sg_list,
			       size_t num_sge)
{
	if (unlikely(!sq->wqe || num_sge > sq->max_sge)) {
		lb_sq_fail(sq, EINVAL);
		return;
	}

	sq->wqe->count = num_sge;
	lb_write_sges(sq->wqe + 1, sg_list, num_sge);
}

static inline void lb_append_inline(struct lb_sq *sq, const void *data,
				    size_t length)
{
	struct loopback_send_wqe *wqe = sq->wqe;

	if (unlikely(!wqe || length > sq->max_inline - wqe->count)) {
		lb_sq_fail(sq, EINVAL);
		return;
	}

	memcpy((uint8_t *)(wqe + 1) + wqe->count, data, length);
	wqe->count += length;
	wqe->flags |= LOOPBACK_SEND_INLINE;
}

static void lb_set_ud_addr(struct lb_sq *sq, struct ibv_ah *ah, uint32_t qpn,
			   uint32_t qkey)
{
	if (unlikely(!sq->wqe || !ah)) {
		lb_sq_fail(sq, EINVAL);
		return;
	}

	sq->wqe->ud.ah_num = to_lb_ah(ah)->num;
	sq->wqe->ud.qpn = qpn;
	sq->wqe->ud.qkey = qkey;
}

static void lb_set_bind(struct loopback_send_wqe *wqe, struct ibv_mw *mw,
			uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	wqe->key = (mw->rkey & ~LB_KEY_TAG_MASK) | (rkey & LB_KEY_TAG_MASK);
	wqe->addr = info->addr;
	wqe->bind.length = info->length;
	wqe->bind.mr_key = info->mr ? info->mr->lkey : 0;
	wqe->bind.access = info->mw_access_flags;
}

static inline void lb_build_wr(struct lb_qp *qp, const struct ibv_send_wr *wr)
{
	struct loopback_send_wqe *wqe;
	struct lb_sq *sq = &qp->sq;
	bool may_inline = true;
	int i;

	wqe = lb_sq_add(qp, wr->opcode, wr->wr_id, wr->send_flags);
	if (!wqe)
		return;

	wqe->imm_data = wr->imm_data;
	switch (wr->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
		if (qp->vqp.qp.qp_type == IBV_QPT_UD)
			lb_set_ud_addr(sq, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				       wr->wr.ud.remote_qkey);
		break;
	case IBV_WR_SEND_WITH_INV:
		wqe->key = wr->invalidate_rkey;
		break;
	case IBV_WR_RDMA_READ:
		may_inline = false;
		SWITCH_FALLTHROUGH;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_ATOMIC_WRITE:
		wqe->key = wr->wr.rdma.rkey;
		wqe->addr = wr->wr.rdma.remote_addr;
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		may_inline = false;
		wqe->key = wr->wr.atomic.rkey;
		wqe->addr = wr->wr.atomic.remote_addr;
		wqe->atomic.compare_add = wr->wr.atomic.compare_add;
		wqe->atomic.swap = wr->wr.atomic.swap;
		break;
	case IBV_WR_LOCAL_INV:
		wqe->key = wr->invalidate_rkey;
		return;
	case IBV_WR_BIND_MW:
		if (wr->bind_mw.mw && wr->bind_mw.mw->type == IBV_MW_TYPE_2)
			lb_set_bind(wqe, wr->bind_mw.mw, wr->bind_mw.rkey,
				    &wr->bind_mw.bind_info);
		else
			lb_sq_fail(sq, EINVAL);
		return;
	default:
		/* A struct ibv_send_wr has no room for a flush's operands. */
		lb_sq_fail(sq, EINVAL);
		return;
	}

	if (!(wr->send_flags & IBV_SEND_INLINE))
		lb_set_sges(sq, wr->sg_list, wr->num_sge);
	else if (!may_inline || wr->num_sge < 0)
		lb_sq_fail(sq, EINVAL);
	else
		for (i = 0; i < wr->num_sge; i++)
			lb_append_inline(sq, (void *)(uintptr_t)wr->sg_list[i].addr,
					 wr->sg_list[i].length);
}

int lb_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *first,
		 struct ibv_send_wr **bad_wr)
{
	struct lb_qp *qp = to_lb_qp(ibqp);
	struct ibv_send_wr *wr;
	int error = 0, ret;
	uint32_t head;

	lb_sq_start(qp);
	head = qp->sq.head;
	for (wr = first; wr; wr = wr->next, head++) {
		lb_build_wr(qp, wr);
		error = qp->sq.error;
		if (unlikely(error)) {
			*bad_wr = wr;
			break;
		}
	}

	ret = lb_sq_finish(qp, head);
	if (unlikely(ret))
		*bad_wr = first;
	return ret ? ret : error;
}

static void lb_wr_start(struct ibv_qp_ex *ibqp)
{
	lb_sq_start(ex_to_lb_qp(ibqp));
}

static void lb_wr_abort(struct ibv_qp_ex *ibqp)
{
	struct lb_qp *qp = ex_to_lb_qp(ibqp);

	lb_sq_finish(qp, qp->sq.ring.shared->producer);
}

static int lb_wr_complete(struct ibv_qp_ex *ibqp)
{
	struct lb_qp *qp = ex_to_lb_qp(ibqp);
	int error = qp->sq.error;

	if (likely(!error))
		return lb_sq_finish(qp, qp->sq.head);

	lb_wr_abort(ibqp);
	return error;
}

int lb_bind_mw(struct ibv_qp *ibqp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct lb_qp *qp = to_lb_qp(ibqp);
	struct loopback_send_wqe *wqe;
	int ret;

	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return EINVAL;

	lb_sq_start(qp);
	wqe = lb_sq_add(qp, IBV_WR_BIND_MW, bind->wr_id, bind->send_flags);
	if (wqe)
		lb_set_bind(wqe, mw, rkey, &bind->bind_info);
	ret = lb_wr_complete(&qp->vqp.qp_ex);
	if (!ret)
		mw->rkey = rkey;
	return ret;
}

static inline struct loopback_send_wqe *lb_wr_add(struct ibv_qp_ex *ibqp,
						  enum ibv_wr_opcode opcode,
						  uint32_t key, uint64_t addr,
						  __be32 imm_data)
{
	struct loopback_send_wqe *wqe;

	wqe = lb_sq_add(ex_to_lb_qp(ibqp), opcode, ibqp->wr_id, ibqp->wr_flags);
	if (wqe) {
		wqe->key = key;
		wqe->addr = addr;
		wqe->imm_data = imm_data;
	}
	return wqe;
}

static void lb_wr_send(struct ibv_qp_ex *ibqp)
{
	lb_wr_add(ibqp, IBV_WR_SEND, 0, 0, 0);
}

static void lb_wr_send_imm(struct ibv_qp_ex *ibqp, __be32 imm_data)
{
	lb_wr_add(ibqp, IBV_WR_SEND_WITH_IMM, 0, 0, imm_data);
}

static void lb_wr_send_inv(struct ibv_qp_ex *ibqp, uint32_t rkey)
{
	lb_wr_add(ibqp, IBV_WR_SEND_WITH_INV, rkey, 0, 0);
}

static void lb_wr_local_inv(struct ibv_qp_ex *ibqp, uint32_t rkey)
{
	lb_wr_add(ibqp, IBV_WR_LOCAL_INV, rkey, 0, 0);
}

static void lb_wr_rdma_read(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr)
{
	lb_wr_add(ibqp, IBV_WR_RDMA_READ, rkey, addr, 0);
}

static void lb_wr_rdma_write(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr)
{
	lb_wr_add(ibqp, IBV_WR_RDMA_WRITE, rkey, addr, 0);
}

static void lb_wr_rdma_write_imm(struct ibv_qp_ex *ibqp, uint32_t rkey,
				 uint64_t addr, __be32 imm_data)
{
	lb_wr_add(ibqp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr, imm_data);
}

static void lb_wr_atomic_cmp_swp(struct ibv_qp_ex *ibqp, uint32_t rkey,
				 uint64_t addr, uint64_t compare, uint64_t swap)
{
	struct loopback_send_wqe *wqe;

	wqe = lb_wr_add(ibqp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr, 0);
	if (wqe) {
		wqe->atomic.compare_add = compare;
		wqe->atomic.swap = swap;
	}
}

static void lb_wr_atomic_fetch_add(struct ibv_qp_ex *ibqp, uint32_t rkey,
				   uint64_t addr, uint64_t add)
{
	struct loopback_send_wqe *wqe;

	wqe = lb_wr_add(ibqp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, 0);
	if (wqe)
		wqe->atomic.compare_add = add;
}

static void lb_wr_atomic_write(struct ibv_qp_ex *ibqp, uint32_t rkey,
			       uint64_t addr, const void *value)
{
	lb_wr_add(ibqp, IBV_WR_ATOMIC_WRITE, rkey, addr, 0);
	lb_append_inline(&ex_to_lb_qp(ibqp)->sq, value, sizeof(uint64_t));
}

static void lb_wr_flush(struct ibv_qp_ex *ibqp, uint32_t rkey, uint64_t addr,
			size_t length, uint8_t type, uint8_t level)
{
	struct loopback_send_wqe *wqe;

	wqe = lb_wr_add(ibqp, IBV_WR_FLUSH, rkey, addr, 0);
	if (wqe) {
		wqe->flush.length = length;
		wqe->flush.type = type;
		wqe->flush.level = level;
	}
}

static void lb_wr_bind_mw(struct ibv_qp_ex *ibqp, struct ibv_mw *mw,
			  uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct loopback_send_wqe *wqe;

	if (mw->type != IBV_MW_TYPE_2)
		lb_sq_fail(&ex_to_lb_qp(ibqp)->sq, EINVAL);

	wqe = lb_wr_add(ibqp, IBV_WR_BIND_MW, 0, 0, 0);
	if (wqe)
		lb_set_bind(wqe, mw, rkey, info);
}

static void lb_wr_set_ud_addr(struct ibv_qp_ex *ibqp, struct ibv_ah *ah,
			      uint32_t qpn, uint32_t qkey)
{
	lb_set_ud_addr(&ex_to_lb_qp(ibqp)->sq, ah, qpn, qkey);
}

static void lb_wr_set_sge(struct ibv_qp_ex *ibqp, uint32_t lkey, uint64_t addr,
			  uint32_t length)
{
	struct ibv_sge sge = { .addr = addr, .length = length, .lkey = lkey };

	lb_set_sges(&ex_to_lb_qp(ibqp)->sq, &sge, 1);
}

static void lb_wr_set_sge_list(struct ibv_qp_ex *ibqp, size_t num_sge,
			       const struct ibv_sge *sg_list)
{
	lb_set_sges(&ex_to_lb_qp(ibqp)->sq, sg_list, num_sge);
}

static void lb_wr_set_inline_data_list(struct ibv_qp_ex *ibqp, size_t num_buf,
				       const struct ibv_data_buf *buf_list)
{
	struct lb_sq *sq = &ex_to_lb_qp(ibqp)->sq;
	size_t i;

	if (sq->wqe)
		sq->wqe->count = 0;
	for (i = 0; i < num_buf; i++)
		lb_append_inline(sq, buf_list[i].addr, buf_list[i].length);
}

static void lb_wr_set_inline_data(struct ibv_qp_ex *ibqp, void *addr,
				  size_t length)
{
	struct ibv_data_buf buf = { .addr = addr, .length = length };

	lb_wr_set_inline_data_list(ibqp, 1, &buf);
}

/* IBV_QP_EX_WITH_* is a bit for each opcode, up to these two. */
static uint64_t lb_send_ops_flags(uint32_t opcodes)
{
	uint64_t flags = opcodes & ~(OP(FLUSH) | OP(ATOMIC_WRITE));

	if (opcodes & OP(FLUSH))
		flags |= IBV_QP_EX_WITH_FLUSH;
	if (opcodes & OP(ATOMIC_WRITE))
		flags |= IBV_QP_EX_WITH_ATOMIC_WRITE;
	return flags;
}

int lb_sq_init_ops(struct lb_qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_ex *ex = &qp->vqp.qp_ex;

	if (attr->qp_type == IBV_QPT_RC)
		qp->sq.opcodes = LB_RC_OPCODES;
	else if (attr->qp_type == IBV_QPT_UC)
		qp->sq.opcodes = LB_UC_OPCODES;
	else if (attr->qp_type == IBV_QPT_UD)
		qp->sq.opcodes = LB_UD_OPCODES;
	else
		return EOPNOTSUPP;

	if ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	    !check_comp_mask(attr->send_ops_flags,
			     lb_send_ops_flags(qp->sq.opcodes)))
		return EOPNOTSUPP;

	ex->wr_abort = lb_wr_abort;
	ex->wr_atomic_cmp_swp = lb_wr_atomic_cmp_swp;
	ex->wr_atomic_fetch_add = lb_wr_atomic_fetch_add;
	ex->wr_atomic_write = lb_wr_atomic_write;
	ex->wr_bind_mw = lb_wr_bind_mw;
	ex->wr_complete = lb_wr_complete;
	ex->wr_flush = lb_wr_flush;
	ex->wr_local_inv = lb_wr_local_inv;
	ex->wr_rdma_read = lb_wr_rdma_read;
	ex->wr_rdma_write = lb_wr_rdma_write;
	ex->wr_rdma_write_imm = lb_wr_rdma_write_imm;
	ex->wr_send = lb_wr_send;
	ex->wr_send_imm = lb_wr_send_imm;
	ex->wr_send_inv = lb_wr_send_inv;
	ex->wr_set_inline_data = lb_wr_set_inline_data;
	ex->wr_set_inline_data_list = lb_wr_set_inline_data_list;
	ex->wr_set_sge = lb_wr_set_sge;
	ex->wr_set_sge_list = lb_wr_set_sge_list;
	ex->wr_set_ud_addr = lb_wr_set_ud_addr;
	ex->wr_start = lb_wr_start;
	return 0;
}
