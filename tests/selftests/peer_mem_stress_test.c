// SPDX-License-Identifier: GPL-2.0
/*
 * Everything at once, checked against a model; stress/stress.h has the design.
 *
 * It needs all that lib/harness.h lists for rxe, loopback, BARs and DAX, and the
 * machine to itself: it unloads the clients and the pool, and deletes RXE_DEV
 * and LOOP_DEV, before it puts them back.
 */
#include <ctype.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "stress/stress.h"

/* One without the pool, and one with it. */
#define MIN_ROUNDS 2
/* Enough for the workers to get through their deck. */
#define MIN_STEPS 100
#define MAX_STEPS 1000000

struct world *world;

static unsigned long first_round, min_seconds, min_operations;

static const char *const sighting_names[NR_SIGHTINGS] = {
	[SAW_DEAD_KEY] = "dead keys refused",
	[SAW_CUT_TRANSFER] = "transfers cut short",
	[SAW_REUSED_BLOCK] = "canaries in freed blocks",
	[SAW_POOL_HIT] = "pool hits",
};

void skip_test(const char *reason)
{
	printf("1..0 # SKIP %s\n", reason);
	_exit(KSFT_SKIP);
}

static void exit_with_help(const char *program)
{
	fprintf(stderr,
		"usage: %s [-s SEED] [-r ROUND] [-n STEPS] [-t SECONDS] [-o OPERATIONS]\n"
		"  -s  the seed (1)\n"
		"  -r  the round to start with (0)\n"
		"  -n  each worker's steps in a round, from %d to %d (%d)\n"
		"  -t  run for at least this long\n"
		"  -o  run at least this many operations\n"
		"The same SEED and STEPS give a round the same schedule of operations.\n",
		program, MIN_STEPS, MAX_STEPS, MIN_STEPS);
	exit(KSFT_FAIL);
}

static unsigned long *option_value(int option)
{
	switch (option) {
	case 's':
		return &world->seed;
	case 'r':
		return &first_round;
	case 'n':
		return &world->steps_per_worker;
	case 't':
		return &min_seconds;
	case 'o':
		return &min_operations;
	default:
		return NULL;
	}
}

static void parse_options(int argc, char **argv)
{
	int option;

	world->seed = 1;
	world->steps_per_worker = MIN_STEPS;
	while ((option = getopt(argc, argv, "s:r:n:t:o:")) != -1) {
		unsigned long *value = option_value(option);
		char *end;

		if (!value || !isdigit(*optarg))
			exit_with_help(argv[0]);
		errno = 0;
		*value = strtoul(optarg, &end, 10);
		if (errno || *end)
			exit_with_help(argv[0]);
	}
	if (optind < argc || world->steps_per_worker < MIN_STEPS ||
	    world->steps_per_worker > MAX_STEPS)
		exit_with_help(argv[0]);
}

static unsigned long total_operations(void)
{
	unsigned long total = 0;

	for (int i = 0; i < MAX_OPERATIONS; i++)
		total += world->tally.operations[i];
	return total;
}

static int run_rounds(void)
{
	unsigned long round = first_round, seconds = 0;
	time_t start = now();
	int result;

	do {
		/* Beforehand, in case the kernel does not survive it. */
		ksft_print_msg("seed %lu, round %lu, after %lu operations in %lu s\n", world->seed,
			       round, total_operations(), seconds);
		result = round_run(round++);
		seconds = now() - start;
	} while (result == KSFT_PASS && (round - first_round < MIN_ROUNDS ||
					 seconds < min_seconds ||
					 total_operations() < min_operations));

	if (result == KSFT_FAIL)
		ksft_print_msg("to replay this round: -s %lu -r %lu -n %lu\n", world->seed,
			       round - 1, world->steps_per_worker);
	else if (result == KSFT_PASS)
		ksft_print_msg("seed %lu: %lu operations in %lu s; schedule %016lx\n", world->seed,
			       total_operations(), seconds, world->tally.digest);
	return result;
}

/* A run that never did one of these things has not tested it. */
static void report_counts(void)
{
	const struct tally *tally = &world->tally;
	unsigned int operations = 0;

	while (operation_at(operations))
		operations++;
	ksft_set_plan(operations + NR_KINDS + NR_SIGHTINGS);

	for (unsigned int i = 0; i < operations; i++)
		ksft_test_result(tally->operations[i], "%s: %lu\n", operation_at(i)->name,
				 tally->operations[i]);
	for (int kind = 0; kind < NR_KINDS; kind++) {
		const atomic_ulong *count = tally->transfers[kind];

		ksft_test_result(count[RXE] && count[LOOPBACK],
				 "transfers with %s: %lu on rxe, %lu on loopback\n",
				 kinds[kind]->name, count[RXE], count[LOOPBACK]);
	}
	for (int i = 0; i < NR_SIGHTINGS; i++)
		ksft_test_result(tally->sightings[i], "%s: %lu\n", sighting_names[i],
				 tally->sightings[i]);
}

int main(int argc, char **argv)
{
	int result;

	world = mmap(NULL, sizeof(*world), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		     -1, 0);
	CHECK(world != MAP_FAILED);
	parse_options(argc, argv);
	/* Lets the workers destroy what they had on a device that has gone. */
	CHECK(!setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	/* With this many threads, polling every 0.2 ms would leave little time for work. */
	CHECK(!prctl(PR_SET_TIMERSLACK, 2000000));

	ksft_print_header();
	machine_survey();
	result = run_rounds();
	machine_restore();
	if (result == KSFT_FAIL)
		ksft_exit_fail_msg("round %lu of seed %lu failed\n", world->round.number,
				   world->seed);
	if (result == KSFT_SKIP)
		return KSFT_SKIP;
	report_counts();
	ksft_finished();
}
