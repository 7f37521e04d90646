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

static int lb_ring_alloc_user(struct lb_ring *ring,
			      struct ib_ucontext *ucontext, size_t size)
{
	struct lb_mmap_entry *map;
	int ret;

	map = kzalloc_obj(*map, GFP_KERNEL_ACCOUNT);
	if (!map)
		return -ENOMEM;

	/* vmalloc_user() would not charge the cgroup. */
	map->memory = __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO |
				      __GFP_NOWARN);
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
	vfree(map->memory);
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

/* The mapping has its own page references, so it may outlive the ring. */
int lb_mmap(struct ib_ucontext *ucontext, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry;
	void *memory;
	int ret = 0;

	entry = rdma_user_mmap_entry_get(ucontext, vma);
	if (!entry)
		return -EINVAL;

	memory = to_lb_entry(entry)->memory;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (size_t done = 0; !ret && done < entry->npages * PAGE_SIZE;
	     done += PAGE_SIZE)
		ret = vm_insert_page(vma, vma->vm_start + done,
				     vmalloc_to_page(memory + done));

	rdma_user_mmap_entry_put(entry);
	return ret;
}

void lb_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct lb_mmap_entry *map = to_lb_entry(entry);

	vfree(map->memory);
	kfree(map);
}
