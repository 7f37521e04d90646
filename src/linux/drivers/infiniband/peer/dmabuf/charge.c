// SPDX-License-Identifier: GPL-2.0
/*
 * RLIMIT_MEMLOCK for dma-bufs. The core charges a process for each range, but
 * the smallest of them pins the whole buffer. Charge for the difference.
 */
#include "dmabuf_peer.h"

#include <linux/capability.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

/**
 * struct dmabuf_charge - One buffer in one process
 * @share: In the tree of charges
 * @mm: The process
 * @covered: The sum of its ranges in pages, which the core has charged
 * @extra: The pages that we have charged on top
 */
struct dmabuf_charge {
	struct dmabuf_share share;
	struct mm_struct *mm;
	s64 covered;
	s64 extra;
};

static struct rb_root charges;
static DEFINE_SPINLOCK(charges_lock);

/* The others never move or swap their memory. GEM may pin on attach. */
static bool import_pins(const struct dma_buf *dmabuf)
{
	return dmabuf->ops->pin || dmabuf_gem(dmabuf);
}

/* Adds or removes a range. Returns all that the process then has pinned. */
static u64 cover(struct dmabuf_peer *peer, bool add)
{
	s64 whole = PFN_UP(peer->dmabuf->size);
	s64 pages = PFN_DOWN(dmabuf_peer_size(peer));
	struct dmabuf_charge *charge = peer->charge;
	s64 before = charge->extra;

	lockdep_assert_held(&charges_lock);

	charge->covered += add ? pages : -pages;
	charge->extra = charge->covered ? max(whole - charge->covered, 0) : 0;
	return atomic64_add_return(charge->extra - before, &charge->mm->pinned_vm);
}

/* Charges the current process, or returns -ENOMEM. */
int dmabuf_peer_charge(struct dmabuf_peer *peer)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK);
	struct dmabuf_share *share;
	struct dmabuf_charge *new;
	bool unlimited;
	u64 pinned;

	if (!import_pins(peer->dmabuf)) {
		peer->may_idle = true;
		return 0;
	}
	unlimited = limit == RLIM_INFINITY ||
		    ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK);
	/* The pool charges nothing, and weighs a range by its own size. */
	peer->may_idle = unlimited || dmabuf_peer_size(peer) >= peer->dmabuf->size;

	new = kzalloc_obj(*new, GFP_KERNEL_ACCOUNT);
	if (!new)
		return -ENOMEM;
	new->mm = current->mm;

	scoped_guard(spinlock, &charges_lock) {
		share = dmabuf_share(&charges, &new->share, peer->dmabuf, new->mm);
		peer->charge = container_of(share, struct dmabuf_charge, share);
		pinned = cover(peer, true);
	}
	if (peer->charge == new)
		mmgrab(new->mm);
	else
		kfree(new);

	if (unlimited || pinned <= PFN_DOWN(limit))
		return 0;
	dmabuf_peer_uncharge(peer);
	return -ENOMEM;
}

void dmabuf_peer_uncharge(struct dmabuf_peer *peer)
{
	struct dmabuf_charge *charge = peer->charge;

	if (!charge)
		return;

	scoped_guard(spinlock, &charges_lock) {
		cover(peer, false);
		peer->charge = NULL;
		if (charge->covered)
			return;
		rb_erase(&charge->share.node, &charges);
	}
	mmdrop(charge->mm);
	kfree(charge);
}
