// SPDX-License-Identifier: GPL-2.0
/* ibv_reg_mr() on mappings of dma-bufs and GEM objects. */
#include "lib/harness.h"
#include "lib/dmabuf.h"
#include "lib/refusal.h"

#define SIZE (6 * PAGE)
#define PROT_RW (PROT_READ | PROT_WRITE)

FIXTURE(dmabuf) {
	struct rig rig;
	struct buffer *peer;
};

FIXTURE_TARGETS(dmabuf, &udmabuf, &dma_heap, &revocable, &vgem_card, &vgem_prime);

FIXTURE_SETUP(dmabuf)
{
	rig_open(&self->rig, &variant->target);
	self->peer = rig_filled(&self->rig, variant->target.kind, SIZE);
}

FIXTURE_TEARDOWN(dmabuf)
{
	rig_close(&self->rig);
}

static bool range_works(struct rig *rig, struct buffer *buf, size_t offset, size_t length)
{
	return !buffer_register_range(buf, rig->pd, offset, length, offset, ACCESS_ALL) &&
	       mr_works(rig, buf);
}

TEST_F(dmabuf, offsets)
{
	EXPECT_TRUE(range_works(&self->rig, self->peer, 0, SIZE));
	EXPECT_TRUE(range_works(&self->rig, self->peer, 2 * PAGE + 5, PAGE + 1));

	/* Now there are three VMAs, and each has an offset of its own. */
	ASSERT_EQ(0, madvise(self->peer->addr + 2 * PAGE, PAGE, MADV_DONTFORK));
	EXPECT_TRUE(range_works(&self->rig, self->peer, PAGE + 3, 3 * PAGE));
	EXPECT_TRUE(range_works(&self->rig, self->peer, SIZE - 1, 1));
}

TEST_F(dmabuf, handles_are_closed_first)
{
	if (self->peer->kind == &vgem_card)
		vgem_close_handle(self->peer);
	buffer_close(self->peer);
	EXPECT_TRUE(range_works(&self->rig, self->peer, PAGE, 2 * PAGE));
}

TEST_F(dmabuf, mr_outlives_munmap_and_close)
{
	ASSERT_EQ(0, buffer_register(self->peer, self->rig.pd, ACCESS_ALL));
	buffer_unmap(self->peer);
	buffer_close(self->peer);
	/* If the pages had been freed, this would be likely to get them. */
	rig_filled(&self->rig, variant->target.kind, SIZE);
	EXPECT_TRUE(mr_works(&self->rig, self->peer));
}

TEST_F(dmabuf, read_only_mapping)
{
	struct buffer *peer = self->peer;

	ASSERT_EQ(0, mprotect(peer->addr, SIZE, PROT_READ));
	EXPECT_TRUE(refused(&self->rig, peer->addr, SIZE, ACCESS_ALL, EACCES, NULL));
	ASSERT_EQ(0, buffer_register(peer, self->rig.pd, IBV_ACCESS_REMOTE_READ));
	EXPECT_TRUE(mr_reads(&self->rig, peer));
}

TEST_F(dmabuf, gap)
{
	uint8_t *addr = self->peer->addr;

	ASSERT_EQ(0, munmap(addr + 2 * PAGE, PAGE));
	EXPECT_TRUE(refused(&self->rig, addr, SIZE, ACCESS_ALL, EFAULT, NULL));
	EXPECT_TRUE(refused(&self->rig, addr, 2 * PAGE + 1, ACCESS_ALL, EFAULT, NULL));
}

TEST_F(dmabuf, two_buffers)
{
	struct buffer *other = rig_filled(&self->rig, variant->target.kind, SIZE);
	uint8_t *addr = self->peer->addr;

	ASSERT_NE(MAP_FAILED, mmap(addr + PAGE, PAGE, PROT_RW, MAP_SHARED | MAP_FIXED, other->fd,
				   other->file_offset));
	EXPECT_TRUE(refused(&self->rig, addr, 2 * PAGE, ACCESS_ALL, EINVAL, NULL));
}

/* The other exporters refuse a private mapping themselves. */
FIXTURE(exporter) {
	struct rig rig;
	struct buffer *peer;
};

FIXTURE_TARGETS(exporter, &revocable);

FIXTURE_SETUP(exporter)
{
	rig_open(&self->rig, &variant->target);
	self->peer = rig_filled(&self->rig, &revocable, PAGE);
}

FIXTURE_TEARDOWN(exporter)
{
	rig_close(&self->rig);
}

TEST_F(exporter, private_mapping)
{
	buffer_map(self->peer, PROT_RW, MAP_PRIVATE);
	EXPECT_TRUE(refused(&self->rig, self->peer->addr, PAGE, ACCESS_ALL, EOPNOTSUPP, NULL));
}

TEST_F(exporter, revoke_needs_no_mapping)
{
	struct buffer *bystander = rig_registered(&self->rig, &revocable, PAGE);

	ASSERT_EQ(0, buffer_register(self->peer, self->rig.pd, ACCESS_ALL));
	buffer_unmap(self->peer);
	revocable.revoke(self->peer);
	EXPECT_TRUE(mr_revoked(&self->rig, self->peer));
	EXPECT_TRUE(mr_works(&self->rig, bystander));
}

/* It cannot serve every GPU address, so libraries must not count on it. */
TEST(no_version_file)
{
	require_path(MEMORY_PEERS "/dmabuf_peer_mem");
	EXPECT_EQ(-1, access(MEMORY_PEERS "/dmabuf_peer_mem/version", F_OK));
}

TEST_HARNESS_MAIN
