// SPDX-License-Identifier: GPL-2.0
/* Driving the FMR pool's front end for peer memory. */
#include "pool.h"

#define POOL_DIR "/sys/kernel/mm/rdma_fmr_pool"

static long saved_size_mb, saved_watermark_mb, saved_timeout_ms;

long pool_read(const char *name)
{
	return read_number(format(POOL_DIR "/%s", name));
}

bool pool_write(const char *name, const char *value)
{
	return write_text(format(POOL_DIR "/%s", name), value);
}

static void set_limits(long size_mb, long watermark_mb, long timeout_ms)
{
	/* The watermark may never be above the size. */
	CHECK(pool_write("watermark_mb", "0"));
	CHECK(pool_write("size_mb", format("%ld", size_mb)));
	CHECK(pool_write("watermark_mb", format("%ld", watermark_mb)));
	CHECK(pool_write("timeout_ms", format("%ld", timeout_ms)));
}

void pool_open(void)
{
	require_root();
	require_path(POOL_DIR);
	saved_size_mb = pool_read("size_mb");
	saved_watermark_mb = pool_read("watermark_mb");
	saved_timeout_ms = pool_read("timeout_ms");
	set_limits(64, 64, 3600000);
}

void pool_close(void)
{
	set_limits(saved_size_mb, saved_watermark_mb, saved_timeout_ms);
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
