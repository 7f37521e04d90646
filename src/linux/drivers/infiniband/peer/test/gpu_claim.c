// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: a mock GPU's callbacks.
 */
#include <linux/dma-mapping.h>
#include <linux/slab.h>
#include <rdma/ib_cpu_map.h>

#include "gpu.h"

/**
 * struct pmt_claim - The context of one range
 * @buffer: Where the range lies
 * @link: In the buffer's pinned claims, from get_pages until it is taken back
 * @id: The core's name for the range
 * @start: Its offset in the buffer, rounded down to PAGE_SIZE
 * @first: Its first chunk
 * @count: Number of chunks
 * @core_table: The table that get_pages was given
 * @as_left: What that should hold
 * @table: The list, which is ours to free
 * @dev: The device that @addrs are for
 * @addrs: The true DMA addresses, whatever the list says
 * @nr_addrs: Number of @addrs
 * @extents: The CPU mapping
 * @script: As it was when the range was acquired
 */
struct pmt_claim {
	struct pmt_buffer *buffer;
	struct list_head link;
	u64 id;
	size_t start;
	unsigned int first;
	unsigned int count;

	struct sg_table *core_table;
	struct sg_table as_left;
	struct sg_table table;
	struct device *dev;
	dma_addr_t *addrs;
	unsigned int nr_addrs;
	struct ib_cpu_extent *extents;
	struct pmt_gpu_script script;
};

/* True inside the invalidate function, where the buffer's lock is held. */
static bool reentered(const struct pmt_claim *claim)
{
	return READ_ONCE(claim->buffer->invalidator) == current;
}

static u32 odd_context(void)
{
	struct mm_struct *mm = current->mm;

	/* With other users of the mm, there is no telling who holds the lock. */
	if (atomic_read(&mm->mm_users) == 1 && rwsem_is_locked(&mm->mmap_lock))
		return PMT_ODD_MMAP_LOCK;
	return 0;
}

static u32 odd_table(const struct pmt_claim *claim, const struct sg_table *sgt)
{
	if (!sgt || sgt != claim->core_table ||
	    memcmp(sgt, &claim->as_left, sizeof(*sgt)))
		return PMT_ODD_TABLE;
	return 0;
}

static bool enter(const struct pmt_claim *claim, u32 type, u32 oddities)
{
	struct pmt_call call = { .type = type, .id = claim->id };

	return pmt_gpu_enter(claim->buffer->gpu, call, oddities);
}

static int scripted_result(const struct pmt_gpu *gpu)
{
	return READ_ONCE(gpu->script.result);
}

static enum pmt_list scripted_list(const struct pmt_claim *claim)
{
	return READ_ONCE(claim->buffer->gpu->script.list);
}

static size_t chunk_size(const struct pmt_claim *claim)
{
	return claim->buffer->memory.chunk_size;
}

static struct page *chunk(const struct pmt_claim *claim, unsigned int i)
{
	return claim->buffer->memory.chunks[claim->first + i];
}

static void unmap(struct pmt_claim *claim)
{
	while (claim->nr_addrs)
		dma_unmap_page(claim->dev, claim->addrs[--claim->nr_addrs],
			       chunk_size(claim), DMA_BIDIRECTIONAL);
	kvfree(claim->addrs);
	claim->addrs = NULL;
	kvfree(claim->extents);
	claim->extents = NULL;
}

static void unpin(struct pmt_claim *claim)
{
	list_del_init(&claim->link);
	sg_free_table(&claim->table);
	claim->table = (struct sg_table){};
}

static void claim_free(struct pmt_claim *claim)
{
	struct pmt_buffer *buffer = claim->buffer;

	scoped_guard(mutex, &buffer->lock) {
		unmap(claim);
		unpin(claim);
	}
	kfree(claim);
	atomic_dec(&buffer->gpu->claims);
	pmt_buffer_put(buffer);
}

/* Such a client forgets a claim in put_pages, and so cannot invalidate. */
static bool lacks_release(const struct pmt_gpu *gpu)
{
	return gpu->config.omit & BIT(PMT_RELEASE);
}

int pmt_claim_acquire(struct pmt_gpu *gpu, unsigned long addr, size_t size,
		      bool has_private, void **context)
{
	struct pmt_call call = { .type = PMT_ACQUIRE, .addr = addr, .size = size };
	u32 oddities = odd_context() | (has_private ? PMT_ODD_PRIVATE : 0);
	int ret = pmt_gpu_enter(gpu, call, oddities) ? scripted_result(gpu) : 1;
	struct pmt_buffer *buffer;
	struct pmt_claim *claim;

	if (ret <= 0)
		return ret;
	buffer = pmt_buffer_find(gpu, addr, size);
	if (!buffer)
		return 0;
	claim = kzalloc_obj(*claim);
	if (!claim) {
		pmt_buffer_put(buffer);
		return 0;
	}

	addr -= buffer->addr;
	claim->buffer = buffer;
	INIT_LIST_HEAD(&claim->link);
	claim->start = addr & PAGE_MASK;
	claim->first = addr / chunk_size(claim);
	claim->count = DIV_ROUND_UP(addr + size, chunk_size(claim)) - claim->first;
	scoped_guard(spinlock, &gpu->lock)
		claim->script = gpu->script;
	atomic_inc(&gpu->claims);
	*context = claim;
	return ret;
}

