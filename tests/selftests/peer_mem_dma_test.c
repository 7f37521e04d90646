// SPDX-License-Identifier: GPL-2.0
/* Real DMA to each kind of memory. Run it with and without a translating IOMMU. */
#include <libgen.h>

#include "lib/harness.h"
#include "lib/devmap.h"
#include "lib/dmabuf.h"
#include "lib/gpu.h"
#include "lib/pci.h"

#define SIZE (8 * PAGE)
#define PIECE 300

FIXTURE(gpu) {
	struct gpu_rig rig;
};

FIXTURE_VARIANT(gpu) {
	size_t page_size;
	enum pmt_list list;
};

FIXTURE_VARIANT_ADD(gpu, smallest_pages) { 0, PMT_LIST_EARLY };
FIXTURE_VARIANT_ADD(gpu, pages_of_64k) { 64 * KIB, PMT_LIST_PLAIN };
FIXTURE_VARIANT_ADD(gpu, pages_of_2m) { 2 * MIB, PMT_LIST_BARE };

FIXTURE_SETUP(gpu)
{
	struct pmt_gpu_config config = gpu_config(GPU_NAME, 0);

	config.page_size = variant->page_size ?: PAGE;
	gpu_rig_open(&self->rig, config, 3 * config.page_size);
	GPU_SCRIPT(self->rig.gpu, .list = variant->list);
}

FIXTURE_TEARDOWN(gpu)
{
	gpu_rig_close(&self->rig);
}

TEST_F(gpu, odd_range)
{
	size_t page_size = self->rig.buf.size / 3, head = page_size / 2 + 77;
	size_t length = 2 * page_size - 6;
	struct dma_mr *mr = &self->rig.mr;
	struct pmt_mr_info info;

	mr->offset = head;
	mr->request.length = length;
	ASSERT_EQ(0, dma_register(mr));

	/* The list is trimmed to what an ordinary umem would have. */
	info = dma_info(mr);
	EXPECT_TRUE(info.is_peer);
	EXPECT_EQ(3, info.list_entries);
	EXPECT_EQ((head % PAGE + length + PAGE - 1) / PAGE * PAGE, info.list_bytes);

	EXPECT_TRUE(dma_writes(mr, 0, 1));
	EXPECT_TRUE(dma_writes(mr, length - PIECE, PIECE));
	EXPECT_TRUE(dma_reads(mr, page_size - head - PIECE / 2, PIECE));
	ASSERT_EQ(0, dma_deregister(mr));
}

FIXTURE(dma) {
	struct usage before;
	struct buffer buf;
	struct dma_mr mr;
};

FIXTURE_VARIANT(dma) {
	const struct memory_kind *kind;
};

FIXTURE_VARIANT_ADD(dma, ram) { &ram };
FIXTURE_VARIANT_ADD(dma, spare_bar) { &spare_bar };
FIXTURE_VARIANT_ADD(dma, bar_uc) { &bar_uc };
FIXTURE_VARIANT_ADD(dma, dev_mem_bar) { &dev_mem_bar };
FIXTURE_VARIANT_ADD(dma, dax_ext4) { &dax_ext4 };
FIXTURE_VARIANT_ADD(dma, dax_xfs) { &dax_xfs };
FIXTURE_VARIANT_ADD(dma, udmabuf) { &udmabuf };
FIXTURE_VARIANT_ADD(dma, dma_heap) { &dma_heap };
FIXTURE_VARIANT_ADD(dma, revocable) { &revocable };
FIXTURE_VARIANT_ADD(dma, vgem_card) { &vgem_card };
FIXTURE_VARIANT_ADD(dma, vgem_prime) { &vgem_prime };

FIXTURE_SETUP(dma)
{
	const char *client = variant->kind->client;

	if (client)
		require_path(format(MEMORY_PEERS "/%s", client));
	self->before = usage_read(client);
	buffer_create(&self->buf, variant->kind, SIZE);
	buffer_fill(&self->buf);
	self->mr = DMA_MR(&self->buf);
}

FIXTURE_TEARDOWN(dma)
{
	buffer_destroy(&self->buf);
	EXPECT_TRUE(usage_returns_to(variant->kind->client, &self->before));
}

TEST_F(dma, write_read_and_revoke)
{
	struct dma_mr *mr = &self->mr;

	mr->offset = PAGE + 13;
	ASSERT_EQ(0, dma_register(mr));
	EXPECT_EQ(!!variant->kind->client, dma_info(mr).is_peer);
	EXPECT_TRUE(dma_writes(mr, PAGE - PIECE / 2, PIECE));
	EXPECT_TRUE(dma_reads(mr, mr->request.length - PIECE, PIECE));

	if (variant->kind->revoke) {
		variant->kind->revoke(&self->buf);
		EXPECT_TRUE(dma_revoked(mr));
	}
	ASSERT_EQ(0, dma_deregister(mr));
}

/* The heap uses large pages first, so these start and end inside entries of its list. */
TEST(ranges_of_one_dmabuf)
{
	static const size_t pages[][2] = { { 3, 2 }, { 10, 26 } };
	struct dma_mr mrs[ARRAY_SIZE(pages)];
	struct buffer buf;

	require_path(format(MEMORY_PEERS "/%s", dma_heap.client));
	buffer_create(&buf, &dma_heap, 40 * PAGE);
	buffer_fill(&buf);
	for (size_t i = 0; i < ARRAY_SIZE(mrs); i++) {
		mrs[i] = DMA_MR(&buf);
		mrs[i].offset = pages[i][0] * PAGE;
		mrs[i].request.length = pages[i][1] * PAGE;
		ASSERT_EQ(0, dma_register(&mrs[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(mrs); i++) {
		EXPECT_EQ(mrs[i].request.length, dma_info(&mrs[i]).list_bytes);
		EXPECT_TRUE(dma_writes(&mrs[i], 0, PIECE));
		EXPECT_TRUE(dma_writes(&mrs[i], mrs[i].request.length - PIECE, PIECE));
		ASSERT_EQ(0, dma_deregister(&mrs[i]));
	}
	buffer_destroy(&buf);
}

static void set_address_bits(const char *bits)
{
	char *name = basename(strdup(edu_path()));

	CHECK(write_text("/sys/module/peer_mem_test/parameters/edu_address_bits", bits));
	pci_unbind(name);
	pci_bind(name, "peer_mem_test");
}

FIXTURE(narrow_device) {};

FIXTURE_SETUP(narrow_device)
{
	require_root();
	require_path(format(MEMORY_PEERS "/%s", udmabuf.client));
	set_address_bits("32");
}

FIXTURE_TEARDOWN(narrow_device)
{
	set_address_bits("64");
}

/* With no IOMMU, memory above 4 GiB would be mapped as a copy. */
TEST_F(narrow_device, dmabuf_is_not_bounced)
{
	struct buffer buf;
	struct dma_mr mr = DMA_MR(&buf);
	int error;

	buffer_create(&buf, &udmabuf, SIZE);
	buffer_fill(&buf);
	error = dma_register(&mr);
	if (error) {
		EXPECT_EQ(EOPNOTSUPP, error);
	} else {
		EXPECT_TRUE(dma_writes(&mr, 0, PIECE));
		EXPECT_EQ(0, dma_deregister(&mr));
	}
	TH_LOG("%s", error ? "refused" : "in reach");
	buffer_destroy(&buf);
}

TEST_HARNESS_MAIN
