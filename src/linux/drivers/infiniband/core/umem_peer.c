// SPDX-License-Identifier: GPL-2.0
/*
 * Peer memory: the umem through which a driver imports a region.
 */
#include <linux/export.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <rdma/ib_verbs.h>

#include "peer_priv.h"

static const struct ib_peer_cache __rcu *region_cache;

/**
 * ib_peer_set_cache - Install or remove the one cache of regions
 * @cache: The cache, or NULL
 */
void ib_peer_set_cache(const struct ib_peer_cache *cache)
{
	rcu_assign_pointer(region_cache, cache);
	if (!cache)
		synchronize_rcu();
}
EXPORT_SYMBOL_GPL(ib_peer_set_cache);

static const struct ib_peer_cache *get_cache(void)
{
	const struct ib_peer_cache *cache;

	guard(rcu)();
	cache = rcu_dereference(region_cache);
	return cache && try_module_get(cache->owner) ? cache : NULL;
}

void ib_peer_cache_charged(void)
{
	const struct ib_peer_cache *cache;

	guard(rcu)();
	cache = rcu_dereference(region_cache);
	if (cache)
		cache->charged();
}

static struct ib_peer_region *get_region(struct ib_umem_peer *peer)
{
	const struct ib_umem *umem = &peer->umem;
	struct ib_peer_region *region;

	peer->cache = get_cache();
	if (!peer->cache)
		return ib_peer_region_create(umem->ibdev->dma_device,
					     umem->address, umem->length,
					     umem->writable);

	region = peer->cache->get(umem, &peer->cache_cookie);
	if (IS_ERR_OR_NULL(region))
		module_put(peer->cache->owner);
	return region;
}

static void put_region(struct ib_umem_peer *peer)
{
	if (!peer->cache) {
		ib_peer_region_destroy(peer->region);
		return;
	}
	ib_peer_region_revoke(peer->region);
	peer->cache->put(peer->cache_cookie);
	module_put(peer->cache->owner);
}

static int revoke_cpu_map(void *cpu_map)
{
	ib_cpu_map_revoke(cpu_map);
	return 0;
}

static int import_for_cpu(struct ib_umem_peer *peer, int access)
{
	struct ib_peer_region *region = peer->region;
	struct ib_umem *umem = &peer->umem;
	int ret;

	ret = ib_peer_check_layout(region);
	if (ret)
		return ret;
	if (access & IB_ACCESS_FLUSH_PERSISTENT && !region->layout.persistent) {
		ibdev_dbg(umem->ibdev, "peer memory is not persistent\n");
		return -EINVAL;
	}

	ib_cpu_map_init(&peer->cpu_map, &region->layout, ib_umem_offset(umem),
			umem->length);
	ib_umem_peer_activate(umem, revoke_cpu_map, &peer->cpu_map);
	return 0;
}

/*
 * Returns a peer umem that takes over the mm reference and the RLIMIT_MEMLOCK
 * charge of @refused, whose pin failed with @pin_error.
 */
struct ib_umem *ib_umem_peer_create(const struct ib_umem *refused, int access,
				    int pin_error)
{
	struct ib_umem_peer *peer __free(kfree) = kzalloc_obj(*peer);
	struct ib_device *device = refused->ibdev;
	struct ib_peer_region *region;
	int ret;

	if (!peer)
		return ERR_PTR(-ENOMEM);

	peer->umem = *refused;
	peer->umem.is_peer = 1;
	peer->umem.sgt_append = (struct sg_append_table){};

	region = get_region(peer);
	if (!region) {
		ibdev_dbg(device, "no peer client claims %zu bytes at %#lx\n",
			  refused->length, refused->address);
		return ERR_PTR(pin_error);
	}
	if (IS_ERR(region))
		return ERR_CAST(region);

	peer->region = region;
	if (ib_uses_virt_dma(device))
		ret = import_for_cpu(peer, access);
	else
		ret = ib_peer_copy_dma_list(region, &peer->umem.sgt_append.sgt);
	if (ret) {
		ib_umem_peer_release(&peer->umem);
		return ERR_PTR(ret);
	}
	return &no_free_ptr(peer)->umem;
}

/**
 * ib_umem_peer_activate - Say how to revoke a umem that hardware now uses
 * @umem: From ib_umem_get_peer(). Nothing happens unless it is a peer umem.
 * @revoke: Makes the memory unreachable through the MR, waits for DMA in
 *	flight, and keeps the key reserved until deregistration. It may sleep,
 *	and runs once: at invalidation, ib_umem_peer_revoke() or release. If it
 *	fails, the core turns off bus mastering for the whole device.
 * @priv: The argument of @revoke
 *
 * Invalidation waits from ib_umem_get_peer() until the same task calls this or
 * ib_umem_release(). In between, the driver must not touch user memory.
 */
void ib_umem_peer_activate(struct ib_umem *umem, int (*revoke)(void *priv),
			   void *priv)
{
	struct ib_umem_peer *peer;

	if (!ib_umem_is_peer(umem))
		return;

	peer = to_ib_umem_peer(umem);
	peer->active = true;
	ib_peer_region_activate(peer->region, revoke, priv);
}
EXPORT_SYMBOL(ib_umem_peer_activate);

/**
 * ib_umem_peer_revoke - Run the revoke callback now, unless it has run
 * @umem: Any umem, or NULL. Nothing happens unless it is a peer umem.
 *
 * A driver calls this before it destroys or reuses the key, so that a late
 * invalidation cannot hit another MR.
 */
void ib_umem_peer_revoke(struct ib_umem *umem)
{
	if (ib_umem_is_peer(umem) && to_ib_umem_peer(umem)->active)
		ib_peer_region_revoke(to_ib_umem_peer(umem)->region);
}
EXPORT_SYMBOL(ib_umem_peer_revoke);

/* Leaves the umem itself for ib_umem_release() to uncharge and free. */
void ib_umem_peer_release(struct ib_umem *umem)
{
	struct ib_umem_peer *peer = to_ib_umem_peer(umem);

	BUILD_BUG_ON(offsetof(struct ib_umem_peer, umem));

	if (!peer->active)
		ib_peer_region_activate(peer->region, NULL, NULL);
	put_region(peer);
	sg_free_table(&umem->sgt_append.sgt);
}
