// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: RAM that plays the part of a device's memory.
 */
#include <linux/slab.h>

#include "pmt.h"

#define MAX_SIZE SZ_1G
#define GFP_FLAGS (GFP_KERNEL_ACCOUNT | __GFP_NOWARN)

void pmt_memory_free(struct pmt_memory *memory)
{
	unsigned long i;

	for (i = 0; i < memory->nr_chunks && memory->chunks[i]; i++)
		put_page(memory->chunks[i]);
	kvfree(memory->chunks);
}

int pmt_memory_alloc(struct pmt_memory *memory, u64 size, size_t chunk_size)
{
	unsigned long i;

	if (!size || size > MAX_SIZE)
		return -EINVAL;

	memory->chunk_size = chunk_size;
	memory->nr_chunks = DIV_ROUND_UP(size, chunk_size);
	memory->chunks = kvzalloc_objs(*memory->chunks, memory->nr_chunks,
				       GFP_FLAGS);
	if (!memory->chunks)
		return -ENOMEM;

	for (i = 0; i < memory->nr_chunks; i++) {
		memory->chunks[i] = alloc_pages(GFP_FLAGS | __GFP_COMP | __GFP_ZERO,
						get_order(chunk_size));
		if (!memory->chunks[i]) {
			pmt_memory_free(memory);
			return -ENOMEM;
		}
	}
	return 0;
}

/* As a PFN map, which cannot be pinned. */
int pmt_memory_mmap(const struct pmt_memory *memory, struct vm_area_struct *vma)
{
	unsigned long chunk_pages = memory->chunk_size >> PAGE_SHIFT;
	unsigned long addr, index = vma->vm_pgoff;
	int ret = 0;

	if (index + vma_pages(vma) > memory->nr_chunks * chunk_pages)
		return -EINVAL;

	for (addr = vma->vm_start; !ret && addr < vma->vm_end; addr += PAGE_SIZE) {
		struct page *chunk = memory->chunks[index / chunk_pages];

		ret = remap_pfn_range(vma, addr,
				      page_to_pfn(chunk) + index++ % chunk_pages,
				      PAGE_SIZE, vma->vm_page_prot);
	}
	return ret;
}
