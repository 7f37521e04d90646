// SPDX-License-Identifier: GPL-2.0
/* Racing a revocation against registration and deregistration. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "race.h"

#define ROUNDS 6
#define KEPT 3

struct race {
	struct ibv_pd *pd;
	struct buffer *buf;
	atomic_bool revoking;
	atomic_bool stop;
	atomic_uint attempts;
	struct {
		struct ibv_mr *mr;
		bool must_die;
	} kept[KEPT];
};

static void *keep_registering(void *arg)
{
	struct race *race = arg;
	unsigned int count = 0;

	while (!race->stop) {
		struct ibv_mr *mr = ibv_reg_mr(race->pd, race->buf->addr, race->buf->size,
					       ACCESS_ALL);
		bool must_die = !race->revoking;

		/* One that overlaps the revocation may fail. */
		CHECK(mr || !must_die);
		race->attempts++;
		if (!mr)
			continue;
		if (race->kept[count % KEPT].mr)
			CHECK(!ibv_dereg_mr(race->kept[count % KEPT].mr));
		race->kept[count % KEPT].mr = mr;
		race->kept[count++ % KEPT].must_die = must_die;
	}
	return NULL;
}

static bool dead_or_right(struct rig *rig, struct buffer *buf, struct buffer *ram, bool must_die)
{
	struct transfer write = { IBV_WR_RDMA_WRITE, ram, 0, buf, 0, buf->size };
	enum ibv_wc_status status;

	buffer_fill(buf);
	status = transfer_run(&rig->pair, &write);
	if (status == IBV_WC_SUCCESS && !must_die)
		memcpy(buf->expected, ram->expected, buf->size);
	else if (status != IBV_WC_REM_ACCESS_ERR)
		return false;
	return buffer_intact(buf);
}

bool survives_race(struct rig *rig, struct buffer *buf, void (*revoke)(struct buffer *buf))
{
	struct buffer *source = rig_registered(rig, &ram, buf->size);
	bool ok = true;

	buffer_deregister(buf);
	buf->iova = (uintptr_t)buf->addr;
	for (int round = 0; round < ROUNDS; round++) {
		struct race race = { .pd = rig->pd, .buf = buf };
		time_t since = now();
		pthread_t thread;

		CHECK(!pthread_create(&thread, NULL, keep_registering, &race));
		while (race.attempts <= round)
			CHECK(keep_waiting(since));
		race.revoking = true;
		revoke(buf);
		race.stop = true;
		CHECK(!pthread_join(thread, NULL));

		for (int i = 0; i < KEPT && race.kept[i].mr; i++) {
			buf->mr = race.kept[i].mr;
			ok &= dead_or_right(rig, buf, source, race.kept[i].must_die);
			buffer_deregister(buf);
		}
	}
	return ok && !buffer_register(buf, rig->pd, ACCESS_ALL) && mr_works(rig, buf);
}
