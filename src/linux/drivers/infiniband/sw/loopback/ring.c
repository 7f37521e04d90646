// SPDX-License-Identifier: GPL-2.0
/*
 * The memory of the send, receive and completion queues.
 */
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "loopback.h"

/* Owns a user ring's memory, which a racing mmap() may need for longer. */
struct lb_mmap_entry {
	struct rdma_user_mmap_entry entry;
	void *memory;
};

static struct lb_mmap_entry *to_lb_entry(struct rdma_user_mmap_entry *entry)
{
	return container_of(entry, struct lb_mmap_entry, entry);
}

/* Like kvzalloc(), but in pages that can be mapped. */
static void *lb_alloc_mappable(size_t size)
{
	gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	void *memory = NULL;

	if (get_order(size) <= MAX_PAGE_ORDER)
		memory = alloc_pages_exact(size, gfp & ~__GFP_DIRECT_RECLAIM);
	/* __GFP_ZERO would clear up to twice as much. */
	return memory ? memset(memory, 0, size) : __vmalloc(size, gfp | __GFP_ZERO);
}

static void lb_free_mappable(void *memory, size_t size)
{
	if (is_vmalloc_addr(memory))
		vfree(memory);
	else
		free_pages_exact(memory, size);
}

static struct page *lb_mappable_page(void *addr)
{
	return is_vmalloc_addr(addr) ? vmalloc_to_page(addr) : virt_to_page(addr);
}

static int lb_ring_alloc_user(struct lb_ring *ring,
			      struct ib_ucontext *ucontext, size_t size)
{
	struct lb_mmap_entry *map;
	int ret;

	map = kzalloc_obj(*map, GFP_KERNEL_ACCOUNT);
	if (!map)
		return -ENOMEM;

	map->memory = lb_alloc_mappable(size);
	if (!map->memory) {
		ret = -ENOMEM;
		goto err_free_entry;
	}

	ret = rdma_user_mmap_entry_insert(ucontext, &map->entry, size);
	if (ret)
		goto err_free_memory;

	ring->shared = map->memory;
	ring->entry = &map->entry;
	return 0;

err_free_memory:
	lb_free_mappable(map->memory, size);
err_free_entry:
	kfree(map);
	return ret;
}

int lb_ring_create(struct lb_ring *ring, struct ib_ucontext *ucontext,
		   u32 entries, u32 slot_size)
{
	size_t size;

	*ring = (struct lb_ring) {
		.slots = roundup_pow_of_two(entries ?: 1),
		.slot_size = slot_size,
	};
	size = struct_size(ring->shared, slots, (size_t)ring->slots * slot_size);

	if (ucontext)
		return lb_ring_alloc_user(ring, ucontext, PAGE_ALIGN(size));

	ring->shared = kvzalloc(size, GFP_KERNEL);
	return ring->shared ? 0 : -ENOMEM;
}

void lb_ring_destroy(struct lb_ring *ring)
{
	if (ring->entry)
		rdma_user_mmap_entry_remove(ring->entry);
	else
		kvfree(ring->shared);
}

void lb_ring_reset(struct lb_ring *ring)
{
	ring->index = 0;
	memset(ring->shared, 0, sizeof(*ring->shared));
}

/*
 * Copy @count entries from @first on into @other, and swap the two rings'
 * memory. The entries keep their indices.
 */
void lb_ring_replace(struct lb_ring *ring, struct lb_ring *other, u32 first,
		     u32 count)
{
	for (u32 i = 0; i < count; i++)
		memcpy(lb_ring_slot(other, first + i),
		       lb_ring_slot(ring, first + i), ring->slot_size);

	other->shared->consumer = first;
	other->shared->producer = first + count;
	other->shared->notify = READ_ONCE(ring->shared->notify);
	other->index = ring->index;
	swap(*ring, *other);
}

struct loopback_ring_info lb_ring_info(const struct lb_ring *ring)
{
	return (struct loopback_ring_info) {
		.mmap_offset = rdma_user_mmap_get_offset(ring->entry),
		.slots = ring->slots,
		.slot_size = ring->slot_size,
	};
}

static int lb_insert_pages(struct vm_area_struct *vma, void *memory)
{
	unsigned long count = vma_pages(vma);
	struct page **pages __free(kvfree) = kvmalloc_objs(*pages, count);

	if (!pages)
		return -ENOMEM;
	for (unsigned long i = 0; i < count; i++)
		pages[i] = lb_mappable_page(memory + i * PAGE_SIZE);
	return vm_insert_pages(vma, vma->vm_start, pages, &count);
}

/* The mapping has its own page references, so it may outlive the ring. */
int lb_mmap(struct ib_ucontext *ucontext, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry;
	int ret;

	entry = rdma_user_mmap_entry_get(ucontext, vma);
	if (!entry)
		return -EINVAL;

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	ret = lb_insert_pages(vma, to_lb_entry(entry)->memory);
	rdma_user_mmap_entry_put(entry);
	return ret;
}

void lb_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct lb_mmap_entry *map = to_lb_entry(entry);

	lb_free_mappable(map->memory, entry->npages * PAGE_SIZE);
	kfree(map);
}
