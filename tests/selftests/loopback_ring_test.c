// SPDX-License-Identifier: GPL-2.0
/* Whatever a program writes into its rings fails its own QP, and no other. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "lib/endpoint_fixture.h"
#include "lib/ring.h"

#define KERNEL_ADDRESS 0xffff888000100000
/* IB_WR_REG_MR, which only the kernel may post */
#define OPCODE_REG_MR 0x20

/* Those of the endpoint that connect_victim() opened first */
static struct rings rings;

static void connect_victim(struct endpoint *victim, struct endpoint *peer)
{
	rings = rings_open(victim);
	endpoint_open(peer);
	endpoints_connect(victim, peer);
}

/* A QP that was not involved still works, and can talk to itself. */
static bool device_works(void)
{
	endpoint_open(&other);
	endpoint_connect(&other, other.qp->qp_num);
	return !endpoint_post(&other, &other, IBV_WR_RDMA_READ, 100) &&
	       !endpoint_wait(&other).status;
}

/* The first slot of a reset send queue, filled in with a good write. */
static struct loopback_send_wqe *first_request(void)
{
	struct loopback_send_wqe *wqe = (void *)rings.sq->slots;

	endpoints_connect(&sender, &target);
	*wqe = (struct loopback_send_wqe){
		.opcode = IBV_WR_RDMA_WRITE,
		.flags = LOOPBACK_SEND_SIGNALED,
		.count = 1,
		.key = target.buf.mr->rkey,
		.addr = target.buf.iova,
	};
	for (int i = 0; i < ENDPOINT_SGES; i++)
		((struct loopback_sge *)(wqe + 1))[i] =
			(struct loopback_sge){ sender.buf.iova, 8, sender.buf.mr->lkey };
	return wqe;
}

static enum ibv_wc_status run_first_request(void)
{
	rings.sq->producer = 1;
	CHECK(!ring_doorbell(&rings, &sender));
	return endpoint_wait(&sender).status;
}

static bool first_request_fails(enum ibv_wc_status status)
{
	return run_first_request() == status && endpoint_state(&sender) == IBV_QPS_ERR &&
	       endpoint_state(&target) == IBV_QPS_RTS && buffer_intact(&target.buf);
}

TEST_F(loopback, bad_requests)
{
	const uint16_t opcodes[] = { IBV_WR_TSO, 16, OPCODE_REG_MR, OPCODE_REG_MR + 1, UINT16_MAX };
	const uint32_t counts[] = { LOOPBACK_MAX_INLINE + 1, 1U << 28, UINT32_MAX };
	struct loopback_send_wqe *wqe;
	struct loopback_sge *sge;

	connect_victim(&sender, &target);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		first_request()->opcode = opcodes[i];
		ASSERT_TRUE(first_request_fails(IBV_WC_LOC_QP_OP_ERR));
	}
	for (size_t i = 0; i < 2 * ARRAY_SIZE(counts); i++) {
		wqe = first_request();
		wqe->count = counts[i / 2];
		wqe->flags |= i % 2 ? LOOPBACK_SEND_INLINE : 0;
		ASSERT_TRUE(first_request_fails(IBV_WC_LOC_QP_OP_ERR));
	}
	first_request()->count = ENDPOINT_SGES + 1;
	ASSERT_TRUE(first_request_fails(IBV_WC_LOC_QP_OP_ERR));

	/* The lengths add up to 8 in 32 bits. */
	wqe = first_request();
	sge = (void *)(wqe + 1);
	wqe->count = 3;
	sge[1].length = 1U << 31;
	sge[2].length = 1U << 31;
	ASSERT_TRUE(first_request_fails(IBV_WC_LOC_LEN_ERR));

	first_request();
	ASSERT_EQ(IBV_WC_SUCCESS, run_first_request());
	ASSERT_EQ(0, memcmp(target.buf.addr, sender.buf.addr, 8));
}

/* The first key is that of QP 1's PD, whose MR covers all kernel memory. */
TEST_F(loopback, no_key_reaches_the_kernel)
{
	connect_victim(&sender, &target);
	for (uint32_t key = 0x100; key < 0x200; key++) {
		struct loopback_sge *sge = (void *)(first_request() + 1);

		*sge = (struct loopback_sge){ KERNEL_ADDRESS, 8, key };
		ASSERT_EQ(IBV_WC_LOC_PROT_ERR, run_first_request());
	}
	ASSERT_TRUE(buffer_intact(&target.buf));
}

