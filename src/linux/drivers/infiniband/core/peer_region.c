// SPDX-License-Identifier: GPL-2.0
/*
 * Peer memory: the life of a region.
 *
 * A region ends in two steps. First it dies, under region->lock: its importer
 * is stopped, and from then on nothing reaches the memory. Then the client's
 * callbacks are undone, under region->callback_lock. Deregistration,
 * invalidation and the client's departure may all race to take either step.
 *
 * Clients invalidate with their own locks held, and take those locks in their
 * callbacks. The order is therefore callback_lock, the client's locks, lock;
 * and invalidation never waits for callback_lock.
 *
 * A hardware key works before its driver can say how to revoke it. To cover
 * that, a region is handed over with its lock held, and invalidation waits
 * until the importer has been activated or abandoned.
 */
#include <linux/export.h>
#include <linux/pci.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "peer_priv.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rdma_peer.h>

/* Cyclic, so that a stale id finds nothing. */
static DEFINE_XARRAY_ALLOC(regions);
static u32 next_region_id;

/*
 * Hardware drivers allocate under region->lock, while a region that is mapped
 * for the CPU may be invalidated from an mmu notifier.
 */
static struct lock_class_key cpu_region_key;

static void region_free(struct kref *kref)
{
	struct ib_peer_region *region = container_of(kref, typeof(*region), kref);

	mutex_destroy(&region->callback_lock);
	mutex_destroy(&region->lock);
	kfree(region);
}

/* Finds the client's first region with an id from *id to last. */
static struct ib_peer_region *region_find(const struct ib_peer_client *client,
					  unsigned long *id, unsigned long last)
{
	struct ib_peer_region *region;
	bool found;

	do {
		xa_lock(&regions);
		region = xa_find(&regions, id, last, XA_PRESENT);
		found = region && region->client == client;
		if (found)
			kref_get(&region->kref);
		xa_unlock(&regions);
	} while (region && !found && (*id)++ < last);

	return found ? region : NULL;
}

static void count_region(struct ib_peer_region *region, bool add)
{
	atomic64_t *counters = region->client->counters;

	atomic64_inc(&counters[add ? IB_PEER_ALLOC_MRS : IB_PEER_DEALLOC_MRS]);
	atomic64_add(region->nmap,
		     &counters[add ? IB_PEER_REG_PAGES : IB_PEER_DEREG_PAGES]);
	atomic64_add(region->size,
		     &counters[add ? IB_PEER_REG_BYTES : IB_PEER_DEREG_BYTES]);
	region->counted = add;
}

static void stop_importer(struct ib_peer_region *region)
{
	struct device *dev = region->dma_device;
	int ret;

	lockdep_assert_held(&region->lock);

	if (!region->revoke)
		return;
	ret = region->revoke(region->revoke_priv);
	region->revoke = NULL;
	if (!ret)
		return;

	/* The memory is about to be reused, so the whole device has to stop. */
	if (dev_is_pci(dev)) {
		dev_err(dev, "cannot revoke peer memory (%pe): disabling DMA\n",
			ERR_PTR(ret));
		pci_clear_master(to_pci_dev(dev));
	} else {
		dev_err(dev, "cannot revoke peer memory (%pe)\n", ERR_PTR(ret));
		region->revoke_error = ret;
	}
}

static void region_kill(struct ib_peer_region *region)
{
	stop_importer(region);
	WRITE_ONCE(region->dead, true);
	if (region->counted)
		count_region(region, false);
}

static bool client_unmaps(const struct ib_peer_region *region)
{
	return region->client->ops.flags & PEER_MEM_INVALIDATE_UNMAPS &&
	       READ_ONCE(region->invalidated);
}

static void region_unmap(struct ib_peer_region *region)
{
	const struct peer_memory_client_ex *ops;

	lockdep_assert_held(&region->callback_lock);

	if (region->stage < IB_PEER_PINNED)
		return;

	ops = &region->client->ops;
	if (region->stage == IB_PEER_MAPPED && !client_unmaps(region)) {
		if (region->dma_device)
			ops->client.dma_unmap(&region->sgt, region->context,
					      region->dma_device);
		else
			ops->cpu_unmap(region->context);
	}
	/* Ask again: an invalidation may have come in the meantime. */
	if (!client_unmaps(region))
		ops->client.put_pages(&region->sgt, region->context);
	region->stage = IB_PEER_ACQUIRED;
}

