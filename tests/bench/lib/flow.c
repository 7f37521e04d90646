// SPDX-License-Identifier: GPL-2.0
/* A stream of one kind of request, with both of its ends in this thread. */
#include <stdlib.h>
#include <string.h>

#include "flow.h"
#include "measure.h"

#define DEPTH 16
#define GRH_SIZE 40
#define STALL_SECONDS 20
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/* FLUSH has these values in the verbs ABI, but headers before v45 lack them. */
#define ACCESS_FLUSH_GLOBAL 0x100
#define QP_EX_WITH_FLUSH 0x800
#define FLUSH_GLOBAL 1

typedef void wr_flush_t(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, size_t length,
			uint8_t type, uint8_t level);

static const struct operation_info {
	enum ibv_wr_opcode opcode;
	bool copies, takes_receive, needs_window;
	/* What it needs beyond ACCESS, and to be posted by ibv_wr_*() */
	unsigned int access;
	uint64_t send_op;
} operations[] = {
	[WRITE] = { IBV_WR_RDMA_WRITE, true, .send_op = IBV_QP_EX_WITH_RDMA_WRITE },
	[WRITE_IMM] = { IBV_WR_RDMA_WRITE_WITH_IMM, true, .takes_receive = true },
	[READ] = { IBV_WR_RDMA_READ, .copies = true },
	[SEND] = { IBV_WR_SEND, true, .takes_receive = true },
	[SEND_IMM] = { IBV_WR_SEND_WITH_IMM, true, .takes_receive = true },
	[SEND_INV] = { IBV_WR_SEND_WITH_INV, true, true, true, .access = IBV_ACCESS_MW_BIND },
	[LOCAL_INV] = { IBV_WR_LOCAL_INV, .needs_window = true, .access = IBV_ACCESS_MW_BIND },
	[FETCH_ADD] = { IBV_WR_ATOMIC_FETCH_AND_ADD, .access = IBV_ACCESS_REMOTE_ATOMIC },
	[CMP_SWAP] = { IBV_WR_ATOMIC_CMP_AND_SWP, .access = IBV_ACCESS_REMOTE_ATOMIC },
	[ATOMIC_WRITE] = { .copies = true, .send_op = IBV_QP_EX_WITH_ATOMIC_WRITE },
	[FLUSH] = { .access = ACCESS_FLUSH_GLOBAL, .send_op = QP_EX_WITH_FLUSH },
};

struct flow {
	struct traffic traffic;
	const struct operation_info *info;
	const char *device;
	char *from, *to;
	struct ibv_mr *from_mr, *to_mr;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_mw *window;
	struct ibv_sge sges[FLOW_MAX_SGES], receive_sge;
	struct ibv_send_wr wr;
	unsigned int next_pair, sends_out, receives_out;
	struct qp_pair pairs[];
};

static void post_receive(struct flow *flow, unsigned int pair)
{
	struct ibv_recv_wr *bad, wr = { pair, NULL, &flow->receive_sge, 1 };

	CHECK(!(flow->srq ? ibv_post_srq_recv(flow->srq, &wr, &bad) :
			    ibv_post_recv(flow->pairs[pair].responder, &wr, &bad)));
}

static void wait_for_event(struct flow *flow)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(!ibv_get_cq_event(flow->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	CHECK(!ibv_req_notify_cq(cq, 0));
}

static int poll_for_some(struct flow *flow, struct ibv_wc *wc)
{
	double deadline = 0;
	int count;

	for (unsigned int polls = 1; !(count = ibv_poll_cq(flow->cq, DEPTH, wc)); polls++) {
		if (polls % 100000)
			continue;
		deadline = deadline ?: now() + STALL_SECONDS;
		if (now() > deadline)
			errx(1, "%s has stalled", flow->device);
	}
	return count;
}

/* Take completions until at most @allowed requests are unfinished. */
static void drain(struct flow *flow, unsigned int allowed)
{
	struct ibv_wc wc[DEPTH];
	int count;

	while (flow->sends_out > allowed || flow->receives_out > allowed) {
		if (flow->channel) {
			wait_for_event(flow);
			count = ibv_poll_cq(flow->cq, DEPTH, wc);
		} else {
			count = poll_for_some(flow, wc);
		}
		CHECK(count >= 0);

		for (int i = 0; i < count; i++) {
			if (wc[i].status)
				errx(1, "%s: %s", flow->device, ibv_wc_status_str(wc[i].status));
			if (wc[i].opcode & IBV_WC_RECV) {
				flow->receives_out--;
				post_receive(flow, wc[i].wr_id);
			} else {
				flow->sends_out--;
			}
		}
	}
}

/* Each invalidation needs a window that is bound. */
static void bind_window(struct flow *flow, struct ibv_qp *qp)
{
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { flow->window, ibv_inc_rkey(flow->wr.invalidate_rkey),
			     { flow->to_mr, (uintptr_t)flow->to, flow->traffic.size,
			       IBV_ACCESS_REMOTE_READ } },
	};

	CHECK(!ibv_post_send(qp, &wr, &bad));
	flow->wr.invalidate_rkey = wr.bind_mw.rkey;
	flow->window->rkey = wr.bind_mw.rkey;
	flow->sends_out++;
	drain(flow, 0);
}

