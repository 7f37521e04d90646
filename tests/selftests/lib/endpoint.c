// SPDX-License-Identifier: GPL-2.0
/* QPs of the loopback device whose every attribute a test can choose. */
#include <fcntl.h>
#include <string.h>

#include "endpoint.h"

static const struct ibv_qp_attr default_attr = {
	.port_num = 1,
	.qkey = UD_QKEY,
	.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			   IBV_ACCESS_REMOTE_ATOMIC,
	.ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 },
	.path_mtu = IBV_MTU_1024,
	.max_rd_atomic = 1,
	.max_dest_rd_atomic = 1,
	.min_rnr_timer = 12,
	.timeout = 10,
	.retry_cnt = 1,
	.rnr_retry = 7,
};

static void create_qp(struct endpoint *end)
{
	struct ibv_srq_init_attr srq = { .attr = { ENDPOINT_DEPTH, ENDPOINT_SGES } };
	struct ibv_qp_init_attr init = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { ENDPOINT_DEPTH, ENDPOINT_DEPTH, ENDPOINT_SGES, ENDPOINT_SGES,
			 ENDPOINT_INLINE },
		.qp_type = end->type,
	};

	if (end->shared) {
		end->srq = ibv_create_srq(end->pd, &srq);
		CHECK(end->srq);
		init.srq = end->srq;
	}
	end->qp = ibv_create_qp(end->pd, &init);
	CHECK(end->qp);
}

void endpoint_open(struct endpoint *end)
{
	struct ibv_context *context;

	end->type = end->type ?: IBV_QPT_RC;
	end->size = end->size ?: 8 * KIB;
	end->pd = device_open("loop");
	context = end->pd->context;
	end->channel = ibv_create_comp_channel(context);
	CHECK(end->channel);
	CHECK(!fcntl(end->channel->fd, F_SETFL, O_NONBLOCK));
	CHECK(!fcntl(context->async_fd, F_SETFL, O_NONBLOCK));
	end->cq = ibv_create_cq(context, end->cqe ?: 4 * ENDPOINT_DEPTH, NULL, end->channel, 0);
	CHECK(end->cq);
	create_qp(end);

	end->attr = default_attr;
	CHECK(!ibv_query_gid(context, 1, 0, &end->attr.ah_attr.grh.dgid));
	if (end->type == IBV_QPT_UD) {
		end->ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
		CHECK(end->ah);
	}

	buffer_create(&end->buf, &ram, end->size);
	buffer_fill(&end->buf);
	CHECK(!buffer_register(&end->buf, end->pd, ACCESS_ALL));
	endpoint_reset(end);
}

void endpoint_close(struct endpoint *end)
{
	CHECK(!end->qp || !ibv_destroy_qp(end->qp));
	CHECK(!end->srq || !ibv_destroy_srq(end->srq));
	CHECK(!end->ah || !ibv_destroy_ah(end->ah));
	CHECK(!ibv_destroy_cq(end->cq));
	CHECK(!ibv_destroy_comp_channel(end->channel));
	buffer_destroy(&end->buf);
	device_close(end->pd);
}

static void modify(struct endpoint *end, enum ibv_qp_state state, int mask)
{
	end->attr.qp_state = state;
	CHECK(!ibv_modify_qp(end->qp, &end->attr, IBV_QP_STATE | mask));
}

void endpoint_set_state(struct endpoint *end, enum ibv_qp_state state)
{
	modify(end, state, 0);
}

