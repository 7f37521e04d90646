// SPDX-License-Identifier: GPL-2.0
/*
 * Random lists from a client, most of them nearly right. The core must refuse
 * just those that a model refuses, and follow the others to the byte.
 */
#include <sys/param.h>

#include "lib/harness.h"
#include "lib/gpu.h"

/* The buffer is one page of the GPU, and the pieces are anywhere in it. */
#define SIZE (32 * PAGE)
#define MAX_PAGES 8

struct range {
	size_t offset;
	size_t length;
};

FIXTURE(list) {
	struct gpu_rig gpu;
};

FIXTURE_SETUP(list)
{
	struct pmt_gpu_config config = gpu_config(GPU_NAME, PEER_MEM_CPU_MAP);

	config.page_size = SIZE;
	gpu_rig_open(&self->gpu, config, SIZE);
}

FIXTURE_TEARDOWN(list)
{
	gpu_rig_close(&self->gpu);
}

static struct range random_range(void)
{
	size_t offset = random_below(MAX_PAGES * PAGE);

	return (struct range){ offset, 1 + random_below(MAX_PAGES * PAGE - offset) };
}

/* The size of the range, rounded out at both ends. */
static size_t span(struct range range, size_t unit)
{
	return roundup(range.offset % unit + range.length, unit);
}

/* Cuts at least @bytes into pieces whose addresses and lengths are multiples of @unit. */
static struct pmt_gpu_script good_list(size_t bytes, size_t unit)
{
	struct pmt_gpu_script script = { .quiet = 1 };
	size_t covered = 0, total = bytes + random_below(2) * PAGE;

	while (covered < total) {
		struct pmt_piece *piece = &script.pieces[script.nr_pieces++];
		size_t length = total - covered;

		if (script.nr_pieces < PMT_MAX_PIECES)
			length = (1 + random_below(length / unit)) * unit;
		*piece = (struct pmt_piece){
			.addr = random_below((SIZE - length) / unit + 1) * unit,
			.offset = covered,
			.length = length,
		};
		covered += length;
	}
	script.nmap = script.nr_pieces;
	return script;
}

static void spoil(struct pmt_gpu_script *script)
{
	for (int n = random_below(3); n; n--) {
		struct pmt_piece *piece = &script->pieces[random_below(script->nr_pieces)];
		__u64 *field = ONE_OF(&piece->addr, &piece->offset, &piece->length);

		if (random_below(4))
			*field = ONE_OF(*field - 1, *field + 1, *field - PAGE, *field + PAGE, 0,
					-PAGE, 1U << 31);
		else
			script->nmap = ONE_OF(script->nmap - 1, script->nmap + 1, 0, -1, INT_MAX);
	}
}

static bool in_buffer(const struct pmt_piece *piece)
{
	return piece->addr < SIZE && piece->length <= SIZE - piece->addr;
}

/* Lists the first @count pages, as offsets in the buffer. False if it cannot. */
static bool list_pages(const struct pmt_piece *pieces, int nr_pieces, size_t *pages, size_t count)
{
	for (int i = 0; count; i++) {
		if (i >= nr_pieces || !pieces[i].length ||
		    (pieces[i].addr | pieces[i].length) % PAGE ||
		    pieces[i].length - 1 > ~pieces[i].addr)
			return false;
		for (size_t done = 0; count && done < pieces[i].length; done += PAGE, count--)
			*pages++ = (pieces[i].addr + done) % SIZE;
	}
	return true;
}

/* The pages that the device must be given, or NULL if the list is bad. */
static const size_t *model_dma(struct pmt_gpu_script script, struct range range)
{
	static size_t pages[MAX_PAGES];
	size_t unit = script.result;

	for (unsigned int i = 0; i < script.nr_pieces; i++) {
		if (!in_buffer(&script.pieces[i]))
			script.pieces[i].addr = -PAGE;
		script.pieces[i].length = (uint32_t)script.pieces[i].length;
	}
	if (!list_pages(script.pieces, MIN(script.nmap, (int)script.nr_pieces), pages,
			span(range, unit) / PAGE))
		return NULL;
	return pages + range.offset % unit / PAGE;
}