static void post_by_wr_api(struct flow *flow, struct ibv_qp_ex *qp)
{
	uint64_t addr = flow->wr.wr.rdma.remote_addr;
	uint32_t rkey = flow->wr.wr.rdma.rkey;
	wr_flush_t *wr_flush;

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (flow->traffic.operation == ATOMIC_WRITE) {
		ibv_wr_atomic_write(qp, rkey, addr, flow->from);
	} else if (flow->traffic.operation == FLUSH) {
		memcpy(&wr_flush, (char *)qp + offsetof(struct ibv_qp_ex, wr_atomic_write) +
		       sizeof(qp->wr_atomic_write), sizeof(wr_flush));
		wr_flush(qp, rkey, addr, flow->traffic.size, FLUSH_GLOBAL, 0);
	} else {
		ibv_wr_rdma_write(qp, rkey, addr);
		ibv_wr_set_sge_list(qp, flow->wr.num_sge, flow->sges);
	}
	CHECK(!ibv_wr_complete(qp));
}

void flow_run(void *state, unsigned int count)
{
	struct flow *flow = state;
	struct ibv_send_wr *bad;

	while (count--) {
		struct qp_pair *pair = &flow->pairs[flow->next_pair];

		if (++flow->next_pair == flow->traffic.qps)
			flow->next_pair = 0;
		if (flow->window)
			bind_window(flow, flow->info->takes_receive ? pair->responder :
								      pair->requester);
		if (flow->traffic.wr_api)
			post_by_wr_api(flow, ibv_qp_to_qp_ex(pair->requester));
		else
			CHECK(!ibv_post_send(pair->requester, &flow->wr, &bad));
		flow->sends_out++;
		flow->receives_out += flow->info->takes_receive;
		drain(flow, flow->traffic.serial ? 0 : DEPTH - 1);
	}
	drain(flow, 0);
}

void flow_check(struct flow *flow)
{
	char *last = flow->to + flow->traffic.size - 1;
	double deadline = now() + STALL_SECONDS;

	if (!flow->info->copies)
		return;
	memset(flow->to, 0, flow->traffic.size);
	flow_run(flow, 1);
	/* A write on siw or UC completes before it has arrived. */
	while (!*(volatile char *)last && now() < deadline)
		;
	while (memcmp(flow->to, flow->from, flow->traffic.size))
		if (now() > deadline)
			errx(1, "%s moved the wrong bytes", flow->device);
}

static void build_request(struct flow *flow)
{
	const struct traffic *traffic = &flow->traffic;
	bool read = traffic->operation == READ;
	struct ibv_mr *local = read ? flow->to_mr : flow->from_mr;
	struct ibv_mr *remote = read ? flow->from_mr : flow->to_mr;
	uintptr_t local_addr = (uintptr_t)(read ? flow->to : flow->from);
	uintptr_t remote_addr = (uintptr_t)(read ? flow->from : flow->to);
	size_t piece = traffic->size / traffic->sges;
	struct ibv_send_wr *wr = &flow->wr;

	for (unsigned int i = 0; i < traffic->sges; i++)
		flow->sges[i] = (struct ibv_sge){ local_addr + i * piece, piece, local->lkey };
	flow->sges[traffic->sges - 1].length += traffic->size % traffic->sges;
	flow->receive_sge = (struct ibv_sge){
		(uintptr_t)flow->to_mr->addr, flow->to_mr->length, flow->to_mr->lkey
	};

	wr->opcode = flow->info->opcode;
	wr->sg_list = flow->sges;
	wr->num_sge = traffic->operation == LOCAL_INV ? 0 : traffic->sges;
	wr->send_flags = traffic->inline_data ? IBV_SEND_INLINE : 0;
	wr->invalidate_rkey = flow->window ? flow->window->rkey : 0;
	if (traffic->type == IBV_QPT_UD) {
		struct ibv_ah_attr route = route_to_self(local->context);

		wr->wr.ud.ah = ibv_create_ah(local->pd, &route);
		wr->wr.ud.remote_qpn = flow->pairs[0].responder->qp_num;
		wr->wr.ud.remote_qkey = UD_QKEY;
		CHECK(wr->wr.ud.ah);
	} else if (flow->info->access & IBV_ACCESS_REMOTE_ATOMIC) {
		wr->wr.atomic.remote_addr = remote_addr;
		wr->wr.atomic.rkey = remote->rkey;
	} else {
		wr->wr.rdma.remote_addr = remote_addr;
		wr->wr.rdma.rkey = remote->rkey;
	}
}