TEST_F(loopback, bad_send_index)
{
	const uint32_t indices[] = { ENDPOINT_DEPTH + 1, 1U << 31, UINT32_MAX };

	connect_victim(&sender, &target);
	for (size_t i = 0; i < ARRAY_SIZE(indices); i++) {
		first_request();
		rings.sq->producer = indices[i];
		ASSERT_EQ(0, ring_doorbell(&rings, &sender));
		ASSERT_EQ(IBV_EVENT_QP_FATAL, endpoint_event(&sender));
		ASSERT_EQ(IBV_QPS_ERR, endpoint_state(&sender));
		ASSERT_EQ(IBV_QPS_RTS, endpoint_state(&target));
		ASSERT_TRUE(buffer_intact(&target.buf));
	}
	ASSERT_TRUE(device_works());
}

static bool send_is_refused(void)
{
	return !endpoint_post(&sender, &target, IBV_WR_SEND, 8) &&
	       endpoint_wait(&sender).status == IBV_WC_REM_OP_ERR &&
	       endpoint_state(&target) == IBV_QPS_ERR && buffer_intact(&target.buf);
}

TEST_F(loopback, bad_receive_ring)
{
	connect_victim(&target, &sender);
	ASSERT_EQ(0, endpoint_receive(&target, 8));
	((struct loopback_recv_wqe *)rings.rq->slots)->num_sge = UINT32_MAX;
	ASSERT_TRUE(send_is_refused());
	ASSERT_EQ(IBV_WC_LOC_QP_OP_ERR, endpoint_wait(&target).status);

	endpoints_connect(&sender, &target);
	rings.rq->producer = ENDPOINT_DEPTH + 1;
	ASSERT_TRUE(send_is_refused());
	ASSERT_EQ(IBV_EVENT_QP_FATAL, endpoint_event(&target));
	ASSERT_TRUE(device_works());
}

TEST_F(loopback, bad_srq_index)
{
	struct ibv_srq_attr attr = { .max_wr = 100 };

	target.shared = true;
	connect_victim(&target, &sender);
	rings.rq->producer = UINT32_MAX;
	ASSERT_EQ(EINVAL, ibv_modify_srq(target.srq, &attr, IBV_SRQ_MAX_WR));
	ASSERT_TRUE(send_is_refused());
	ASSERT_EQ(IBV_EVENT_SRQ_ERR, endpoint_event(&target));
	ASSERT_TRUE(device_works());
}

TEST_F(loopback, bad_cq_index)
{
	connect_victim(&sender, &target);
	rings.cq->consumer = 1;
	ASSERT_EQ(EINVAL, ibv_resize_cq(sender.cq, 1000));
	ASSERT_EQ(0, endpoint_post(&sender, &target, IBV_WR_RDMA_READ, 8));
	ASSERT_EQ(IBV_EVENT_CQ_ERR, endpoint_event(&sender));
	ASSERT_EQ(IBV_QPS_ERR, endpoint_state(&sender));
	ASSERT_EQ(IBV_QPS_RTS, endpoint_state(&target));
}

TEST_F(loopback, doorbell_is_for_own_qps)
{
	connect_victim(&sender, &target);
	ASSERT_TRUE(ring_doorbell(&rings, &target) && errno == EINVAL);
	ASSERT_TRUE(ioctl(rings.doorbell, LOOPBACK_DOORBELL_SEND, 1UL) && errno == EINVAL);
	ASSERT_TRUE(ioctl(rings.doorbell, LOOPBACK_DOORBELL_RECV, -1UL) && errno == EINVAL);
	ASSERT_TRUE(ioctl(rings.doorbell, LOOPBACK_DOORBELL_RECV + 1, 0UL) && errno == ENOTTY);

	/* The file outlives its context. */
	rings.doorbell = dup(rings.doorbell);
	endpoint_close(&sender);
	sender.pd = NULL;
	ASSERT_TRUE(ring_doorbell(&rings, &target) && errno == EIO);
}

/* With both of the context's files replaced, any system call on them fails. */
TEST_F(loopback, receiver_makes_no_system_call)
{
	int null = open("/dev/null", O_RDONLY), command;

	connect_victim(&target, &sender);
	command = dup(target.pd->context->cmd_fd);
	ASSERT_NE(-1, dup2(null, rings.doorbell));
	ASSERT_NE(-1, dup2(null, target.pd->context->cmd_fd));
	for (int i = 0; i < 3 * ENDPOINT_DEPTH; i++) {
		ASSERT_EQ(0, ibv_req_notify_cq(target.cq, 1));
		ASSERT_TRUE(endpoints_work(&sender, &target));
	}
	ASSERT_EQ(ENOTTY, endpoint_post(&target, &sender, IBV_WR_RDMA_READ, 8));
	ASSERT_NE(-1, dup2(command, target.pd->context->cmd_fd));
	close(command);
}

TEST_HARNESS_MAIN
