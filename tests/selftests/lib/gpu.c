// SPDX-License-Identifier: GPL-2.0
/* Driving the mock GPUs of peer_mem_test. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "gpu.h"

/* As from a client that was built against a later, larger structure. */
#define LARGE_EX_SIZE 256

static int last_gpu = -1;
static size_t last_page_size;

struct pmt_gpu_config gpu_config(const char *name, unsigned int flags)
{
	struct pmt_gpu_config config = { .page_size = GPU_PAGE };

	memcpy(config.name, name, strnlen(name, sizeof(config.name)));
	if (flags) {
		config.version[VERSION_MARKER] = 1;
		config.ex_size = LARGE_EX_SIZE;
		config.ex_flags = flags;
	}
	return config;
}

int gpu_open(const struct pmt_gpu_config *config)
{
	int gpu = MOCK_CALL(mock_device(), PMT_GPU_CREATE, config);

	if (gpu >= 0) {
		last_gpu = gpu;
		last_page_size = config->page_size;
	}
	return gpu;
}

void gpu_open_shared(void)
{
	struct pmt_gpu_config config = gpu_config(GPU_NAME, PEER_MEM_CPU_MAP);

	if (!geteuid() && !access(PMT_DEVICE, F_OK))
		CHECK(gpu_open(&config) >= 0);
}

int gpu_alloc(int gpu, void *addr, size_t size)
{
	int fd = ioctl(gpu, PMT_GPU_ALLOC, &(struct pmt_gpu_alloc){ (uintptr_t)addr, size });

	CHECK(fd >= 0);
	return fd;
}

int gpu_revoke(void *arg)
{
	struct buffer *buf = arg;

	return -MOCK_CALL(buf->fd, PMT_BUFFER_REVOKE, 0);
}

int gpu_free(void *arg)
{
	struct buffer *buf = arg;

	return -MOCK_CALL(buf->fd, PMT_BUFFER_FREE, 0);
}

/* As a GPU's runtime does, reserve addresses at which the CPU has nothing. */
static void hidden_create(struct buffer *buf)
{
	size_t align = last_page_size, size = (buf->size + align - 1) & -align;
	void *area = mmap(NULL, size + align, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(last_gpu >= 0 && area != MAP_FAILED);
	buf->addr = (void *)(((uintptr_t)area + align - 1) & -align);
	buf->fd = gpu_alloc(last_gpu, buf->addr, buf->size);
}

static void mapped_create(struct buffer *buf)
{
	hidden_create(buf);
	buffer_map(buf, PROT_READ | PROT_WRITE, MAP_SHARED);
}

static void *map_view(const struct buffer *buf)
{
	void *view = mmap(NULL, buf->size, PROT_READ | PROT_WRITE, MAP_SHARED, buf->fd, 0);

	CHECK(view != MAP_FAILED);
	return view;
}

static void hidden_load(const struct buffer *buf, void *to)
{
	void *view = map_view(buf);

	memcpy(to, view, buf->size);
	CHECK(!munmap(view, buf->size));
}

static void hidden_store(struct buffer *buf, const void *from)
{
	void *view = map_view(buf);

	memcpy(view, from, buf->size);
	CHECK(!munmap(view, buf->size));
}

static void kind_revoke(struct buffer *buf)
{
	CHECK(!gpu_revoke(buf));
}

const struct memory_kind gpu_hidden = {
	.name = "gpu_hidden",
	.client = GPU_NAME,
	.create = hidden_create,
	.revoke = kind_revoke,
	.load = hidden_load,
	.store = hidden_store,
};

const struct memory_kind gpu_mapped = {
	.name = "gpu_mapped",
	.client = GPU_NAME,
	.create = mapped_create,
	.revoke = kind_revoke,
};

struct pmt_gpu_log gpu_log(int gpu)
{
	struct pmt_gpu_log log;

	CHECK(!ioctl(gpu, PMT_GPU_LOG, &log));
	return log;
}

void gpu_wait_for(int gpu, enum pmt_call_type type, unsigned int count)
{
	time_t since = now();

	while (gpu_log(gpu).counts[type] < count)
		CHECK(keep_waiting(since));
}

char *gpu_calls(int gpu)
{
	static const char *const names[PMT_NR_CALL_TYPES] = {
		[PMT_ACQUIRE] = "acquire",
		[PMT_GET_PAGES] = "get_pages",
		[PMT_DMA_MAP] = "dma_map",
		[PMT_DMA_UNMAP] = "dma_unmap",
		[PMT_PUT_PAGES] = "put_pages",
		[PMT_GET_PAGE_SIZE] = "get_page_size",
		[PMT_RELEASE] = "release",
		[PMT_CPU_MAP] = "cpu_map",
		[PMT_CPU_UNMAP] = "cpu_unmap",
		[PMT_INVALIDATE] = "invalidate(",
		[PMT_INVALIDATED] = ")",
	};
	struct pmt_gpu_log log = gpu_log(gpu);
	char *calls = "";

	CHECK(!ioctl(gpu, PMT_GPU_CLEAR_LOG));
	for (unsigned int i = 0; i < log.nr_calls; i++)
		calls = format("%s%s%s", calls, i ? " " : "", names[log.calls[i].type]);
	return calls;
}

void gpu_rig_open(struct gpu_rig *rig, struct pmt_gpu_config config, size_t size)
{
	rig->gpu = gpu_open(&config);
	CHECK(rig->gpu >= 0);
	rig->name = strdup(config.name);
	rig->before = usage_read(rig->name);
	buffer_create(&rig->buf, &gpu_hidden, size);
	buffer_fill(&rig->buf);
	rig->mr = DMA_MR(&rig->buf);
}

void gpu_rig_close(struct gpu_rig *rig)
{
	bool registered = !access(format(MEMORY_PEERS "/%s", rig->name), F_OK);

	buffer_deregister(&rig->buf);
	CHECK(usage_returns_to(registered ? rig->name : NULL, &rig->before));
	CHECK(gpu_log(rig->gpu).claims == 0);
	CHECK(gpu_log(rig->gpu).oddities == 0);
	buffer_destroy(&rig->buf);
	CHECK(!close(rig->gpu));
}
