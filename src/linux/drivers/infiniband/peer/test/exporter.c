// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: a dma-buf that user space can map, and that revokes on request.
 * After a revoke it can be imported afresh, and holds the same bytes.
 */
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/wait_bit.h>

#include "pmt.h"

/* The counts change under the reservation lock. */
struct pmt_export {
	struct pmt_memory memory;
	unsigned int revokers;
	unsigned int pins;
	atomic_t mappings;
};

static int export_pin(struct dma_buf_attachment *attach)
{
	struct pmt_export *export = attach->dmabuf->priv;

	if (!dma_buf_attach_revocable(attach))
		return -EOPNOTSUPP;
	if (export->revokers)
		return -ENODEV;
	export->pins++;
	return 0;
}

static void export_unpin(struct dma_buf_attachment *attach)
{
	struct pmt_export *export = attach->dmabuf->priv;

	WARN_ON(!export->pins--);
}

static struct sg_table *export_map(struct dma_buf_attachment *attach,
				   enum dma_data_direction direction)
{
	struct sg_table *sgt __free(kfree) = kzalloc_obj(*sgt);
	struct pmt_export *export = attach->dmabuf->priv;
	int ret;

	if (!sgt)
		return ERR_PTR(-ENOMEM);
	if (export->revokers)
		return ERR_PTR(-ENODEV);

	ret = sg_alloc_table_from_pages(sgt, export->memory.chunks,
					export->memory.nr_chunks, 0,
					attach->dmabuf->size, GFP_KERNEL);
	if (ret)
		return ERR_PTR(ret);
	ret = dma_map_sgtable(attach->dev, sgt, direction, 0);
	if (ret) {
		sg_free_table(sgt);
		return ERR_PTR(ret);
	}
	atomic_inc(&export->mappings);
	return_ptr(sgt);
}

static void export_unmap(struct dma_buf_attachment *attach, struct sg_table *sgt,
			 enum dma_data_direction direction)
{
	struct pmt_export *export = attach->dmabuf->priv;

	dma_unmap_sgtable(attach->dev, sgt, direction, 0);
	sg_free_table(sgt);
	kfree(sgt);
	atomic_dec_and_wake_up(&export->mappings);
}

static int export_vmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	struct pmt_export *export = dmabuf->priv;
	void *vaddr;

	if (export->revokers)
		return -ENODEV;
	vaddr = vmap(export->memory.chunks, export->memory.nr_chunks, VM_MAP,
		     PAGE_KERNEL);
	if (!vaddr)
		return -ENOMEM;
	iosys_map_set_vaddr(map, vaddr);
	atomic_inc(&export->mappings);
	return 0;
}

static void export_vunmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	struct pmt_export *export = dmabuf->priv;

	vunmap(map->vaddr);
	atomic_dec_and_wake_up(&export->mappings);
}

static int export_mmap(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	struct pmt_export *export = dmabuf->priv;

	return pmt_memory_mmap(&export->memory, vma);
}

static void export_release(struct dma_buf *dmabuf)
{
	struct pmt_export *export = dmabuf->priv;

	WARN_ON(export->pins || atomic_read(&export->mappings));
	pmt_memory_free(&export->memory);
	kfree(export);
}

static const struct dma_buf_ops export_ops = {
	.pin = export_pin,
	.unpin = export_unpin,
	.map_dma_buf = export_map,
	.unmap_dma_buf = export_unmap,
	.vmap = export_vmap,
	.vunmap = export_vunmap,
	.mmap = export_mmap,
	.release = export_release,
};

int pmt_export(unsigned long size)
{
	struct pmt_export *export __free(kfree) = kzalloc_obj(*export);
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;
	int ret;

	if (!export)
		return -ENOMEM;
	ret = pmt_memory_alloc(&export->memory, size, PAGE_SIZE);
	if (ret)
		return ret;

	info.ops = &export_ops;
	info.size = PAGE_ALIGN(size);
	info.flags = O_RDWR;
	info.priv = export;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		pmt_memory_free(&export->memory);
		return PTR_ERR(dmabuf);
	}
	retain_and_null_ptr(export);

	ret = dma_buf_fd(dmabuf, O_CLOEXEC);
	if (ret < 0)
		dma_buf_put(dmabuf);
	return ret;
}

static int revoke(struct dma_buf *dmabuf)
{
	struct pmt_export *export = dmabuf->priv;
	long left;

	dma_resv_lock(dmabuf->resv, NULL);
	export->revokers++;
	dma_buf_invalidate_mappings(dmabuf);
	dma_resv_wait_timeout(dmabuf->resv, DMA_RESV_USAGE_BOOKKEEP, false,
			      MAX_SCHEDULE_TIMEOUT);
	dma_resv_unlock(dmabuf->resv);

	left = wait_var_event_timeout(&export->mappings,
				      !atomic_read(&export->mappings),
				      PMT_PATIENCE);

	dma_resv_lock(dmabuf->resv, NULL);
	export->revokers--;
	dma_resv_unlock(dmabuf->resv);
	return left ? 0 : -ETIMEDOUT;
}

int pmt_export_revoke(int fd)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);
	int ret;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	ret = dmabuf->ops == &export_ops ? revoke(dmabuf) : -EINVAL;
	dma_buf_put(dmabuf);
	return ret;
}
