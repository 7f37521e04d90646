// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: allocating and freeing a mock GPU's memory.
 */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "gpu.h"

static bool buffer_contains(const struct pmt_buffer *buffer, unsigned long addr,
			    size_t size)
{
	return buffer->mm == current->mm && addr >= buffer->addr &&
	       size_add(addr - buffer->addr, size) <=
	       buffer->memory.nr_chunks * buffer->memory.chunk_size;
}

/* Returns a reference to the buffer that holds the whole range, or NULL. */
struct pmt_buffer *pmt_buffer_find(struct pmt_gpu *gpu, unsigned long addr,
				   size_t size)
{
	struct pmt_buffer *buffer;

	guard(spinlock)(&gpu->lock);
	list_for_each_entry(buffer, &gpu->buffers, link) {
		if (buffer_contains(buffer, addr, size)) {
			kref_get(&buffer->kref);
			return buffer;
		}
	}
	return NULL;
}

static void buffer_destroy(struct kref *kref)
{
	struct pmt_buffer *buffer = container_of(kref, struct pmt_buffer, kref);

	pmt_memory_free(&buffer->memory);
	mmdrop(buffer->mm);
	pmt_gpu_put(buffer->gpu);
	mutex_destroy(&buffer->lock);
	kfree(buffer);
}

void pmt_buffer_put(struct pmt_buffer *buffer)
{
	kref_put(&buffer->kref, buffer_destroy);
}

static int buffer_revoke(struct pmt_buffer *buffer)
{
	guard(mutex)(&buffer->lock);
	return pmt_claims_revoke(buffer);
}

static int buffer_free(struct pmt_buffer *buffer)
{
	scoped_guard(spinlock, &buffer->gpu->lock)
		list_del_init(&buffer->link);

	guard(mutex)(&buffer->lock);
	buffer->freed = true;
	return pmt_claims_revoke(buffer);
}

static long buffer_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	switch (cmd) {
	case PMT_BUFFER_REVOKE:
		return buffer_revoke(file->private_data);
	case PMT_BUFFER_FREE:
		return buffer_free(file->private_data);
	default:
		return -ENOTTY;
	}
}

static int buffer_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct pmt_buffer *buffer = file->private_data;

	return pmt_memory_mmap(&buffer->memory, vma);
}

static int buffer_release(struct inode *inode, struct file *file)
{
	buffer_free(file->private_data);
	pmt_buffer_put(file->private_data);
	return 0;
}

static const struct file_operations buffer_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = buffer_ioctl,
	.mmap = buffer_mmap,
	.release = buffer_release,
};

int pmt_buffer_alloc(struct pmt_gpu *gpu, const struct pmt_gpu_alloc __user *arg)
{
	struct pmt_gpu_alloc alloc;
	struct pmt_buffer *buffer;
	int ret;

	if (copy_from_user(&alloc, arg, sizeof(alloc)))
		return -EFAULT;
	if (!IS_ALIGNED(alloc.addr, gpu->config.page_size))
		return -EINVAL;

	buffer = kzalloc_obj(*buffer);
	if (!buffer)
		return -ENOMEM;
	ret = pmt_memory_alloc(&buffer->memory, alloc.size, gpu->config.page_size);
	if (ret) {
		kfree(buffer);
		return ret;
	}

	kref_init(&buffer->kref);
	kref_get(&gpu->kref);
	buffer->gpu = gpu;
	mmgrab(current->mm);
	buffer->mm = current->mm;
	buffer->addr = alloc.addr;
	mutex_init(&buffer->lock);
	INIT_LIST_HEAD(&buffer->pinned);
	scoped_guard(spinlock, &gpu->lock)
		list_add(&buffer->link, &gpu->buffers);

	ret = anon_inode_getfd("[pmt_buffer]", &buffer_fops, buffer,
			       O_RDWR | O_CLOEXEC);
	if (ret < 0) {
		buffer_free(buffer);
		pmt_buffer_put(buffer);
	}
	return ret;
}
