/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_IMPORTER_H
#define SELFTESTS_RDMA_IMPORTER_H

#include "buffer.h"
#include "mock.h"

/**
 * struct dma_mr - part of a buffer, registered with the hardware importer
 * @buf: set by the caller
 * @offset: of the MR in @buf; set by the caller
 * @request: the caller may set all but addr; a length of 0 stands for the rest
 * @fd: the MR
 */
struct dma_mr {
	struct buffer *buf;
	size_t offset;
	struct pmt_import request;
	int fd;
};

#define DMA_MR(buffer) ((struct dma_mr){ buffer, .request.flags = PMT_IMPORT_WRITABLE })

/* The importer's device in sysfs. Skips the test if there is none. */
const char *edu_path(void);

/* These take a struct dma_mr and return 0 or an errno, and so suit a task. */
int dma_register(void *mr);
int dma_deregister(void *mr);

struct pmt_mr_info dma_info(const struct dma_mr *mr);

/*
 * Offsets are from the start of the MR. Each transfer takes 0.2 seconds or more.
 * dma_write() returns 0 or an errno, and leaves the model as it was.
 */
int dma_write(const struct dma_mr *mr, size_t offset, const void *data, size_t length);

/* True if new bytes move in that direction, and the whole buffer then matches. */
bool dma_writes(const struct dma_mr *mr, size_t offset, size_t length);
bool dma_reads(const struct dma_mr *mr, size_t offset, size_t length);

/* True if the importer's revoke has run exactly once, and a write now fails. */
bool dma_revoked(const struct dma_mr *mr);

#endif
