// SPDX-License-Identifier: GPL-2.0
/* A user without privileges cannot pin too much, fill the log or hold root up. */
#include "lib/harness.h"
#include "lib/dmabuf.h"
#include "lib/hog.h"
#include "lib/mock.h"
#include "lib/task.h"

#define SIZE (4 * PAGE)
#define MRS 6
#define LIMIT (MRS * SIZE)
#define CONTEXTS 4
#define REFUSALS 10

/* The loopback device logs nothing of its own, where rxe logs at a limited rate. */
static void open_rig(struct rig *rig, const struct memory_kind *kind)
{
	require_root();
	rig_open(rig, &(struct target){ "loop", kind });
}

FIXTURE(user) {
	struct rig rig;
	struct buffer *peer;
};

FIXTURE_VARIANT(user) {
	const struct memory_kind *kind;
};

FIXTURE_VARIANT_ADD(user, spare_bar) { &spare_bar };
FIXTURE_VARIANT_ADD(user, dax_ext4) { &dax_ext4 };
FIXTURE_VARIANT_ADD(user, revocable) { &revocable };

FIXTURE_SETUP(user)
{
	open_rig(&self->rig, variant->kind);
	self->peer = rig_filled(&self->rig, variant->kind, SIZE);
}

FIXTURE_TEARDOWN(user)
{
	rig_close(&self->rig);
}

struct grab {
	struct ibv_pd *pd;
	struct buffer *buf;
	struct task task;
};

/* Returns the number of MRs that it got, which stay until the process ends. */
static int grab_all(void *arg)
{
	struct grab *grab = arg;
	int mrs = 0;

	while (mrs <= MRS && ibv_reg_mr(grab->pd, grab->buf->addr, SIZE, ACCESS_ALL))
		mrs++;
	CHECK(errno == ENOMEM);
	return mrs;
}

static void grab_through_many_contexts(struct buffer *buf)
{
	struct grab grabs[CONTEXTS];
	int mrs = 0;

	become_nobody(LIMIT);
	for (int i = 0; i < CONTEXTS; i++) {
		grabs[i].pd = device_open(peer_devices[i % ARRAY_SIZE(peer_devices)]);
		grabs[i].buf = buf;
	}
	for (int i = 0; i < CONTEXTS; i++)
		task_start(&grabs[i].task, grab_all, &grabs[i]);
	for (int i = 0; i < CONTEXTS; i++)
		mrs += task_finish(&grabs[i].task);
	/* One may have been refused for what another needed only in passing. */
	mrs += grab_all(&grabs[0]);
	CHECK(mrs == MRS && usage_read(NULL).pinned_bytes == LIMIT);

	/* As with ordinary memory, a child has the same limit to itself. */
	for (int i = 0; i < 2; i++) {
		pid_t child = fork();

		if (!child)
			_exit(grab_all(&grabs[i]) != MRS);
		CHECK(exited_ok(child));
	}
	CHECK(grab_all(&grabs[0]) == 0);
}

TEST_F(user, memlock_spans_devices_contexts_and_threads)
{
	pid_t child = fork();

	if (!child) {
		grab_through_many_contexts(self->peer);
		_exit(0);
	}
	EXPECT_TRUE(exited_ok(child));
}

static void earn_refusals(struct buffer *buf)
{
	struct ibv_pd *pd;

	become_nobody(2 * SIZE);
	pd = device_open("loop");
	CHECK(!munmap(buf->addr + SIZE - PAGE, PAGE));
	CHECK(!mprotect(buf->addr, SIZE - PAGE, PROT_READ));
	for (int i = 0; i < REFUSALS; i++) {
		CHECK(!ibv_reg_mr(pd, buf->addr, PAGE, ACCESS_ALL));
		CHECK(!ibv_reg_mr(pd, buf->addr, SIZE, 0));
		CHECK(!ibv_reg_mr(pd, buf->addr, 3 * SIZE, 0));
		CHECK(!ibv_reg_mr(pd, buf->addr + SIZE - PAGE, PAGE, 0));
	}
}

TEST_F(user, refusals_are_not_logged)
{
	int kmsg = kmsg_open();
	pid_t child = fork();

	if (!child) {
		earn_refusals(self->peer);
		_exit(0);
	}
	EXPECT_TRUE(exited_ok(child));
	EXPECT_TRUE(kmsg_is_quiet(kmsg));
}

static int revoke_buffer(void *arg)
{
	struct buffer *buf = arg;

	buf->kind->revoke(buf);
	return 0;
}

/* That is a truncate, a driver's bind and unbind, or an exporter's revoke. */
TEST_F(user, cannot_hold_up_a_revoke)
{
	struct hog *hog = hog_start("loop", self->peer);

	EXPECT_EQ(0, task_run(revoke_buffer, self->peer));
	hog_kill(hog);
}

FIXTURE(module) {
	struct rig rig;
};

FIXTURE_VARIANT(module) {
	const struct memory_kind *kind;
};

FIXTURE_VARIANT_ADD(module, dax_xfs) { &dax_xfs };
FIXTURE_VARIANT_ADD(module, revocable) { &revocable };

FIXTURE_SETUP(module)
{
	open_rig(&self->rig, variant->kind);
	require_path(format("/sys/module/%s/refcnt", variant->kind->client));
}

FIXTURE_TEARDOWN_PARENT(module)
{
	EXPECT_TRUE(RUN("modprobe", variant->kind->client));
}

static int unload(void *module)
{
	return !RUN("rmmod", module);
}

TEST_F(module, user_cannot_hold_up_rmmod)
{
	struct buffer *peer = rig_filled(&self->rig, variant->kind, SIZE);
	struct hog *hog = hog_start("loop", peer);

	ASSERT_EQ(0, task_run(unload, (void *)variant->kind->client));
	/* With nobody left to drop a pin, one that remained would hang this. */
	EXPECT_EQ(0, task_run(revoke_buffer, peer));
	hog_kill(hog);
}

TEST_HARNESS_MAIN
