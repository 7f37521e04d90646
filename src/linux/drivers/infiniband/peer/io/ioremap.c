// SPDX-License-Identifier: GPL-2.0
/*
 * io_peer_mem: kernel mappings of I/O memory, shared between equal runs.
 *
 * x86 checks each new mapping against all that overlap it, so a mapping for
 * each of many MRs on one buffer would take quadratic time.
 */
#include "io_peer.h"

#include <linux/hashtable.h>
#include <linux/io.h>
#include <linux/slab.h>

struct shared_mapping {
	struct hlist_node node;
	struct io_peer_run run;
	void __iomem *addr;
	unsigned long users;
};

static DEFINE_HASHTABLE(mappings, 12);
static DEFINE_SPINLOCK(mappings_lock);

static u64 run_key(const struct io_peer_run *run)
{
	return PHYS_PFN(run->paddr) + rol64(run->len, 20);
}

static void __iomem *get_existing(const struct io_peer_run *run)
{
	struct shared_mapping *map;

	guard(spinlock)(&mappings_lock);
	hash_for_each_possible(mappings, map, node, run_key(run)) {
		if (map->run.paddr == run->paddr && map->run.len == run->len &&
		    pgprot_val(map->run.prot) == pgprot_val(run->prot)) {
			map->users++;
			return map->addr;
		}
	}
	return NULL;
}

/* Two callers that race may each get a mapping, which does no harm. */
void __iomem *io_peer_ioremap(const struct io_peer_run *run)
{
	void __iomem *addr = get_existing(run);
	struct shared_mapping *map;

	if (addr)
		return addr;

	map = kmalloc_obj(*map, GFP_KERNEL_ACCOUNT);
	addr = map ? ioremap_prot(run->paddr, run->len, run->prot) : NULL;
	if (!addr) {
		kfree(map);
		return NULL;
	}
	*map = (struct shared_mapping){ .run = *run, .addr = addr, .users = 1 };

	guard(spinlock)(&mappings_lock);
	hash_add(mappings, &map->node, run_key(run));
	return addr;
}

void io_peer_iounmap(const struct io_peer_run *run, void __iomem *addr)
{
	struct shared_mapping *map;

	scoped_guard(spinlock, &mappings_lock) {
		hash_for_each_possible(mappings, map, node, run_key(run))
			if (map->addr == addr)
				break;
		if (--map->users)
			return;
		hash_del(&map->node);
	}
	iounmap(addr);
	kfree(map);
}
