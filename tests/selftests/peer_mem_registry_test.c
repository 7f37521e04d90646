// SPDX-License-Identifier: GPL-2.0
/* Registering a client: the layout, what is refused, and what sysfs shows. */
#include <glob.h>
#include <sys/stat.h>

#include "lib/harness.h"
#include "lib/gpu.h"

#define GPU_DIR MEMORY_PEERS "/" GPU_NAME

/* Shipping modules have these numbers compiled in. */
TEST(layout)
{
	struct pmt_layout layout;

	ASSERT_EQ(0, ioctl(mock_device(), PMT_LAYOUT, &layout));
	EXPECT_EQ(64, layout.name_max);
	EXPECT_EQ(16, layout.version_max);
	EXPECT_EQ(1, layout.invalidate_unmaps);
	EXPECT_EQ(0, layout.name);
	EXPECT_EQ(64, layout.version);
	EXPECT_EQ(80, layout.callbacks[PMT_ACQUIRE]);
	EXPECT_EQ(88, layout.callbacks[PMT_GET_PAGES]);
	EXPECT_EQ(96, layout.callbacks[PMT_DMA_MAP]);
	EXPECT_EQ(104, layout.callbacks[PMT_DMA_UNMAP]);
	EXPECT_EQ(112, layout.callbacks[PMT_PUT_PAGES]);
	EXPECT_EQ(120, layout.callbacks[PMT_GET_PAGE_SIZE]);
	EXPECT_EQ(128, layout.callbacks[PMT_RELEASE]);
	EXPECT_EQ(136, layout.client_size);
	EXPECT_EQ(0, layout.ex_client);
	EXPECT_EQ(136, layout.ex_size);
	EXPECT_EQ(144, layout.ex_flags);
	EXPECT_EQ(148, layout.ex_flags_end);
	EXPECT_EQ(152, layout.ex_private);
}

static bool client_refused(struct pmt_gpu_config config, const char *reason)
{
	int kmsg = kmsg_open();

	return gpu_open(&config) == -EINVAL && kmsg_has(kmsg, reason);
}

TEST(missing_callback)
{
	const enum pmt_call_type needed[] = {
		PMT_ACQUIRE, PMT_GET_PAGES, PMT_DMA_MAP, PMT_DMA_UNMAP, PMT_PUT_PAGES,
		PMT_GET_PAGE_SIZE, PMT_CPU_MAP, PMT_CPU_UNMAP,
	};
	struct pmt_gpu_config config = gpu_config(GPU_NAME, PEER_MEM_CPU_MAP);

	mock_device();
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
		config.omit = CALL(needed[i]);
		EXPECT_TRUE(client_refused(config, "lacks a callback"));
	}

	/* The published structure ends before the callbacks that the flag promises. */
	config.omit = 0;
	config.ex_size = 152;
	EXPECT_TRUE(client_refused(config, "lacks a callback"));
	EXPECT_EQ(-1, access(GPU_DIR, F_OK));
}

TEST(release_and_invalidate_are_optional)
{
	struct pmt_gpu_config config = gpu_config(GPU_NAME, 0);
	struct gpu_rig rig;

	config.omit = CALL(PMT_RELEASE) | CALL(PMT_INVALIDATE);
	gpu_rig_open(&rig, config, GPU_PAGE);
	ASSERT_EQ(0, dma_register(&rig.mr));
	ASSERT_EQ(0, dma_deregister(&rig.mr));
	EXPECT_STREQ(SET_UP " dma_unmap put_pages", gpu_calls(rig.gpu));
	gpu_rig_close(&rig);
}

TEST(bad_name)
{
	static const char *const names[] = { "", ".", "..", "a/b", "a\nb" };

	mock_device();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		EXPECT_TRUE(client_refused(gpu_config(names[i], 0), "name is not valid"));
	EXPECT_TRUE(client_refused(gpu_config(format("%064d", 0), 0), "name is not valid"));
}

static bool name_is_kept(const char *name)
{
	struct pmt_gpu_config config = gpu_config(name, 0);

	return gpu_open(&config) >= 0 && client_counter(name, "num_alloc_mrs") == 0;
}

TEST(name_is_plain_text)
{
	EXPECT_TRUE(name_is_kept("100%s%d of it"));
	EXPECT_TRUE(name_is_kept(format("%063d", 0)));
}

TEST(duplicate_name)
{
	struct pmt_gpu_config config = gpu_config(GPU_NAME, 0);
	struct gpu_rig rig;

	gpu_rig_open(&rig, config, GPU_PAGE);
	EXPECT_TRUE(client_refused(config, "name is taken"));
	ASSERT_EQ(0, dma_register(&rig.mr));
	EXPECT_EQ(1, client_counter(GPU_NAME, "num_alloc_mrs"));
	ASSERT_EQ(0, dma_deregister(&rig.mr));
	gpu_rig_close(&rig);

	EXPECT_LE(0, gpu_open(&config));
}

TEST(unknown_flag)
{
	mock_device();
	EXPECT_TRUE(client_refused(gpu_config(GPU_NAME, 1 << 5), "unknown flags"));
}

