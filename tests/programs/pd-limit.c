// SPDX-License-Identifier: GPL-2.0
/*
 * usage: pd-limit DEVICE
 *
 * Succeeds if the device refuses PDs at the count that it states, and gives
 * them out again once one is freed. Too slow for the debug kernel's selftests.
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

/* The kernel has a few PDs of its own. */
#define KERNEL_PDS 16

int main(int argc, char **argv)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct ibv_pd *pd, *last = NULL;
	struct ibv_context *context;
	struct ibv_device_attr attr;
	int n = 0;

	if (argc != 2)
		errx(2, "usage: pd-limit DEVICE");
	while (device && *device && strcmp(ibv_get_device_name(*device), argv[1]))
		device++;
	if (!device || !*device)
		errx(1, "no RDMA device %s", argv[1]);
	context = ibv_open_device(*device);
	if (!context || ibv_query_device(context, &attr))
		err(1, "%s", argv[1]);

	for (; n <= attr.max_pd && (pd = ibv_alloc_pd(context)); n++)
		last = pd;
	if (errno != ENOMEM || n > attr.max_pd || n < attr.max_pd - KERNEL_PDS)
		err(1, "got %d of %d PDs", n, attr.max_pd);
	if (ibv_dealloc_pd(last) || !ibv_alloc_pd(context))
		err(1, "reusing a PD");
	return 0;
}
