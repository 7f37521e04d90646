// SPDX-License-Identifier: GPL-2.0
/*
 * The memory behind a user MR: pinned pages, or peer memory.
 */
#include <linux/ioport.h>
#include <linux/vmalloc.h>
#include <rdma/ib_umem_peer.h>

#include "loopback.h"

static bool lb_umem_is_pmem(struct ib_umem *umem)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_sg(&umem->sgt_append.sgt, sg, i)
		if (!is_zone_device_page(sg_page(sg)) ||
		    region_intersects(sg_phys(sg), sg->length, IORESOURCE_MEM,
				      IORES_DESC_PERSISTENT_MEMORY) !=
		    REGION_INTERSECTS)
			return false;
	return true;
}

static void lb_umem_map_linear(struct lb_memory *mem)
{
	struct scatterlist *sg;
	size_t offset = 0;
	unsigned int i;

	for_each_sgtable_sg(&mem->umem->sgt_append.sgt, sg, i) {
		mem->extents[i].offset = offset;
		mem->extents[i].length = sg->length;
		iosys_map_set_vaddr(&mem->extents[i].addr, sg_virt(sg));
		offset += sg->length;
	}
}

static int lb_umem_vmap(struct lb_memory *mem)
{
	size_t nr_pages = ib_umem_num_pages(mem->umem);
	struct sg_page_iter iter;
	struct page **pages;
	size_t i = 0;

	if (nr_pages > INT_MAX / sizeof(*pages))
		return -ENOMEM;

	pages = kvmalloc_objs(*pages, nr_pages, GFP_KERNEL_ACCOUNT);
	if (!pages)
		return -ENOMEM;

	for_each_sgtable_page(&mem->umem->sgt_append.sgt, &iter, 0)
		pages[i++] = sg_page_iter_page(&iter);
	mem->vmap = vmap(pages, nr_pages, VM_MAP,
			 mem->umem->writable ? PAGE_KERNEL : PAGE_KERNEL_RO);
	kvfree(pages);
	if (!mem->vmap)
		return -ENOMEM;

	mem->extents[0].length = nr_pages * PAGE_SIZE;
	iosys_map_set_vaddr(&mem->extents[0].addr, mem->vmap);
	return 0;
}

/*
 * A copy pays for each extent that it crosses. Long runs of pages are used
 * where they are, and scattered pages are mapped as one extent, whose page
 * tables are smaller than a list of them would be.
 */
static struct lb_memory *lb_umem_map(struct ib_umem *umem)
{
	unsigned int nr_runs = umem->sgt_append.sgt.orig_nents;
	bool scattered = nr_runs > 1 + umem->length / LB_STEP_BYTES;
	struct ib_cpu_layout layout = {
		.nr_extents = scattered ? 1 : nr_runs,
		.persistent = lb_umem_is_pmem(umem),
	};
	struct lb_memory *mem;

	mem = kvzalloc_flex(*mem, extents, layout.nr_extents,
			    GFP_KERNEL_ACCOUNT);
	if (!mem)
		return NULL;

	mem->umem = umem;
	if (!scattered) {
		lb_umem_map_linear(mem);
	} else if (lb_umem_vmap(mem)) {
		kvfree(mem);
		return NULL;
	}

	layout.extents = mem->extents;
	ib_cpu_map_init(&mem->own_map, &layout, ib_umem_offset(umem),
			umem->length);
	mem->map = &mem->own_map;
	if (layout.nr_extents == 1 && !layout.persistent)
		mem->ram = mem->extents[0].addr.vaddr + ib_umem_offset(umem);
	return mem;
}

static struct lb_memory *lb_umem_wrap_peer(struct ib_umem *umem)
{
	struct lb_memory *mem = kzalloc_obj(*mem, GFP_KERNEL_ACCOUNT);

	if (mem) {
		mem->umem = umem;
		mem->map = ib_umem_peer_cpu_map(umem);
	}
	return mem;
}

struct lb_memory *lb_umem_get(struct ib_device *ibdev, u64 start, u64 length,
			      int access)
{
	struct lb_memory *mem;
	struct ib_umem *umem;

	umem = ib_umem_get_peer(ibdev, start, length, access);
	if (IS_ERR(umem))
		return ERR_CAST(umem);

	mem = ib_umem_is_peer(umem) ? lb_umem_wrap_peer(umem) :
				      lb_umem_map(umem);
	if (!mem) {
		ib_umem_release(umem);
		return ERR_PTR(-ENOMEM);
	}
	return mem;
}

void lb_umem_release(struct lb_memory *mem)
{
	if (mem->vmap)
		vunmap(mem->vmap);
	ib_umem_release(mem->umem);
	kvfree(mem);
}
