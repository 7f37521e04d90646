// SPDX-License-Identifier: GPL-2.0
/* Opening the guest's devices, and connecting each to itself. */
#include <arpa/inet.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "measure.h"

#define PORT 1
#define READ_DEPTH 16
#define RESOLVE_MS 5000

struct ibv_context *open_context(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **device = list;
	struct ibv_context *context;

	while (device && *device && strcmp(ibv_get_device_name(*device), name))
		device++;
	if (!device || !*device)
		errx(1, "no RDMA device %s", name);
	context = ibv_open_device(*device);
	CHECK(context);
	ibv_free_device_list(list);
	return context;
}

struct ibv_pd *open_pd(const char *name)
{
	struct ibv_pd *pd = ibv_alloc_pd(open_context(name));

	CHECK(pd);
	return pd;
}

void register_once(struct ibv_pd *pd, void *addr, size_t size)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, size,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);

	CHECK(mr && !ibv_dereg_mr(mr));
}

struct ibv_ah_attr route_to_self(struct ibv_context *context)
{
	struct ibv_ah_attr route = { .is_global = 1, .port_num = PORT, .grh.hop_limit = 1 };

	for (;; route.grh.sgid_index++) {
		CHECK(!ibv_query_gid(context, PORT, route.grh.sgid_index, &route.grh.dgid));
		if (IN6_IS_ADDR_V4MAPPED(&route.grh.dgid))
			return route;
		CHECK(route.grh.sgid_index < UINT8_MAX);
	}
}

void start_qp(struct ibv_qp *qp, struct ibv_qp *peer, const struct ibv_ah_attr *route)
{
	int masks[] = { [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
			[IBV_QPS_RTS] = IBV_QP_SQ_PSN };
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = UD_QKEY,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_4096,
		.ah_attr = *route,
		.dest_qp_num = peer->qp_num,
		.timeout = 14,
	};

	if (qp->qp_type == IBV_QPT_UD) {
		masks[IBV_QPS_INIT] |= IBV_QP_QKEY;
	} else {
		masks[IBV_QPS_INIT] |= IBV_QP_ACCESS_FLAGS;
		masks[IBV_QPS_RTR] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (qp->qp_type == IBV_QPT_RC) {
		masks[IBV_QPS_RTR] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[IBV_QPS_RTS] |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
				      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	}
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
}

struct device open_device(enum device_index index)
{
	const char *name = (const char *[]){ "siw", "rxe", "loopback" }[index];
	const char *prefix = (const char *[]){ "SIW", "RXE", "LOOP" }[index];
	struct device device = { .name = name };
	const char *text = getenv(format("%s_ADDR", prefix));
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_event_channel *events = rdma_create_event_channel();

	CHECK(text && inet_pton(AF_INET, text, &address.sin_addr) == 1);
	device.client_events = rdma_create_event_channel();
	CHECK(events && device.client_events);
	CHECK(!rdma_create_id(events, &device.listener, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(device.listener, (struct sockaddr *)&address));
	CHECK(!rdma_listen(device.listener, 1));
	device.pd = ibv_alloc_pd(device.listener->verbs);
	CHECK(device.pd);
	/* siw's provider takes a queue at mmap offset 0x90000 for a failure. Cover it. */
	if (index == SIW)
		CHECK(ibv_create_cq(device.pd->context, 0x8000, NULL, NULL, 0));
	return device;
}

/* Returns the id that the event is about. */
static struct rdma_cm_id *expect(struct rdma_event_channel *events, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	bool stale;

	do {
		CHECK(!rdma_get_cm_event(events, &event));
		stale = event->event == RDMA_CM_EVENT_DISCONNECTED ||
			event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT;
		if (!stale && event->event != type)
			errx(1, "%s, not %s", rdma_event_str(event->event), rdma_event_str(type));
		id = event->id;
		CHECK(!rdma_ack_cm_event(event));
	} while (stale);
	return id;
}

static struct qp_pair connect_by_cm(struct device *device, const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex attrs[] = { *attr, *attr };
	struct rdma_conn_param param = {
		.responder_resources = READ_DEPTH,
		.initiator_depth = READ_DEPTH,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct rdma_cm_id *client, *server;

	CHECK(!rdma_create_id(device->client_events, &client, NULL, RDMA_PS_TCP));
	CHECK(!rdma_resolve_addr(client, NULL, rdma_get_local_addr(device->listener), RESOLVE_MS));
	expect(client->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(client, RESOLVE_MS));
	expect(client->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK(!rdma_create_qp_ex(client, &attrs[0]) && !rdma_connect(client, &param));

	server = expect(device->listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(!rdma_create_qp_ex(server, &attrs[1]) && !rdma_accept(server, &param));
	expect(client->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect(server->channel, RDMA_CM_EVENT_ESTABLISHED);
	return (struct qp_pair){ client->qp, server->qp, { client, server } };
}

struct qp_pair pair_connect(struct device *device, const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex attrs[] = { *attr, *attr };
	struct ibv_context *context = device->pd->context;
	struct qp_pair pair = {};
	struct ibv_ah_attr route;

	if (attr->qp_type == IBV_QPT_RC)
		return connect_by_cm(device, attr);

	route = route_to_self(context);
	pair.requester = ibv_create_qp_ex(context, &attrs[0]);
	pair.responder = ibv_create_qp_ex(context, &attrs[1]);
	CHECK(pair.requester && pair.responder);
	start_qp(pair.requester, pair.responder, &route);
	start_qp(pair.responder, pair.requester, &route);
	return pair;
}

void pair_destroy(struct qp_pair *pair)
{
	if (!pair->ids[0]) {
		CHECK(!ibv_destroy_qp(pair->requester) && !ibv_destroy_qp(pair->responder));
		return;
	}
	CHECK(!rdma_disconnect(pair->ids[0]));
	for (size_t i = 0; i < ARRAY_SIZE(pair->ids); i++) {
		rdma_destroy_qp(pair->ids[i]);
		CHECK(!rdma_destroy_id(pair->ids[i]));
	}
}
