// SPDX-License-Identifier: GPL-2.0
/*
 * usage: io-cost MEASURE read|write BYTES TURNS NAME=FILE...
 *
 * Time sequential direct I/O, one at a time, on files or disks of one size.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/measure.h"

struct file {
	int fd;
	off_t size, offset;
};

static bool writing;
static size_t block;
static void *buffer;

static void file_run(void *state, unsigned int count)
{
	struct file *file = state;

	for (; count--; file->offset += block) {
		if (file->offset + (off_t)block > file->size)
			file->offset = 0;
		CHECK((writing ? pwrite(file->fd, buffer, block, file->offset) :
				 pread(file->fd, buffer, block, file->offset)) == (ssize_t)block);
	}
}

int main(int argc, char **argv)
{
	struct contender contenders[argc];
	struct file files[argc];
	int count = argc - 5;

	if (count < 1 || atol(argv[3]) < 1 || atoi(argv[4]) < 1)
		errx(2, "usage: io-cost MEASURE read|write BYTES TURNS NAME=FILE...");
	writing = !strcmp(argv[2], "write");
	block = atol(argv[3]);
	CHECK(!posix_memalign(&buffer, getpagesize(), block));
	memset(buffer, 1, block);

	for (int i = 0; i < count; i++) {
		char *path = argv[5 + i], *name = strsep(&path, "=");
		int fd = open(path ?: "", O_RDWR | O_DIRECT);

		if (fd < 0)
			err(1, "%s", name);
		files[i] = (struct file){ fd, lseek(fd, 0, SEEK_END), 0 };
		contenders[i] = (struct contender){ name, file_run, &files[i] };
	}
	compare(argv[1], contenders, count, atoi(argv[4]));
	return 0;
}
