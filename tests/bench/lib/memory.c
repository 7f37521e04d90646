// SPDX-License-Identifier: GPL-2.0
/* The guest's kinds of memory. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "measure.h"
#include "memory.h"

const char *const memory_names[] = { "RAM", "hugetlb", "BAR", "DAX", "dma-buf" };

static int allocated(int fd, size_t size)
{
	CHECK(fd >= 0 && !fallocate(fd, 0, 0, size));
	return fd;
}

static int open_udmabuf(size_t size)
{
	struct udmabuf_create create = { .memfd = open_memory(RAM, size), .size = size };
	int device = open("/dev/udmabuf", O_RDWR), fd;

	CHECK(device >= 0 && !fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	fd = ioctl(device, UDMABUF_CREATE, &create);
	close(create.memfd);
	close(device);
	return fd;
}

int open_memory(enum memory_kind kind, size_t size)
{
	switch (kind) {
	case RAM:
		return allocated(memfd_create("ram", MFD_ALLOW_SEALING), size);
	case HUGETLB:
		return allocated(memfd_create("hugetlb", MFD_HUGETLB), size);
	case BAR:
		return open(getenv("TEST_BAR") ?: "", O_RDWR);
	case DAX:
		return allocated(open(getenv("TEST_DAX") ?: "", O_TMPFILE | O_RDWR, 0600), size);
	default:
		return open_udmabuf(size);
	}
}

void *map_memory(int fd, size_t size)
{
	void *addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);

	CHECK(addr != MAP_FAILED);
	return addr;
}
