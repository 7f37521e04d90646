// SPDX-License-Identifier: GPL-2.0
/* Calls that block, or that must not. */
#include "task.h"
#include "util.h"

static void *task_main(void *arg)
{
	struct task *task = arg;

	task->result = task->call(task->arg);
	task->done = true;
	return NULL;
}

void task_start(struct task *task, int (*call)(void *arg), void *arg)
{
	*task = (struct task){ .call = call, .arg = arg };
	CHECK(!pthread_create(&task->thread, NULL, task_main, task));
}

int task_finish(struct task *task)
{
	time_t since = now();

	while (!task->done)
		CHECK(keep_waiting(since));
	CHECK(!pthread_join(task->thread, NULL));
	return task->result;
}

int task_run(int (*call)(void *arg), void *arg)
{
	struct task task;

	task_start(&task, call, arg);
	return task_finish(&task);
}
