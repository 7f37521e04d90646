// SPDX-License-Identifier: GPL-2.0
/* Opening a device and connecting two of its QPs. */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "qp.h"

#define PORT 1
#define QUEUE_DEPTH 8

const char *device_env(const char *device, const char *suffix)
{
	char *name = format("%s_%s", device, suffix);

	for (char *c = name; *c; c++)
		*c = toupper(*c);
	return require_env(name);
}

struct ibv_pd *device_open(const char *device)
{
	const char *name = device_env(device, "DEV");
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;
	int i = 0;

	while (list && list[i] && strcmp(ibv_get_device_name(list[i]), name))
		i++;
	if (!list || !list[i])
		skip_test(format("no RDMA device %s", name));
	context = ibv_open_device(list[i]);
	CHECK(context);
	ibv_free_device_list(list);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
	return pd;
}

void device_close(struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;

	CHECK(!ibv_dealloc_pd(pd));
	CHECK(!ibv_close_device(context));
}

static struct ibv_ah_attr route_to_self(const struct qp_pair *pair)
{
	struct ibv_ah_attr route = { .is_global = 1, .port_num = PORT, .grh.hop_limit = 1 };
	char *address = format("::ffff:%s", device_env(pair->device, "ADDR"));
	union ibv_gid gid;

	CHECK(inet_pton(AF_INET6, address, &route.grh.dgid) == 1);
	for (;; route.grh.sgid_index++) {
		CHECK(route.grh.sgid_index < UINT8_MAX);
		CHECK(!ibv_query_gid(pair->pd->context, PORT, route.grh.sgid_index, &gid));
		if (!memcmp(&gid, &route.grh.dgid, sizeof(gid)))
			return route;
	}
}

static struct ibv_qp *qp_create(const struct qp_pair *pair)
{
	struct ibv_cq *cq = ibv_create_cq(pair->pd->context, 2 * QUEUE_DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, MAX_SGES, MAX_SGES },
		.qp_type = pair->type,
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pair->pd,
		.send_ops_flags = pair->send_ops,
	};
	struct ibv_qp *qp;

	CHECK(cq);
	if (pair->send_ops)
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	qp = ibv_create_qp_ex(pair->pd->context, &attr);
	if (!qp && errno == EOPNOTSUPP)
		skip_test("the device lacks this QP type or operation");
	CHECK(qp);
	return qp;
}

static void qp_destroy(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	CHECK(!ibv_destroy_qp(qp));
	CHECK(!ibv_destroy_cq(cq));
}

static void qp_start(const struct qp_pair *pair, struct ibv_qp *qp, struct ibv_qp *peer,
		     const struct ibv_ah_attr *route)
{
	int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	int rts = IBV_QP_STATE | IBV_QP_SQ_PSN;
	int rtr = IBV_QP_STATE;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = UD_QKEY,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				   IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = pair->mtu,
		.ah_attr = *route,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 12,
		/* Four seconds: a retry would blur what a failed request touched. */
		.timeout = 20,
		.retry_cnt = 3,
		.rnr_retry = 7,
	};

	if (pair->send_ops & QP_EX_WITH_FLUSH)
		attr.qp_access_flags |= ACCESS_FLUSH_GLOBAL | ACCESS_FLUSH_PERSISTENT;

	if (pair->type == IBV_QPT_UD) {
		init |= IBV_QP_QKEY;
	} else {
		init |= IBV_QP_ACCESS_FLAGS;
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (pair->type == IBV_QPT_RC) {
		rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		rts |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		       IBV_QP_RNR_RETRY;
	}

	attr.qp_state = IBV_QPS_INIT;
	CHECK(!ibv_modify_qp(qp, &attr, init));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(qp, &attr, rtr));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &attr, rts));
}

static void pair_start(const struct qp_pair *pair, const struct ibv_ah_attr *route)
{
	qp_start(pair, pair->requester, pair->responder, route);
	qp_start(pair, pair->responder, pair->requester, route);
}

void pair_connect(struct qp_pair *pair)
{
	struct ibv_ah_attr route = route_to_self(pair);
	struct ibv_port_attr port;

	if (!pair->mtu) {
		CHECK(!ibv_query_port(pair->pd->context, PORT, &port));
		pair->mtu = port.active_mtu;
	}
	pair_destroy(pair);
	pair->requester = qp_create(pair);
	pair->responder = qp_create(pair);
	pair_start(pair, &route);
	if (pair->type == IBV_QPT_UD) {
		pair->ah = ibv_create_ah(pair->pd, &route);
		CHECK(pair->ah);
	}
}

static void qp_reset(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
	struct ibv_wc wc;

	/* rxe's tasks may yet move the QP to the error state while the first waits for them. */
	for (int i = 0; i < 2; i++)
		CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	while (ibv_poll_cq(qp->send_cq, 1, &wc) > 0)
		;
}

void pair_restart(struct qp_pair *pair)
{
	struct ibv_ah_attr route = route_to_self(pair);

	qp_reset(pair->requester);
	qp_reset(pair->responder);
	pair_start(pair, &route);
	pair->broken = false;
}

void pair_destroy(struct qp_pair *pair)
{
	if (pair->requester) {
		qp_destroy(pair->requester);
		qp_destroy(pair->responder);
	}
	if (pair->ah)
		CHECK(!ibv_destroy_ah(pair->ah));
	pair->requester = NULL;
	pair->responder = NULL;
	pair->ah = NULL;
	pair->broken = false;
}

struct ibv_wc pair_wait(struct qp_pair *pair, struct ibv_qp *qp)
{
	time_t since = now();
	struct ibv_wc wc;
	int found;

	while (!(found = ibv_poll_cq(qp->send_cq, 1, &wc)))
		CHECK(keep_waiting(since));
	CHECK(found == 1);
	if (wc.status != IBV_WC_SUCCESS)
		pair->broken = true;
	return wc;
}
