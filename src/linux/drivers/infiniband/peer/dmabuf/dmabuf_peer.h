/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Peer clients whose memory is a dma-buf. Each client finds the buffer behind
 * an address; importing it is the same for all of them.
 */
#ifndef DMABUF_PEER_H
#define DMABUF_PEER_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/dma-buf.h>
#include <rdma/ib_cpu_map.h>
#include <rdma/peer_mem.h>

#include "../mapping.h"

struct dmabuf_peer_client {
	struct peer_memory_client_ex ex;
	invalidate_peer_memory invalidate;
	void *handle;
};

/**
 * struct dmabuf_peer - The context of one claim
 * @client: Who claimed it
 * @req: The addresses, and the access
 * @id: The core's name for the range
 * @dmabuf: A reference to the buffer. Its reservation lock protects the members
 *	from @attach on.
 * @offset: Where @req starts in @dmabuf
 * @attach: The attachment
 * @mapped: The buffer is pinned, and has either @sgt or @vmap
 * @revoked: It may not be mapped any more
 * @sgt: The exporter's DMA list for the whole buffer
 * @list: The part of @sgt that @req covers
 * @vmap: The exporter's kernel mapping of the whole buffer
 * @extent: The part of @vmap that @req covers
 *
 * The client sets the members up to @offset, and zeroes the rest.
 */
struct dmabuf_peer {
	struct dmabuf_peer_client *client;
	struct peer_request req;
	u64 id;
	struct dma_buf *dmabuf;
	u64 offset;

	struct dma_buf_attachment *attach;
	bool mapped;
	bool revoked;
	struct sg_table *sgt;
	struct sg_table list;
	struct iosys_map vmap;
	struct ib_cpu_extent extent;
};

int dmabuf_peer_register(struct dmabuf_peer_client *client);
void dmabuf_peer_revoke(struct dmabuf_peer *peer);
void dmabuf_peer_destroy(struct dmabuf_peer *peer);

int dmabuf_peer_import_init(void);
void dmabuf_peer_import_exit(void);

#endif /* DMABUF_PEER_H */
