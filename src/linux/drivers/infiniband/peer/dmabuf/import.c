// SPDX-License-Identifier: GPL-2.0
/*
 * Importing a dma-buf as peer memory.
 *
 * The buffer stays pinned, so an invalidation from its exporter is a revoke.
 * That comes with the reservation lock held, which unmapping needs too: hence
 * PEER_MEM_INVALIDATE_UNMAPS.
 */
#include "dmabuf_peer.h"

#include <linux/device/faux.h>
#include <linux/dma-resv.h>
#include <linux/export.h>

/* Only attachments hear of a revoke, so the CPU needs a device as well. */
static struct faux_device *cpu_importer;

static size_t range_size(const struct dmabuf_peer *peer)
{
	return peer->req.end - peer->req.start;
}

static void unmap_locked(struct dmabuf_peer *peer)
{
	dma_resv_assert_held(peer->dmabuf->resv);

	if (!peer->mapped)
		return;
	peer->mapped = false;
	if (peer->sgt)
		dma_buf_unmap_attachment(peer->attach, peer->sgt,
					 DMA_BIDIRECTIONAL);
	else
		dma_buf_vunmap(peer->dmabuf, &peer->vmap);
	dma_buf_unpin(peer->attach);
}

static void unmap(void *context)
{
	struct dmabuf_peer *peer = context;

	dma_resv_lock(peer->dmabuf->resv, NULL);
	unmap_locked(peer);
	dma_resv_unlock(peer->dmabuf->resv);
}

static void revoke_locked(struct dmabuf_peer *peer)
{
	peer->revoked = true;
	/* A device that could not be stopped keeps the buffer pinned. */
	if (!peer->client->invalidate(peer->client->handle, peer->id))
		unmap_locked(peer);
}

/**
 * dmabuf_peer_revoke - Take a range from its device, and unpin the buffer
 * @peer: The range, which the caller keeps from being released meanwhile
 */
void dmabuf_peer_revoke(struct dmabuf_peer *peer)
{
	dma_resv_lock(peer->dmabuf->resv, NULL);
	revoke_locked(peer);
	dma_resv_unlock(peer->dmabuf->resv);
}
EXPORT_SYMBOL_GPL(dmabuf_peer_revoke);

static void invalidate_mappings(struct dma_buf_attachment *attach)
{
	struct dmabuf_peer *peer = attach->importer_priv;

	/* Until then it is only a move, perhaps for our own pin. */
	if (peer->mapped)
		revoke_locked(peer);
}

static const struct dma_buf_attach_ops attach_ops = {
	.allow_peer2peer = true,
	.invalidate_mappings = invalidate_mappings,
};

/* The two lists start at different places, and the core needs its own. */
static int trim_list(struct dmabuf_peer *peer)
{
	u64 skip = peer->offset, wanted = range_size(peer);
	struct scatterlist *sg, *out;
	unsigned int i;
	int ret;

	ret = sg_alloc_table(&peer->list,
			     min_t(u64, peer->sgt->nents, PFN_UP(wanted)),
			     GFP_KERNEL_ACCOUNT);
	if (ret)
		return ret;

	out = peer->list.sgl;
	peer->list.nents = 0;
	for_each_sgtable_dma_sg(peer->sgt, sg, i) {
		if (skip >= sg_dma_len(sg)) {
			skip -= sg_dma_len(sg);
			continue;
		}
		sg_dma_address(out) = sg_dma_address(sg) + skip;
		sg_dma_len(out) = min(sg_dma_len(sg) - skip, wanted);
		wanted -= sg_dma_len(out);
		skip = 0;
		peer->list.nents++;
		out = sg_next(out);
		if (!wanted || !out)
			break;
	}
	return 0;
}

