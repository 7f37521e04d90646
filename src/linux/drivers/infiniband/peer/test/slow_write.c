// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test: a software device that dawdles in the middle of an access.
 *
 * A real one's access is over before a revoke has returned to user space, so a
 * test could not tell whether the revoke had waited for it.
 */
#include <linux/delay.h>
#include <rdma/ib_umem_peer.h>
#include <rdma/ib_verbs.h>

#include "pmt.h"

#define DELAY_MS 200

static int write_slowly(struct ib_cpu_map *map)
{
	struct iosys_map addr;
	ssize_t span;

	span = ib_cpu_map_begin(map, 0, 2, &addr);
	if (span < 0)
		return span;

	iosys_map_wr(&addr, 0, u8, PMT_SLOW_BYTE);
	mdelay(DELAY_MS);
	iosys_map_wr(&addr, span - 1, u8, PMT_SLOW_BYTE);
	ib_cpu_map_end(map);
	return 0;
}

static int write_through(struct ib_device *ibdev, unsigned long addr)
{
	struct ib_umem *umem;
	int ret = -EINVAL;

	umem = ib_umem_get_peer(ibdev, addr, 2, IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	if (ib_umem_is_peer(umem))
		ret = write_slowly(ib_umem_peer_cpu_map(umem));
	ib_umem_release(umem);
	return ret;
}

int pmt_slow_write(unsigned long addr)
{
	/* With no DMA device, it counts as software. It is never registered. */
	struct ib_device *ibdev = _ib_alloc_device(sizeof(*ibdev), &init_net);
	int ret;

	if (!ibdev)
		return -ENOMEM;
	ret = write_through(ibdev, addr);
	ib_dealloc_device(ibdev);
	return ret;
}
