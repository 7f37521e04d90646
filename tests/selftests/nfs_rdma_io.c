// SPDX-License-Identifier: GPL-2.0
/*
 * The I/O of nfs_rdma.sh. FILE is on the NFS mount, and BACKING is the same file
 * in the server's own file system.
 *
 *   sizes FILE BACKING MAX  Write and read back odd ranges of up to MAX bytes.
 *   stream FILE BACKING     Write until SIGTERM. Each write must be in BACKING
 *                           as soon as it is acknowledged.
 *   late-read FILE          Start a read that will be aborted, reuse its buffer,
 *                           and check later that nothing wrote to it.
 *   late-readdir DIR        Start reading a directory, to be killed meanwhile.
 *
 * The last two print a line after each step, and wait for one before the next.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kselftest.h"

#define KIB 1024UL
#define MIB (1024 * KIB)
/* Bytes on each side of a buffer that a read must leave alone */
#define GUARD (8 * KIB)
#define CANARY 0xa5

static sig_atomic_t stop;

static int open_or_die(const char *path, int flags)
{
	int fd = open(path, flags, 0644);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static char *canary_buffer(size_t size)
{
	void *buf;

	if (posix_memalign(&buf, getpagesize(), size))
		errx(1, "out of memory");
	return memset(buf, CANARY, size);
}

static bool is_canary(const char *buf, size_t size)
{
	return *buf == (char)CANARY && !memcmp(buf, buf + 1, size - 1);
}

/* No two calls give the same bytes. */
static void fill(char *buf, size_t size)
{
	static uint64_t state = 1;
	size_t i;

	for (i = 0; i < size; i += sizeof(state)) {
		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		if (size - i >= sizeof(state))
			memcpy(buf + i, &state, sizeof(state));
		else
			memcpy(buf + i, &state, size - i);
	}
}

static void expect_range(const char *who, int fd, const char *data, size_t size,
			 off_t offset)
{
	size_t before = GUARD + offset % GUARD;
	char *buf = canary_buffer(before + size + GUARD);

	if (pread(fd, buf + before, size, offset) != size)
		err(1, "%s: reading %zu at %jd", who, size, (intmax_t)offset);
	if (memcmp(buf + before, data, size))
		errx(1, "%s: wrong data in %zu at %jd", who, size, (intmax_t)offset);
	if (!is_canary(buf, before) || !is_canary(buf + before + size, GUARD))
		errx(1, "%s: overrun by %zu at %jd", who, size, (intmax_t)offset);
	free(buf);
}

static void write_range(int fd, int backing, char *data, size_t size, off_t offset)
{
	fill(data, size);
	if (pwrite(fd, data, size, offset) != size || fdatasync(fd))
		err(1, "writing %zu at %jd", size, (intmax_t)offset);
	expect_range("server", backing, data, size, offset);
}

static void sizes(const char *path, const char *backing_path, size_t max)
{
	static const size_t list[] = {
		1, 3, 1021, 4 * KIB - 1, 4 * KIB, 4 * KIB + 1, 32 * KIB - 1,
		32 * KIB, 32 * KIB + 2, 129 * KIB + 3, MIB, MIB + 1, 5 * MIB + 7,
		64 * MIB,
	};
	int fds[] = {
		open_or_die(path, O_RDWR | O_CREAT),
		open_or_die(path, O_RDWR | O_DIRECT),
	};
	int backing = open_or_die(backing_path, O_RDONLY);
	char *buf = canary_buffer(max + GUARD);
	size_t i, j;

	for (j = 0; j < ARRAY_SIZE(fds); j++) {
		for (i = 0; i < ARRAY_SIZE(list) && list[i] <= max; i++) {
			char *data = buf + (i * 733 + 5) % GUARD;
			off_t offset = i * 1234 + 1;

			write_range(fds[j], backing, data, list[i], offset);
			posix_fadvise(fds[j], 0, 0, POSIX_FADV_DONTNEED);
			expect_range("client", fds[j], data, list[i], offset);
		}
	}
}

static void on_sigterm(int sig)
{
	stop = 1;
}

static void stream(const char *path, const char *backing_path)
{
	const size_t size = 96 * KIB + 1, slots = 16;
	char *data = canary_buffer(size * slots);
	int fds[2], backing;
	size_t i;

	signal(SIGTERM, on_sigterm);
	fds[0] = open_or_die(path, O_WRONLY | O_CREAT);
	fds[1] = open_or_die(path, O_WRONLY | O_DIRECT);
	backing = open_or_die(backing_path, O_RDONLY);

	for (i = 0; !__atomic_load_n(&stop, __ATOMIC_RELAXED) || i < slots; i++)
		write_range(fds[i % 3 != 0], backing, data + i % slots * size, size,
			    i % slots * size);
	expect_range("server", backing, data, size * slots, 0);
}

static void step(const char *done)
{
	puts(done);
	fflush(stdout);
	if (getchar() != '\n')
		errx(1, "no word to go on after: %s", done);
}

static void late_read(const char *path)
{
	const size_t size = 16 * KIB;
	int fd = open_or_die(path, O_RDONLY | O_DIRECT);
	char *buf = canary_buffer(size);

	if (pread(fd, buf, size, 0) != size || is_canary(buf, size))
		errx(1, "an ordinary read did not fill the buffer");
	step("ready");
	if (pread(fd, buf, size, 0) > 0)
		errx(1, "the read was not aborted");
	memset(buf, CANARY, size);
	step("released");
	if (!is_canary(buf, size))
		errx(1, "a late reply wrote to a released buffer");
}

static void late_readdir(const char *path)
{
	DIR *dir = fdopendir(open_or_die(path, O_RDONLY | O_DIRECTORY));

	if (!dir)
		err(1, "%s", path);
	step("ready");
	readdir(dir);
	errx(1, "still alive after readdir");
}

int main(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[1], "sizes"))
		sizes(argv[2], argv[3], strtoul(argv[4], NULL, 0));
	else if (argc == 4 && !strcmp(argv[1], "stream"))
		stream(argv[2], argv[3]);
	else if (argc == 3 && !strcmp(argv[1], "late-read"))
		late_read(argv[2]);
	else if (argc == 3 && !strcmp(argv[1], "late-readdir"))
		late_readdir(argv[2]);
	else
		errx(2, "bad arguments; see nfs_rdma_io.c");
	return 0;
}
