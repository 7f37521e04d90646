// SPDX-License-Identifier: GPL-2.0
/* Driving the FMR pool's front end for peer memory. */
#include "pool.h"

#define POOL_DIR "/sys/kernel/mm/rdma_fmr_pool"

static bool was_loaded;

long pool_read(const char *name)
{
	return read_number(format(POOL_DIR "/%s", name));
}

bool pool_write(const char *name, const char *value)
{
	return write_text(format(POOL_DIR "/%s", name), value);
}

void pool_open(void)
{
	require_root();
	was_loaded = !access(POOL_DIR, F_OK);
	if (was_loaded && !RUN("rmmod", POOL_MODULE))
		skip_test("the pool cannot be unloaded");
	if (!RUN("modprobe", POOL_MODULE))
		skip_test("no " POOL_MODULE " module");
	CHECK(pool_write("timeout_ms", "3600000"));
}

void pool_close(void)
{
	CHECK(RUN("rmmod", POOL_MODULE));
	CHECK(!was_loaded || RUN("modprobe", POOL_MODULE));
}

bool pool_hits(struct rig *rig, struct buffer *buf)
{
	long hits = pool_read("hits"), misses = pool_read("misses");

	CHECK(!buffer_register(buf, rig->pd, ACCESS_ALL));
	hits = pool_read("hits") - hits;
	CHECK(hits + pool_read("misses") - misses == 1);
	return hits;
}

void pool_keep(struct rig *rig, struct buffer *buf)
{
	long idle;

	CHECK(!buffer_register(buf, rig->pd, ACCESS_ALL));
	idle = pool_read("idle_entries");
	buffer_deregister(buf);
	CHECK(pool_read("idle_entries") == idle + 1);
}
