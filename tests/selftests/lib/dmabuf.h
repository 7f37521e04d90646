/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_DMABUF_H
#define SELFTESTS_RDMA_DMABUF_H

#include "buffer.h"

/*
 * A dma-buf is mapped from its second page on. vgem_card is mapped through the
 * card node, which allows no offset, and vgem_prime through an exported fd.
 */
extern const struct memory_kind udmabuf, dma_heap, revocable, vgem_card, vgem_prime;

/* Leaves the mapping of a vgem_card as the only hold on its object. */
void vgem_close_handle(struct buffer *buf);

/* Like those of vgem, on a device that can be unbound. Its old objects stay unplugged. */
extern const struct memory_kind mock_card, mock_prime;
void mock_gem_rebind(void);

#endif
