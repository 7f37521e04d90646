// SPDX-License-Identifier: GPL-2.0
/* Sends 2 MiB of a mapped file to peer_mem_server. */
#include "lib/cm_program.h"

int main(int argc, char **argv)
{
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct ibv_wc wc;

	if (argc != 5) {
		fprintf(stderr, "usage: %s ADDRESS PORT FILE OFFSET\n", argv[0]);
		return 2;
	}
	id = cm_endpoint(argv[1], argv[2], 0);
	mr = rdma_reg_msgs(id, cm_map(argv[3], argv[4], CM_MESSAGE_SIZE), CM_MESSAGE_SIZE);
	CHECK(mr);

	CHECK(!rdma_connect(id, NULL));
	CHECK(!rdma_post_send(id, NULL, mr->addr, mr->length, mr, 0));
	CHECK(rdma_get_send_comp(id, &wc) == 1);
	CHECK(wc.status == IBV_WC_SUCCESS);
	CHECK(!rdma_disconnect(id));
	CHECK(!rdma_dereg_mr(mr));
	return 0;
}
