/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_RACE_H
#define SELFTESTS_RDMA_RACE_H

#include "rig.h"

/*
 * Calls @revoke while another thread registers and deregisters the buffer,
 * several times over. True if each MR from before the call is then dead, and
 * each later one is either dead or reaches what the mapping now shows.
 */
bool survives_race(struct rig *rig, struct buffer *buf, void (*revoke)(struct buffer *buf));

#endif
