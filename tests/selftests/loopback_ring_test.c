// SPDX-License-Identifier: GPL-2.0
/* Whatever a program writes into its rings fails its own QP, and no other. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "lib/endpoint_fixture.h"

#include <rdma/loopback-abi.h>

#define MAX_FDS 64
#define MAX_RINGS 16
#define KERNEL_ADDRESS 0xffff888000100000
/* IB_WR_REG_MR, which only the kernel may post */
#define OPCODE_REG_MR 0x20

struct mapping {
	struct loopback_ring *ring;
	size_t size;
	unsigned long offset;
};

/* The rings of the endpoint that open_victim() opened. With an SRQ, rq is that. */
static struct mapping cq, sq, rq;
static int doorbell;

static int by_offset(const void *a, const void *b)
{
	return ((const struct mapping *)a)->offset - ((const struct mapping *)b)->offset;
}

static int find_doorbell(void)
{
	for (int fd = 0; fd < MAX_FDS; fd++) {
		char name[64] = "";

		if (readlink(format("/proc/self/fd/%d", fd), name, sizeof(name) - 1) > 0 &&
		    strstr(name, "loopback_doorbell"))
			return fd;
	}
	return -1;
}

/* It must be the first endpoint. Its rings get their offsets as they are made. */
static void open_victim(struct endpoint *end)
{
	struct mapping found[MAX_RINGS];
	FILE *maps;
	char line[256];
	int n = 0;

	endpoint_open(end);
	maps = fopen("/proc/self/maps", "r");
	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		unsigned long start, stop, offset;

		if (!strstr(line, "/uverbs"))
			continue;
		CHECK(n < MAX_RINGS);
		CHECK(sscanf(line, "%lx-%lx %*s %lx", &start, &stop, &offset) == 3);
		found[n++] = (struct mapping){ (void *)start, stop - start, offset };
	}
	fclose(maps);
	CHECK(n == 3);
	qsort(found, n, sizeof(*found), by_offset);
	cq = found[0];
	sq = found[end->shared ? 2 : 1];
	rq = found[end->shared ? 1 : 2];
	doorbell = find_doorbell();
	CHECK(doorbell >= 0);
}

static void connect_victim(struct endpoint *victim, struct endpoint *peer)
{
	open_victim(victim);
	endpoint_open(peer);
	endpoints_connect(victim, peer);
}

static int ring(const struct endpoint *end)
{
	return ioctl(doorbell, LOOPBACK_DOORBELL_SEND, (unsigned long)end->qp->qp_num);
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
	struct loopback_send_wqe *wqe = (void *)sq.ring->slots;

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
	sq.ring->producer = 1;
	CHECK(!ring(&sender));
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
		sq.ring->producer = indices[i];
		ASSERT_EQ(0, ring(&sender));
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
	((struct loopback_recv_wqe *)rq.ring->slots)->num_sge = UINT32_MAX;
	ASSERT_TRUE(send_is_refused());
	ASSERT_EQ(IBV_WC_LOC_QP_OP_ERR, endpoint_wait(&target).status);

	endpoints_connect(&sender, &target);
	rq.ring->producer = ENDPOINT_DEPTH + 1;
	ASSERT_TRUE(send_is_refused());
	ASSERT_EQ(IBV_EVENT_QP_FATAL, endpoint_event(&target));
	ASSERT_TRUE(device_works());
}

TEST_F(loopback, bad_srq_index)
{
	struct ibv_srq_attr attr = { .max_wr = 100 };

	target.shared = true;
	connect_victim(&target, &sender);
	rq.ring->producer = UINT32_MAX;
	ASSERT_EQ(EINVAL, ibv_modify_srq(target.srq, &attr, IBV_SRQ_MAX_WR));
	ASSERT_TRUE(send_is_refused());
	ASSERT_EQ(IBV_EVENT_SRQ_ERR, endpoint_event(&target));
	ASSERT_TRUE(device_works());
}

TEST_F(loopback, bad_cq_index)
{
	connect_victim(&sender, &target);
	cq.ring->consumer = 1;
	ASSERT_EQ(EINVAL, ibv_resize_cq(sender.cq, 1000));
	ASSERT_EQ(0, endpoint_post(&sender, &target, IBV_WR_RDMA_READ, 8));
	ASSERT_EQ(IBV_EVENT_CQ_ERR, endpoint_event(&sender));
	ASSERT_EQ(IBV_QPS_ERR, endpoint_state(&sender));
	ASSERT_EQ(IBV_QPS_RTS, endpoint_state(&target));
}

TEST_F(loopback, doorbell_is_for_own_qps)
{
	connect_victim(&sender, &target);
	ASSERT_TRUE(ring(&target) && errno == EINVAL);
	ASSERT_TRUE(ioctl(doorbell, LOOPBACK_DOORBELL_SEND, 1UL) && errno == EINVAL);
	ASSERT_TRUE(ioctl(doorbell, LOOPBACK_DOORBELL_RECV, -1UL) && errno == EINVAL);
	ASSERT_TRUE(ioctl(doorbell, LOOPBACK_DOORBELL_RECV + 1, 0UL) && errno == ENOTTY);

	/* The file outlives its context. */
	doorbell = dup(doorbell);
	endpoint_close(&sender);
	sender.pd = NULL;
	ASSERT_TRUE(ring(&target) && errno == EIO);
}

/* With both of the context's files replaced, any system call on them fails. */
TEST_F(loopback, receiver_makes_no_system_call)
{
	int null = open("/dev/null", O_RDONLY), command;

	connect_victim(&target, &sender);
	command = dup(target.pd->context->cmd_fd);
	ASSERT_NE(-1, dup2(null, doorbell));
	ASSERT_NE(-1, dup2(null, target.pd->context->cmd_fd));
	for (int i = 0; i < 3 * ENDPOINT_DEPTH; i++) {
		ASSERT_EQ(0, ibv_req_notify_cq(target.cq, 1));
		ASSERT_TRUE(endpoints_work(&sender, &target));
	}
	ASSERT_EQ(ENOTTY, endpoint_post(&target, &sender, IBV_WR_RDMA_READ, 8));
	ASSERT_NE(-1, dup2(command, target.pd->context->cmd_fd));
	close(command);
}

/* The target grants no right to write, so no request may change its memory. */
TEST_F(loopback, random_requests)
{
	int succeeded = 0, failed = 0;

	connect_victim(&sender, &target);
	ASSERT_EQ(0, buffer_register(&target.buf, target.pd, IBV_ACCESS_REMOTE_READ));
	sender.attr.rnr_retry = 0;
	for (int i = 0; i < 400; i++) {
		struct loopback_send_wqe *wqe = first_request();
		uint8_t *bytes = (void *)wqe;

		wqe->opcode = i % 2 ? IBV_WR_RDMA_READ : random_below(16);
		wqe->count = random_below(4);
		for (int n = random_below(4); n; n--)
			random_fill(bytes + random_below(sizeof(*wqe) + 48), 1);
		wqe->flags |= LOOPBACK_SEND_SIGNALED;
		if (run_first_request())
			failed++;
		else
			succeeded++;
	}
	ASSERT_TRUE(succeeded && failed);
	ASSERT_TRUE(buffer_intact(&target.buf));
}

TEST_HARNESS_MAIN
