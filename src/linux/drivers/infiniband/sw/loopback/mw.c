// SPDX-License-Identifier: GPL-2.0
/*
 * Memory windows of types 1 and 2B. A bound window is a second key over the
 * map of an MR, which cannot change or go while it has windows.
 */
#include "loopback.h"

#define LB_MW_WRITE_ACCESS (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)
#define LB_MW_ACCESS (LB_MW_WRITE_ACCESS | IB_ACCESS_REMOTE_READ)

/* Apart from the struct ib_mw, which the core frees without RCU. */
struct lb_window {
	struct lb_key key;
	struct rcu_head rcu;
};

static struct lb_mw *to_lb_mw(struct ib_mw *ibmw)
{
	return container_of(ibmw, struct lb_mw, ibmw);
}

int lb_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct lb_window *window;
	int ret;

	ret = ib_no_udata_io(udata);
	if (ret)
		return ret;

	window = kzalloc_obj(*window, GFP_KERNEL_ACCOUNT);
	if (!window)
		return -ENOMEM;

	ret = lb_key_add(&window->key,
			 ibmw->type == IB_MW_TYPE_1 ? LB_KEY_MW_1 : LB_KEY_MW_2,
			 ibmw->pd);
	if (ret) {
		kfree(window);
		return ret;
	}

	to_lb_mw(ibmw)->window = window;
	ibmw->rkey = window->key.value;
	return 0;
}

int lb_dealloc_mw(struct ib_mw *ibmw)
{
	struct lb_window *window = to_lb_mw(ibmw)->window;

	lb_key_remove(to_lb_dev(ibmw->device), &window->key);
	kfree_rcu(window, rcu);
	return 0;
}

static bool lb_mr_allows_bind(const struct lb_key *mr, const struct lb_qp *qp,
			      const struct loopback_send_wqe *wqe)
{
	if (mr->value != wqe->bind.mr_key || mr->pd != qp->pd)
		return false;
	if (!(mr->access & IB_ACCESS_MW_BIND) || (mr->access & IB_ZERO_BASED))
		return false;
	if ((wqe->bind.access & LB_MW_WRITE_ACCESS) &&
	    !(mr->access & IB_ACCESS_LOCAL_WRITE))
		return false;
	return lb_key_covers(mr, wqe->addr, wqe->bind.length);
}

/* Returns the MR that the request names, with one more window counted. */
static struct lb_key *lb_mr_add_window(const struct lb_qp *qp,
				       const struct loopback_send_wqe *wqe)
{
	struct lb_key *mr = lb_key_find(qp->dev, wqe->bind.mr_key);
	bool allowed;

	if (!mr || mr->kind != LB_KEY_USER_MR)
		return NULL;

	spin_lock_nested(&mr->update_lock, SINGLE_DEPTH_NESTING);
	allowed = lb_mr_allows_bind(mr, qp, wqe);
	if (allowed)
		atomic_inc(&mr->nr_windows);
	spin_unlock(&mr->update_lock);

	return allowed ? mr : NULL;
}

static bool lb_mw_allows_bind(const struct lb_key *mw, const struct lb_qp *qp,
			      const struct loopback_send_wqe *wqe)
{
	if (mw->pd != qp->pd)
		return false;
	if (mw->kind == LB_KEY_MW_1)
		return !(wqe->bind.access & IB_ZERO_BASED);
	/* Only an invalidate frees a type 2 window. */
	return !mw->map && wqe->bind.length;
}

bool lb_bind_mw(const struct lb_qp *qp, const struct loopback_send_wqe *wqe)
{
	struct lb_key *mw = lb_key_find(qp->dev, wqe->key);
	struct lb_key *mr = NULL;

	if (!mw || (mw->kind != LB_KEY_MW_1 && mw->kind != LB_KEY_MW_2))
		return false;

	guard(spinlock)(&mw->update_lock);
	if (!lb_mw_allows_bind(mw, qp, wqe))
		return false;

	if (wqe->bind.length) {
		mr = lb_mr_add_window(qp, wqe);
		if (!mr)
			return false;
	}

	guard(write_lock)(&mw->fence);
	lb_key_clear(mw);
	mw->value = wqe->key;
	if (mr) {
		mw->parent = mr;
		mw->map = mr->map;
		mw->plain = mr->plain;
		mw->offset = lb_key_offset(mr, wqe->addr);
		mw->iova = wqe->bind.access & IB_ZERO_BASED ? 0 : wqe->addr;
		mw->length = wqe->bind.length;
		mw->access = wqe->bind.access & LB_MW_ACCESS;
		mw->qpn = qp->qpn;
	}
	return true;
}
