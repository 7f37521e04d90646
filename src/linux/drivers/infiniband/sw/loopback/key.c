// SPDX-License-Identifier: GPL-2.0
/*
 * The table of lkeys and rkeys. The upper 24 bits of a key are its index, and
 * the rest is a tag that must match too.
 */
#include <linux/random.h>

#include "loopback.h"

#define LB_KEY_TAG_BITS		8

#define LB_ACCESS_REMOTE	(IB_ACCESS_REMOTE_READ | \
				 IB_ACCESS_REMOTE_WRITE | \
				 IB_ACCESS_REMOTE_ATOMIC | \
				 IB_ACCESS_FLUSH_GLOBAL | \
				 IB_ACCESS_FLUSH_PERSISTENT)

/* The caller has set the range and the access, if the key starts out valid. */
int lb_key_add(struct lb_key *key, enum lb_key_kind kind, struct ib_pd *pd)
{
	struct lb_dev *dev = to_lb_dev(pd->device);
	u32 index;
	int ret;

	rwlock_init(&key->fence);
	spin_lock_init(&key->update_lock);
	key->kind = kind;

	/* Cyclic, so that a stale key does not soon name a new MR. */
	ret = xa_alloc_cyclic(&dev->keys, &index, key, XA_LIMIT(1, LB_MAX_KEYS),
			      &dev->next_key, GFP_KERNEL);
	if (ret < 0)
		return -ENOMEM;

	/* The key could be found already, but has belonged to no PD. */
	guard(spinlock)(&key->update_lock);
	guard(write_lock)(&key->fence);
	key->value = index << LB_KEY_TAG_BITS | get_random_u8();
	key->pd = pd;
	return 0;
}

/* Make the key invalid. The caller holds both of its locks. */
void lb_key_clear(struct lb_key *key)
{
	lockdep_assert_held(&key->update_lock);
	lockdep_assert_held_write(&key->fence);

	key->map = NULL;
	if (key->parent) {
		/* Our accesses have ended before the MR can go. */
		smp_mb__before_atomic();
		atomic_dec(&key->parent->nr_windows);
		key->parent = NULL;
	}
}

/* Once this succeeds, nothing uses or will use the key's map. */
int lb_key_remove(struct lb_dev *dev, struct lb_key *key)
{
	scoped_guard(spinlock, &key->update_lock) {
		if (atomic_read_acquire(&key->nr_windows))
			return -EBUSY;

		guard(write_lock)(&key->fence);
		lb_key_clear(key);
		key->pd = NULL;
	}
	xa_erase(&dev->keys, key->value >> LB_KEY_TAG_BITS);
	return 0;
}

/* Ignores the tag. The caller holds the RCU read lock. */
struct lb_key *lb_key_find(struct lb_dev *dev, u32 value)
{
	return xa_load(&dev->keys, value >> LB_KEY_TAG_BITS);
}

static bool lb_key_allows(const struct lb_key *key, const struct lb_qp *qp,
			  u32 access)
{
	if ((key->access & access) != access)
		return false;

	switch (key->kind) {
	case LB_KEY_MW_1:
		return access & LB_ACCESS_REMOTE;
	case LB_KEY_MW_2:
		return (access & LB_ACCESS_REMOTE) && key->qpn == qp->qpn;
	default:
		return true;
	}
}

/*
 * Begin an access by @qp. @pd is the QP's, or that of its SRQ. The key stays
 * as it is until lb_key_put(). Returns NULL if it does not grant @access.
 */
struct lb_key *lb_key_get(const struct lb_qp *qp, struct ib_pd *pd, u32 value,
			  u32 access)
{
	struct lb_key *key = lb_key_find(qp->dev, value);

	if (!key || !read_trylock(&key->fence))
		return NULL;

	if (key->value == value && key->pd == pd && key->map &&
	    lb_key_allows(key, qp, access))
		return key;

	lb_key_put(key);
	return NULL;
}

/* Local invalidate, or with @remote a send with invalidate arriving at @qp. */
bool lb_key_invalidate(const struct lb_qp *qp, u32 value, bool remote)
{
	struct lb_key *key = lb_key_find(qp->dev, value);

	if (!key || (key->kind != LB_KEY_FAST_MR && key->kind != LB_KEY_MW_2))
		return false;

	guard(spinlock)(&key->update_lock);

	if (key->value != value || key->pd != qp->pd)
		return false;
	if (!key->map)
		return true;
	if (remote && key->kind == LB_KEY_MW_2 && key->qpn != qp->qpn)
		return false;

	guard(write_lock)(&key->fence);
	lb_key_clear(key);
	return true;
}
