/* SPDX-License-Identifier: GPL-2.0 */
/* A loopback device of the test's own, which stands in for LOOP_DEV. */
#ifndef SELFTESTS_RDMA_LINK_FIXTURE_H
#define SELFTESTS_RDMA_LINK_FIXTURE_H

#include "endpoint_set.h"
#include "harness.h"

#define LINK "lb_selftest"

FIXTURE(link) {};

FIXTURE_SETUP(link)
{
	require_root();
	require_env("LOOP_DEV");
	ASSERT_TRUE(RUN("ip", "link", "add", LINK, "up", "type", "dummy"));
	ASSERT_TRUE(RUN("rdma", "link", "add", LINK, "type", "loopback", "netdev", LINK));
	setenv("LOOP_DEV", LINK, 1);
}

static inline bool device_goes(void)
{
	time_t since = now();

	while (!access("/sys/class/infiniband/" LINK, F_OK))
		if (!keep_waiting(since))
			return false;
	return true;
}

FIXTURE_TEARDOWN_PARENT(link)
{
	if (!access("/sys/class/net/" LINK, F_OK))
		EXPECT_TRUE(RUN("ip", "link", "delete", LINK));
	EXPECT_TRUE(device_goes());
}

#endif