TEST(flags_count_only_if_covered)
{
	const struct {
		char marker;
		unsigned int ex_size;
		bool counts;
	} cases[] = {
		{ 0, 152, false }, { 1, 0, false }, { 1, 144, false }, { 1, 147, false },
		{ 1, 148, true }, { 1, 152, true }, { 'x', 152, true }, { 1, 1024, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pmt_gpu_config config = gpu_config(GPU_NAME, PEER_MEM_INVALIDATE_UNMAPS);
		struct gpu_rig rig;

		config.version[VERSION_MARKER] = cases[i].marker;
		config.ex_size = cases[i].ex_size;
		gpu_rig_open(&rig, config, GPU_PAGE);
		ASSERT_EQ(0, dma_register(&rig.mr));
		ASSERT_EQ(0, gpu_free(&rig.buf));
		EXPECT_EQ(!cases[i].counts, gpu_log(rig.gpu).counts[PMT_PUT_PAGES]);
		ASSERT_EQ(0, dma_deregister(&rig.mr));
		gpu_rig_close(&rig);
	}
}

/* NCCL, UCX and NVSHMEM turn GPUDirect off without this file. */
TEST(version_file_comes_and_goes)
{
	const char *path = MEMORY_PEERS "/nv_mem/version";
	struct pmt_gpu_config config = gpu_config("nv_mem", 0);
	int gpu;

	if (!access(path, F_OK))
		SKIP(return, "the real nv_mem is loaded");
	memcpy(config.version, "1.2.3-456789abc!", sizeof(config.version));
	gpu = gpu_open(&config);
	ASSERT_LE(0, gpu);
	EXPECT_STREQ("1.2.3-456789abc\n", read_text(path));
	ASSERT_EQ(0, close(gpu));
	EXPECT_EQ(-1, access(MEMORY_PEERS "/nv_mem", F_OK));
}

TEST(files_are_read_only)
{
	static const char *const names[] = {
		"num_alloc_mrs", "num_dealloc_mrs", "num_dereg_bytes", "num_dereg_pages",
		"num_free_callbacks", "num_reg_bytes", "num_reg_pages", "version",
	};
	struct pmt_gpu_config config = gpu_config(GPU_NAME, 0);
	struct stat status;
	glob_t files;

	strcpy(config.version, "1");
	ASSERT_LE(0, gpu_open(&config));
	ASSERT_EQ(0, glob(GPU_DIR "/*", 0, NULL, &files));
	ASSERT_EQ(ARRAY_SIZE(names), files.gl_pathc);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		EXPECT_STREQ(format(GPU_DIR "/%s", names[i]), files.gl_pathv[i]);
		ASSERT_EQ(0, stat(files.gl_pathv[i], &status));
		EXPECT_EQ(S_IFREG | 0444, status.st_mode);
	}
}

TEST(empty_version_has_no_file)
{
	struct pmt_gpu_config config = gpu_config(GPU_NAME, PEER_MEM_INVALIDATE_UNMAPS);

	ASSERT_LE(0, gpu_open(&config));
	EXPECT_EQ(0, access(GPU_DIR, F_OK));
	EXPECT_EQ(-1, access(GPU_DIR "/version", F_OK));
}

static char *totals(const char *what)
{
	const char *mrs = strcmp(what, "reg") ? "num_dealloc_mrs" : "num_alloc_mrs";

	return format("%ld MRs, %ld entries, %ld bytes", client_counter(GPU_NAME, mrs),
		      client_counter(GPU_NAME, format("num_%s_pages", what)),
		      client_counter(GPU_NAME, format("num_%s_bytes", what)));
}

TEST(counters)
{
	struct dma_mr other;
	struct gpu_rig rig;

	gpu_rig_open(&rig, gpu_config(GPU_NAME, 0), 3 * GPU_PAGE);
	other = rig.mr;
	other.offset = GPU_PAGE - 1;
	other.request.length = 2;
	ASSERT_EQ(0, dma_register(&rig.mr));
	ASSERT_EQ(0, dma_register(&other));
	EXPECT_STREQ("2 MRs, 5 entries, 196610 bytes", totals("reg"));
	EXPECT_STREQ("0 MRs, 0 entries, 0 bytes", totals("dereg"));

	ASSERT_EQ(0, dma_deregister(&other));
	EXPECT_STREQ("1 MRs, 2 entries, 2 bytes", totals("dereg"));
	EXPECT_EQ(0, client_counter(GPU_NAME, "num_free_callbacks"));

	ASSERT_EQ(0, gpu_free(&rig.buf));
	ASSERT_EQ(0, dma_deregister(&rig.mr));
	EXPECT_STREQ(totals("reg"), totals("dereg"));
	EXPECT_EQ(1, client_counter(GPU_NAME, "num_free_callbacks"));
	gpu_rig_close(&rig);
}

TEST(trace_events)
{
	static const char *const events[] = { "claim", "revoke", "release" };
	const char *instances = "/sys/kernel/tracing/instances";
	char *instance = format("%s/peer_mem.%d", instances, getpid());
	struct gpu_rig rig;
	char *trace;
	__u64 id;

	require_path(instances);
	gpu_rig_open(&rig, gpu_config(GPU_NAME, 0), GPU_PAGE);
	ASSERT_EQ(0, mkdir(instance, 0700));
	EXPECT_TRUE(write_text(format("%s/events/rdma_peer/enable", instance), "1"));
	EXPECT_EQ(0, dma_register(&rig.mr));
	id = gpu_log(rig.gpu).calls[1].id;
	EXPECT_EQ(0, gpu_free(&rig.buf));
	EXPECT_EQ(0, dma_deregister(&rig.mr));
	trace = read_text(format("%s/trace", instance));
	ASSERT_EQ(0, rmdir(instance));

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		trace = strstr(trace, format("rdma_peer_%s: client=%s id=%llu addr=%p size=%zu\n",
					     events[i], GPU_NAME, id, rig.buf.addr, rig.buf.size));
		ASSERT_NE(NULL, trace);
	}
	gpu_rig_close(&rig);
}

TEST_HARNESS_MAIN
