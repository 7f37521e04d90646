// SPDX-License-Identifier: GPL-2.0
/* Cases that need a file system of their own: a crash, an unbind, a foreign type. */
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "lib/harness.h"
#include "lib/hog.h"
#include "lib/refusal.h"
#include "lib/task.h"

#define SIZE (64 * KIB)
#define DRIVER "/sys/bus/nd/drivers/nd_pmem"
/* Covered only in the test's own mount namespace. */
#define MOUNT_POINT "/mnt"
#define FILE_NAME MOUNT_POINT "/file"

/* Stops a file system as a power cut would, dropping its uncommitted changes. */
#define IOC_SHUTDOWN _IOR('X', 125, uint32_t)
#define SHUTDOWN_NOLOGFLUSH 2

static void spare_create(struct buffer *buf)
{
	buf->fd = open(FILE_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	CHECK(buf->fd >= 0);
	CHECK(!ftruncate(buf->fd, buf->size));
	CHECK(!fsync(buf->fd));
}

static const struct memory_kind spare_pmem = {
	.name = "spare_pmem",
	.client = "io_peer_mem",
	.create = spare_create,
};

FIXTURE(pmem) {
	struct rig rig;
	const char *disk;
	char namespace[32];
};

FIXTURE_TARGETS(pmem, &spare_pmem);

FIXTURE_SETUP(pmem)
{
	char *device;

	require_root();
	self->disk = require_env("TEST_SPARE_PMEM");
	rig_open(&self->rig, &variant->target);
	device = realpath(format("/sys/block/%s/device", basename(strdup(self->disk))), NULL);
	ASSERT_NE(NULL, device);
	snprintf(self->namespace, sizeof(self->namespace), "%s", basename(device));

	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

/* In the parent, so that the device comes back however the test ends. */
FIXTURE_TEARDOWN_PARENT(pmem)
{
	if (access(format(DRIVER "/%s", self->namespace), F_OK))
		EXPECT_TRUE(write_text(DRIVER "/bind", self->namespace));
}

static void make_and_mount(const char *disk, const char *type)
{
	FILE *chatter;

	CHECK(exited_ok(spawn(ARGV("mke2fs", "-qF", "-t", type, "-b", format("%zu", PAGE),
				   "-E", "nodiscard,lazy_journal_init", disk, "16m"), &chatter)));
	CHECK(!mount(disk, MOUNT_POINT, type, 0, "dax"));
}

/* Also shows that no reference to a file is left. */
static void unmount(void)
{
	time_t since = now();

	while (umount(MOUNT_POINT))
		CHECK(errno == EBUSY && keep_waiting(since));
}

TEST_F(pmem, other_file_system)
{
	struct buffer *file;

	make_and_mount(self->disk, "ext2");
	file = rig_filled(&self->rig, &spare_pmem, SIZE);
	EXPECT_TRUE(refused(&self->rig, file->addr, SIZE, ACCESS_ALL, EOPNOTSUPP, "ext4"));
	rig_close(&self->rig);
	unmount();
}

/* Emulation cannot lose CPU caches, but it can lose the blocks that a hole was given. */
TEST_F(pmem, data_survives_a_crash)
{
	uint32_t how = SHUTDOWN_NOLOGFLUSH;
	struct rig *rig = &self->rig;
	struct buffer *file;

	make_and_mount(self->disk, "ext4");
	file = rig_blank(rig, &spare_pmem, SIZE);
	ASSERT_EQ(0, buffer_register(file, rig->pd, ACCESS_ALL));
	buffer_unmap(file);
	ASSERT_TRUE(mr_works(rig, file));
	buffer_deregister(file);

	ASSERT_EQ(0, ioctl(file->fd, IOC_SHUTDOWN, &how));
	buffer_close(file);
	unmount();
	ASSERT_EQ(0, mount(self->disk, MOUNT_POINT, "ext4", 0, "dax"));
	spare_create(file);
	buffer_map(file, PROT_READ, MAP_SHARED);
	EXPECT_TRUE(buffer_intact(file));
	rig_close(rig);
	unmount();
}

TEST_F(pmem, unbind)
{
	struct rig *rig = &self->rig;
	struct buffer *bystander = rig_registered(rig, &dax_ext4, SIZE), *file;

	make_and_mount(self->disk, "ext4");
	file = rig_registered(rig, &spare_pmem, SIZE);
	buffer_unmap(file);
	buffer_close(file);
	ASSERT_TRUE(mr_works(rig, file));

	ASSERT_TRUE(write_text(DRIVER "/unbind", self->namespace));
	EXPECT_TRUE(mr_revoked(rig, file));
	EXPECT_TRUE(mr_works(rig, bystander));
	rig_close(rig);
	unmount();
}

static int try_unmount(void *arg)
{
	return umount(MOUNT_POINT) ? errno : 0;
}

static int remove_disk(void *namespace)
{
	return !write_text(DRIVER "/unbind", namespace);
}

TEST_F(pmem, user_cannot_hold_up_umount_or_unbind)
{
	struct buffer *file;
	struct hog *hog;

	make_and_mount(self->disk, "ext4");
	file = rig_filled(&self->rig, &spare_pmem, SIZE);
	buffer_close(file);
	hog = hog_start(variant->target.device, file);
	buffer_unmap(file);

	EXPECT_EQ(EBUSY, task_run(try_unmount, NULL));
	EXPECT_EQ(0, task_run(remove_disk, self->namespace));
	hog_kill(hog);
	rig_close(&self->rig);
	unmount();
}

TEST_HARNESS_MAIN
