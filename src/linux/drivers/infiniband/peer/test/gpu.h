/* SPDX-License-Identifier: GPL-2.0 */
/*
 * peer_mem_test: mock GPUs.
 *
 * A GPU is a peer client with buffers, and a claim is the context of one range
 * in a buffer. Like the real ones, a GPU invalidates under a lock that its
 * callbacks take, and recognises re-entry by task.
 */
#ifndef PMT_GPU_H
#define PMT_GPU_H

#include <linux/kref.h>
#include <linux/wait.h>
#include <rdma/peer_mem.h>

#include "pmt.h"

/**
 * struct pmt_gpu - A mock client
 * @kref: Held by its file and by each buffer
 * @config: As given by user space
 * @client: What the core was given
 * @slot: Which of the acquire functions is this GPU's
 * @handle: From the core
 * @invalidate: From the core, or NULL
 * @registered: Cleared by the task that unregisters it
 * @claims: Acquired and not yet released
 * @script_changed: Wakes stalled calls
 * @lock: Protects the members below
 * @buffers: Those that have not been freed
 * @script: How to behave
 * @log: What has happened
 */
struct pmt_gpu {
	struct kref kref;
	struct pmt_gpu_config config;
	struct peer_memory_client *client;
	unsigned int slot;
	void *handle;
	invalidate_peer_memory invalidate;
	atomic_t registered;
	atomic_t claims;
	wait_queue_head_t script_changed;

	spinlock_t lock; /* innermost */
	struct list_head buffers;
	struct pmt_gpu_script script;
	struct pmt_gpu_log log;
};

/**
 * struct pmt_buffer - One allocation
 * @kref: Held by its file and by each claim
 * @gpu: Its owner
 * @link: In the GPU's buffers
 * @mm: The process that it belongs to
 * @addr: Its address there
 * @memory: Its bytes, in chunks of the GPU's page size
 * @lock: Protects the members below, and the claims
 * @invalidator: The task that holds @lock while it invalidates
 * @pinned: The claims that have to be invalidated
 * @freed: No more claims may be pinned
 */
struct pmt_buffer {
	struct kref kref;
	struct pmt_gpu *gpu;
	struct list_head link;
	struct mm_struct *mm;
	unsigned long addr;
	struct pmt_memory memory;

	struct mutex lock; /* held across the invalidate function */
	struct task_struct *invalidator;
	struct list_head pinned;
	bool freed;
};

/* gpu.c */
void pmt_gpu_put(struct pmt_gpu *gpu);
bool pmt_gpu_enter(struct pmt_gpu *gpu, struct pmt_call call, u32 oddities);
int pmt_gpu_invalidate(struct pmt_gpu *gpu, u64 id);

/* gpu_buffer.c */
int pmt_buffer_alloc(struct pmt_gpu *gpu, const struct pmt_gpu_alloc __user *arg);
struct pmt_buffer *pmt_buffer_find(struct pmt_gpu *gpu, unsigned long addr,
				   size_t size);
void pmt_buffer_put(struct pmt_buffer *buffer);

/* gpu_claim.c */
extern const struct peer_memory_client_ex pmt_claim_ops;

int pmt_claim_acquire(struct pmt_gpu *gpu, unsigned long addr, size_t size,
		      bool has_private, void **context);
int pmt_claims_revoke(struct pmt_buffer *buffer);

#endif /* PMT_GPU_H */
