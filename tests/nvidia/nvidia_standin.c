// SPDX-License-Identifier: GPL-2.0
/*
 * The eight functions that nvidia-peermem imports from the GPU's driver, over
 * RAM. Everything handed out has to be given back exactly once, so a callback
 * that the core repeats or forgets shows as a KASAN report or a leak.
 *
 * Free callbacks run unlocked: a test must not free while it deregisters.
 */
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "nv-p2p.h"
#include "standin.h"

struct buffer {
	struct list_head link;
	struct mm_struct *mm;
	u64 addr;
	struct page *pages[STANDIN_PAGES];
	struct list_head revocable;
};

struct pin {
	struct nvidia_p2p_page_table table;
	struct list_head link;
	struct page *pages[STANDIN_PAGES];
	void (*free_callback)(void *data);
	void *data;
};

struct mapping {
	struct nvidia_p2p_dma_mapping dma;
	u64 addresses[STANDIN_PAGES];
};

static DEFINE_MUTEX(lock);
static LIST_HEAD(buffers);
static bool refuse_once;
static atomic_t outstanding;

static struct buffer *find_buffer(u64 addr, u64 length)
{
	struct buffer *buffer;

	list_for_each_entry(buffer, &buffers, link)
		if (buffer->mm == current->mm && addr >= buffer->addr &&
		    size_add(addr - buffer->addr, length) <= STANDIN_SIZE)
			return buffer;
	return NULL;
}

int nvidia_p2p_get_pages(u64 token, u32 va_space, u64 addr, u64 length,
			 struct nvidia_p2p_page_table **table,
			 void (*free_callback)(void *data), void *data)
{
	struct buffer *buffer;
	struct pin *pin;
	u32 i;

	guard(mutex)(&lock);
	buffer = refuse_once ? NULL : find_buffer(addr, length);
	refuse_once = false;
	if (!buffer || !length || !IS_ALIGNED(addr | length, STANDIN_PAGE))
		return -EINVAL;
	pin = kzalloc_obj(*pin);
	if (!pin)
		return -ENOMEM;

	pin->table.version = NVIDIA_P2P_PAGE_TABLE_VERSION;
	pin->table.page_size = NVIDIA_P2P_PAGE_SIZE_64KB;
	pin->table.entries = length / STANDIN_PAGE;
	for (i = 0; i < pin->table.entries; i++) {
		pin->pages[i] = buffer->pages[(addr - buffer->addr) / STANDIN_PAGE + i];
		get_page(pin->pages[i]);
	}
	pin->free_callback = free_callback;
	pin->data = data;
	INIT_LIST_HEAD(&pin->link);
	if (free_callback)
		list_add(&pin->link, &buffer->revocable);
	atomic_inc(&outstanding);
	*table = &pin->table;
	return 0;
}
EXPORT_SYMBOL(nvidia_p2p_get_pages);

int nvidia_p2p_get_pages_persistent(u64 addr, u64 length,
				    struct nvidia_p2p_page_table **table, u32 flags)
{
	return nvidia_p2p_get_pages(0, 0, addr, length, table, NULL, NULL);
}
EXPORT_SYMBOL(nvidia_p2p_get_pages_persistent);

int nvidia_p2p_free_page_table(struct nvidia_p2p_page_table *table)
{
	struct pin *pin = container_of(table, struct pin, table);
	u32 i;

	scoped_guard(mutex, &lock)
		list_del(&pin->link);
	for (i = 0; i < table->entries; i++)
		put_page(pin->pages[i]);
	kfree(pin);
	atomic_dec(&outstanding);
	return 0;
}
EXPORT_SYMBOL(nvidia_p2p_free_page_table);

int nvidia_p2p_put_pages(u64 token, u32 va_space, u64 addr,
			 struct nvidia_p2p_page_table *table)
{
	return nvidia_p2p_free_page_table(table);
}
EXPORT_SYMBOL(nvidia_p2p_put_pages);

int nvidia_p2p_put_pages_persistent(u64 addr, struct nvidia_p2p_page_table *table,
				    u32 flags)
{
	return nvidia_p2p_free_page_table(table);
}
EXPORT_SYMBOL(nvidia_p2p_put_pages_persistent);

int nvidia_p2p_free_dma_mapping(struct nvidia_p2p_dma_mapping *dma)
{
	while (dma->entries)
		dma_unmap_page(&dma->pci_dev->dev, dma->dma_addresses[--dma->entries],
			       STANDIN_PAGE, DMA_BIDIRECTIONAL);
	kfree(container_of(dma, struct mapping, dma));
	atomic_dec(&outstanding);
	return 0;
}
EXPORT_SYMBOL(nvidia_p2p_free_dma_mapping);

