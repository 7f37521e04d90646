// SPDX-License-Identifier: GPL-2.0
/* Transfers and registrations that are under way while something else happens. */
#include <signal.h>
#include <sys/wait.h>

#include "stress.h"

#define EAGER_US 20000

static long now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/* Flat out at first, but a slow disturbance must not keep the other actors off the CPUs. */
static void pace(long start_us)
{
	long elapsed_us = now_us() - start_us;

	if (elapsed_us > EAGER_US)
		usleep(elapsed_us / 8);
}

static int stream(void *arg)
{
	struct traffic *traffic = arg;
	long start_us = now_us();

	traffic->started++;
	for (;;) {
		/* The last begins after the disturbance, to show what that did to the key. */
		bool last = traffic->stop;

		if (!flow_repeat(&traffic->flow) || last)
			return 0;
		pace(start_us);
	}
}

static int rival(void *arg)
{
	struct traffic *traffic = arg;
	struct actor *actor = traffic->actor;
	struct ibv_pd *pd = actor->pairs[actor->step.rival_device].pd;
	long start_us = now_us();

	traffic->started++;
	do {
		key_register(traffic->slot, &traffic->rival_key, pd, 0, traffic->slot->size, true);
		pace(start_us);
	} while (!traffic->stop);
	return 0;
}

void traffic_start(struct traffic *traffic, struct actor *actor, bool with_rival)
{
	struct slot *slot = actor_slot(actor, actor->step.kind), *staging = &actor->staging;
	bool outbound = actor->step.variant % 3 == 0;
	unsigned int threads = 0;
	time_t since = now();

	*traffic = (struct traffic){ actor, slot };
	if (flow_plan(&traffic->flow, actor, outbound ? slot : staging, outbound ? staging : slot,
		      true) && flow_run(&traffic->flow)) {
		task_start(&traffic->stream, stream, traffic);
		threads++;
	}
	if (with_rival) {
		actor_pair(actor, actor->step.rival_device);
		task_start(&traffic->rival, rival, traffic);
		threads++;
	}
	while (traffic->started < threads)
		CHECK(keep_waiting(since));
}

void traffic_stop(struct traffic *traffic)
{
	struct key *key = &traffic->slot->keys[traffic->actor->step.rival_device];

	traffic->stop = true;
	if (traffic->stream.call)
		task_finish(&traffic->stream);
	if (traffic->rival.call) {
		task_finish(&traffic->rival);
		key_forget(key);
		*key = traffic->rival_key;
	}
	CHECK(buffer_intact(&traffic->actor->staging.buf));
}

void traffic_finish(struct traffic *traffic)
{
	traffic_stop(traffic);
	CHECK(buffer_intact(&traffic->slot->buf));
}

void traffic_finish_on_canary(struct traffic *traffic)
{
	buffer_fill(&traffic->slot->buf);
	traffic_finish(traffic);
}

static void victim_main(const struct actor *parent, bool may_fail)
{
	enum kind kind = parent->step.kind;
	struct traffic traffic;
	struct actor actor;

	actor_init(&actor, parent->id);
	actor.step = parent->step;
	/* Inbound, and with a rival on the device that may be about to go. */
	actor.step.variant = 1;
	actor.step.rival_device = actor.step.device;
	/* A GPU's addresses are not inherited, so there the victim has its own. */
	if (!(KIND(kind) & GPU_KINDS))
		actor.slots[kind].buf = parent->slots[kind].buf;

	traffic_start(&traffic, &actor, true);
	if (may_fail)
		close(STDERR_FILENO);
	world->round.victim_ready[actor.id] = true;
	for (;;)
		pause();
}

pid_t victim_start(struct actor *actor, bool may_fail)
{
	atomic_bool *ready = &world->round.victim_ready[actor->id];
	time_t since = now();
	pid_t victim;

	actor_slot(actor, actor->step.kind);
	*ready = false;
	victim = fork_child();
	if (!victim)
		victim_main(actor, may_fail);
	while (!*ready) {
		CHECK(keep_waiting(since));
		usleep(5000);
	}
	return victim;
}

void victim_kill(pid_t victim, bool may_fail)
{
	int status;

	CHECK(!kill(victim, SIGKILL));
	CHECK(waitpid(victim, &status, 0) == victim);
	CHECK(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : may_fail);
}
