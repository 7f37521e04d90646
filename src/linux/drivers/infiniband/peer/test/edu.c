// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: the DMA engine of QEMU's edu device, which copies between
 * memory and a small buffer of its own. Start QEMU with
 * "-device edu,dma_mask=0xffffffffffffffff".
 */
#include <linux/iopoll.h>
#include <linux/pci.h>
#include <linux/wait_bit.h>
#include <rdma/ib_verbs.h>

#include "pmt.h"

#define EDU_VENDOR_ID		0x1234
#define EDU_DEVICE_ID		0x11e8

#define EDU_DMA_SOURCE		0x80
#define EDU_DMA_TARGET		0x88
#define EDU_DMA_COUNT		0x90
#define EDU_DMA_COMMAND		0x98
#define  EDU_DMA_RUN		BIT(0)
#define  EDU_DMA_TO_MEMORY	BIT(1)
#define EDU_BUFFER		0x40000

#define POLL_US			(5 * USEC_PER_MSEC)

static u8 edu_address_bits = 64;
module_param(edu_address_bits, byte, 0644);
MODULE_PARM_DESC(edu_address_bits, "Width of edu's DMA mask, from its next probe on");

static struct pmt_edu *the_edu;
static DEFINE_MUTEX(the_edu_lock);

struct pmt_edu *pmt_edu_get(void)
{
	guard(mutex)(&the_edu_lock);
	if (the_edu)
		atomic_inc(&the_edu->users);
	return the_edu;
}

void pmt_edu_put(struct pmt_edu *edu)
{
	atomic_dec_and_wake_up(&edu->users);
}

int pmt_edu_move(struct pmt_edu *edu, dma_addr_t addr, size_t buffer_offset,
		 size_t length, bool to_memory)
{
	u64 buffer = EDU_BUFFER + buffer_offset, command;

	lockdep_assert_held(&edu->lock);

	writeq(to_memory ? buffer : addr, edu->regs + EDU_DMA_SOURCE);
	writeq(to_memory ? addr : buffer, edu->regs + EDU_DMA_TARGET);
	writeq(length, edu->regs + EDU_DMA_COUNT);
	writeq(EDU_DMA_RUN | (to_memory ? EDU_DMA_TO_MEMORY : 0),
	       edu->regs + EDU_DMA_COMMAND);
	return readq_poll_timeout(edu->regs + EDU_DMA_COMMAND, command,
				  !(command & EDU_DMA_RUN), POLL_US,
				  jiffies_to_usecs(PMT_PATIENCE));
}

static int edu_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct device *dev = &pdev->dev;
	struct pmt_edu *edu;
	int ret;

	guard(mutex)(&the_edu_lock);
	if (the_edu)
		return -EBUSY;

	edu = devm_kzalloc(dev, sizeof(*edu), GFP_KERNEL);
	if (!edu)
		return -ENOMEM;
	ret = devm_mutex_init(dev, &edu->lock) ?: pcim_enable_device(pdev) ?:
	      dma_set_mask_and_coherent(dev, DMA_BIT_MASK(clamp(edu_address_bits, 1, 64)));
	if (ret)
		return ret;
	dma_set_max_seg_size(dev, UINT_MAX);

	edu->regs = pcim_iomap_region(pdev, 0, KBUILD_MODNAME);
	if (IS_ERR(edu->regs))
		return PTR_ERR(edu->regs);
	edu->staging = dmam_alloc_coherent(dev, PMT_EDU_BUFFER_SIZE,
					   &edu->staging_dma, GFP_KERNEL);
	if (!edu->staging)
		return -ENOMEM;
	edu->ibdev = _ib_alloc_device(sizeof(*edu->ibdev), &init_net);
	if (!edu->ibdev)
		return -ENOMEM;

	edu->ibdev->dev.parent = dev;
	edu->ibdev->dma_device = dev;
	edu->pdev = pdev;
	pci_set_master(pdev);
	pci_set_drvdata(pdev, edu);
	the_edu = edu;
	return 0;
}

static void edu_remove(struct pci_dev *pdev)
{
	struct pmt_edu *edu = pci_get_drvdata(pdev);

	scoped_guard(mutex, &the_edu_lock)
		the_edu = NULL;
	wait_var_event(&edu->users, !atomic_read_acquire(&edu->users));
	ib_dealloc_device(edu->ibdev);
}

/* No MODULE_DEVICE_TABLE(): a test module is loaded only on purpose. */
static const struct pci_device_id edu_ids[] = {
	{ PCI_DEVICE(EDU_VENDOR_ID, EDU_DEVICE_ID) },
	{}
};

struct pci_driver pmt_edu_driver = {
	.name = KBUILD_MODNAME,
	.id_table = edu_ids,
	.probe = edu_probe,
	.remove = edu_remove,
};
