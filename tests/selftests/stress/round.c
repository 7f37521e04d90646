// SPDX-License-Identifier: GPL-2.0
/* One round: its processes and threads, their pace, and the accounts at its end. */
#include <signal.h>
#include <sys/wait.h>

#include "../lib/gpu.h"
#include "../lib/pool.h"
#include "stress.h"

#define NAP_US 20000
#define STUCK_SECONDS 180

/* The administrator's process follows those of the workers. */
#define NR_CHILDREN (NR_PROCESSES + 1)

/* This one ends as a job that is killed does, with all that it has registered. */
#define KILLED_PROCESS 0

static unsigned long step_digest(const struct step *step, unsigned int actor)
{
	const unsigned char *bytes = (const void *)step;
	unsigned long digest = actor;

	for (size_t i = 0; i < sizeof(*step); i++)
		digest = digest * 1000003 + bytes[i];
	return digest;
}

static void take_step(struct actor *actor, unsigned int index)
{
	struct round *round = &world->round;
	const struct operation *operation;

	actor->step = schedule_step(actor->id, index);
	operation = operation_at(actor->step.operation);
	round->steps[actor->id] = actor->step;

	if (operation->exclusive)
		CHECK(!pthread_rwlock_wrlock(&round->lock));
	else
		CHECK(!pthread_rwlock_rdlock(&round->lock));
	actor_catch_up(actor);
	operation->run(actor);
	CHECK(!pthread_rwlock_unlock(&round->lock));

	world->tally.operations[actor->step.operation]++;
	world->tally.digest += step_digest(&actor->step, actor->id);
}

static void wait_for(const atomic_uint *progress, unsigned long goal)
{
	while (*progress < goal)
		usleep(NAP_US);
}

static void check_all_slots(struct actor *actor)
{
	actor_catch_up(actor);
	for (int kind = 0; kind < NR_KINDS; kind++)
		CHECK(buffer_intact(&actor_slot(actor, kind)->buf));
}

/* Each side waits for the other, to spread the events over the workers' steps. */
static void *work(void *arg)
{
	struct round *round = &world->round;
	struct actor *actor = arg;

	for (unsigned long i = 0; i < world->steps_per_worker; i++) {
		wait_for(&round->events, i * nr_events() / world->steps_per_worker);
		take_step(actor, i);
		round->worker_steps++;
	}
	wait_for(&round->events, nr_events());
	check_all_slots(actor);
	return NULL;
}

static void administer(void)
{
	unsigned long all_steps = NR_WORKERS * world->steps_per_worker;
	struct round *round = &world->round;
	struct actor actor;

	actor_init(&actor, ADMINISTRATOR);
	for (unsigned int i = 0; i < nr_events(); i++) {
		wait_for(&round->worker_steps, (2 * i + 1) * all_steps / (2 * nr_events()));
		round->events++;
		take_step(&actor, i);
	}
	check_all_slots(&actor);
}

static void run_workers(unsigned int process)
{
	struct actor actors[NR_THREADS];
	pthread_t threads[NR_THREADS];

	for (int i = 0; i < NR_THREADS; i++) {
		actor_init(&actors[i], process * NR_THREADS + i);
		CHECK(!pthread_create(&threads[i], NULL, work, &actors[i]));
	}
	for (int i = 0; i < NR_THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));

	if (process == KILLED_PROCESS)
		raise(SIGKILL);
	for (int i = 0; i < NR_THREADS; i++)
		actor_close(&actors[i]);
	CHECK(usage_returns_to(NULL, &(struct usage){}));
}

static void report_steps(void)
{
	for (int actor = 0; actor < NR_ACTORS; actor++) {
		const struct step *step = &world->round.steps[actor];

		ksft_print_msg("actor %d had reached step %u: %s, %s, %s\n", actor, step->index,
			       operation_at(step->operation)->name, kinds[step->kind]->name,
			       devices[step->device]);
	}
}

static int judge_exit(unsigned int process, int status)
{
	if (WIFEXITED(status) && WEXITSTATUS(status) == KSFT_SKIP)
		return KSFT_SKIP;
	if (process == KILLED_PROCESS ? status == SIGKILL : !status)
		return KSFT_PASS;
	ksft_print_msg("process %u ended with wait status %#x\n", process, status);
	return KSFT_FAIL;
}

/* Returns when all have ended well, or at the first sign of trouble. */
static int supervise(pid_t children[NR_CHILDREN])
{
	unsigned int left = NR_CHILDREN, progress = 0;
	int result = KSFT_PASS, status;
	time_t since = now();

	while (left && result == KSFT_PASS) {
		usleep(5 * NAP_US);
		for (int i = 0; i < NR_CHILDREN && result == KSFT_PASS; i++) {
			if (!children[i] || waitpid(children[i], &status, WNOHANG) <= 0)
				continue;
			children[i] = 0;
			left--;
			result = judge_exit(i, status);
		}
		if (progress != world->round.worker_steps + world->round.events) {
			progress = world->round.worker_steps + world->round.events;
			since = now();
		} else if (now() - since > STUCK_SECONDS) {
			ksft_print_msg("no step has ended for %d seconds\n", STUCK_SECONDS);
			result = KSFT_FAIL;
		}
	}
	return result;
}

static void round_open(struct round *round, unsigned long number)
{
	/* Both ways to invalidate, each with and without the pool. */
	unsigned int mode = (number + 1) & 2 ? PEER_MEM_INVALIDATE_UNMAPS : 0;
	struct pmt_gpu_config config = gpu_config(GPU_NAME, PEER_MEM_CPU_MAP | mode);
	pthread_rwlockattr_t attr;

	*round = (struct round){ .number = number, .pooled = number % 2 };
	pthread_rwlockattr_init(&attr);
	pthread_rwlockattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_rwlockattr_setkind_np(&attr, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
	CHECK(!pthread_rwlock_init(&round->lock, &attr));

	pool_set_loaded(round->pooled);
	round->gpu = gpu_open(&config);
	CHECK(round->gpu >= 0);
}

static bool accounts_balance(const struct round *round)
{
	struct pmt_gpu_log log = gpu_log(round->gpu);

	if (log.claims || log.oddities)
		ksft_print_msg("the GPU has %d claims left, and oddities %#x\n", log.claims,
			       log.oddities);
	return !log.claims && !log.oddities &&
	       usage_returns_to(kinds[BAR_WC]->client, &(struct usage){}) &&
	       usage_returns_to(kinds[UDMABUF]->client, &(struct usage){});
}

int round_run(unsigned long number)
{
	struct round *round = &world->round;
	pid_t children[NR_CHILDREN];
	int result;

	round_open(round, number);
	for (int i = 0; i < NR_CHILDREN; i++) {
		children[i] = fork_child();
		if (children[i])
			continue;
		if (i < NR_PROCESSES)
			run_workers(i);
		else
			administer();
		_exit(KSFT_PASS);
	}

	result = supervise(children);
	if (result == KSFT_PASS && !accounts_balance(round))
		result = KSFT_FAIL;
	if (result == KSFT_FAIL)
		report_steps();
	for (int i = 0; i < NR_CHILDREN; i++)
		if (children[i] && !kill(children[i], SIGKILL))
			waitpid(children[i], NULL, 0);

	if (round->pooled)
		world->tally.sightings[SAW_POOL_HIT] += pool_read("hits");
	close(round->gpu);
	return result;
}
