/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_HOG_H
#define SELFTESTS_RDMA_HOG_H

#include <stdatomic.h>

#include "buffer.h"

/*
 * A process without privileges that clings to a buffer: it never gives up its
 * first MR, and its threads make more as fast as they can, whatever fails.
 */
struct hog {
	pid_t pid;
	atomic_ulong attempts;
};

/* Returns once it is busy. */
struct hog *hog_start(const char *device, struct buffer *buf);

/* Fails the test unless it is still busy, and then dies when it is killed. */
void hog_kill(struct hog *hog);

#endif