static int map_pinned(struct dmabuf_peer *peer, bool for_cpu)
{
	struct sg_table *sgt;

	if (for_cpu)
		return dma_buf_vmap(peer->dmabuf, &peer->vmap);

	sgt = dma_buf_map_attachment(peer->attach, DMA_BIDIRECTIONAL);
	if (IS_ERR(sgt))
		return PTR_ERR(sgt);
	peer->sgt = sgt;
	return 0;
}

static int map_locked(struct dmabuf_peer *peer, bool for_cpu)
{
	long ret;

	if (peer->revoked)
		return -EFAULT;

	ret = dma_buf_pin(peer->attach);
	if (ret)
		return ret;
	ret = map_pinned(peer, for_cpu);
	if (ret) {
		dma_buf_unpin(peer->attach);
		return ret;
	}
	peer->mapped = true;

	/* The exporter may still be moving or clearing the memory. */
	ret = dma_resv_wait_timeout(peer->dmabuf->resv, DMA_RESV_USAGE_KERNEL,
				    true, MAX_SCHEDULE_TIMEOUT);
	if (ret < 0)
		return ret;
	return for_cpu ? 0 : trim_list(peer);
}

/* Whatever this leaves behind is for dmabuf_peer_destroy(). */
static int attach_and_map(struct dmabuf_peer *peer, struct device *dev)
{
	struct dma_buf_attachment *attach;
	int ret;

	if (peer->offset + range_size(peer) > PAGE_ALIGN(peer->dmabuf->size))
		return peer_refuse(&peer->req, -EINVAL, "more than one buffer");

	attach = dma_buf_dynamic_attach(peer->dmabuf, dev, &attach_ops, peer);
	if (IS_ERR(attach))
		return peer_refuse(&peer->req, PTR_ERR(attach), "cannot attach");

	dma_resv_lock(peer->dmabuf->resv, NULL);
	peer->attach = attach;
	ret = map_locked(peer, dev == &cpu_importer->dev);
	dma_resv_unlock(peer->dmabuf->resv);
	return ret ? peer_refuse(&peer->req, ret, "cannot pin and map") : 0;
}

static int dma_map(struct sg_table *sgt, void *context, struct device *dev,
		   int dmasync, int *nmap)
{
	struct dmabuf_peer *peer = context;
	int ret;

	ret = attach_and_map(peer, dev);
	if (ret)
		return ret;
	*sgt = peer->list;
	*nmap = sgt->nents;
	return 0;
}

static int dma_unmap(struct sg_table *sgt, void *context, struct device *dev)
{
	unmap(context);
	return 0;
}

static int cpu_map(void *context, struct ib_cpu_layout *layout)
{
	struct dmabuf_peer *peer = context;
	int ret;

	if (!peer->dmabuf->ops->vmap)
		return peer_refuse(&peer->req, -EOPNOTSUPP,
				   "the exporter cannot map for the CPU");
	ret = attach_and_map(peer, &cpu_importer->dev);
	if (ret)
		return ret;

	peer->extent.length = range_size(peer);
	peer->extent.addr = peer->vmap;
	iosys_map_incr(&peer->extent.addr, peer->offset);
	layout->extents = &peer->extent;
	layout->nr_extents = 1;
	return 0;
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
	if (peer->attach) {
		unmap(peer);
		dma_buf_detach(peer->dmabuf, peer->attach);
	}
	if (peer->dmabuf)
		dma_buf_put(peer->dmabuf);
	sg_free_table(&peer->list);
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
	ex->cpu_unmap = unmap;

	WRITE_ONCE(client->handle,
		   ib_register_peer_memory_client(&ex->client, &client->invalidate));
	return client->handle ? 0 : -EINVAL;
}
EXPORT_SYMBOL_GPL(dmabuf_peer_register);

int dmabuf_peer_import_init(void)
{
	cpu_importer = faux_device_create(KBUILD_MODNAME, NULL, NULL);
	return cpu_importer ? 0 : -ENODEV;
}

void dmabuf_peer_import_exit(void)
{
	faux_device_destroy(cpu_importer);
}
