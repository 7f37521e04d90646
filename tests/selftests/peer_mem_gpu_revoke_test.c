// SPDX-License-Identifier: GPL-2.0
/* What a revocation guarantees, when a GPU or an exporter asks for it. */
#include "lib/dmabuf.h"
#include "lib/gpu.h"

#define OTHER_KINDS(fixture) FIXTURE_TARGETS(fixture, &gpu_hidden, &revocable)
#include "peer_mem_revoke_test.c"

static void __attribute__((constructor)) open_gpu(void)
{
	gpu_open_shared();
}
