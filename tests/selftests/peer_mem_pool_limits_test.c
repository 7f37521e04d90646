// SPDX-License-Identifier: GPL-2.0
/* How idle entries leave the peer-memory pool, and that they block nothing. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/time.h>

#include "lib/harness.h"
#include "lib/pool.h"

FIXTURE(limits) {
	struct rig rig;
	struct buffer *buf;
	long evictions;
};

FIXTURE_TARGETS(limits, &bar_wc);

FIXTURE_SETUP(limits)
{
	pool_open();
	rig_open(&self->rig, &variant->target);
	self->buf = rig_blank(&self->rig, &bar_wc, MIB);
	pool_keep(&self->rig, self->buf);
	self->evictions = pool_read("evictions");
}

FIXTURE_TEARDOWN(limits)
{
	rig_close(&self->rig);
	pool_close();
}

TEST_F(limits, bad_values_change_nothing)
{
	static const char *const bad[][2] = {
		{ "size_mb", "0" }, { "size_mb", "1" }, { "size_mb", "-1" }, { "size_mb", "1G" },
		{ "watermark_mb", "4000000000" }, { "watermark_mb", "99999999999" },
		{ "timeout_ms", "0" }, { "timeout_ms", "3600001" }, { "timeout_ms", " " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		long before = pool_read(bad[i][0]);

		EXPECT_FALSE(pool_write(bad[i][0], bad[i][1]));
		EXPECT_EQ(before, pool_read(bad[i][0]));
	}
	EXPECT_FALSE(pool_write("flush", "0"));
	EXPECT_TRUE(pool_hits(&self->rig, self->buf));
}

TEST_F(limits, flush)
{
	long flushes = pool_read("flushes");

	ASSERT_TRUE(pool_write("flush", "1\n"));
	EXPECT_EQ(flushes + 1, pool_read("flushes"));
	EXPECT_EQ(self->evictions + 1, pool_read("evictions"));
	EXPECT_FALSE(pool_hits(&self->rig, self->buf));
}

TEST_F(limits, watermark_evicts_the_oldest)
{
	struct buffer *newer = rig_blank(&self->rig, &bar_wc, MIB);

	ASSERT_TRUE(pool_write("watermark_mb", "1"));
	ASSERT_FALSE(pool_hits(&self->rig, newer));
	buffer_deregister(newer);
	EXPECT_EQ(self->evictions + 1, pool_read("evictions"));
	EXPECT_TRUE(pool_hits(&self->rig, newer));
	EXPECT_FALSE(pool_hits(&self->rig, self->buf));
}

TEST_F(limits, range_above_the_size_is_not_kept)
{
	struct buffer *large = rig_blank(&self->rig, &bar_wc, 2 * MIB);

	ASSERT_TRUE(pool_write("watermark_mb", "1") && pool_write("size_mb", "1"));
	ASSERT_FALSE(pool_hits(&self->rig, large));
	buffer_deregister(large);
	EXPECT_FALSE(pool_hits(&self->rig, large));
	EXPECT_TRUE(pool_hits(&self->rig, self->buf));
}

TEST_F(limits, timer)
{
	time_t since = now();

	ASSERT_TRUE(pool_write("timeout_ms", "100"));
	while (pool_read("evictions") == self->evictions)
		ASSERT_TRUE(keep_waiting(since));
	EXPECT_FALSE(pool_hits(&self->rig, self->buf));
}

TEST_F(limits, memory_pressure)
{
	ASSERT_TRUE(write_text("/proc/sys/vm/drop_caches", "2"));
	EXPECT_EQ(self->evictions + 1, pool_read("evictions"));
	EXPECT_FALSE(pool_hits(&self->rig, self->buf));
}

TEST_F(limits, pool_unloads)
{
	ASSERT_TRUE(RUN("rmmod", POOL_MODULE));
	ASSERT_EQ(0, buffer_register(self->buf, self->rig.pd, ACCESS_ALL));
	ASSERT_TRUE(RUN("modprobe", POOL_MODULE));
	buffer_deregister(self->buf);
	EXPECT_EQ(0, pool_read("idle_entries"));
}

static void ignore(int signo)
{
}

/* A process's first entry takes all the locks of its mm, which a signal interrupts. */
TEST_F(limits, signal_fails_no_registration)
{
	for (long usec = 20; usec < 20000; usec += usec / 2) {
		pid_t child = fork();

		if (!child) {
			struct ibv_pd *pd = device_open(variant->target.device);
			struct itimerval timer = { .it_value.tv_usec = usec };
			struct sigaction action = { .sa_handler = ignore };

			CHECK(!sigaction(SIGALRM, &action, NULL));
			CHECK(!setitimer(ITIMER_REAL, &timer, NULL));
			CHECK(ibv_reg_mr(pd, self->buf->addr, MIB, ACCESS_ALL));
			_exit(0);
		}
		ASSERT_TRUE(exited_ok(child));
	}
}

TEST_F(limits, umount_straight_after_munmap)
{
	const char *pmem = require_env("TEST_SPARE_PMEM");
	char dir[] = "/tmp/pool-XXXXXX";
	struct buffer file = { .kind = &dax_ext4, .size = MIB };

	ASSERT_TRUE(RUN("mkfs.ext4", "-qF", "-b", format("%zu", PAGE), pmem));
	ASSERT_NE(NULL, mkdtemp(dir));
	ASSERT_EQ(0, mount(pmem, dir, "ext4", 0, "dax"));
	buffer_create_file(&file, dir);
	buffer_map(&file, PROT_READ | PROT_WRITE, MAP_SHARED);
	pool_keep(&self->rig, &file);
	buffer_close(&file);
	buffer_unmap(&file);
	EXPECT_EQ(0, umount(dir));
	EXPECT_EQ(0, rmdir(dir));
}

TEST_F(limits, device_removal)
{
	const char *type = strcmp(variant->target.device, "rxe") ? "loopback" : "rxe";
	struct rig rig;

	ASSERT_TRUE(RUN("ip", "link", "add", "pool0", "up", "type", "dummy"));
	ASSERT_TRUE(RUN("rdma", "link", "add", "pool0", "type", type, "netdev", "pool0"));
	ASSERT_EQ(0, setenv("DOOMED_DEV", "pool0", 1));
	rig.pd = device_open("doomed");
	pool_keep(&rig, self->buf);
	device_close(rig.pd);
	EXPECT_EQ(2, pool_read("idle_entries"));

	EXPECT_TRUE(RUN("rdma", "link", "delete", "pool0"));
	EXPECT_EQ(0, pool_read("idle_entries"));
	EXPECT_TRUE(RUN("ip", "link", "delete", "pool0"));
}

TEST_HARNESS_MAIN
