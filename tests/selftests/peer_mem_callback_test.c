// SPDX-License-Identifier: GPL-2.0
/* Who is asked about a range, with what, and what follows a failure. */
#include <sys/resource.h>

#include "lib/harness.h"
#include "lib/gpu.h"
#include "lib/task.h"

#define SIZE (3 * GPU_PAGE)

FIXTURE(calls) {
	struct gpu_rig rig;
};

FIXTURE_SETUP(calls)
{
	gpu_rig_open(&self->rig, gpu_config(GPU_NAME, 0), SIZE);
}

/* This also checks the arguments that never vary: see enum pmt_oddity. */
FIXTURE_TEARDOWN(calls)
{
	gpu_rig_close(&self->rig);
}

static int another_gpu(const char *name, unsigned int flags)
{
	struct pmt_gpu_config config = gpu_config(name, flags);
	int gpu = gpu_open(&config);

	CHECK(gpu >= 0);
	return gpu;
}

/* Returns the errno of the registration. */
static int register_once(void *mr)
{
	return dma_register(mr) ?: dma_deregister(mr);
}

TEST_F(calls, order_and_arguments)
{
	struct gpu_rig *rig = &self->rig;

	rig->mr.offset = GPU_PAGE - 5;
	rig->mr.request.length = PAGE + 11;
	for (int writable = 0; writable <= 1; writable++) {
		struct pmt_gpu_log log;

		rig->mr.request.flags = writable ? PMT_IMPORT_WRITABLE : 0;
		ASSERT_EQ(0, dma_register(&rig->mr));
		log = gpu_log(rig->gpu);
		ASSERT_STREQ(SET_UP, gpu_calls(rig->gpu));
		for (int i = 0; i < 2; i++) {
			EXPECT_EQ((uintptr_t)rig->buf.addr + GPU_PAGE - 5, log.calls[i].addr);
			EXPECT_EQ(PAGE + 11, log.calls[i].size);
		}
		EXPECT_EQ(1, log.calls[1].write);
		EXPECT_EQ(!writable, log.calls[1].force);
		EXPECT_NE(0, log.calls[1].id);
		for (unsigned int i = 0; i < log.nr_calls; i++)
			EXPECT_EQ(gettid(), log.calls[i].tid);

		ASSERT_EQ(0, dma_deregister(&rig->mr));
		EXPECT_STREQ(TEAR_DOWN, gpu_calls(rig->gpu));
	}
}

TEST_F(calls, memlock_comes_first)
{
	struct rlimit limit = { SIZE - PAGE, SIZE };

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &limit));
	ASSERT_EQ(0, seteuid(NOBODY));
	EXPECT_EQ(ENOMEM, register_once(&self->rig.mr));
	EXPECT_STREQ("", gpu_calls(self->rig.gpu));

	limit.rlim_cur = SIZE;
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &limit));
	EXPECT_EQ(0, register_once(&self->rig.mr));
	ASSERT_EQ(0, seteuid(0));
}

TEST_F(calls, no_client_captures_ordinary_memory)
{
	struct gpu_rig *rig = &self->rig;

	ASSERT_EQ(0, mprotect(rig->buf.addr, SIZE, PROT_READ | PROT_WRITE));
	ASSERT_EQ(0, dma_register(&rig->mr));
	EXPECT_FALSE(dma_info(&rig->mr).is_peer);
	ASSERT_EQ(0, dma_deregister(&rig->mr));
	EXPECT_STREQ("", gpu_calls(rig->gpu));
}

TEST_F(calls, only_a_positive_acquire_claims)
{
	struct gpu_rig *rig = &self->rig;

	for (int result = -ENOMEM; result <= 0; result += ENOMEM) {
		GPU_SCRIPT(rig->gpu, .override = CALL(PMT_ACQUIRE), .result = result);
		EXPECT_EQ(EFAULT, register_once(&rig->mr));
		EXPECT_STREQ("acquire", gpu_calls(rig->gpu));
	}
	GPU_SCRIPT(rig->gpu, .override = CALL(PMT_ACQUIRE), .result = 7);
	EXPECT_EQ(0, register_once(&rig->mr));
}

