/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Finding the buffer behind a GPU virtual address of the current process.
 */
#ifndef _LINUX_KFD_BUFFER_H
#define _LINUX_KFD_BUFFER_H

#include <linux/types.h>

struct dma_buf;
struct kfd_process_device;

/**
 * struct kfd_buffer - An interest in one allocation. Starts out zeroed.
 * @freed: Called when the process frees the allocation or exits. It may sleep,
 *	but not call the functions below.
 */
struct kfd_buffer {
	void (*freed)(struct kfd_buffer *buffer);
	/* private: */
	struct hlist_node node;
	struct kfd_process_device *pdd;
	int handle;
};

bool kfd_buffer_exists(u64 va);
int kfd_buffer_get(struct kfd_buffer *buffer, u64 va, bool write,
		   struct dma_buf **dmabuf, u64 *offset);
void kfd_buffer_put(struct kfd_buffer *buffer);

#endif /* _LINUX_KFD_BUFFER_H */
