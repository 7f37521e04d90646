/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_POOL_H
#define SELFTESTS_RDMA_POOL_H

#include "rig.h"

#define POOL_MODULE "ib_fmr_peer"

/* Empties the pool and keeps its timer from firing; and puts its limits back. */
void pool_open(void);
void pool_close(void);

/* These take the name of a file in /sys/kernel/mm/rdma_fmr_pool. */
long pool_read(const char *name);
bool pool_write(const char *name, const char *value);

/* Registers the buffer, which must succeed. True for a hit, false for a miss. */
bool pool_hits(struct rig *rig, struct buffer *buf);

/* Leaves the buffer idle in the pool. */
void pool_keep(struct rig *rig, struct buffer *buf);

#endif