static int alloc_table(struct pmt_claim *claim)
{
	int ret;

	if (claim->table.sgl)
		return 0;
	ret = sg_alloc_table(&claim->table,
			     claim->script.nr_pieces ?: claim->count, GFP_KERNEL);
	if (ret)
		return ret;

	claim->as_left.sgl = claim->table.sgl;
	if (scripted_list(claim) != PMT_LIST_BARE)
		claim->as_left = claim->table;
	*claim->core_table = claim->as_left;
	return 0;
}

static int claim_get_pages(unsigned long addr, size_t size, int write, int force,
			   struct sg_table *sgt, void *context, u64 id)
{
	struct pmt_claim *claim = context;
	struct pmt_buffer *buffer = claim->buffer;
	struct pmt_call call = {
		.type = PMT_GET_PAGES, .addr = addr, .size = size,
		.id = id, .write = write, .force = force,
	};

	claim->id = id;
	claim->core_table = sgt;
	if (pmt_gpu_enter(buffer->gpu, call, odd_context() | odd_table(claim, sgt)))
		return scripted_result(buffer->gpu);

	guard(mutex)(&buffer->lock);
	if (buffer->freed)
		return -EFAULT;
	if (scripted_list(claim) == PMT_LIST_EARLY && alloc_table(claim))
		return -ENOMEM;
	list_add_tail(&claim->link, &buffer->pinned);
	return 0;
}

static void claim_put_pages(struct sg_table *sgt, void *context)
{
	struct pmt_claim *claim = context;

	enter(claim, PMT_PUT_PAGES, odd_table(claim, sgt));
	if (reentered(claim)) {
		unpin(claim);
	} else if (lacks_release(claim->buffer->gpu)) {
		claim_free(claim);
	} else {
		guard(mutex)(&claim->buffer->lock);
		unpin(claim);
	}
}

static bool in_first_chunk(const struct pmt_claim *claim,
			   const struct pmt_piece *piece)
{
	return piece->addr < chunk_size(claim) &&
	       piece->length <= chunk_size(claim) - piece->addr;
}

/* These return the number of entries to own up to. */
static int write_given_list(struct pmt_claim *claim)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_sg(&claim->table, sg, i) {
		const struct pmt_piece *piece = &claim->script.pieces[i];

		sg_dma_address(sg) = in_first_chunk(claim, piece) ?
				     claim->addrs[0] + piece->addr : -PAGE_SIZE;
		sg_dma_len(sg) = piece->length;
	}
	return claim->script.nmap;
}

static int write_list(struct pmt_claim *claim)
{
	struct scatterlist *sg, *last = sg_last(claim->table.sgl, claim->count);
	unsigned int i;

	for_each_sgtable_sg(&claim->table, sg, i) {
		sg_dma_address(sg) = claim->addrs[i];
		sg_dma_len(sg) = chunk_size(claim);
	}

	switch (scripted_list(claim)) {
	case PMT_LIST_SHORT:
		return claim->count - 1;
	case PMT_LIST_EMPTY:
		return 0;
	case PMT_LIST_MISALIGNED:
		sg_dma_address(last)++;
		break;
	case PMT_LIST_HOLLOW:
		sg_dma_len(last) = 0;
		break;
	case PMT_LIST_OVERSTATED:
		sg_dma_len(last) -= PAGE_SIZE;
		return INT_MAX;
	case PMT_LIST_WRAPPING:
		sg_dma_address(last) = -PAGE_SIZE;
		break;
	default:
		break;
	}
	return claim->count;
}

static int claim_dma_map(struct sg_table *sgt, void *context, struct device *dev,
			 int dmasync, int *nmap)
{
	struct pmt_claim *claim = context;
	unsigned int i;

	if (enter(claim, PMT_DMA_MAP, odd_context() | odd_table(claim, sgt) |
		  (dev ? 0 : PMT_ODD_DEVICE) | (dmasync ? PMT_ODD_DMASYNC : 0)))
		return scripted_result(claim->buffer->gpu);

	guard(mutex)(&claim->buffer->lock);
	if (list_empty(&claim->link))
		return -EFAULT;
	if (alloc_table(claim))
		return -ENOMEM;
	claim->addrs = kvmalloc_objs(*claim->addrs, claim->count);
	if (!claim->addrs)
		return -ENOMEM;

	claim->dev = dev;
	for (i = 0; i < claim->count; i++) {
		claim->addrs[i] = dma_map_page(dev, chunk(claim, i), 0,
					       chunk_size(claim), DMA_BIDIRECTIONAL);
		if (dma_mapping_error(dev, claim->addrs[i])) {
			unmap(claim);
			return -ENOMEM;
		}
		claim->nr_addrs++;
	}
	*nmap = claim->script.nr_pieces ? write_given_list(claim) :
					  write_list(claim);
	return 0;
}

