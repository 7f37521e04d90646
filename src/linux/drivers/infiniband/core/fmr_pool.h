/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FMR_POOL_H
#define _FMR_POOL_H

#include <rdma/ib_fmr_pool.h>

#include "fmr_cache.h"

/*
 * An FMR is one MR with its scatterlist. In every state but FREE it owns the
 * DMA mapping and, if lazy, a reference on each page.
 *
 *          map             post         unmap (strict) or eviction (lazy)
 *   FREE ------> PREPARED ------> LIVE -----------------------------------+
 *    ^              | unmap        | Send With Invalidate                 |
 *    |              |              v                                      v
 *    +--------------+------------ DEAD <---------------------------- INVALIDATING
 *                                           LOCAL_INV completes           |
 *                                                       or fails: STALE <-+
 *
 * Nobody can tell whether a STALE MR is valid. It is deregistered before its
 * memory is given up, and never replaced: its QP is beyond repair too.
 */
enum fmr_state {
	FMR_FREE,
	FMR_PREPARED,
	FMR_LIVE,
	FMR_DEAD,
	FMR_INVALIDATING,
	FMR_STALE,
};

struct fmr {
	struct ib_pool_fmr map;
	struct ib_fmr_pool *pool;
	struct ib_mr *mr;
	enum fmr_state state;
	bool lazy;
	int access;
	/* On pool->free, on pool->stale or in a batch, else unused */
	struct list_head link;
	struct ib_fmr_cache_entry entry;

	union {
		struct ib_reg_wr reg_wr;
		struct ib_send_wr inv_wr;
	};
	struct ib_cqe unmap_cqe;
	void (*done)(void *context);
	void *context;

	unsigned int npages;
	struct scatterlist sg[];	/* one element for each page */
};

struct ib_fmr_pool {
	struct ib_qp *qp;
	struct ib_fmr_pool_param param;
	struct ib_fmr_cache cache;

	/* Unsignaled work requests complete here if they fail. */
	struct ib_cqe error_cqe;
	/* The last LOCAL_INV of a batch completes here. */
	struct ib_cqe batch_cqe;
	struct completion batch_done;
	struct work_struct stale_work;
	/* Strict unmaps whose callback has not returned */
	atomic_t unmapping;
	atomic64_t invalidations;
	bool failed;
	/* A REG_MR may be queued with no signaled LOCAL_INV behind it. */
	bool peer_invalidates;

	spinlock_t lock; /* protects the lists and counters below */
	struct list_head free;
	struct list_head stale;
	unsigned int nr_free;
	u64 registrations;

	struct fmr *fmrs[];
};

static inline struct fmr *to_fmr(struct ib_pool_fmr *map)
{
	return container_of(map, struct fmr, map);
}

/* fmr_pool_map.c */
bool fmr_match(const struct ib_fmr_cache_entry *entry, const void *key);
void fmr_release_memory(struct fmr *fmr);
void fmr_recycle(struct fmr *fmr);

/* fmr_pool_unmap.c */
void fmr_init_unmap(struct ib_fmr_pool *pool);
void fmr_evict(struct ib_fmr_cache *cache, struct list_head *entries);
void fmr_deregister(struct fmr *fmr);

/* fmr_pool.c */
extern struct workqueue_struct *fmr_pool_wq;

#endif /* _FMR_POOL_H */
