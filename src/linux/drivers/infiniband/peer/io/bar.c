// SPDX-License-Identifier: GPL-2.0
/*
 * io_peer_mem: PCI BARs mapped through sysfs, procfs or /dev/mem.
 *
 * Such a mapping is a fixed window on physical addresses, so the range needs
 * neither the mapping nor the file. It lasts until the BAR changes hands, moves
 * or is reset. No page table tells of that, so we ask the PCI core.
 */
#include "io_peer.h"

#include <linux/ioport.h>
#include <linux/pci.h>

/*
 * Makes finding and watching a BAR one step, and makes a revoke wait for any
 * other that is running.
 */
static DECLARE_RWSEM(bar_sem);

static struct resource window_of(struct vm_area_struct *vma,
				 unsigned long start, unsigned long end)
{
	start = max(start, vma->vm_start);
	end = min(end, vma->vm_end);
	return DEFINE_RES_MEM(PFN_PHYS(vma->vm_pgoff) + (start - vma->vm_start),
			      end - start);
}

static bool bar_contains(struct pci_dev *pdev, struct resource *window)
{
	int bar;

	for (bar = 0; bar < PCI_STD_NUM_BARS; bar++)
		if (resource_contains(pci_resource_n(pdev, bar), window))
			return true;
	return false;
}

static struct pci_dev *get_device_of(struct resource *window)
{
	struct pci_dev *pdev = NULL;

	for_each_pci_dev(pdev)
		if (bar_contains(pdev, window))
			break;
	return pdev;
}

bool io_peer_is_bar(struct vm_area_struct *vma)
{
	struct resource window = window_of(vma, vma->vm_start, vma->vm_end);
	struct pci_dev *pdev;

	if (vma->vm_file->f_mapping != iomem_get_mapping())
		return false;
	if (!S_ISCHR(file_inode(vma->vm_file)->i_mode))
		return true;

	/* /dev/mem also maps devices that are not on PCI. */
	pdev = get_device_of(&window);
	pci_dev_put(pdev);
	return pdev;
}

/* A driver that wants its BAR to itself may have had such mappings zapped. */
static bool still_maps(struct vm_area_struct *vma, unsigned long addr,
		       phys_addr_t paddr)
{
	phys_addr_t mapped;
	pgprot_t prot;

	return io_peer_follow(vma, addr, false, &mapped, &prot) && mapped == paddr;
}

static int add_windows(struct io_peer_range *range)
{
	VMA_ITERATOR(vmi, current->mm, range->req.start);
	const struct peer_request *req = &range->req;
	struct vm_area_struct *vma;
	int ret;

	vma = io_peer_check_vmas(range, &io_peer_bar);
	if (IS_ERR(vma))
		return PTR_ERR(vma);

	for_each_vma_range(vmi, vma, req->end) {
		struct resource window = window_of(vma, req->start, req->end);

		if (iomem_is_exclusive(window.start) ||
		    !still_maps(vma, max(req->start, vma->vm_start), window.start))
			return io_peer_refuse(range, -EFAULT,
					      "the mapping has been revoked");
		io_peer_begin_vma(range, vma->vm_page_prot);
		ret = io_peer_add_run(range, window.start,
				      resource_size(&window));
		if (ret)
			return ret;
	}
	return 0;
}

static int bar_get(struct io_peer_range *range)
{
	struct pci_dev *pdev = NULL;
	unsigned int i;
	int ret;

	guard(mmap_read_lock)(current->mm);
	guard(rwsem_read)(&bar_sem);
	ret = add_windows(range);
	if (ret)
		return ret;

	for (i = 0; i < range->nr_runs; i++) {
		struct resource window = DEFINE_RES_MEM(range->runs[i].paddr,
							range->runs[i].len);

		pdev = pdev ?: get_device_of(&window);
		if (!pdev || !bar_contains(pdev, &window)) {
			pci_dev_put(pdev);
			return io_peer_refuse(range, -EFAULT,
					      "not within the BARs of one PCI device");
		}
	}
	range->pdev = pdev;
	io_peer_watch(&range->watch, range, pdev);
	return 0;
}

static void bar_put(struct io_peer_range *range)
{
	io_peer_unwatch(&range->watch);
	pci_dev_put(range->pdev);
}

static int bar_resume(struct io_peer_range *range)
{
	return peer_recheck_mapping(&range->req);
}

const struct io_peer_kind io_peer_bar = {
	.get = bar_get,
	.put = bar_put,
	.resume = bar_resume,
	.is_iomem = true,
};

static int revoke_device(struct pci_dev *pdev)
{
	guard(rwsem_write)(&bar_sem);
	io_peer_revoke(pdev);
	return NOTIFY_OK;
}

static int bus_event(struct notifier_block *nb, unsigned long action, void *dev)
{
	switch (action) {
	case BUS_NOTIFY_BIND_DRIVER:
	/* For what was registered during the probe. */
	case BUS_NOTIFY_BOUND_DRIVER:
	case BUS_NOTIFY_UNBIND_DRIVER:
	/* Nobody can find the device any more, but it still has its BARs. */
	case BUS_NOTIFY_REMOVED_DEVICE:
		return revoke_device(to_pci_dev(dev));
	default:
		return NOTIFY_DONE;
	}
}

static bool lost_bar_below(struct pci_dev *pdev, struct pci_dev *bridge)
{
	struct pci_dev *above = pci_upstream_bridge(pdev);
	int bar;

	while (above && above != bridge)
		above = pci_upstream_bridge(above);
	for (bar = 0; above && bar < PCI_STD_NUM_BARS; bar++)
		if (pci_resource_flags(pdev, bar) & IORESOURCE_MEM &&
		    !resource_assigned(pci_resource_n(pdev, bar)))
			return true;
	return false;
}

static int release_event(struct notifier_block *nb, unsigned long resno,
			 void *owner)
{
	struct pci_dev *pdev = NULL;

	if (resno < PCI_STD_NUM_BARS)
		return revoke_device(owner);

	/* A bridge's window takes the BARs in it along. */
	if (pci_is_bridge(owner))
		for_each_pci_dev(pdev)
			if (lost_bar_below(pdev, owner))
				revoke_device(pdev);
	return NOTIFY_OK;
}

static struct notifier_block bus_notifier = { .notifier_call = bus_event };
static struct notifier_block release_notifier = { .notifier_call = release_event };

int io_peer_bar_init(void)
{
	int ret;

	ret = bus_register_notifier(&pci_bus_type, &bus_notifier);
	if (ret)
		return ret;
	ret = pci_register_release_notifier(&release_notifier);
	if (ret)
		bus_unregister_notifier(&pci_bus_type, &bus_notifier);
	return ret;
}

void io_peer_bar_exit(void)
{
	pci_unregister_release_notifier(&release_notifier);
	bus_unregister_notifier(&pci_bus_type, &bus_notifier);
}