TEST_F(calls, first_claim_wins)
{
	struct gpu_rig *rig = &self->rig;
	int second = another_gpu("second", 0);

	gpu_alloc(second, rig->buf.addr, SIZE);
	EXPECT_EQ(0, register_once(&rig->mr));
	EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(rig->gpu));

	/* A claim stands even if it comes to nothing. */
	GPU_SCRIPT(rig->gpu, .override = CALL(PMT_GET_PAGES), .result = -ENOSPC);
	EXPECT_EQ(ENOSPC, register_once(&rig->mr));
	EXPECT_STREQ("", gpu_calls(second));

	GPU_SCRIPT(rig->gpu, .override = CALL(PMT_ACQUIRE), .result = -EIO);
	EXPECT_EQ(0, register_once(&rig->mr));
	EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(second));
}

TEST_F(calls, fallback_is_asked_last)
{
	int fallback = another_gpu("fallback", PEER_MEM_FALLBACK), later = another_gpu("later", 0);
	struct gpu_rig *rig = &self->rig;

	ASSERT_EQ(0, gpu_free(&rig->buf));
	gpu_alloc(fallback, rig->buf.addr, SIZE);
	EXPECT_EQ(0, register_once(&rig->mr));
	EXPECT_STREQ("acquire", gpu_calls(later));
	EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(fallback));
}

TEST_F(calls, last_of_many_clients)
{
	struct gpu_rig *rig = &self->rig;
	int last = -1;

	for (int i = 1; i < PMT_MAX_GPUS; i++)
		last = another_gpu(format("gpu%d", i), 0);
	ASSERT_EQ(0, gpu_free(&rig->buf));
	gpu_alloc(last, rig->buf.addr, SIZE);
	EXPECT_EQ(0, register_once(&rig->mr));
	EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(last));
}

/* A full BAR must not come out as "Bad address". */
TEST_F(calls, errno_reaches_the_caller)
{
	struct gpu_rig *rig = &self->rig;

	GPU_SCRIPT(rig->gpu, .override = CALL(PMT_GET_PAGES), .result = -EDQUOT);
	EXPECT_EQ(EDQUOT, register_once(&rig->mr));
	EXPECT_STREQ("acquire get_pages release", gpu_calls(rig->gpu));

	GPU_SCRIPT(rig->gpu, .override = CALL(PMT_DMA_MAP), .result = -ENOSPC);
	EXPECT_EQ(ENOSPC, register_once(&rig->mr));
	EXPECT_STREQ("acquire get_pages dma_map put_pages release", gpu_calls(rig->gpu));

	/* Some drivers fail with a positive status of their own. */
	GPU_SCRIPT(rig->gpu, .override = CALL(PMT_GET_PAGES), .result = 0x51);
	EXPECT_EQ(EIO, register_once(&rig->mr));
}

TEST_F(calls, bad_list_is_refused)
{
	struct gpu_rig *rig = &self->rig;
	int kmsg = kmsg_open();

	/* All but the last byte would fit the short lists. */
	rig->mr.request.length = 2 * GPU_PAGE + 1;
	for (int list = PMT_LIST_SHORT; list < PMT_NR_LISTS; list++) {
		GPU_SCRIPT(rig->gpu, .list = list);
		EXPECT_EQ(EINVAL, register_once(&rig->mr))
			TH_LOG("list %d", list);
		EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(rig->gpu));
	}
	EXPECT_TRUE(kmsg_has(kmsg, GPU_NAME ": refused"));
}

TEST_F(calls, bad_page_size_is_refused)
{
	/* With the last, the list falls short of the rounded range. */
	const int sizes[] = { 0, 512, 3 * PAGE, 4 * GPU_PAGE };
	struct gpu_rig *rig = &self->rig;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		GPU_SCRIPT(rig->gpu, .override = CALL(PMT_GET_PAGE_SIZE), .result = sizes[i]);
		EXPECT_EQ(EINVAL, register_once(&rig->mr));
		EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(rig->gpu));
	}
}

