// SPDX-License-Identifier: GPL-2.0
/* Timing operations, and taking turns. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "measure.h"

#define TURN_SECONDS 0.005

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static int by_value(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

double median(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), by_value);
	return samples[count / 2];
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

char *size_name(size_t bytes)
{
	if (bytes % KIB)
		return format("%zu B", bytes);
	return bytes % MIB ? format("%zu KiB", bytes / KIB) : format("%zu MiB", bytes / MIB);
}

static double time_turn(const struct contender *contender, unsigned int operations)
{
	double start = now();

	contender->run(contender->state, operations);
	return now() - start;
}

/* Returns the operations that fill a turn. This is also the warm-up. */
static unsigned int calibrate(const struct contender *contender)
{
	unsigned int operations = 1;

	/* The first run may be slow for reasons of its own. */
	if (time_turn(contender, 1) > 50 * TURN_SECONDS)
		return 1;
	while (time_turn(contender, operations) < TURN_SECONDS ||
	       time_turn(contender, operations) < TURN_SECONDS)
		operations *= 2;
	return operations;
}

void compare(const char *measure, const struct contender *contenders, size_t count,
	     unsigned int turns)
{
	int rounds = atoi(getenv("BENCH_ROUNDS") ?: "1");
	unsigned int operations[count], pass = 0;
	double samples[count][turns];

	for (size_t i = 0; i < count; i++)
		operations[i] = calibrate(&contenders[i]);

	for (int round = 1; round <= rounds; round++) {
		for (unsigned int turn = 0; turn < turns; turn++, pass++) {
			for (size_t place = 0; place < count; place++) {
				size_t i = pass % 2 ? count - 1 - place : place;

				samples[i][turn] = time_turn(&contenders[i], operations[i]);
			}
		}
		for (size_t i = 0; i < count; i++)
			printf("\"%s\",us,\"%s\",%d,%.4f\n", measure, contenders[i].name, round,
			       median(samples[i], turns) / operations[i] * 1e6);
	}
	fflush(stdout);
}
