// SPDX-License-Identifier: GPL-2.0
/*
 * io_peer_mem: which mappings are served, and what they must allow.
 */
#include "io_peer.h"

#include <linux/fs.h>
#include <linux/mmu_context.h>

static bool is_pfnmap(const struct vm_area_struct *vma)
{
	return vma->vm_file && vma->vm_flags & (VM_IO | VM_PFNMAP);
}

/* True for a range that merely touches our memory, to explain the refusal. */
bool io_peer_may_own(unsigned long start, unsigned long end)
{
	VMA_ITERATOR(vmi, current->mm, start);
	struct vm_area_struct *vma;

	guard(mmap_read_lock)(current->mm);
	for_each_vma_range(vmi, vma, end)
		if (vma_is_fsdax(vma) || is_pfnmap(vma))
			return true;
	return false;
}

const struct io_peer_kind *io_peer_kind_of(struct vm_area_struct *vma)
{
	if (IS_ENABLED(CONFIG_FS_DAX) && vma_is_fsdax(vma))
		return &io_peer_dax;
	if (!is_pfnmap(vma))
		return NULL;
	return io_peer_is_bar(vma) ? &io_peer_bar : &io_peer_pfnmap;
}

bool io_peer_vma_allows(struct vm_area_struct *vma, bool write)
{
	return vma->vm_flags & (write ? VM_WRITE : VM_READ) &&
	       arch_vma_access_permitted(vma, write, false, false);
}

static int check_vma(const struct io_peer_range *range,
		     struct vm_area_struct *vma, struct vm_area_struct *first,
		     const struct io_peer_kind *kind)
{
	if (!kind || io_peer_kind_of(vma) != kind)
		return io_peer_refuse(range, -EINVAL, "mixed kinds of memory");
	if (file_inode(vma->vm_file) != file_inode(first->vm_file))
		return io_peer_refuse(range, -EINVAL, "more than one file");
	/* Not VM_SHARED, which a file opened for reading does not get. */
	if (!(vma->vm_flags & VM_MAYSHARE))
		return io_peer_refuse(range, -EOPNOTSUPP, "private mapping");
	if (!io_peer_vma_allows(vma, range->writable))
		return io_peer_refuse(range, -EACCES,
				      "the mapping does not allow this access");
	return 0;
}

/*
 * Returns the first VMA of a range that lies wholly in shared mappings of one
 * file, which are all of @kind, or of any one kind if that is NULL.
 */
struct vm_area_struct *io_peer_check_vmas(const struct io_peer_range *range,
					  const struct io_peer_kind *kind)
{
	VMA_ITERATOR(vmi, current->mm, range->start);
	struct vm_area_struct *vma, *first = NULL;
	unsigned long covered = range->start;
	int ret;

	mmap_assert_locked(current->mm);

	for_each_vma_range(vmi, vma, range->end) {
		if (vma->vm_start > covered)
			break;
		first = first ?: vma;
		kind = kind ?: io_peer_kind_of(first);
		ret = check_vma(range, vma, first, kind);
		if (ret)
			return ERR_PTR(ret);
		covered = vma->vm_end;
	}
	if (covered < range->end)
		return ERR_PTR(io_peer_refuse(range, -EFAULT, "unmapped gap"));
	return first;
}
