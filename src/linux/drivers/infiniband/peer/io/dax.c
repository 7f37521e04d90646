// SPDX-License-Identifier: GPL-2.0
/*
 * io_peer_mem: DAX files.
 *
 * The pages are pinned without FOLL_LONGTERM, which is fair only because the
 * pins go as soon as the file system or the device asks. Until then they keep
 * the blocks from being reused, whatever becomes of the mapping.
 */
#include "io_peer.h"

#include <linux/dax.h>
#include <linux/file.h>
#include <linux/fileattr.h>
#include <linux/memremap.h>
#include <linux/slab.h>

#define PIN_BATCH (PAGE_SIZE / sizeof(struct page *))

/* A pin does not keep the struct page alive. A pagemap reference does. */
struct pgmap_ref {
	struct list_head link;
	struct io_peer_watch watch;
};

/* These break the layout before they take a block from a file. */
static bool file_system_is_safe(const struct inode *inode)
{
	const char *name = inode->i_sb->s_type->name;

	return !strcmp(name, "ext4") || !strcmp(name, "xfs");
}

/* On the others, such as virtio-pmem, only fsync makes data durable. */
static bool device_is_synchronous(struct file *file)
{
	struct file_kattr attr = {};
	struct dax_device *dax_dev;
	bool synchronous;
	u64 offset;

	/* A realtime file is on a device that only XFS knows. */
	if (vfs_fileattr_get(file_dentry(file), &attr) ||
	    attr.fsx_xflags & FS_XFLAG_REALTIME)
		return false;

	dax_dev = fs_dax_get_by_bdev(file_inode(file)->i_sb->s_bdev, &offset,
				     NULL, NULL);
	synchronous = dax_dev && dax_synchronous(dax_dev);
	fs_put_dax(dax_dev, NULL);
	return synchronous;
}

static int hold_pgmap(struct io_peer_range *range, struct page *page)
{
	struct pgmap_ref *ref;

	list_for_each_entry(ref, &range->pgmaps, link)
		if (ref->watch.owner == page_pgmap(page))
			return 0;

	ref = kzalloc_obj(*ref, GFP_KERNEL_ACCOUNT);
	if (!ref)
		return -ENOMEM;

	/* In this order, a removal either finds the watch or fails the get. */
	io_peer_watch(&ref->watch, range, page_pgmap(page));
	if (!get_dev_pagemap(page_to_pfn(page))) {
		io_peer_unwatch(&ref->watch);
		kfree(ref);
		return io_peer_refuse(range, -ENXIO, "the device is going away");
	}
	list_add(&ref->link, &range->pgmaps);
	return 0;
}

static int add_page(struct io_peer_range *range, struct page *page)
{
	if (!is_fsdax_page(page))
		return io_peer_refuse(range, -EOPNOTSUPP,
				      "read-only mapping of a hole");
	return hold_pgmap(range, page) ?:
	       io_peer_add_run(range, page_to_phys(page), PAGE_SIZE);
}

static int pin_pages(struct io_peer_range *range, unsigned long addr,
		     unsigned long end, unsigned int gup_flags)
{
	struct page **pages __free(kfree) = kmalloc_objs(*pages, PIN_BATCH);
	long pinned, i;
	int ret;

	if (!pages)
		return -ENOMEM;

	for (; addr < end; addr += pinned << PAGE_SHIFT) {
		pinned = pin_user_pages(addr,
					min((end - addr) >> PAGE_SHIFT, PIN_BATCH),
					gup_flags, pages);
		if (pinned < 0)
			return io_peer_refuse(range, pinned,
					      "cannot fault: past the end of the file, or no space");

		for (i = 0; i < pinned; i++) {
			ret = add_page(range, pages[i]);
			if (ret) {
				unpin_user_pages(pages + i, pinned - i);
				return ret;
			}
		}
	}
	return 0;
}

static int pin_vma(struct io_peer_range *range, struct vm_area_struct *vma)
{
	/*
	 * Even for a read-only MR. Only a write fault gives the file a block of
	 * its own: a hole or a shared block is replaced with no layout break.
	 */
	bool write = peer_vma_allows(vma, true);

	if (!write && vma->vm_file->f_op->remap_file_range)
		return io_peer_refuse(range, -EOPNOTSUPP,
				      "read-only mapping of blocks that may be shared");

	return pin_pages(range, max(range->req.start, vma->vm_start),
			 min(range->req.end, vma->vm_end), write ? FOLL_WRITE : 0);
}

/* Sets *@unsynced if the faults may have left blocks uncommitted. */
static int pin_range(struct io_peer_range *range, bool *unsynced)
{
	VMA_ITERATOR(vmi, current->mm, range->req.start);
	struct vm_area_struct *vma;
	int ret;

	guard(mmap_read_lock)(current->mm);
	vma = io_peer_check_vmas(range, &io_peer_dax);
	if (IS_ERR(vma))
		return PTR_ERR(vma);
	if (file_inode(vma->vm_file) != file_inode(range->file))
		return io_peer_refuse(range, -EFAULT, "the mapping changed");

	for_each_vma_range(vmi, vma, range->req.end) {
		ret = pin_vma(range, vma);
		if (ret)
			return ret;
		if (range->req.writable && !(vma->vm_flags & VM_SYNC))
			*unsynced = true;
	}
	return 0;
}

/* As a write fault would, which writes through an MR never take. */
static void update_time(const struct io_peer_range *range, struct file *file)
{
	struct super_block *sb = file_inode(file)->i_sb;

	if (!range->req.writable ||
	    !__sb_start_write_trylock(sb, SB_FREEZE_PAGEFAULT))
		return;
	file_update_time(file);
	sb_end_pagefault(sb);
}

