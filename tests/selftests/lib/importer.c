// SPDX-License-Identifier: GPL-2.0
/* Registering memory for the edu device, and checking its DMA. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "importer.h"

const char *edu_path(void)
{
	glob_t found;

	mock_device();
	if (glob("/sys/bus/pci/drivers/peer_mem_test/*:*", 0, NULL, &found))
		skip_test("needs QEMU's edu device");
	return found.gl_pathv[0];
}

int dma_register(void *arg)
{
	struct dma_mr *mr = arg;

	mr->request.addr = (uintptr_t)mr->buf->addr + mr->offset;
	mr->request.length = mr->request.length ?: mr->buf->size - mr->offset;
	mr->fd = MOCK_CALL(mock_device(), PMT_IMPORT, &mr->request);
	if (mr->fd == -ENODEV)
		edu_path();
	return mr->fd < 0 ? -mr->fd : 0;
}

int dma_deregister(void *arg)
{
	struct dma_mr *mr = arg;

	return close(mr->fd) ? errno : 0;
}

struct pmt_mr_info dma_info(const struct dma_mr *mr)
{
	struct pmt_mr_info info;

	CHECK(!ioctl(mr->fd, PMT_MR_INFO, &info));
	return info;
}

int dma_write(const struct dma_mr *mr, size_t offset, const void *data, size_t length)
{
	struct pmt_dma dma = { offset, (uintptr_t)data, length };

	return -MOCK_CALL(mr->fd, PMT_MR_WRITE, &dma);
}

static bool succeeded(int error)
{
	if (error)
		fprintf(stderr, "# DMA: %s\n", strerror(error));
	return !error;
}

bool dma_writes(const struct dma_mr *mr, size_t offset, size_t length)
{
	uint8_t *model = mr->buf->expected + mr->offset + offset;

	random_fill(model, length);
	return succeeded(dma_write(mr, offset, model, length)) && buffer_intact(mr->buf);
}

bool dma_reads(const struct dma_mr *mr, size_t offset, size_t length)
{
	void *data = malloc(length);
	struct pmt_dma dma = { offset, (uintptr_t)data, length };
	bool ok;

	CHECK(data);
	/* The engine still holds the bytes of the last transfer. */
	buffer_fill(mr->buf);
	ok = succeeded(-MOCK_CALL(mr->fd, PMT_MR_READ, &dma)) &&
	     !memcmp(data, mr->buf->expected + mr->offset + offset, length);
	free(data);
	return ok && buffer_intact(mr->buf);
}

bool dma_revoked(const struct dma_mr *mr)
{
	return dma_info(mr).revokes == 1 && dma_write(mr, 0, "x", 1) == EKEYREVOKED;
}
