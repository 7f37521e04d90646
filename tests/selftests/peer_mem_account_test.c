// SPDX-License-Identifier: GPL-2.0
/* RLIMIT_MEMLOCK, the counters in sysfs and process exit. */
#include <signal.h>

#include "lib/harness.h"
#include "lib/refusal.h"

#define LIMIT (16 * PAGE)
#define SIZE (2 * LIMIT)

FIXTURE(account) {
	struct rig rig;
	struct buffer *peer;
};

FIXTURE_TARGETS(account, &bar_wc, &dax_ext4, &dax_xfs);

FIXTURE_SETUP(account)
{
	rig_open(&self->rig, &variant->target);
	self->peer = rig_filled(&self->rig, variant->target.kind, SIZE);
}

FIXTURE_TEARDOWN(account)
{
	rig_close(&self->rig);
}

TEST_F(account, counters)
{
	struct rig *rig = &self->rig;
	long mrs = client_counter(rig->client, "num_alloc_mrs");
	long entries = client_counter(rig->client, "num_reg_pages");
	long bytes = client_counter(rig->client, "num_reg_bytes");
	long callbacks = client_counter(rig->client, "num_free_callbacks");

	ASSERT_EQ(0, buffer_register(self->peer, rig->pd, ACCESS_ALL));
	EXPECT_EQ(SIZE, usage_read(NULL).pinned_bytes);
	/* Ordinary memory is no client's business. */
	rig_registered(rig, &ram, PAGE);
	buffer_deregister(self->peer);

	EXPECT_EQ(mrs + 1, client_counter(rig->client, "num_alloc_mrs"));
	EXPECT_LT(entries, client_counter(rig->client, "num_reg_pages"));
	EXPECT_EQ(bytes + SIZE, client_counter(rig->client, "num_reg_bytes"));
	EXPECT_EQ(callbacks, client_counter(rig->client, "num_free_callbacks"));
}

TEST_F(account, memlock)
{
	struct buffer *peer = self->peer;
	struct rig *rig = &self->rig;

	become_nobody(LIMIT);
	/* uverbs takes some commands only from the user who opened the device. */
	rig->pd = device_open(variant->target.device);
	rig->pair.pd = rig->pd;

	EXPECT_TRUE(refused(rig, peer->addr, LIMIT + 1, ACCESS_ALL, ENOMEM, NULL));
	EXPECT_TRUE(refused(rig, peer->addr + 1, LIMIT, ACCESS_ALL, ENOMEM, NULL));
	ASSERT_EQ(0, buffer_register_range(peer, rig->pd, 0, LIMIT, 0, ACCESS_ALL));
	EXPECT_EQ(LIMIT, usage_read(NULL).pinned_bytes);
	EXPECT_TRUE(refused(rig, peer->addr + LIMIT, 1, ACCESS_ALL, ENOMEM, NULL));

	/* The other half of the limit goes to the far end of the transfers. */
	ASSERT_EQ(0, buffer_register_range(peer, rig->pd, 0, LIMIT / 2, 0, ACCESS_ALL));
	EXPECT_TRUE(mr_works(rig, peer));
}

TEST_F(account, killed_process)
{
	int status;
	pid_t child = fork();

	if (!child) {
		struct ibv_pd *pd = device_open(variant->target.device);

		CHECK(!buffer_register(self->peer, pd, ACCESS_ALL));
		raise(SIGKILL);
	}
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_TRUE(WIFSIGNALED(status));
	EXPECT_TRUE(usage_returns_to(self->rig.client, &self->rig.before));
}

TEST_HARNESS_MAIN
