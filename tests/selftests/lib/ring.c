// SPDX-License-Identifier: GPL-2.0
/* Going behind the back of the loopback provider. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "ring.h"

#define MAX_FDS 64
#define NR_RINGS 3

struct mapping {
	struct loopback_ring *ring;
	unsigned long offset;
};

static int by_offset(const void *a, const void *b)
{
	return ((const struct mapping *)a)->offset - ((const struct mapping *)b)->offset;
}

static int find_doorbell(void)
{
	for (int fd = 0;; fd++) {
		char name[64] = "";

		CHECK(fd < MAX_FDS);
		if (readlink(format("/proc/self/fd/%d", fd), name, sizeof(name) - 1) > 0 &&
		    strstr(name, "loopback_doorbell"))
			return fd;
	}
}

struct rings rings_open(struct endpoint *end)
{
	struct mapping found[NR_RINGS];
	char *maps, *line;
	int n = 0;

	endpoint_open(end);
	maps = read_text("/proc/self/maps");
	while ((line = strsep(&maps, "\n"))) {
		if (!strstr(line, "/uverbs"))
			continue;
		CHECK(n < NR_RINGS);
		CHECK(sscanf(line, "%p-%*x %*s %lx", &found[n].ring, &found[n].offset) == 2);
		n++;
	}
	CHECK(n == NR_RINGS);

	/* Rings get their offsets as they are made. */
	qsort(found, n, sizeof(*found), by_offset);
	return (struct rings){
		.cq = found[0].ring,
		.sq = found[end->shared ? 2 : 1].ring,
		.rq = found[end->shared ? 1 : 2].ring,
		.doorbell = find_doorbell(),
	};
}

int ring_doorbell(const struct rings *rings, const struct endpoint *end)
{
	return ioctl(rings->doorbell, LOOPBACK_DOORBELL_SEND, (unsigned long)end->qp->qp_num);
}