static void region_release(struct ib_peer_region *region)
{
	struct ib_peer_client *client = region->client;

	scoped_guard(mutex, &region->lock)
		region_kill(region);

	guard(mutex)(&region->callback_lock);
	if (region->stage == IB_PEER_RELEASED)
		return;

	region_unmap(region);
	/* The id is not ours if it could not be published. */
	xa_cmpxchg(&regions, region->id, region, NULL, 0);
	if (client->ops.client.release)
		client->ops.client.release(region->context);
	region->stage = IB_PEER_RELEASED;
	trace_rdma_peer_release(client->ops.client.name, region->id,
				region->addr, region->size);
	ib_peer_client_put(client);
}

static int region_invalidate(struct ib_peer_region *region)
{
	struct ib_peer_client *client = region->client;

	guard(mutex)(&region->lock);
	WRITE_ONCE(region->invalidated, true);
	if (!region->dead) {
		region_kill(region);
		atomic64_inc(&client->counters[IB_PEER_FREE_CALLBACKS]);
		trace_rdma_peer_revoke(client->ops.client.name, region->id,
				       region->addr, region->size);
	}
	return region->revoke_error;
}

/* The invalidate_peer_memory that clients get. */
int ib_peer_region_invalidate(void *handle, u64 id)
{
	struct ib_peer_region *region;
	unsigned long index = id;
	int ret;

	might_sleep();

	region = id <= U32_MAX ? region_find(handle, &index, index) : NULL;
	if (!region)
		return 0;

	ret = region_invalidate(region);
	/* Whoever else holds the lock will find the region dead, and unmap. */
	if (!ret && mutex_trylock(&region->callback_lock)) {
		region_unmap(region);
		mutex_unlock(&region->callback_lock);
	}
	kref_put(&region->kref, region_free);
	return ret;
}

/* Releases every region of a client. Those still being set up will fail. */
void ib_peer_release_regions(struct ib_peer_client *client)
{
	struct ib_peer_region *region;
	unsigned long id = 0;

	/* Ordered against region_publish() by the lock of the xarray. */
	WRITE_ONCE(client->unregistering, true);
	while ((region = region_find(client, &id, U32_MAX))) {
		region_release(region);
		kref_put(&region->kref, region_free);
		cond_resched();
	}
}

static int region_publish(struct ib_peer_region *region)
{
	int ret;

	ret = xa_alloc_cyclic(&regions, &region->id, region,
			      XA_LIMIT(1, U32_MAX), &next_region_id, GFP_KERNEL);
	if (ret < 0)
		return ret;

	trace_rdma_peer_claim(region->client->ops.client.name, region->id,
			      region->addr, region->size);
	return READ_ONCE(region->client->unregistering) ? -EFAULT : 0;
}

static int client_errno(int ret)
{
	return IS_ERR_VALUE((long)ret) ? ret : -EIO;
}

static int region_map(struct ib_peer_region *region, bool writable)
{
	const struct peer_memory_client_ex *ops = &region->client->ops;
	int ret;

	ret = ops->client.get_pages(region->addr, region->size, 1, !writable,
				    &region->sgt, region->context, region->id);
	if (ret)
		return client_errno(ret);
	region->stage = IB_PEER_PINNED;
	if (READ_ONCE(region->dead))
		return -EFAULT;

	if (region->dma_device) {
		ret = ops->client.dma_map(&region->sgt, region->context,
					  region->dma_device, 0, &region->nmap);
	} else {
		ret = ops->cpu_map(region->context, &region->layout);
		region->nmap = region->layout.nr_extents;
	}
	if (ret)
		return client_errno(ret);
	region->stage = IB_PEER_MAPPED;

	if (region->dma_device && !READ_ONCE(region->dead))
		region->page_size = ops->client.get_page_size(region->context);
	return 0;
}

