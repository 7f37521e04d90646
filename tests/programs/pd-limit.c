// SPDX-License-Identifier: GPL-2.0
/*
 * usage: pd-limit DEVICE
 *
 * Succeeds if the device refuses PDs at the count that it states, and gives
 * them out again once one is freed. The kernel's own do not count. Too slow for
 * the debug kernel's selftests.
 */
#include <errno.h>

#include "../bench/lib/device.h"
#include "../bench/lib/measure.h"

int main(int argc, char **argv)
{
	struct ibv_pd *pd, *last = NULL;
	struct ibv_context *context;
	struct ibv_device_attr attr;
	int n = 0;

	if (argc != 2)
		errx(2, "usage: pd-limit DEVICE");
	context = open_context(argv[1]);
	CHECK(!ibv_query_device(context, &attr));

	for (; n <= attr.max_pd && (pd = ibv_alloc_pd(context)); n++)
		last = pd;
	if (errno != ENOMEM || n != attr.max_pd)
		err(1, "got %d of %d PDs", n, attr.max_pd);
	if (ibv_dealloc_pd(last) || !ibv_alloc_pd(context))
		err(1, "reusing a PD");
	return 0;
}
