// SPDX-License-Identifier: GPL-2.0
/*
 * The table of lkeys and rkeys. The upper 24 bits of a key are its index, and
 * the rest is a tag that must match too.
 */
#include <linux/random.h>

#include "loopback.h"

/* The caller has set the range and the access, if the key starts out valid. */
int lb_key_add(struct lb_key *key, enum lb_key_kind kind, struct ib_pd *pd)
{
	struct lb_dev *dev = to_lb_dev(pd->device);
	int ret;

	rwlock_init(&key->fence);
	spin_lock_init(&key->update_lock);
	key->kind = kind;
	key->entry.user = kind != LB_KEY_DMA_MR && kind != LB_KEY_FAST_MR;

	ret = lb_table_add(&dev->keys, &key->entry,
			   XA_LIMIT(1, LB_NR_IDS(LB_MAX_KEYS)), LB_MAX_KEYS);
	if (ret)
		return ret;

	/* The key could be found already, but has belonged to no PD. */
	guard(spinlock)(&key->update_lock);
	guard(write_lock)(&key->fence);
	key->value = key->entry.id << LB_KEY_TAG_BITS | get_random_u8();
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
	lb_table_remove(&dev->keys, &key->entry);
	return 0;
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