int nvidia_p2p_dma_map_pages(struct pci_dev *peer, struct nvidia_p2p_page_table *table,
			     struct nvidia_p2p_dma_mapping **result)
{
	struct pin *pin = container_of(table, struct pin, table);
	struct mapping *mapping = kzalloc_obj(*mapping);
	struct nvidia_p2p_dma_mapping *dma;

	if (!mapping)
		return -ENOMEM;
	atomic_inc(&outstanding);
	dma = &mapping->dma;
	dma->version = NVIDIA_P2P_DMA_MAPPING_VERSION;
	dma->page_size_type = NVIDIA_P2P_PAGE_SIZE_64KB;
	dma->dma_addresses = mapping->addresses;
	dma->pci_dev = peer;

	while (dma->entries < table->entries) {
		dma_addr_t addr = dma_map_page(&peer->dev, pin->pages[dma->entries], 0,
					       STANDIN_PAGE, DMA_BIDIRECTIONAL);

		if (dma_mapping_error(&peer->dev, addr)) {
			nvidia_p2p_free_dma_mapping(dma);
			return -ENOMEM;
		}
		dma->dma_addresses[dma->entries++] = addr;
	}
	*result = dma;
	return 0;
}
EXPORT_SYMBOL(nvidia_p2p_dma_map_pages);

int nvidia_p2p_dma_unmap_pages(struct pci_dev *peer, struct nvidia_p2p_page_table *table,
			       struct nvidia_p2p_dma_mapping *dma)
{
	WARN_ON(peer != dma->pci_dev);
	return nvidia_p2p_free_dma_mapping(dma);
}
EXPORT_SYMBOL(nvidia_p2p_dma_unmap_pages);

static void buffer_free(struct buffer *buffer)
{
	struct pin *pin;

	mutex_lock(&lock);
	list_del_init(&buffer->link);
	while (!list_empty(&buffer->revocable)) {
		pin = list_first_entry(&buffer->revocable, struct pin, link);
		list_del_init(&pin->link);
		mutex_unlock(&lock);
		pin->free_callback(pin->data);
		mutex_lock(&lock);
	}
	mutex_unlock(&lock);
}

static int standin_release(struct inode *inode, struct file *file)
{
	struct buffer *buffer = file->private_data;
	int i;

	buffer_free(buffer);
	for (i = 0; i < STANDIN_PAGES && buffer->pages[i]; i++)
		put_page(buffer->pages[i]);
	kfree(buffer);
	return 0;
}

static int standin_open(struct inode *inode, struct file *file)
{
	struct buffer *buffer = kzalloc_obj(*buffer);
	int i;

	if (!buffer)
		return -ENOMEM;
	INIT_LIST_HEAD(&buffer->link);
	INIT_LIST_HEAD(&buffer->revocable);
	file->private_data = buffer;

	for (i = 0; i < STANDIN_PAGES; i++) {
		buffer->pages[i] = alloc_pages(GFP_KERNEL | __GFP_COMP | __GFP_ZERO,
					       get_order(STANDIN_PAGE));
		if (!buffer->pages[i]) {
			standin_release(inode, file);
			return -ENOMEM;
		}
	}
	return 0;
}

static int standin_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct buffer *buffer = file->private_data;
	int i, ret = 0;

	if (vma->vm_pgoff || vma->vm_end - vma->vm_start != STANDIN_SIZE)
		return -EINVAL;
	for (i = 0; !ret && i < STANDIN_PAGES; i++)
		ret = remap_pfn_range(vma, vma->vm_start + i * STANDIN_PAGE,
				      page_to_pfn(buffer->pages[i]), STANDIN_PAGE,
				      vma->vm_page_prot);
	return ret;
}

static long standin_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct buffer *buffer = file->private_data;

	switch (cmd) {
	case STANDIN_ALLOC:
		if (!IS_ALIGNED(arg, STANDIN_PAGE))
			return -EINVAL;
		scoped_guard(mutex, &lock) {
			buffer->mm = current->mm;
			buffer->addr = arg;
			list_move(&buffer->link, &buffers);
		}
		return 0;
	case STANDIN_FREE:
		buffer_free(buffer);
		return 0;
	case STANDIN_REFUSE_ONCE:
		scoped_guard(mutex, &lock)
			refuse_once = true;
		return 0;
	case STANDIN_OUTSTANDING:
		return atomic_read(&outstanding);
	default:
		return -ENOTTY;
	}
}

static const struct file_operations standin_fops = {
	.owner = THIS_MODULE,
	.open = standin_open,
	.release = standin_release,
	.mmap = standin_mmap,
	.unlocked_ioctl = standin_ioctl,
};

static struct miscdevice standin_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &standin_fops,
	.mode = 0600,
};
module_misc_device(standin_device);

MODULE_DESCRIPTION("A stand-in for the GPU driver under nvidia-peermem");
MODULE_LICENSE("GPL");
