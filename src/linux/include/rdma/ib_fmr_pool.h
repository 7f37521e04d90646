/* SPDX-License-Identifier: GPL-2.0 */
/* See Documentation/infiniband/fmr_pool.rst. */
#ifndef IB_FMR_POOL_H
#define IB_FMR_POOL_H

#include <rdma/ib_verbs.h>

/*
 * Send queue and send CQ entries that a pool uses for its own work requests.
 * The consumer adds them to one REG_MR and one LOCAL_INV for each mapping.
 */
#define IB_FMR_POOL_SEND_WRS 33

struct ib_fmr_pool;

/**
 * struct ib_fmr_pool_param - How to build a pool
 * @pool_size: Number of MRs
 * @max_pages: Most pages in one mapping
 * @dirty_watermark: Most lazy mappings that stay valid after their unmap
 * @dirty_timeout_ms: Longest time that one does so, from 1 ms to an hour
 * @stall_timeout_ms: Longest wait for a LOCAL_INV in a flush or on destruction,
 *	in the same range. After it the pool fails the QP, and deregisters instead.
 * @cache: Reuse and share lazy mappings. If not, laziness only batches the
 *	invalidations.
 * @disabled: Ignore IB_FMR_LAZY, which leaves plain fast registration
 */
struct ib_fmr_pool_param {
	unsigned int pool_size;
	unsigned int max_pages;
	unsigned int dirty_watermark;
	unsigned int dirty_timeout_ms;
	unsigned int stall_timeout_ms;
	bool cache;
	bool disabled;
};

#define IB_FMR_POOL_DEFAULTS ((struct ib_fmr_pool_param) {	\
	.pool_size = 2048,					\
	.max_pages = 64,					\
	.dirty_watermark = 32,					\
	.dirty_timeout_ms = 1000,				\
	.stall_timeout_ms = 60000,				\
	.cache = true,						\
})

/**
 * enum ib_fmr_mode - What unmapping does to the keys
 * @IB_FMR_STRICT: They are dead when the unmap completes
 * @IB_FMR_LAZY: They stay valid, and the memory open to the peer, until the
 *	watermark, the timer or a flush ends that
 */
enum ib_fmr_mode {
	IB_FMR_STRICT,
	IB_FMR_LAZY,
};

/**
 * struct ib_pool_fmr - A mapping. Read-only to the consumer.
 * @lkey: Local key
 * @rkey: Remote key
 * @iova: Address of the first byte. It is the one that was asked for, unless a
 *	bounce buffer has moved the data within its page.
 * @length: Size in bytes
 */
struct ib_pool_fmr {
	u32 lkey;
	u32 rkey;
	u64 iova;
	u64 length;
};

/**
 * struct ib_fmr_pool_stats - A pool's counters
 * @hits: Lazy maps that reused a mapping
 * @misses: Lazy maps that looked for one in vain
 * @evictions: Lazy mappings sent for invalidation
 * @flushes: Calls of ib_flush_fmr_pool()
 * @registrations: MRs that were given a REG_MR work request
 * @invalidations: MRs that were given a LOCAL_INV work request
 * @free: MRs that are ready for a new mapping now
 * @dirty: Lazy mappings that are valid and unused now
 */
struct ib_fmr_pool_stats {
	u64 hits;
	u64 misses;
	u64 evictions;
	u64 flushes;
	u64 registrations;
	u64 invalidations;
	unsigned int free;
	unsigned int dirty;
};

/* These may sleep. */
struct ib_fmr_pool *ib_create_fmr_pool(struct ib_qp *qp,
				       const struct ib_fmr_pool_param *param);
void ib_destroy_fmr_pool(struct ib_fmr_pool *pool);
void ib_flush_fmr_pool(struct ib_fmr_pool *pool);

/* These work wherever ib_post_send() does. */
struct ib_pool_fmr *ib_fmr_pool_map_pages(struct ib_fmr_pool *pool,
					  struct page **pages, size_t length,
					  u64 iova, int access,
					  enum ib_fmr_mode mode);
struct ib_pool_fmr *ib_fmr_pool_map_sg(struct ib_fmr_pool *pool,
				       struct scatterlist *sgl, int nents,
				       u64 iova, int access,
				       enum ib_fmr_mode mode);
struct ib_send_wr *ib_fmr_pool_chain(struct ib_pool_fmr *map,
				     struct ib_send_wr *next);
int ib_fmr_pool_post(struct ib_fmr_pool *pool, struct ib_send_wr *wr);
void ib_fmr_pool_invalidated(struct ib_pool_fmr *map);
bool ib_fmr_pool_unmap(struct ib_pool_fmr *map, void (*done)(void *context),
		       void *context);
void ib_fmr_pool_get_stats(struct ib_fmr_pool *pool,
			   struct ib_fmr_pool_stats *stats);

#endif /* IB_FMR_POOL_H */