TEST_F(calls, driver_gives_up)
{
	self->rig.mr.request.flags |= PMT_IMPORT_ABANDON;
	EXPECT_EQ(ECANCELED, register_once(&self->rig.mr));
	EXPECT_STREQ(SET_UP " " TEAR_DOWN, gpu_calls(self->rig.gpu));
}

static int come_and_go(void *arg)
{
	return close(another_gpu("visitor", 0));
}

/* The stalled client is asked second, so that only the core could hold the first up. */
TEST_F(calls, slow_client_stalls_no_other)
{
	const enum pmt_call_type stalls[] = {
		PMT_ACQUIRE, PMT_GET_PAGES, PMT_DMA_MAP, PMT_GET_PAGE_SIZE,
		PMT_DMA_UNMAP, PMT_PUT_PAGES, PMT_RELEASE,
	};
	int slow = another_gpu("slow", 0);
	struct buffer buf;
	struct dma_mr mr = DMA_MR(&buf);

	buffer_create(&buf, &gpu_hidden, SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(stalls); i++) {
		struct task stalled;

		gpu_calls(slow);
		GPU_SCRIPT(slow, .stall = CALL(stalls[i]));
		task_start(&stalled, register_once, &mr);
		gpu_wait_for(slow, stalls[i], 1);

		EXPECT_EQ(0, task_run(register_once, &self->rig.mr));
		EXPECT_EQ(0, task_run(come_and_go, NULL));
		EXPECT_FALSE(stalled.done);
		GPU_SCRIPT(slow);
		EXPECT_EQ(0, task_finish(&stalled));
	}
}

FIXTURE(software) {
	struct rig rig;
	struct gpu_rig gpu;
};

FIXTURE_TARGETS(software, &gpu_hidden);

FIXTURE_SETUP(software)
{
	gpu_rig_open(&self->gpu, gpu_config(GPU_NAME, PEER_MEM_CPU_MAP), SIZE);
	rig_open(&self->rig, &variant->target);
}

FIXTURE_TEARDOWN(software)
{
	buffer_deregister(&self->gpu.buf);
	rig_close(&self->rig);
	gpu_rig_close(&self->gpu);
}

TEST_F(software, order)
{
	struct buffer *buf = &self->gpu.buf;

	ASSERT_EQ(0, buffer_register(buf, self->rig.pd, ACCESS_ALL));
	EXPECT_STREQ("acquire get_pages cpu_map", gpu_calls(self->gpu.gpu));
	ASSERT_EQ(0, gpu_free(buf));
	EXPECT_STREQ("invalidate( cpu_unmap put_pages )", gpu_calls(self->gpu.gpu));
	EXPECT_TRUE(mr_revoked(&self->rig, buf));
	EXPECT_TRUE(buffer_intact(buf));
	buffer_deregister(buf);
	EXPECT_STREQ("release", gpu_calls(self->gpu.gpu));
}

/* It would be handed a NULL device. */
TEST_F(software, vendor_client_is_not_asked)
{
	int vendor = another_gpu("vendor", 0);
	struct buffer *buf = rig_blank(&self->rig, &gpu_hidden, SIZE);

	EXPECT_EQ(EFAULT, buffer_register(buf, self->rig.pd, ACCESS_ALL));
	EXPECT_STREQ("", gpu_calls(vendor));
}

TEST_F(software, bad_layout_is_refused)
{
	for (int list = PMT_LIST_SHORT; list <= PMT_LIST_HOLLOW; list++) {
		GPU_SCRIPT(self->gpu.gpu, .list = list);
		EXPECT_EQ(EINVAL, buffer_register(&self->gpu.buf, self->rig.pd, ACCESS_ALL));
		EXPECT_STREQ("acquire get_pages cpu_map cpu_unmap put_pages release",
			     gpu_calls(self->gpu.gpu));
	}
}

TEST_F(software, odd_range)
{
	struct buffer *buf = &self->gpu.buf;

	ASSERT_EQ(0, buffer_register_range(buf, self->rig.pd, GPU_PAGE - PAGE - 3, 2 * PAGE + 9,
					   GPU_PAGE - 3, ACCESS_ALL));
	EXPECT_TRUE(mr_works(&self->rig, buf));
}

TEST_HARNESS_MAIN