/*
 * Locks a region unless it is dead. Doing so before callback_lock is dropped
 * means that any later invalidation can get both.
 */
static int region_lock_if_alive(struct ib_peer_region *region, bool in_use)
{
	lockdep_assert_held(&region->callback_lock);

	mutex_lock(&region->lock);
	if (region->dead) {
		mutex_unlock(&region->lock);
		return -EFAULT;
	}
	count_region(region, in_use);
	return 0;
}

static int region_set_up(struct ib_peer_region *region, bool writable)
{
	guard(mutex)(&region->callback_lock);
	region->stage = IB_PEER_ACQUIRED;
	return region_publish(region) ?: region_map(region, writable) ?:
	       region_lock_if_alive(region, true);
}

/**
 * ib_peer_region_create - Have a client claim, pin and map a range
 * @dma_device: The hardware to map it for, or NULL for the CPU
 * @addr: Start of the range, in the current process
 * @size: Size of the range
 * @writable: Whether the device may write to it
 *
 * Return: the region, locked until ib_peer_region_activate(); NULL if no client
 * claims the range; or an ERR_PTR.
 */
struct ib_peer_region *ib_peer_region_create(struct device *dma_device,
					     unsigned long addr, size_t size,
					     bool writable)
{
	u32 needed_flags = dma_device ? 0 : PEER_MEM_CPU_MAP;
	struct ib_peer_region *region;
	int ret;

	region = kzalloc_obj(*region);
	if (!region)
		return ERR_PTR(-ENOMEM);

	region->client = ib_peer_client_acquire(addr, size, needed_flags,
						&region->context);
	if (!region->client) {
		kfree(region);
		return NULL;
	}

	kref_init(&region->kref);
	region->dma_device = dma_device;
	region->addr = addr;
	region->size = size;
	mutex_init(&region->callback_lock);
	mutex_init(&region->lock);
	if (!dma_device)
		lockdep_set_class(&region->lock, &cpu_region_key);

	ret = region_set_up(region, writable);
	if (ret) {
		ib_peer_region_destroy(region);
		return ERR_PTR(ret);
	}
	return region;
}
EXPORT_SYMBOL_GPL(ib_peer_region_create);

/**
 * ib_peer_region_set_in_use - Keep a region past its MR, or give it to another
 * @region: A region with no importer
 * @in_use: false to suspend it, true to resume it in the process that made it
 *
 * Return: 0, with the region locked until ib_peer_region_activate(); or a
 * negative errno if it can only be destroyed.
 */
int ib_peer_region_set_in_use(struct ib_peer_region *region, bool in_use)
{
	const struct peer_memory_client_ex *ops;
	int (*callback)(void *context);

	guard(mutex)(&region->callback_lock);
	if (READ_ONCE(region->dead))
		return -EFAULT;

	ops = &region->client->ops;
	callback = in_use ? ops->resume : ops->suspend;
	if (!(ops->flags & PEER_MEM_CACHEABLE) || callback(region->context))
		return -EOPNOTSUPP;
	return region_lock_if_alive(region, in_use);
}
EXPORT_SYMBOL_GPL(ib_peer_region_set_in_use);

/**
 * ib_peer_region_activate - Unlock a region, and say who must hear of its death
 * @region: The region
 * @revoke: Called at most once, under the region's lock. May be NULL.
 * @priv: The argument of @revoke
 */
void ib_peer_region_activate(struct ib_peer_region *region,
			     int (*revoke)(void *priv), void *priv)
{
	region->revoke = revoke;
	region->revoke_priv = priv;
	mutex_unlock(&region->lock);
}
EXPORT_SYMBOL_GPL(ib_peer_region_activate);

/* Stops the importer, and leaves the region mapped. */
void ib_peer_region_revoke(struct ib_peer_region *region)
{
	guard(mutex)(&region->lock);
	stop_importer(region);
}

/**
 * ib_peer_region_destroy - Stop a region's importer, release it and free it
 * @region: The region, unlocked
 */
void ib_peer_region_destroy(struct ib_peer_region *region)
{
	region_release(region);
	kref_put(&region->kref, region_free);
}
EXPORT_SYMBOL_GPL(ib_peer_region_destroy);