static void locked_unmap(struct pmt_claim *claim)
{
	if (reentered(claim)) {
		unmap(claim);
	} else {
		guard(mutex)(&claim->buffer->lock);
		unmap(claim);
	}
}

static int claim_dma_unmap(struct sg_table *sgt, void *context, struct device *dev)
{
	struct pmt_claim *claim = context;

	enter(claim, PMT_DMA_UNMAP, odd_table(claim, sgt) |
	      (dev == claim->dev ? 0 : PMT_ODD_DEVICE));
	locked_unmap(claim);
	return 0;
}

static unsigned long claim_get_page_size(void *context)
{
	struct pmt_claim *claim = context;

	if (enter(claim, PMT_GET_PAGE_SIZE, odd_context()))
		return scripted_result(claim->buffer->gpu);
	return chunk_size(claim);
}

static void spoil_layout(struct pmt_claim *claim, struct ib_cpu_layout *layout)
{
	switch (scripted_list(claim)) {
	case PMT_LIST_SHORT:
		layout->nr_extents--;
		break;
	case PMT_LIST_EMPTY:
		layout->nr_extents = 0;
		break;
	case PMT_LIST_MISALIGNED:
		claim->extents[claim->count - 1].offset++;
		break;
	case PMT_LIST_HOLLOW:
		claim->extents[claim->count - 1].length = 0;
		break;
	default:
		break;
	}
}

static void write_given_layout(struct pmt_claim *claim,
			       struct ib_cpu_layout *layout)
{
	const struct pmt_gpu_script *script = &claim->script;
	void *base = page_address(chunk(claim, 0));
	unsigned int i;

	for (i = 0; i < script->nr_pieces; i++) {
		const struct pmt_piece *piece = &script->pieces[i];
		struct ib_cpu_extent *extent = &claim->extents[i];

		if (in_first_chunk(claim, piece))
			iosys_map_set_vaddr(&extent->addr, base + piece->addr);
		extent->offset = piece->offset;
		extent->length = piece->length;
	}
	layout->nr_extents = min_t(u32, script->nmap, script->nr_pieces);
}

static int claim_cpu_map(void *context, struct ib_cpu_layout *layout)
{
	struct pmt_claim *claim = context;
	size_t offset = 0, skip = claim->start % chunk_size(claim);
	unsigned int i;

	if (enter(claim, PMT_CPU_MAP, odd_context()))
		return scripted_result(claim->buffer->gpu);

	guard(mutex)(&claim->buffer->lock);
	if (list_empty(&claim->link))
		return -EFAULT;
	claim->extents = kvzalloc_objs(*claim->extents,
				       claim->script.nr_pieces ?: claim->count);
	if (!claim->extents)
		return -ENOMEM;

	layout->extents = claim->extents;
	if (claim->script.nr_pieces) {
		write_given_layout(claim, layout);
		return 0;
	}

	for (i = 0; i < claim->count; i++, skip = 0) {
		struct ib_cpu_extent *extent = &claim->extents[i];

		iosys_map_set_vaddr(&extent->addr,
				    page_address(chunk(claim, i)) + skip);
		extent->offset = offset;
		extent->length = chunk_size(claim) - skip;
		offset += extent->length;
	}
	layout->nr_extents = claim->count;
	spoil_layout(claim, layout);
	return 0;
}

static void claim_cpu_unmap(void *context)
{
	enter(context, PMT_CPU_UNMAP, 0);
	locked_unmap(context);
}

static void claim_release(void *context)
{
	enter(context, PMT_RELEASE, 0);
	claim_free(context);
}

const struct peer_memory_client_ex pmt_claim_ops = {
	.client = {
		.get_pages = claim_get_pages,
		.dma_map = claim_dma_map,
		.dma_unmap = claim_dma_unmap,
		.put_pages = claim_put_pages,
		.get_page_size = claim_get_page_size,
		.release = claim_release,
	},
	.cpu_map = claim_cpu_map,
	.cpu_unmap = claim_cpu_unmap,
};

static bool unmaps_itself(const struct pmt_gpu_config *config)
{
	return config->version[IB_PEER_MEMORY_VER_MAX - 1] &&
	       config->ex_size >= offsetofend(struct peer_memory_client_ex, flags) &&
	       config->ex_flags & PEER_MEM_INVALIDATE_UNMAPS;
}

int pmt_claims_revoke(struct pmt_buffer *buffer)
{
	struct pmt_gpu *gpu = buffer->gpu;
	struct pmt_claim *claim, *next;
	int ret = 0;

	lockdep_assert_held(&buffer->lock);

	if (!gpu->invalidate)
		return 0;

	WRITE_ONCE(buffer->invalidator, current);
	list_for_each_entry_safe(claim, next, &buffer->pinned, link) {
		list_del_init(&claim->link);
		ret = pmt_gpu_invalidate(gpu, claim->id) ?: ret;
		if (unmaps_itself(&gpu->config)) {
			unmap(claim);
			unpin(claim);
		}
	}
	WRITE_ONCE(buffer->invalidator, NULL);
	return ret;
}
