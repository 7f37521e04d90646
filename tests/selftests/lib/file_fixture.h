/* SPDX-License-Identifier: GPL-2.0 */
/* An empty DAX file of SIZE bytes, on each file system and device. */
#ifndef SELFTESTS_RDMA_FILE_FIXTURE_H
#define SELFTESTS_RDMA_FILE_FIXTURE_H

#include "harness.h"

#define SIZE (16 * PAGE)

FIXTURE(file) {
	struct rig rig;
	struct buffer *file;
};

FIXTURE_TARGETS(file, &dax_ext4, &dax_xfs);

FIXTURE_SETUP(file)
{
	rig_open(&self->rig, &variant->target);
	self->file = rig_blank(&self->rig, variant->target.kind, SIZE);
}

FIXTURE_TEARDOWN(file)
{
	rig_close(&self->rig);
}

#endif
