// SPDX-License-Identifier: GPL-2.0
/*
 * The callbacks that all clients for dma-bufs share.
 *
 * An exporter revokes with the reservation lock held, which unmapping needs too:
 * hence PEER_MEM_INVALIDATE_UNMAPS.
 */
#include "dmabuf_peer.h"

#include <linux/export.h>

/* Whatever this leaves behind is for dmabuf_peer_destroy(). */
static int import(struct dmabuf_peer *peer, struct device *dev,
		  struct sg_table *sgt)
{
	int ret;

	if (peer->offset + dmabuf_peer_size(peer) > PAGE_ALIGN(peer->dmabuf->size))
		return peer_refuse(&peer->req, -EINVAL, "more than one buffer");

	ret = dmabuf_peer_charge(peer);
	if (ret)
		return peer_refuse(&peer->req, ret, "cannot lock the whole buffer");
	ret = dmabuf_peer_attach(peer, dev);
	if (ret)
		return peer_refuse(&peer->req, ret, "cannot attach");
	ret = dmabuf_peer_map(peer, sgt);
	return ret ? peer_refuse(&peer->req, ret, "cannot pin and map") : 0;
}

static int dma_map(struct sg_table *sgt, void *context, struct device *dev,
		   int dmasync, int *nmap)
{
	int ret = import(context, dev, sgt);

	*nmap = sgt->nents;
	return ret;
}

static int dma_unmap(struct sg_table *sgt, void *context, struct device *dev)
{
	dmabuf_peer_unmap(context);
	return 0;
}

static int cpu_map(void *context, struct ib_cpu_layout *layout)
{
	struct dmabuf_peer *peer = context;

	if (!peer->dmabuf->ops->vmap)
		return peer_refuse(&peer->req, -EOPNOTSUPP,
				   "the exporter cannot map for the CPU");
	layout->extents = &peer->extent;
	layout->nr_extents = 1;
	/* An exporter does not tell how it maps RAM. */
	layout->maybe_uncached = true;
	return import(peer, NULL, NULL);
}

static void cpu_unmap(void *context)
{
	dmabuf_peer_unmap(context);
}

/* The pin needs an attachment, so it comes and goes with the mapping. */
static void put_pages(struct sg_table *sgt, void *context)
{
}

static unsigned long get_page_size(void *context)
{
	/* Drivers find larger pages in the list by themselves. */
	return PAGE_SIZE;
}

/**
 * dmabuf_peer_destroy - Drop all that a range holds, from release
 * @peer: The range, which the caller then frees
 */
void dmabuf_peer_destroy(struct dmabuf_peer *peer)
{
	dmabuf_peer_detach(peer);
	dmabuf_peer_uncharge(peer);
	if (peer->dmabuf)
		dma_buf_put(peer->dmabuf);
}
EXPORT_SYMBOL_GPL(dmabuf_peer_destroy);

/**
 * dmabuf_peer_register - Register a client whose contexts are dmabuf_peers
 * @client: With a name, a version, acquire, get_pages and release. It must not
 *	claim a range before its handle is set.
 *
 * Return: 0 or -EINVAL.
 */
int dmabuf_peer_register(struct dmabuf_peer_client *client)
{
	struct peer_memory_client_ex *ex = &client->ex;

	ex->client.version[IB_PEER_MEMORY_VER_MAX - 1] = 1;
	ex->client.dma_map = dma_map;
	ex->client.dma_unmap = dma_unmap;
	ex->client.put_pages = put_pages;
	ex->client.get_page_size = get_page_size;
	ex->ex_size = sizeof(*ex);
	ex->flags |= PEER_MEM_INVALIDATE_UNMAPS | PEER_MEM_CPU_MAP;
	ex->cpu_map = cpu_map;
	ex->cpu_unmap = cpu_unmap;

	WRITE_ONCE(client->handle,
		   ib_register_peer_memory_client(&ex->client, &client->invalidate));
	return client->handle ? 0 : -EINVAL;
}
EXPORT_SYMBOL_GPL(dmabuf_peer_register);