static void connect_pairs(struct flow *flow, struct device *device)
{
	const struct traffic *traffic = &flow->traffic;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = flow->cq,
		.recv_cq = flow->cq,
		.srq = flow->srq,
		.cap = { 2 * DEPTH, 2 * DEPTH, traffic->sges, 1,
			 traffic->inline_data ? traffic->size : 0 },
		.qp_type = traffic->type,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = device->pd,
	};

	if (traffic->wr_api) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = flow->info->send_op;
	}
	for (unsigned int i = 0; i < traffic->qps; i++)
		flow->pairs[i] = pair_connect(device, &attr);
}

static void create_queues(struct flow *flow, struct ibv_pd *pd)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 2 * DEPTH, .max_sge = 1 } };

	if (flow->traffic.events) {
		flow->channel = ibv_create_comp_channel(pd->context);
		CHECK(flow->channel);
	}
	/* With room for every receive to be flushed */
	flow->cq = ibv_create_cq(pd->context, (flow->traffic.qps + 3) * DEPTH, NULL,
				 flow->channel, 0);
	CHECK(flow->cq && !(flow->channel && ibv_req_notify_cq(flow->cq, 0)));
	if (flow->traffic.srq) {
		flow->srq = ibv_create_srq(pd, &srq);
		CHECK(flow->srq);
	}
}

/* For UD, the caller leaves room for a GRH before @to. */
struct flow *flow_create(struct device *device, const struct traffic *traffic, char *from,
			 char *to)
{
	struct flow *flow = calloc(1, sizeof(*flow) + (traffic->qps ?: 1) * sizeof(*flow->pairs));
	size_t header = traffic->type == IBV_QPT_UD ? GRH_SIZE : 0;
	unsigned int access;

	CHECK(flow);
	flow->traffic = *traffic;
	flow->traffic.type = traffic->type ?: IBV_QPT_RC;
	flow->traffic.sges = traffic->sges ?: 1;
	flow->traffic.qps = traffic->qps ?: 1;
	flow->info = &operations[traffic->operation];
	flow->device = device->name;
	flow->from = from;
	flow->to = to;

	access = ACCESS | flow->info->access;
	flow->from_mr = ibv_reg_mr(device->pd, from, traffic->size, access);
	flow->to_mr = ibv_reg_mr(device->pd, to - header, header + traffic->size, access);
	CHECK(flow->from_mr && flow->to_mr);
	if (flow->info->needs_window) {
		flow->window = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
		CHECK(flow->window);
	}

	create_queues(flow, device->pd);
	connect_pairs(flow, device);
	build_request(flow);
	if (flow->info->takes_receive)
		for (unsigned int i = 0; i < DEPTH * (flow->srq ? 1 : flow->traffic.qps); i++)
			post_receive(flow, i / DEPTH);
	return flow;
}

void flow_destroy(struct flow *flow)
{
	if (flow->window)
		CHECK(!ibv_dealloc_mw(flow->window));
	for (unsigned int i = 0; i < flow->traffic.qps; i++)
		pair_destroy(&flow->pairs[i]);
	if (flow->traffic.type == IBV_QPT_UD)
		CHECK(!ibv_destroy_ah(flow->wr.wr.ud.ah));
	if (flow->srq)
		CHECK(!ibv_destroy_srq(flow->srq));
	CHECK(!ibv_destroy_cq(flow->cq));
	if (flow->channel)
		CHECK(!ibv_destroy_comp_channel(flow->channel));
	CHECK(!ibv_dereg_mr(flow->from_mr) && !ibv_dereg_mr(flow->to_mr));
	free(flow);
}
