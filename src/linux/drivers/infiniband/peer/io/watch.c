// SPDX-License-Identifier: GPL-2.0
/*
 * io_peer_mem: finding the ranges that depend on a file or a device.
 */
#include "io_peer.h"

#include <linux/file.h>
#include <linux/hashtable.h>

static DEFINE_HASHTABLE(watches, 10);
static DEFINE_SPINLOCK(watch_lock);

void io_peer_watch(struct io_peer_watch *watch, struct io_peer_range *range,
		   void *owner)
{
	watch->owner = owner;
	watch->range = range;

	guard(spinlock)(&watch_lock);
	hash_add(watches, &watch->node, (unsigned long)owner);
}

/* Returns false if the watch was never set, or has fired. */
bool io_peer_unwatch(struct io_peer_watch *watch)
{
	bool set;

	guard(spinlock)(&watch_lock);
	set = hash_hashed(&watch->node);
	hash_del(&watch->node);
	return set;
}

struct file *io_peer_swap_file(struct io_peer_range *range, struct file *file)
{
	guard(spinlock)(&watch_lock);
	swap(range->file, file);
	return file;
}

/* Returns a reference to the file of any DAX range in use on @owner. */
struct file *io_peer_get_watching_file(const void *owner)
{
	struct io_peer_watch *watch;

	guard(spinlock)(&watch_lock);
	hash_for_each_possible(watches, watch, node, (unsigned long)owner)
		if (watch->owner == owner && watch->range->file)
			return get_file(watch->range->file);
	return NULL;
}

/*
 * Invalidates the ranges that watch @owner. One that another task is revoking
 * already is left to that task.
 */
void io_peer_revoke(const void *owner)
{
	struct io_peer_watch *watch;
	struct hlist_node *next;
	HLIST_HEAD(doomed);
	u64 id;

	spin_lock(&watch_lock);
	hash_for_each_possible_safe(watches, watch, next, node,
				    (unsigned long)owner) {
		if (watch->owner == owner) {
			hash_del(&watch->node);
			hlist_add_head(&watch->node, &doomed);
		}
	}

	/* A range that is torn down meanwhile takes itself off the list. */
	while (!hlist_empty(&doomed)) {
		watch = hlist_entry(doomed.first, typeof(*watch), node);
		hlist_del_init(&watch->node);
		id = watch->range->id;
		spin_unlock(&watch_lock);

		io_peer_invalidate(id);
		cond_resched();
		spin_lock(&watch_lock);
	}
	spin_unlock(&watch_lock);
}