TEST_F_TIMEOUT(list, for_dma, 3600)
{
	struct dma_mr *mr = &self->gpu.mr;
	long rounds = test_rounds(400), accepted = 0;

	for (long round = 0; round < rounds; round++) {
		size_t unit = PAGE << random_below(4), seen[MAX_PAGES];
		struct range range = random_range();
		struct pmt_gpu_script script = good_list(span(range, unit), PAGE);
		size_t count = span(range, PAGE) / PAGE;
		struct pmt_mr_info info;
		const size_t *pages;

		script.override = CALL(PMT_GET_PAGE_SIZE);
		script.result = unit;
		spoil(&script);
		pages = model_dma(script, range);

		ASSERT_EQ(0, ioctl(self->gpu.gpu, PMT_GPU_SCRIPT, &script));
		mr->offset = range.offset;
		mr->request.length = range.length;
		ASSERT_EQ(pages ? 0 : EINVAL, dma_register(mr))
			TH_LOG("round %ld", round);
		if (!pages)
			continue;

		accepted++;
		info = dma_info(mr);
		ASSERT_EQ(count * PAGE, info.list_bytes);
		ASSERT_TRUE(list_pages(info.pieces, info.list_entries, seen, count));
		ASSERT_EQ(0, memcmp(pages, seen, count * sizeof(*seen)))
			TH_LOG("round %ld", round);
		ASSERT_EQ(0, dma_deregister(mr));
	}
	EXPECT_TRUE(accepted > rounds / 4 && accepted < rounds * 3 / 4)
		TH_LOG("%ld accepted", accepted);
}

static bool layout_is_good(const struct pmt_gpu_script *script, struct range range)
{
	size_t covered = 0;

	for (unsigned int i = 0; i < MIN((unsigned int)script->nmap, script->nr_pieces); i++) {
		const struct pmt_piece *piece = &script->pieces[i];

		if (!in_buffer(piece) || !piece->length || piece->offset != covered)
			return false;
		covered += piece->length;
	}
	return covered >= span(range, PAGE);
}

/* The layout starts at the page that holds the first byte of the range. */
static void model_write(const struct pmt_piece *piece, struct range range, struct buffer *to,
			const struct buffer *from)
{
	for (size_t i = 0, at = range.offset % PAGE; i < range.length; i++, at++) {
		while (at >= piece->offset + piece->length)
			piece++;
		to->expected[piece->addr + at - piece->offset] = from->expected[i];
	}
}

static void fuzz_layouts(struct __test_metadata *_metadata, struct gpu_rig *gpu, const char *device)
{
	long rounds = test_rounds(60), accepted = 0;
	struct buffer *buf = &gpu->buf, *source;
	struct rig rig;

	rig_open(&rig, &(struct target){ device, &gpu_hidden });
	source = rig_registered(&rig, &ram, MAX_PAGES * PAGE);
	for (long round = 0; round < rounds; round++) {
		struct range range = random_range();
		struct pmt_gpu_script script = good_list(span(range, PAGE), ONE_OF(1, PAGE));
		struct transfer write = {
			IBV_WR_RDMA_WRITE, source, 0, buf, range.offset, range.length
		};
		int error;

		spoil(&script);
		ASSERT_EQ(0, ioctl(gpu->gpu, PMT_GPU_SCRIPT, &script));
		error = buffer_register_range(buf, rig.pd, range.offset, range.length,
					      range.offset, ACCESS_ALL);
		ASSERT_EQ(layout_is_good(&script, range) ? 0 : EINVAL, error)
			TH_LOG("round %ld", round);
		if (error)
			continue;

		accepted++;
		ASSERT_EQ(IBV_WC_SUCCESS, transfer_run(&rig.pair, &write));
		model_write(script.pieces, range, buf, source);
		ASSERT_TRUE(buffer_intact(buf))
			TH_LOG("round %ld", round);
	}
	EXPECT_TRUE(accepted > rounds / 4 && accepted < rounds * 3 / 4)
		TH_LOG("%ld accepted", accepted);
	buffer_deregister(buf);
	rig_close(&rig);
}

TEST_F_TIMEOUT(list, for_the_cpu, 3600)
{
	for (size_t i = 0; i < ARRAY_SIZE(peer_devices); i++)
		fuzz_layouts(_metadata, &self->gpu, peer_devices[i]);
}

TEST_HARNESS_MAIN
