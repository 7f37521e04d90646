/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_UTIL_H
#define SELFTESTS_RDMA_UTIL_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

#include "kselftest.h"

#define KIB 1024UL
#define MIB (1024 * KIB)
#define PAGE ((size_t)getpagesize())
#define NOBODY 65534

static inline void check(bool ok, const char *file, int line, const char *what)
{
	if (ok)
		return;
	fprintf(stderr, "# %s:%d: failed: %s (errno: %m)\n", file, line, what);
	_exit(KSFT_FAIL);
}

/* Like ASSERT_TRUE(), for code that has no test metadata. */
#define CHECK(...) check(__VA_ARGS__, __FILE__, __LINE__, #__VA_ARGS__)

/* Ends the running test as skipped. harness.h defines it. */
void skip_test(const char *reason);

/* These skip the test if what they name is absent. */
const char *require_env(const char *name);
void require_path(const char *path);
void require_root(void);

/* Drops all privileges for good, with so many bytes of RLIMIT_MEMLOCK. */
void become_nobody(size_t memlock);

/* PEER_MEM_ROUNDS, which makes a soak test of a short one, or else @usual. */
long test_rounds(long usual);

/* Strings from format() and read_text() live as long as the test's process. */
char *format(const char *fmt, ...) __printf(1, 2);
char *read_text(const char *path);
long read_number(const char *path);
bool write_text(const char *path, const char *text);

/* Starts a program. If @output is given, it receives the program's stdout. */
pid_t spawn(const char *const argv[], FILE **output);
bool exited_ok(pid_t pid);

#define ARGV(...) ((const char *const []){ __VA_ARGS__, NULL })
#define RUN(...) exited_ok(spawn(ARGV(__VA_ARGS__), NULL))

/* Naps, and returns false once so long has passed that something must hang. */
bool keep_waiting(time_t since);
time_t now(void);

/* Each thread has its own sequence: the same one, until it sets a seed. */
void random_seed(uint64_t seed);
void random_fill(void *data, size_t size);
size_t random_below(size_t limit);

#define FIRST_OF(first, ...) first

/* Evaluates all its arguments, and picks one. They take the type of the first. */
#define ONE_OF(...) ({								\
	typeof(((void)0, FIRST_OF(__VA_ARGS__))) _choices[] = { __VA_ARGS__ };	\
										\
	_choices[random_below(ARRAY_SIZE(_choices))];				\
})

#endif
