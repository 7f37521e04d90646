// SPDX-License-Identifier: GPL-2.0
/* A QP that is reset after an error, as after a revoke, is as good as new. */
#include "lib/harness.h"

#define SIZE (64 * KIB)

FIXTURE(reset) {
	struct rig rig;
};

FIXTURE_TARGETS(reset, &ram);

FIXTURE_SETUP(reset)
{
	rig_open(&self->rig, &variant->target);
}

FIXTURE_TEARDOWN(reset)
{
	rig_close(&self->rig);
}

TEST_F(reset, atomic_after_half_a_read)
{
	struct rig *rig = &self->rig;
	struct buffer *from = rig_registered(rig, &ram, SIZE), *to = rig_filled(rig, &ram, SIZE);
	struct transfer read = { IBV_WR_RDMA_READ, from, 0, to, 0, SIZE };
	struct transfer add = { IBV_WR_ATOMIC_FETCH_AND_ADD, from, 0, to, 0, 8, .compare_add = 1 };

	ASSERT_EQ(0, buffer_register_range(to, rig->pd, 0, SIZE / 2, 0, ACCESS_ALL));
	ASSERT_EQ(IBV_WC_LOC_PROT_ERR, transfer_run(&rig->pair, &read));
	pair_restart(&rig->pair);
	buffer_fill(to);
	EXPECT_TRUE(transfer_ok(&rig->pair, &add));
}

TEST_HARNESS_MAIN
