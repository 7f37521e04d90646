// SPDX-License-Identifier: GPL-2.0
/* Every operation, on a mock GPU's memory and on a dma-buf. */
#include "lib/dmabuf.h"
#include "lib/gpu.h"

#define OTHER_KINDS(fixture) FIXTURE_TARGETS(fixture, &gpu_mapped, &vgem_prime)
#include "peer_mem_ops_test.c"

static void __attribute__((constructor)) open_gpu(void)
{
	gpu_open_shared();
}
