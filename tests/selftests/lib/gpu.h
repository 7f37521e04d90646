/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_GPU_H
#define SELFTESTS_RDMA_GPU_H

#include "importer.h"
#include "usage.h"

#define GPU_NAME "mock_gpu"
#define GPU_PAGE (64 * KIB)
#define CALL(type) (1U << (type))

/* From <rdma/peer_mem.h>. */
#define VERSION_MARKER 15
#define PEER_MEM_INVALIDATE_UNMAPS 0x1
#define PEER_MEM_CPU_MAP 0x10000
#define PEER_MEM_FALLBACK 0x20000

/*
 * Memory of the GPU that was opened last. The CPU can use the address of
 * gpu_mapped, but not that of gpu_hidden.
 */
extern const struct memory_kind gpu_hidden, gpu_mapped;

/* With no @flags, a client that has only the base structure. */
struct pmt_gpu_config gpu_config(const char *name, unsigned int flags);

/* Returns the GPU's file, or a negative errno. */
int gpu_open(const struct pmt_gpu_config *config);

/* For a constructor: opens a GPU for all tests, or else leaves them to skip. */
void gpu_open_shared(void);

/* Returns the file of a new buffer at this address. */
int gpu_alloc(int gpu, void *addr, size_t size);

/* These take a struct buffer and return 0 or an errno, and so suit a task. */
int gpu_revoke(void *buf);
int gpu_free(void *buf);

#define GPU_SCRIPT(gpu, ...) \
	CHECK(!ioctl(gpu, PMT_GPU_SCRIPT, &(struct pmt_gpu_script){ __VA_ARGS__ }))

struct pmt_gpu_log gpu_log(int gpu);
void gpu_wait_for(int gpu, enum pmt_call_type type, unsigned int count);

/* The logged calls, as in "acquire invalidate( put_pages )". Clears the log. */
char *gpu_calls(int gpu);

#define SET_UP "acquire get_pages dma_map get_page_size"
#define TEAR_DOWN "dma_unmap put_pages release"

/**
 * struct gpu_rig - a GPU with one buffer
 * @gpu: its file
 * @name: of its client
 * @before: the accounts at the start
 * @buf: of gpu_hidden, filled
 * @mr: ready to register all of @buf
 */
struct gpu_rig {
	int gpu;
	const char *name;
	struct usage before;
	struct buffer buf;
	struct dma_mr mr;
};

void gpu_rig_open(struct gpu_rig *rig, struct pmt_gpu_config config, size_t size);

/* Fails the test if a callback met an oddity, or if anything is left over. */
void gpu_rig_close(struct gpu_rig *rig);

#endif
