// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * MRs on peer memory. They have no pages, and can be revoked at any time, so
 * every access goes through the umem's CPU map.
 */
#include "rxe.h"

/* The map checks the range, and an IOVA below the MR wraps out of it. */
static size_t offset_of(const struct rxe_mr *mr, u64 iova)
{
	return iova - mr->ibmr.iova;
}

int rxe_peer_mr_copy(struct rxe_mr *mr, u64 iova, void *addr,
		     unsigned int length, enum rxe_mr_copy_dir dir)
{
	struct ib_cpu_map *map = ib_umem_peer_cpu_map(mr->umem);

	if (dir == RXE_TO_MR_OBJ)
		return ib_cpu_map_write(map, offset_of(mr, iova), addr, length);
	return ib_cpu_map_read(map, offset_of(mr, iova), addr, length);
}

int rxe_peer_flush(struct rxe_mr *mr, u64 iova, u64 length)
{
	return ib_cpu_map_flush(ib_umem_peer_cpu_map(mr->umem),
				offset_of(mr, iova), length);
}

static enum resp_states atomic_state(int err)
{
	if (err == -EINVAL)
		return RESPST_ERR_MISALIGNED_ATOMIC;
	return err ? RESPST_ERR_RKEY_VIOLATION : RESPST_NONE;
}

enum resp_states rxe_peer_atomic_op(struct rxe_mr *mr, u64 iova, int opcode,
				    u64 compare, u64 swap_add, u64 *orig_val)
{
	struct ib_cpu_map *map = ib_umem_peer_cpu_map(mr->umem);
	size_t offset = offset_of(mr, iova);

	/* The same pages may be in an ordinary MR, which relies on the lock. */
	guard(spinlock_bh)(&atomic_ops_lock);
	if (opcode == IB_OPCODE_RC_COMPARE_SWAP)
		return atomic_state(ib_cpu_map_cmp_swap(map, offset, compare,
							swap_add, orig_val));
	return atomic_state(ib_cpu_map_fetch_add(map, offset, swap_add,
						 orig_val));
}

enum resp_states rxe_peer_atomic_write(struct rxe_mr *mr, u64 iova, u64 value)
{
	struct ib_cpu_map *map = ib_umem_peer_cpu_map(mr->umem);

	return atomic_state(ib_cpu_map_atomic_write(map, offset_of(mr, iova),
						    value));
}
