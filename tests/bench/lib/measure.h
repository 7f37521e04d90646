/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <err.h>
#include <stddef.h>

#define CHECK(ok) ((ok) ? (void)0 : err(1, "%s:%d: %s", __FILE__, __LINE__, #ok))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

#define KIB 1024UL
#define MIB (1024 * KIB)

/* Seconds */
double now(void);

/* Sorts @samples. */
double median(double *samples, size_t count);

/* The string lives as long as the program. */
char *format(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
char *size_name(size_t bytes);

/* @run does @count operations on @state. */
struct contender {
	const char *name;
	void (*run)(void *state, unsigned int count);
	void *state;
};

/*
 * Like compare in tests/lib/bench.sh, for contenders that one process can hold.
 * They take turns of a few milliseconds, @turns in each round. Prints the
 * microseconds for an operation, as lines for that library's "record".
 */
void compare(const char *measure, const struct contender *contenders, size_t count,
	     unsigned int turns);

#endif
