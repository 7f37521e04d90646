// SPDX-License-Identifier: GPL-2.0
/*
 * usage: nvidia-dma deregister|free|persistent|exit
 *
 * Registers memory of the stand-in GPU with the hardware importer, compares the
 * bytes of DMA in both directions, and ends the MR in one of four ways.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../src/linux/drivers/infiniband/peer/test/abi.h"
#include "../nvidia/standin.h"

#define CHECK(ok) ((ok) ? (void)0 : err(1, "line %d: %s", __LINE__, #ok))

/* An odd range in the last three pages, and a piece that spans two of them. */
#define MR_OFFSET (STANDIN_PAGE + 0x5123)
#define MR_LENGTH (2 * STANDIN_PAGE + 77)
#define PIECE 1000
#define PIECE_OFFSET (3 * STANDIN_PAGE - PIECE / 2)

static unsigned char model[STANDIN_SIZE], *view;

static void randomize(unsigned char *bytes, size_t length)
{
	while (length--)
		*bytes++ = random();
}

static void refill(void)
{
	randomize(model, sizeof(model));
	memcpy(view, model, sizeof(model));
}

static int transfer(int mr, unsigned long request, void *data)
{
	struct pmt_dma dma = { PIECE_OFFSET - MR_OFFSET, (uintptr_t)data, PIECE };

	return ioctl(mr, request, &dma);
}

static void check_dma(int mr)
{
	unsigned char seen[PIECE];

	refill();
	randomize(model + PIECE_OFFSET, PIECE);
	CHECK(!transfer(mr, PMT_MR_WRITE, model + PIECE_OFFSET));
	CHECK(!memcmp(view, model, sizeof(model)));

	refill();
	CHECK(!transfer(mr, PMT_MR_READ, seen));
	CHECK(!memcmp(seen, model + PIECE_OFFSET, PIECE));
}

/* Returns a GPU address, at which the CPU has nothing. */
static uintptr_t allocate(int gpu)
{
	void *area = mmap(NULL, STANDIN_SIZE + STANDIN_PAGE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uintptr_t addr = ((uintptr_t)area + STANDIN_PAGE - 1) & -STANDIN_PAGE;

	view = mmap(NULL, STANDIN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, gpu, 0);
	CHECK(area != MAP_FAILED && view != MAP_FAILED);
	CHECK(!ioctl(gpu, STANDIN_ALLOC, addr));
	return addr;
}

int main(int argc, char **argv)
{
	int gpu = open(STANDIN_DEVICE, O_RDWR), importer = open(PMT_DEVICE, O_RDWR), mr;
	struct pmt_import import = { .length = MR_LENGTH, .flags = PMT_IMPORT_WRITABLE };
	const char *ending = argv[1];

	if (argc != 2)
		errx(2, "usage: nvidia-dma deregister|free|persistent|exit");
	CHECK(gpu >= 0 && importer >= 0);
	import.addr = allocate(gpu) + MR_OFFSET;
	CHECK(ioctl(gpu, STANDIN_OUTSTANDING) == 0);

	if (!strcmp(ending, "persistent"))
		CHECK(!ioctl(gpu, STANDIN_REFUSE_ONCE));
	mr = ioctl(importer, PMT_IMPORT, &import);
	CHECK(mr >= 0);
	CHECK(ioctl(gpu, STANDIN_OUTSTANDING) == 2);
	if (!strcmp(ending, "exit"))
		return 0;
	check_dma(mr);

	if (!strcmp(ending, "free")) {
		CHECK(!ioctl(gpu, STANDIN_FREE));
		CHECK(ioctl(gpu, STANDIN_OUTSTANDING) == 0);
		CHECK(transfer(mr, PMT_MR_WRITE, model) && errno == EKEYREVOKED);
		CHECK(!memcmp(view, model, sizeof(model)));
		CHECK(ioctl(importer, PMT_IMPORT, &import) < 0 && errno == EFAULT);
	} else if (!strcmp(ending, "persistent")) {
		CHECK(!ioctl(gpu, STANDIN_FREE));
		check_dma(mr);
	} else if (strcmp(ending, "deregister")) {
		errx(2, "unknown ending %s", ending);
	}
	CHECK(!close(mr));
	CHECK(ioctl(gpu, STANDIN_OUTSTANDING) == 0);
	return 0;
}
