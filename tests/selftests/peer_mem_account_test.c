// SPDX-License-Identifier: GPL-2.0
/* RLIMIT_MEMLOCK, the counters in sysfs, failed allocations and process exit. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "lib/harness.h"
#include "lib/refusal.h"

#define LIMIT (16 * PAGE)
#define SIZE (2 * LIMIT)
#define NOBODY 65534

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
	const struct rlimit limit = { LIMIT, LIMIT };
	struct buffer *peer = self->peer;
	struct rig *rig = &self->rig;

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &limit));
	if (!geteuid())
		ASSERT_EQ(0, setuid(NOBODY));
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

/* Settings that let fail-nth reach every allocation, quietly. */
static const char *const fault_knobs[] = {
	"/sys/kernel/debug/failslab/ignore-gfp-wait",
	"/sys/kernel/debug/failslab/verbose",
	"/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait",
	"/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem",
	"/sys/kernel/debug/fail_page_alloc/min-order",
	"/sys/kernel/debug/fail_page_alloc/verbose",
};

FIXTURE(fault) {
	struct rig rig;
	struct buffer *peer;
	char saved[ARRAY_SIZE(fault_knobs)][16];
};

FIXTURE_TARGETS(fault, &bar_wc, &dax_ext4, &dax_xfs);

FIXTURE_SETUP(fault)
{
	require_root();
	rig_open(&self->rig, &variant->target);
	self->peer = rig_filled(&self->rig, variant->target.kind, SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(fault_knobs); i++) {
		require_path(fault_knobs[i]);
		snprintf(self->saved[i], sizeof(self->saved[i]), "%s", read_text(fault_knobs[i]));
	}
}

FIXTURE_TEARDOWN_PARENT(fault)
{
	for (size_t i = 0; i < ARRAY_SIZE(fault_knobs); i++)
		EXPECT_TRUE(write_text(fault_knobs[i], self->saved[i]));
}

/* Returns the errno of the registration, and whether it had an @nth allocation. */
static int register_failing(struct rig *rig, struct buffer *buf, int nth, bool *injected)
{
	int fd = open("/proc/self/fail-nth", O_RDWR);
	char *count = format("%d", nth), left = 0;
	int error;

	CHECK(pwrite(fd, count, strlen(count), 0) > 0);
	error = buffer_register(buf, rig->pd, ACCESS_ALL);
	CHECK(pread(fd, &left, 1, 0) == 1);
	CHECK(pwrite(fd, "0", 1, 0) == 1);
	close(fd);
	*injected = left == '0';
	return error;
}

TEST_F_TIMEOUT(fault, each_allocation_fails_in_turn, 120)
{
	struct buffer *peer = self->peer;
	struct rig *rig = &self->rig;
	bool injected = true;
	int failures = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fault_knobs); i++)
		ASSERT_TRUE(write_text(fault_knobs[i], "0"));
	ASSERT_EQ(0, madvise(peer->addr + PAGE, PAGE, MADV_DONTFORK));

	for (int nth = 1; injected; nth++) {
		int error = register_failing(rig, peer, nth, &injected);

		if (error) {
			failures++;
			EXPECT_TRUE(injected);
			/* ext4 fails a page fault with SIGBUS if it gets no journal handle. */
			EXPECT_TRUE(error == ENOMEM || (error == EFAULT && peer->kind == &dax_ext4))
				TH_LOG("allocation %d: %s", nth, strerror(error));
		} else {
			EXPECT_TRUE(mr_works(rig, peer));
			buffer_deregister(peer);
		}
		ASSERT_TRUE(usage_returns_to(rig->client, &rig->before));
	}
	EXPECT_GT(failures, 0);

	/* This would wait for ever on a pin that had been left. */
	if (peer->kind->revoke)
		peer->kind->revoke(peer);
	rig_close(rig);
}

TEST_HARNESS_MAIN
