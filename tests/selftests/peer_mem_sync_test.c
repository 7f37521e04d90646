// SPDX-License-Identifier: GPL-2.0
/* What backups and databases rely on in a DAX file: the mtime, fsync and freezing. */
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/file_fixture.h"

TEST_F(file, deregistration_updates_mtime)
{
	struct timespec epoch[2] = {};
	struct stat st;

	ASSERT_EQ(0, buffer_register(self->file, self->rig.pd, ACCESS_ALL));
	ASSERT_TRUE(mr_works(&self->rig, self->file));
	ASSERT_EQ(0, futimens(self->file->fd, epoch));
	buffer_deregister(self->file);
	ASSERT_EQ(0, fstat(self->file->fd, &st));
	EXPECT_NE(0, st.st_mtime);
}

/* Emulation has no caches to lose, so ask whether fsync would flush them. */
static unsigned long dirty_pages_flushed_by_fsync(int fd)
{
	char *trace = format("/sys/kernel/tracing/instances/fsync.%d", getpid());
	unsigned long entries = 0;

	require_root();
	require_path("/sys/kernel/tracing/events/fs_dax");
	CHECK(!mkdir(trace, 0700));
	CHECK(write_text(format("%s/events/fs_dax/dax_writeback_one/enable", trace), "1"));
	CHECK(!fsync(fd));
	for (char *at = read_text(format("%s/trace", trace)); (at = strstr(at, "pglen")); at++)
		entries++;
	CHECK(!rmdir(trace));
	return entries;
}

TEST_F(file, every_fsync_flushes_registered_pages)
{
	ASSERT_EQ(0, buffer_register(self->file, self->rig.pd, ACCESS_ALL));
	ASSERT_EQ(0, fsync(self->file->fd));
	EXPECT_EQ(SIZE / PAGE, dirty_pages_flushed_by_fsync(self->file->fd));
}

TEST_F(file, freezing_revokes_only_writers)
{
	struct rig *rig = &self->rig;
	struct buffer *reader = rig_filled(rig, self->file->kind, SIZE);

	require_root();
	ASSERT_EQ(0, buffer_register(reader, rig->pd, IBV_ACCESS_REMOTE_READ));
	ASSERT_EQ(0, buffer_register(self->file, rig->pd, ACCESS_ALL));
	ASSERT_TRUE(mr_works(rig, self->file));

	ASSERT_EQ(0, ioctl(reader->fd, FIFREEZE, 0));
	EXPECT_TRUE(mr_revoked(rig, self->file));
	EXPECT_TRUE(mr_reads(rig, reader));
	ASSERT_EQ(0, ioctl(reader->fd, FITHAW, 0));

	EXPECT_TRUE(buffer_intact(self->file));
	ASSERT_EQ(0, buffer_register(self->file, rig->pd, ACCESS_ALL));
	EXPECT_TRUE(mr_works(rig, self->file));
}

TEST_HARNESS_MAIN