void endpoint_reset(struct endpoint *end)
{
	modify(end, IBV_QPS_RESET, 0);
	modify(end, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT |
	       (end->type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
}

void endpoint_connect(struct endpoint *end, uint32_t peer_qpn)
{
	int rtr = 0, rts = IBV_QP_SQ_PSN;

	if (end->type != IBV_QPT_UD)
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (end->type == IBV_QPT_RC) {
		rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		rts |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		       IBV_QP_RNR_RETRY;
	}
	end->attr.dest_qp_num = peer_qpn;
	modify(end, IBV_QPS_RTR, rtr);
	modify(end, IBV_QPS_RTS, rts);
}

void endpoints_connect(struct endpoint *a, struct endpoint *b)
{
	endpoint_reset(a);
	endpoint_reset(b);
	endpoint_connect(a, b->qp->qp_num);
	endpoint_connect(b, a->qp->qp_num);
}

enum ibv_qp_state endpoint_state(struct endpoint *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK(!ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

void request_init(struct request *req, struct endpoint *from, const struct endpoint *to,
		  enum ibv_wr_opcode opcode, uint32_t length)
{
	req->sge = (struct ibv_sge){ from->buf.iova, length, from->buf.mr->lkey };
	req->wr = (struct ibv_send_wr){
		.sg_list = &req->sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
	};

	if (from->type == IBV_QPT_UD) {
		req->wr.wr.ud.ah = from->ah;
		req->wr.wr.ud.remote_qpn = to->qp->qp_num;
		req->wr.wr.ud.remote_qkey = UD_QKEY;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		req->wr.wr.atomic.remote_addr = to->buf.iova;
		req->wr.wr.atomic.rkey = to->buf.mr->rkey;
		req->wr.wr.atomic.compare_add = 1;
	} else {
		req->wr.wr.rdma.remote_addr = to->buf.iova;
		req->wr.wr.rdma.rkey = to->buf.mr->rkey;
	}
}

int request_post(struct request *req, struct endpoint *from)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(from->qp, &req->wr, &bad);
}

int endpoint_post(struct endpoint *from, const struct endpoint *to, enum ibv_wr_opcode opcode,
		  uint32_t length)
{
	struct request req;

	request_init(&req, from, to, opcode, length);
	return request_post(&req, from);
}

int endpoint_receive_sges(struct endpoint *end, struct ibv_sge *sges, int num_sge)
{
	struct ibv_recv_wr *bad, wr = { .sg_list = sges, .num_sge = num_sge };

	return end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) :
			  ibv_post_recv(end->qp, &wr, &bad);
}

int endpoint_receive(struct endpoint *end, uint32_t length)
{
	struct ibv_sge sge = { end->buf.iova, length, end->buf.mr->lkey };

	return endpoint_receive_sges(end, &sge, 1);
}

struct ibv_wc endpoint_wait(struct endpoint *end)
{
	time_t since = now();
	struct ibv_wc wc;

	while (ibv_poll_cq(end->cq, 1, &wc) != 1)
		CHECK(keep_waiting(since));
	return wc;
}

enum ibv_event_type endpoint_event(struct endpoint *end)
{
	struct ibv_async_event event;
	time_t since = now();

	for (;;) {
		while (ibv_get_async_event(end->pd->context, &event))
			CHECK(keep_waiting(since));
		ibv_ack_async_event(&event);
		/* A new netdev gains its link-local address in its own time. */
		if (event.event_type != IBV_EVENT_GID_CHANGE)
			return event.event_type;
	}
}

bool endpoint_idle(struct endpoint *end)
{
	struct ibv_wc wc;

	return !ibv_poll_cq(end->cq, 1, &wc);
}

bool endpoints_work(struct endpoint *from, struct endpoint *to)
{
	size_t header = to->type == IBV_QPT_UD ? GRH_BYTES : 0, length = 100;
	struct ibv_wc wc;

	buffer_fill(&from->buf);
	if (endpoint_receive(to, header + length) ||
	    endpoint_post(from, to, IBV_WR_SEND, length) || endpoint_wait(from).status)
		return false;
	wc = endpoint_wait(to);
	return !wc.status && wc.byte_len == header + length &&
	       !memcmp(to->buf.addr + header, from->buf.addr, length);
}

long loopback_counter(const char *name)
{
	/* The core keeps its last reading until the next timer tick. */
	usleep(11 * 1000);
	return read_number(format("/sys/class/infiniband/%s/ports/1/hw_counters/%s",
				  device_env("loop", "DEV"), name));
}
