// SPDX-License-Identifier: GPL-2.0
/* A user who gets in the administrator's way. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "hog.h"
#include "qp.h"
#include "task.h"

#define THREADS 3

struct work {
	struct hog *hog;
	struct ibv_pd *pd;
	struct buffer *buf;
};

/* With the new MR made before the old one goes, the memory is never free. */
static int keep_registering(void *arg)
{
	struct work *work = arg;
	struct ibv_mr *old = NULL;

	for (;; work->hog->attempts++) {
		struct ibv_mr *mr = ibv_reg_mr(work->pd, work->buf->addr, work->buf->size,
					       ACCESS_ALL);

		if (old)
			CHECK(!ibv_dereg_mr(old));
		old = mr;
	}
	return 0;
}

static void hog_main(struct hog *hog, const char *device, struct buffer *buf)
{
	struct work work = { hog, .buf = buf };
	struct task threads[THREADS - 1];

	become_nobody(MIB + (1 + 2 * THREADS) * buf->size);
	CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	work.pd = device_open(device);
	CHECK(ibv_reg_mr(work.pd, buf->addr, buf->size, ACCESS_ALL));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		task_start(&threads[i], keep_registering, &work);
	keep_registering(&work);
}

static void wait_until_busy(struct hog *hog)
{
	unsigned long goal = hog->attempts + 2 * THREADS;
	time_t since = now();

	while (hog->attempts < goal)
		CHECK(keep_waiting(since));
}

struct hog *hog_start(const char *device, struct buffer *buf)
{
	struct hog *hog = mmap(NULL, sizeof(*hog), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pid;

	CHECK(hog != MAP_FAILED);
	pid = fork();
	CHECK(pid >= 0);
	if (!pid)
		hog_main(hog, device, buf);
	hog->pid = pid;
	wait_until_busy(hog);
	return hog;
}

static int reap(void *hog)
{
	return exited_ok(((struct hog *)hog)->pid);
}

void hog_kill(struct hog *hog)
{
	wait_until_busy(hog);
	CHECK(!kill(hog->pid, SIGKILL));
	CHECK(!task_run(reap, hog));
}
