// SPDX-License-Identifier: GPL-2.0
/* What peer memory must leave as it was. */
#include "lib/harness.h"
#include "lib/refusal.h"

#define SIZE (16 * KIB)

TEST(driver_that_has_not_opted_in)
{
	struct buffer *bar, *file;
	struct rig rig;
	long mrs;

	rig_open(&rig, &(struct target){ "siw", &bar_wc });
	mrs = client_counter(rig.client, "num_alloc_mrs");
	bar = rig_filled(&rig, &bar_wc, SIZE);
	file = rig_filled(&rig, &dax_ext4, SIZE);

	EXPECT_TRUE(refused(&rig, bar->addr, SIZE, IBV_ACCESS_LOCAL_WRITE, EFAULT, NULL));
	EXPECT_TRUE(refused(&rig, file->addr, SIZE, IBV_ACCESS_LOCAL_WRITE, EOPNOTSUPP, NULL));
	EXPECT_EQ(0, buffer_register(rig_filled(&rig, &ram, SIZE), rig.pd, IBV_ACCESS_LOCAL_WRITE));
	EXPECT_EQ(mrs, client_counter(rig.client, "num_alloc_mrs"));
	rig_close(&rig);
}

/* GPU libraries take any version file as proof that GPU memory can be registered. */
TEST(io_peer_mem_has_no_version_file)
{
	require_path(MEMORY_PEERS "/io_peer_mem");
	EXPECT_EQ(-1, access(MEMORY_PEERS "/io_peer_mem/version", F_OK));
	EXPECT_EQ(ENOENT, errno);
}

FIXTURE(scope) {
	struct rig rig;
};

FIXTURE_TARGETS(scope, &bar_wc);

FIXTURE_SETUP(scope)
{
	rig_open(&self->rig, &variant->target);
}

FIXTURE_TEARDOWN(scope)
{
	rig_close(&self->rig);
}

TEST_F(scope, ordinary_memory_keeps_its_errno)
{
	struct rig *rig = &self->rig;
	struct buffer *buf = rig_filled(rig, &ram, SIZE);

	ASSERT_EQ(0, mprotect(buf->addr, SIZE, PROT_READ));
	EXPECT_TRUE(refused(rig, buf->addr, SIZE, ACCESS_ALL, EFAULT, NULL));
	EXPECT_TRUE(refused(rig, NULL, PAGE, ACCESS_ALL, EFAULT, NULL));
}

TEST_F(scope, on_demand_paging_reaches_no_client)
{
	struct rig *rig = &self->rig;
	long mrs = client_counter(rig->client, "num_alloc_mrs");

	/* Such an MR needs no pages yet, so the device may well accept it. */
	buffer_register(rig_filled(rig, &bar_wc, SIZE), rig->pd,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
	EXPECT_EQ(mrs, client_counter(rig->client, "num_alloc_mrs"));
}

static void register_own_queue(const char *device)
{
	struct ibv_pd *pd = device_open(device);
	char *maps, *line;

	CHECK(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	maps = read_text("/proc/self/maps");
	line = strstr(maps, "/dev/infiniband/uverbs");
	CHECK(line);
	line = memrchr(maps, '\n', line - maps);
	/* Either result will do, as long as exit cleans up. */
	CHECK(ibv_reg_mr(pd, (void *)strtoul(line, NULL, 16), PAGE, IBV_ACCESS_LOCAL_WRITE) ||
	      errno == EFAULT);
}

/* An MR that held the file it belongs to would keep itself alive. */
TEST_F(scope, mapping_of_the_uverbs_file)
{
	const char *refcnt = "/sys/module/ib_uverbs/refcnt";
	time_t since = now();
	pid_t child;
	long users;

	require_path(refcnt);
	users = read_number(refcnt);
	child = fork();
	if (!child) {
		register_own_queue(variant->target.device);
		_exit(0);
	}
	ASSERT_TRUE(exited_ok(child));
	while (read_number(refcnt) > users)
		ASSERT_TRUE(keep_waiting(since));
}

TEST_HARNESS_MAIN