static void dax_put(struct io_peer_range *range)
{
	bool in_layout_break = !io_peer_unwatch(&range->watch);
	struct pgmap_ref *ref, *next;
	unsigned int i;

	io_peer_unwatch(&range->sb_watch);
	list_for_each_entry(ref, &range->pgmaps, link)
		io_peer_unwatch(&ref->watch);

	for (i = 0; i < range->nr_runs; i++) {
		unpin_user_page_range_dirty_lock(phys_to_page(range->runs[i].paddr),
						 range->runs[i].len >> PAGE_SHIFT,
						 false);
		cond_resched();
	}

	list_for_each_entry_safe(ref, next, &range->pgmaps, link) {
		put_dev_pagemap(ref->watch.owner);
		kfree(ref);
	}
	if (!range->file)
		return;
	/* Its caller may be in a transaction, and sets the time itself. */
	if (!in_layout_break)
		update_time(range, range->file);
	fput(range->file);
}

static struct file *get_mapped_file(const struct io_peer_range *range)
{
	struct vm_area_struct *vma = io_peer_check_vmas(range, &io_peer_dax);

	if (IS_ERR(vma))
		return ERR_CAST(vma);
	if (!file_system_is_safe(file_inode(vma->vm_file)))
		return ERR_PTR(io_peer_refuse(range, -EOPNOTSUPP,
					      "not on ext4 or XFS"));
	return get_file(vma->vm_file);
}

static int pin_file(struct io_peer_range *range)
{
	struct inode *inode = file_inode(range->file);
	bool unsynced = false;
	int ret;

	/* A truncate drops its other locks while it waits for pins to go. */
	ret = down_read_killable(&inode->i_rwsem);
	if (ret)
		return ret;

	io_peer_watch(&range->watch, range, inode);
	ret = pin_range(range, &unsynced);
	/*
	 * Data is not durable in a block whose allocation is not. Any range
	 * commits the whole inode, so spare the pages a flush.
	 */
	if (!ret && unsynced)
		ret = vfs_fsync_range(range->file, 0, 0, true);
	inode_unlock_shared(inode);
	return ret;
}

/* Freezing either finds the watch, or holds up the registration. */
static int pin_file_for_writing(struct io_peer_range *range)
{
	struct super_block *sb = file_inode(range->file)->i_sb;

	guard(super_write)(sb);
	io_peer_watch(&range->sb_watch, range, sb);
	return pin_file(range);
}

static int dax_get(struct io_peer_range *range)
{
	struct file *file;
	int ret;

	scoped_guard(mmap_read_lock, current->mm)
		file = get_mapped_file(range);
	if (IS_ERR(file))
		return PTR_ERR(file);

	range->file = file;
	range->persistent = device_is_synchronous(file);
	INIT_LIST_HEAD(&range->pgmaps);
	ret = range->req.writable ? pin_file_for_writing(range) : pin_file(range);
	if (ret)
		dax_put(range);
	return ret;
}

/* Without the file, an idle range cannot keep its file system busy. */
static void dax_suspend(struct io_peer_range *range)
{
	update_time(range, range->file);
	fput(io_peer_swap_file(range, NULL));
}

/* Waits for no lock, since its holder may be waiting for our pins. */
static int dax_resume(struct io_peer_range *range)
{
	struct file *file __free(fput) = NULL;
	struct inode *inode;

	if (!mmap_read_trylock(current->mm))
		return -EAGAIN;
	file = get_mapped_file(range);
	mmap_read_unlock(current->mm);
	if (IS_ERR(file))
		return PTR_ERR(file);
	inode = file_inode(file);
	if (inode != range->watch.owner)
		return -ESTALE;
	update_time(range, file);

	/* A clone that found the file unused is about to revoke the range. */
	if (!inode_trylock_shared(inode))
		return -EAGAIN;
	io_peer_swap_file(range, no_free_ptr(file));
	inode_unlock_shared(inode);
	return 0;
}

const struct io_peer_kind io_peer_dax = {
	.get = dax_get,
	.put = dax_put,
	.suspend = dax_suspend,
	.resume = dax_resume,
};

/*
 * ext4 goes on pointing at the pages of an open file when their device is
 * removed. Since it may be we who kept the file open, detach it from them.
 */
static void revoke_pgmap(struct dev_pagemap *pgmap)
{
	struct file *file;

	while ((file = io_peer_get_watching_file(pgmap))) {
		struct inode *inode = file_inode(file);

		inode_lock(inode);
		filemap_invalidate_lock(inode->i_mapping);
		io_peer_revoke(inode);
		dax_break_layout_final(inode);
		filemap_invalidate_unlock(inode->i_mapping);
		inode_unlock(inode);
		fput(file);
	}
	io_peer_revoke(pgmap);
}

static int pin_event(struct notifier_block *nb, unsigned long event, void *data)
{
	struct file *file;

	switch (event) {
	case DAX_PIN_BREAK_LAYOUT:
	case DAX_PIN_FREEZE:
		io_peer_revoke(data);
		break;
	case DAX_PIN_QUERY:
		file = io_peer_get_watching_file(data);
		if (!file)
			break;
		fput(file);
		return NOTIFY_BAD;
	case DAX_PIN_REMOVE_PGMAP:
		revoke_pgmap(data);
		break;
	}
	return NOTIFY_OK;
}

static struct notifier_block pin_notifier = { .notifier_call = pin_event };

int io_peer_dax_init(void)
{
	return dax_register_pin_notifier(&pin_notifier);
}

void io_peer_dax_exit(void)
{
	dax_unregister_pin_notifier(&pin_notifier);
}
