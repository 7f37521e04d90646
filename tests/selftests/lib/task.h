/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_TASK_H
#define SELFTESTS_RDMA_TASK_H

#include <pthread.h>
#include <stdatomic.h>

/* One call in a thread of its own. */
struct task {
	int (*call)(void *arg);
	void *arg;
	pthread_t thread;
	int result;
	atomic_bool done;
};

void task_start(struct task *task, int (*call)(void *arg), void *arg);

/* Returns the call's result. Fails the test if the call hangs. */
int task_finish(struct task *task);

/* Makes a call that must not wait for anything that the test holds up. */
int task_run(int (*call)(void *arg), void *arg);

#endif
