// SPDX-License-Identifier: GPL-2.0
/*
 * The peer-memory pool: how much it keeps for one process.
 *
 * An idle entry is not charged to RLIMIT_MEMLOCK, where it could make another
 * registration fail. Instead that limit also bounds the process's entries.
 */
#include <linux/capability.h>
#include <linux/hashtable.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "fmr_peer.h"

/* It lasts as long as it has a share, and each of those holds the mm. */
struct fmr_peer_owner {
	struct hlist_node node;
	struct mm_struct *mm;
	struct list_head shares;	/* oldest first */
	unsigned long pages;
};

static DEFINE_HASHTABLE(owners, 8);
static DEFINE_SPINLOCK(owners_lock);

static struct fmr_peer_owner *find_owner(struct mm_struct *mm)
{
	struct fmr_peer_owner *owner;

	hash_for_each_possible(owners, owner, node, (unsigned long)mm)
		if (owner->mm == mm)
			return owner;

	owner = kzalloc_obj(*owner, GFP_NOWAIT | __GFP_ACCOUNT);
	if (owner) {
		owner->mm = mm;
		INIT_LIST_HEAD(&owner->shares);
		hash_add(owners, &owner->node, (unsigned long)mm);
	}
	return owner;
}

static void drop_share(struct fmr_peer_share *share)
{
	struct fmr_peer_owner *owner = share->owner;

	lockdep_assert_held(&owners_lock);

	share->owner = NULL;
	list_del(&share->link);
	owner->pages -= share->entry->weight;
	if (list_empty(&owner->shares)) {
		hash_del(&owner->node);
		kfree(owner);
	}
}

/*
 * Counts a new entry towards the current process, whose oldest ones make room.
 * Returns false if the entry may not be kept.
 */
bool fmr_peer_own(struct fmr_peer_share *share, struct ib_fmr_cache_entry *entry)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	struct fmr_peer_owner *owner;

	if (ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return true;

	guard(spinlock)(&owners_lock);
	owner = find_owner(current->mm);
	if (!owner)
		return false;

	share->owner = owner;
	share->entry = entry;
	list_add_tail(&share->link, &owner->shares);
	owner->pages += entry->weight;

	while (owner->pages > limit && !list_is_singular(&owner->shares)) {
		share = list_first_entry(&owner->shares, typeof(*share), link);
		ib_fmr_cache_remove(&fmr_peer_cache, share->entry);
		drop_share(share);
	}
	return true;
}

/* For an entry that is about to be freed, whether or not it was counted. */
void fmr_peer_disown(struct fmr_peer_share *share)
{
	guard(spinlock)(&owners_lock);
	if (share->owner)
		drop_share(share);
}
