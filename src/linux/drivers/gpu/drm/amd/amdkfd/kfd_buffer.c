// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Finding the buffer behind a GPU virtual address of the current process.
 */
#include <linux/export.h>
#include <linux/hashtable.h>
#include <linux/kfd_buffer.h>

#include "amdgpu_amdkfd.h"
#include "amdgpu_object.h"
#include "kfd_priv.h"

static DEFINE_HASHTABLE(buffers, 8);
/* Nests inside kfd_process.mutex, and is held across freed(). */
static DEFINE_MUTEX(buffers_lock);

static void put_process(struct kfd_process *p)
{
	if (p)
		kfd_unref_process(p);
}

DEFINE_FREE(kfd_process, struct kfd_process *, put_process(_T))

/* The VM has an index, but only of what is mapped, and it leads to no handle. */
static struct kgd_mem *find_mem(struct kfd_process *p, u64 va,
				struct kfd_buffer *buffer)
{
	struct kgd_mem *mem;
	u32 i;

	lockdep_assert_held(&p->mutex);

	for (i = 0; i < p->n_pdds; i++) {
		buffer->pdd = p->pdds[i];
		idr_for_each_entry(&buffer->pdd->alloc_idr, mem, buffer->handle)
			if (mem->va && va - mem->va < amdgpu_bo_size(mem->bo))
				return mem;
	}
	return NULL;
}

/**
 * kfd_buffer_exists - Has the current process allocated this address?
 * @va: A GPU virtual address
 *
 * Return: true if it lies in an allocation.
 */
bool kfd_buffer_exists(u64 va)
{
	struct kfd_process *p __free(kfd_process) =
		kfd_lookup_process_by_mm(current->mm);
	struct kfd_buffer unused;

	if (!p)
		return false;
	guard(mutex)(&p->mutex);
	return find_mem(p, va, &unused);
}
EXPORT_SYMBOL_GPL(kfd_buffer_exists);

/**
 * kfd_buffer_get - Export the allocation at an address, and watch it
 * @buffer: With freed() set, which may run before this returns
 * @va: A GPU virtual address of the current process
 * @write: The allocation must be writable
 * @dmabuf: Receives a reference, before freed() can run
 * @offset: Receives the offset of @va in @dmabuf
 *
 * Return: 0 or a negative errno.
 */
int kfd_buffer_get(struct kfd_buffer *buffer, u64 va, bool write,
		   struct dma_buf **dmabuf, u64 *offset)
{
	struct kfd_process *p __free(kfd_process) =
		kfd_lookup_process_by_mm(current->mm);
	struct kgd_mem *mem;
	int ret;

	if (!p)
		return -EFAULT;

	guard(mutex)(&p->mutex);
	mem = find_mem(p, va, buffer);
	if (!mem)
		return -EFAULT;
	if (write && !(mem->alloc_flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE))
		return -EACCES;
	ret = amdgpu_amdkfd_gpuvm_export_dmabuf(mem, dmabuf);
	if (ret)
		return ret;
	*offset = va - mem->va;

	guard(mutex)(&buffers_lock);
	hash_add(buffers, &buffer->node, buffer->handle);
	return 0;
}
EXPORT_SYMBOL_GPL(kfd_buffer_get);

/**
 * kfd_buffer_put - Stop watching an allocation
 * @buffer: Watching or not. Its freed() is not running once this returns.
 */
void kfd_buffer_put(struct kfd_buffer *buffer)
{
	guard(mutex)(&buffers_lock);
	hash_del(&buffer->node);
}
EXPORT_SYMBOL_GPL(kfd_buffer_put);

void kfd_buffer_notify_freed(struct kfd_process_device *pdd, int handle)
{
	struct kfd_buffer *buffer;
	struct hlist_node *next;

	guard(mutex)(&buffers_lock);
	hash_for_each_possible_safe(buffers, buffer, next, node, handle) {
		if (buffer->pdd == pdd && buffer->handle == handle) {
			hash_del(&buffer->node);
			buffer->freed(buffer);
		}
	}
}
