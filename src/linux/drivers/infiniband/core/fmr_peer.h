/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FMR_PEER_H
#define _FMR_PEER_H

#include <linux/atomic.h>

#include "fmr_cache.h"

/* Its weights are in pages. */
extern struct ib_fmr_cache fmr_peer_cache;
/* Lookups that found an entry which its client would not resume. */
extern atomic64_t fmr_peer_refused_hits;

void fmr_peer_flush(void);

int fmr_peer_sysfs_init(void);
void fmr_peer_sysfs_exit(void);

#endif /* _FMR_PEER_H */
