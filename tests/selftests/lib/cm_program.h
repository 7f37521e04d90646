/* SPDX-License-Identifier: GPL-2.0 */
/* What peer_mem_server and peer_mem_client have in common. */
#ifndef SELFTESTS_RDMA_CM_PROGRAM_H
#define SELFTESTS_RDMA_CM_PROGRAM_H

#include <fcntl.h>
#include <rdma/rdma_verbs.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "util.h"

#define CM_MAPPING_SIZE (4 * MIB)
#define CM_MESSAGE_OFFSET 8
#define CM_MESSAGE_SIZE (2 * MIB)

/* Leaves the mapping as the process's only hold on the file. */
static inline char *cm_map(const char *path, const char *offset, size_t size)
{
	int fd = open(path, O_RDWR);
	char *addr;

	CHECK(fd >= 0);
	addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, atoll(offset));
	CHECK(addr != MAP_FAILED);
	CHECK(!close(fd));
	return addr;
}

static inline struct rdma_cm_id *cm_endpoint(const char *address, const char *port, int flags)
{
	struct rdma_addrinfo *info, hints = {
		.ai_flags = flags | RAI_NUMERICHOST,
		.ai_port_space = RDMA_PS_TCP,
	};
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	CHECK(!rdma_getaddrinfo(address, port, &hints, &info));
	CHECK(!rdma_create_ep(&id, info, NULL, &attr));
	rdma_freeaddrinfo(info);
	return id;
}

#endif
