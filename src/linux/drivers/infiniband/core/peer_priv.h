/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Peer memory: what its files share.
 *
 * A client owns memory that cannot be pinned. A region is one client's claim on
 * one range of addresses, mapped for one device. An importer is whatever gives
 * that device access to the region: the key of a hardware MR, or the CPU map of
 * a software one.
 */
#ifndef PEER_PRIV_H
#define PEER_PRIV_H

#include <linux/completion.h>
#include <linux/kobject.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <rdma/ib_umem_peer.h>
#include <rdma/peer_mem.h>

enum ib_peer_counter {
	IB_PEER_ALLOC_MRS,
	IB_PEER_DEALLOC_MRS,
	IB_PEER_REG_PAGES,
	IB_PEER_DEREG_PAGES,
	IB_PEER_REG_BYTES,
	IB_PEER_DEREG_BYTES,
	IB_PEER_FREE_CALLBACKS,
	IB_PEER_NR_COUNTERS,
};

/**
 * struct ib_peer_client - A registered client
 * @ops: A checked copy of what was registered, with absent members zeroed
 * @index: Its place in the order in which clients are asked
 * @unregistering: It may get no new region
 * @users: One for the registry, and one for each task or region that may still
 *	make a callback
 * @unused: Completed when @users reaches zero
 * @counters: For sysfs
 * @kobj: Its sysfs directory, and the lifetime of this structure
 * @rcu: For lookups that race with unregistration
 */
struct ib_peer_client {
	struct peer_memory_client_ex ops;
	u32 index;
	bool unregistering;
	refcount_t users;
	struct completion unused;
	atomic64_t counters[IB_PEER_NR_COUNTERS];
	struct kobject kobj;
	struct rcu_head rcu;
};

/* The last setup callback that succeeded and has not been undone. */
enum ib_peer_stage {
	IB_PEER_RELEASED,
	IB_PEER_ACQUIRED,
	IB_PEER_PINNED,
	IB_PEER_MAPPED,
};

/**
 * struct ib_peer_region - A client's claim on a range
 * @kref: The lifetime of this structure, not of the claim
 * @id: The client's core_context
 * @client: Valid until the region is released, which is after it dies
 * @context: The client's own
 * @dma_device: The hardware that it is mapped for, or NULL for the CPU
 * @addr: Start of the range
 * @size: Size of the range
 * @callback_lock: Held across client callbacks. Invalidation only tries it.
 * @stage: Protected by @callback_lock
 * @sgt: The client's table. Like @layout, it may be freed once the region dies.
 * @nmap: Number of entries in @sgt, or of extents in @layout
 * @page_size: The granularity of @sgt
 * @layout: The client's kernel mapping
 * @lock: Protects the members below. Never held across a client callback.
 * @counted: The client's counters have the region as in use
 * @dead: No importer may use the region again
 * @invalidated: The client asked for that
 * @revoke_error: Why the importer could not be stopped
 * @revoke: Stops the importer, if there is one
 * @revoke_priv: The argument of @revoke
 */
struct ib_peer_region {
	struct kref kref;
	u32 id;
	struct ib_peer_client *client;
	void *context;
	struct device *dma_device;
	unsigned long addr;
	size_t size;

	struct mutex callback_lock; /* outside the client's locks */
	enum ib_peer_stage stage;
	struct sg_table sgt;
	int nmap;
	unsigned long page_size;
	struct ib_cpu_layout layout;

	struct mutex lock; /* inside the client's locks */
	bool counted;
	bool dead;
	bool invalidated;
	int revoke_error;
	int (*revoke)(void *priv);
	void *revoke_priv;
};

/**
 * struct ib_peer_cache - Stands in front of the clients, and reuses regions
 * @owner: Held for as long as a umem has a region from @get
 * @get: Like ib_peer_region_create(), for the range of a umem. Also sets a
 *	cookie.
 * @put: Take back a region whose importer has been stopped
 * @charged: The current process has pinned more memory, of any kind. This must
 *	not sleep.
 */
struct ib_peer_cache {
	struct module *owner;
	struct ib_peer_region *(*get)(const struct ib_umem *umem, void **cookie);
	void (*put)(void *cookie);
	void (*charged)(void);
};

/* peer_client.c */
struct ib_peer_client *ib_peer_client_acquire(unsigned long addr, size_t size,
					      u32 needed_flags, void **context);
void ib_peer_client_put(struct ib_peer_client *client);

/* peer_sysfs.c */
int ib_peer_sysfs_add(struct ib_peer_client *client);
void ib_peer_sysfs_del(struct ib_peer_client *client);

/* peer_region.c */
struct ib_peer_region *ib_peer_region_create(struct device *dma_device,
					     unsigned long addr, size_t size,
					     bool writable);
int ib_peer_region_set_in_use(struct ib_peer_region *region, bool in_use);
void ib_peer_region_activate(struct ib_peer_region *region,
			     int (*revoke)(void *priv), void *priv);
void ib_peer_region_revoke(struct ib_peer_region *region);
void ib_peer_region_destroy(struct ib_peer_region *region);
int ib_peer_region_invalidate(void *handle, u64 id);
void ib_peer_release_regions(struct ib_peer_client *client);

/* peer_list.c */
int ib_peer_copy_dma_list(struct ib_peer_region *region, struct sg_table *copy);
int ib_peer_check_layout(struct ib_peer_region *region);

/* umem_peer.c */
void ib_peer_set_cache(const struct ib_peer_cache *cache);
void ib_peer_cache_charged(void);
struct ib_umem *ib_umem_peer_create(const struct ib_umem *refused, int access,
				    int pin_error);
void ib_umem_peer_release(struct ib_umem *umem);

#endif /* PEER_PRIV_H */
