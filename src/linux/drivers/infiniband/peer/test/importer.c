// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: MRs for the edu device, made as a NIC's driver makes them.
 */
#include <linux/anon_inodes.h>
#include <linux/delay.h>
#include <linux/eventfd.h>
#include <linux/pci.h>
#include <rdma/ib_umem_peer.h>
#include <rdma/ib_verbs.h>

#include "pmt.h"

#define KNOWN_FLAGS (PMT_IMPORT_WRITABLE | PMT_IMPORT_ABANDON | PMT_IMPORT_STUCK)

struct pmt_mr {
	struct pmt_edu *edu;
	struct ib_umem *umem;
	bool stuck;
	unsigned int revokes;	/* under edu->lock */
};

static int mr_revoke(void *priv)
{
	struct pmt_mr *mr = priv;

	guard(mutex)(&mr->edu->lock);
	mr->revokes++;
	return mr->stuck ? -EIO : 0;
}

/* Moves bytes between the start of the engine's buffer and the MR. */
static int move_pieces(struct pmt_mr *mr, u64 offset, size_t length, bool write)
{
	struct scatterlist *sg;
	size_t done = 0, piece;
	int i, ret;

	offset += ib_umem_offset(mr->umem);
	for_each_sgtable_dma_sg(&mr->umem->sgt_append.sgt, sg, i) {
		if (offset >= sg_dma_len(sg)) {
			offset -= sg_dma_len(sg);
			continue;
		}
		piece = min_t(u64, length - done, sg_dma_len(sg) - offset);
		ret = pmt_edu_move(mr->edu, sg_dma_address(sg) + offset, done,
				   piece, write);
		done += piece;
		if (ret || done == length)
			return ret;
		offset = 0;
	}
	return -ENODATA;
}

static int move_data(struct pmt_mr *mr, u64 offset, void *data, size_t length,
		     bool write)
{
	struct pmt_edu *edu = mr->edu;
	int ret;

	guard(mutex)(&edu->lock);
	if (mr->revokes && !mr->stuck)
		return -EKEYREVOKED;

	if (write) {
		memcpy(edu->staging, data, length);
		return pmt_edu_move(edu, edu->staging_dma, 0, length, false) ?:
		       move_pieces(mr, offset, length, true);
	}
	ret = move_pieces(mr, offset, length, false) ?:
	      pmt_edu_move(edu, edu->staging_dma, 0, length, true);
	memcpy(data, edu->staging, length);
	return ret;
}

static int mr_transfer(struct pmt_mr *mr, const struct pmt_dma __user *arg,
		       bool write)
{
	void *data __free(kfree) = kmalloc(PMT_EDU_BUFFER_SIZE, GFP_KERNEL);
	struct pmt_dma dma;
	size_t done, length;
	int ret;

	if (!data)
		return -ENOMEM;
	if (copy_from_user(&dma, arg, sizeof(dma)))
		return -EFAULT;
	if (size_add(dma.offset, dma.length) > mr->umem->length)
		return -ERANGE;
	if (write && !mr->umem->writable)
		return -EACCES;

	for (done = 0; done < dma.length; done += length) {
		void __user *user = u64_to_user_ptr(dma.data) + done;

		length = min_t(u64, dma.length - done, PMT_EDU_BUFFER_SIZE);
		if (fatal_signal_pending(current))
			return -EINTR;
		if (write && copy_from_user(data, user, length))
			return -EFAULT;
		ret = move_data(mr, dma.offset + done, data, length, write);
		if (ret)
			return ret;
		if (!write && copy_to_user(user, data, length))
			return -EFAULT;
	}
	return 0;
}

static int mr_info(struct pmt_mr *mr, struct pmt_mr_info __user *arg)
{
	struct sg_table *sgt = &mr->umem->sgt_append.sgt;
	struct pmt_mr_info info = {
		.list_entries = sgt->nents,
		.is_peer = ib_umem_is_peer(mr->umem),
	};
	struct scatterlist *sg;
	int i;

	for_each_sgtable_dma_sg(sgt, sg, i) {
		info.list_bytes += sg_dma_len(sg);
		if (i < PMT_MAX_PIECES) {
			info.pieces[i].addr = sg_dma_address(sg);
			info.pieces[i].length = sg_dma_len(sg);
		}
	}
	scoped_guard(mutex, &mr->edu->lock)
		info.revokes = mr->revokes;
	return copy_to_user(arg, &info, sizeof(info)) ? -EFAULT : 0;
}

static long mr_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	void __user *user = (void __user *)arg;

	switch (cmd) {
	case PMT_MR_INFO:
		return mr_info(file->private_data, user);
	case PMT_MR_READ:
	case PMT_MR_WRITE:
		return mr_transfer(file->private_data, user, cmd == PMT_MR_WRITE);
	default:
		return -ENOTTY;
	}
}

static void mr_destroy(struct pmt_mr *mr)
{
	ib_umem_peer_revoke(mr->umem);
	ib_umem_release(mr->umem);
	/* A real driver would reset its device. */
	if (mr->stuck)
		pci_set_master(mr->edu->pdev);
	pmt_edu_put(mr->edu);
	kfree(mr);
}

static int mr_release(struct inode *inode, struct file *file)
{
	mr_destroy(file->private_data);
	return 0;
}

static const struct file_operations mr_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = mr_ioctl,
	.release = mr_release,
};

/* The time in which a real driver programs its key. */
static int delay_activation(const struct pmt_import *import)
{
	struct eventfd_ctx *event;

	if (!import->delay_ms)
		return 0;
	event = eventfd_ctx_fdget(import->delay_eventfd);
	if (IS_ERR(event))
		return PTR_ERR(event);

	eventfd_signal(event);
	msleep_interruptible(import->delay_ms);
	eventfd_signal(event);
	eventfd_ctx_put(event);
	return 0;
}

static int mr_set_up(struct pmt_mr *mr, const struct pmt_import *import)
{
	int access = IB_ACCESS_REMOTE_READ, ret;
	struct ib_umem *umem;

	if (import->flags & PMT_IMPORT_WRITABLE)
		access |= IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	umem = ib_umem_get_peer(mr->edu->ibdev, import->addr, import->length,
				access);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	mr->umem = umem;

	ret = delay_activation(import);
	if (ret)
		return ret;
	if (import->flags & PMT_IMPORT_ABANDON)
		return -ECANCELED;

	mr->stuck = import->flags & PMT_IMPORT_STUCK;
	ib_umem_peer_activate(umem, mr_revoke, mr);
	return 0;
}

int pmt_import(const struct pmt_import __user *arg)
{
	struct pmt_import import;
	struct pmt_mr *mr;
	int ret;

	if (copy_from_user(&import, arg, sizeof(import)))
		return -EFAULT;
	if (import.flags & ~KNOWN_FLAGS || import.reserved ||
	    import.delay_ms > jiffies_to_msecs(PMT_PATIENCE))
		return -EINVAL;

	mr = kzalloc_obj(*mr);
	if (!mr)
		return -ENOMEM;
	mr->edu = pmt_edu_get();
	if (!mr->edu) {
		kfree(mr);
		return -ENODEV;
	}

	ret = mr_set_up(mr, &import) ?:
	      anon_inode_getfd("[pmt_mr]", &mr_fops, mr, O_RDWR | O_CLOEXEC);
	if (ret < 0)
		mr_destroy(mr);
	return ret;
}
