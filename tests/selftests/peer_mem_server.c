// SPDX-License-Identifier: GPL-2.0
/*
 * Maps 4 MiB of a file, registers it from byte 8, unmaps it, and receives
 * 2 MiB there from peer_mem_client. Prints its port once it is listening.
 */
#include <arpa/inet.h>

#include "lib/cm_program.h"

int main(int argc, char **argv)
{
	struct rdma_cm_id *listener, *id;
	struct ibv_mr *mr;
	struct ibv_wc wc;
	char *mapping;

	if (argc != 4) {
		fprintf(stderr, "usage: %s ADDRESS FILE OFFSET\n", argv[0]);
		return 2;
	}
	mapping = cm_map(argv[2], argv[3], CM_MAPPING_SIZE);
	listener = cm_endpoint(argv[1], "0", RAI_PASSIVE);
	mr = rdma_reg_msgs(listener, mapping + CM_MESSAGE_OFFSET,
			   CM_MAPPING_SIZE - CM_MESSAGE_OFFSET);
	CHECK(mr);
	CHECK(!munmap(mapping, CM_MAPPING_SIZE));

	CHECK(!rdma_listen(listener, 1));
	printf("%u\n", ntohs(rdma_get_src_port(listener)));
	fflush(stdout);
	CHECK(!rdma_get_request(listener, &id));
	CHECK(!rdma_post_recv(id, NULL, mr->addr, mr->length, mr));
	CHECK(!rdma_accept(id, NULL));
	CHECK(rdma_get_recv_comp(id, &wc) == 1);
	CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == CM_MESSAGE_SIZE);

	/* The client hangs up, so that it has seen its acknowledgment by then. */
	CHECK(!rdma_get_cm_event(id->channel, &id->event));
	CHECK(id->event->event == RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!rdma_dereg_mr(mr));
	return 0;
}
