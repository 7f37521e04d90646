// SPDX-License-Identifier: GPL-2.0
/*
 * Write to a BAR or a DAX file by RDMA, and survive a revoke.
 *
 *	cc -o peer-write peer-write.c -libverbs
 *	./peer-write DEVICE FILE
 *
 * This overwrites the start of FILE ten times a second, through a QP that is
 * connected to itself. Truncate the file, or bind a driver to the BAR's device:
 * a write fails, and the program registers again for as long as it can.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LENGTH 4096
#define CHECK(condition) do { if (!(condition)) err(1, "%s", #condition); } while (0)

static const char message[] = "written by RDMA\n";

static struct ibv_context *open_device(const char *name)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	errx(1, "no RDMA device is called %s", name);
}

/* Peer memory needs no special call, only a shared mapping. */
static struct ibv_mr *register_file(struct ibv_pd *pd, const char *path)
{
	int fd = open(path, O_RDWR);
	void *memory = fd < 0 ? MAP_FAILED :
		       mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct ibv_mr *mr = memory == MAP_FAILED ? NULL :
			    ibv_reg_mr(pd, memory, LENGTH,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);

	if (!mr)
		err(1, "cannot register %s", path);
	close(fd);
	return mr;
}

/* Bring a new or failed QP to where it can send to itself, over RoCE. */
static void connect_to_self(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RESET, .port_num = 1, .path_mtu = IBV_MTU_1024,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .dest_qp_num = qp->qp_num,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 },
		.timeout = 18, .retry_cnt = 7,
	};
	struct ibv_gid_entry gid;

	/* Addresses are appended to the table, so the last GID has a route. */
	for (int i = 0; !ibv_query_gid_ex(qp->context, 1, i, &gid, 0); i++) {
		attr.ah_attr.grh.sgid_index = i;
		attr.ah_attr.grh.dgid = gid.gid;
	}
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_INIT;
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			     IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			     IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			     IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			     IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static enum ibv_wc_status write_message(struct ibv_qp *qp, struct ibv_mr *mr)
{
	struct ibv_sge sge = { .addr = (uintptr_t)message, .length = strlen(message) };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
		.wr.rdma = { .remote_addr = (uintptr_t)mr->addr, .rkey = mr->rkey },
	};
	struct ibv_wc wc;
	int count;

	CHECK(!(errno = ibv_post_send(qp, &wr, &bad)));
	while (!(count = ibv_poll_cq(qp->send_cq, 1, &wc)))
		usleep(1000);
	CHECK(count == 1);
	return wc.status;
}

int main(int argc, char **argv)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_send_sge = 1, .max_inline_data = sizeof(message) },
	};
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_qp *qp;

	if (argc != 3)
		errx(2, "usage: peer-write DEVICE FILE");
	setlinebuf(stdout);
	CHECK(context = open_device(argv[1]));
	CHECK(pd = ibv_alloc_pd(context));
	CHECK(init.send_cq = init.recv_cq = ibv_create_cq(context, 1, NULL, NULL, 0));
	CHECK(qp = ibv_create_qp(pd, &init));

	for (;;) {
		struct ibv_mr *mr = register_file(pd, argv[2]);
		void *memory = mr->addr;
		enum ibv_wc_status status;

		connect_to_self(qp);
		printf("registered %s\n", argv[2]);
		while ((status = write_message(qp, mr)) == IBV_WC_SUCCESS)
			usleep(100000);

		/* A revoke raises no event: this completion is how it shows. */
		printf("write failed: %s\n", ibv_wc_status_str(status));
		CHECK(!ibv_dereg_mr(mr) && !munmap(memory, LENGTH));
	}
}
