/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_MOCK_H
#define SELFTESTS_RDMA_MOCK_H

#include <sys/ioctl.h>

#include "../../../../../drivers/infiniband/peer/test/abi.h"
#include "util.h"

/* The control device of peer_mem_test. Skips the test if it is not loaded. */
int mock_device(void);

/* An ioctl's result, or a negative errno. */
#define MOCK_CALL(fd, request, arg) \
	({ int result = ioctl(fd, request, arg); result < 0 ? -errno : result; })

/* The kernel's log from now on, and whether a line of it has held some text. */
int kmsg_open(void);
bool kmsg_has(int kmsg, const char *text);

/* True if it has gained no more than the few lines that other causes may add. */
bool kmsg_is_quiet(int kmsg);

#endif
