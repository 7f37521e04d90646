// SPDX-License-Identifier: GPL-2.0
/* The environment, small files, child programs, waiting and random bytes. */
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "util.h"

#define HANG_SECONDS 20

const char *require_env(const char *name)
{
	const char *value = getenv(name);

	if (!value || !*value)
		skip_test(format("%s is not set", name));
	return value;
}

void require_path(const char *path)
{
	if (access(path, F_OK))
		skip_test(format("%s: %m", path));
}

void require_root(void)
{
	if (geteuid())
		skip_test("needs root");
}

void become_nobody(size_t memlock)
{
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ memlock, memlock }));
	CHECK(geteuid() || !setuid(NOBODY));
}

long test_rounds(long usual)
{
	const char *rounds = getenv("PEER_MEM_ROUNDS");

	return rounds ? atol(rounds) : usual;
}

char *format(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	CHECK(vasprintf(&text, fmt, args) >= 0);
	va_end(args);
	return text;
}

char *read_text(const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t size = 0;

	check(file, __FILE__, __LINE__, path);
	CHECK(getdelim(&text, &size, '\0', file) > 0);
	fclose(file);
	return text;
}

long read_number(const char *path)
{
	char *text = read_text(path);
	long number = strtol(text, NULL, 0);

	free(text);
	return number;
}

bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool written;

	if (fd < 0)
		return false;
	written = write(fd, text, strlen(text)) == (ssize_t)strlen(text);
	close(fd);
	return written;
}

pid_t spawn(const char *const argv[], FILE **output)
{
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t pid;

	CHECK(!posix_spawn_file_actions_init(&actions));
	if (output) {
		CHECK(!pipe2(ends, O_CLOEXEC));
		CHECK(!posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO));
	}
	errno = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	if (errno == ENOENT)
		skip_test(format("%s is not installed", argv[0]));
	CHECK(!errno);
	posix_spawn_file_actions_destroy(&actions);
	if (output) {
		close(ends[1]);
		*output = fdopen(ends[0], "r");
		CHECK(*output);
	}
	return pid;
}

bool exited_ok(pid_t pid)
{
	int status;

	CHECK(waitpid(pid, &status, 0) == pid);
	return WIFEXITED(status) && !WEXITSTATUS(status);
}

time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

bool keep_waiting(time_t since)
{
	/* Spinning would starve the workers of a software device. */
	usleep(200);
	return now() - since < HANG_SECONDS;
}

#define GOLDEN_RATIO 0x9e3779b97f4a7c15

static __thread uint64_t state = GOLDEN_RATIO;

void random_seed(uint64_t seed)
{
	/* Nearby seeds must give unrelated sequences, and 0 would give only itself. */
	for (int i = 0; i < 2; i++)
		seed = (seed ^ seed >> 32) * GOLDEN_RATIO;
	state = seed ?: GOLDEN_RATIO;
}

/* xorshift64: rand() is too slow to fill buffers on an emulated CPU. */
static uint64_t random_next(void)
{
	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

void random_fill(void *data, size_t size)
{
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), data += sizeof(word)) {
		word = random_next();
		memcpy(data, &word, sizeof(word));
	}
	word = random_next();
	memcpy(data, &word, size);
}

size_t random_below(size_t limit)
{
	return random_next() % limit;
}
