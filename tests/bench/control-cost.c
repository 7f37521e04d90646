// SPDX-License-Identifier: GPL-2.0
/*
 * usage: control-cost [TEXT]
 *
 * Time making and destroying each kind of object, on each device that has it.
 * With TEXT, only the measures whose name contains it.
 */
#include <string.h>

#include "lib/device.h"
#include "lib/measure.h"
#include "lib/memory.h"

#define TURNS 5

static struct device devices[NR_DEVICES];
static const char *filter = "";

struct job {
	void (*step)(struct job *job);
	struct device *device;
	struct ibv_cq *cq;
	struct ibv_ah_attr route;
	void *addr;
	/* Bytes, or entries of a queue */
	size_t size;
};

static void open_close(struct job *job)
{
	struct ibv_context *context = ibv_open_device(job->device->pd->context->device);

	CHECK(context && !ibv_close_device(context));
}

static void make_pd(struct job *job)
{
	struct ibv_pd *pd = ibv_alloc_pd(job->device->pd->context);

	CHECK(pd && !ibv_dealloc_pd(pd));
}

static void make_mr(struct job *job)
{
	register_once(job->device->pd, job->addr, job->size);
}

static void make_mw(struct job *job)
{
	struct ibv_mw *mw = ibv_alloc_mw(job->device->pd, IBV_MW_TYPE_2);

	CHECK(mw && !ibv_dealloc_mw(mw));
}

static void make_ah(struct job *job)
{
	struct ibv_ah *ah = ibv_create_ah(job->device->pd, &job->route);

	CHECK(ah && !ibv_destroy_ah(ah));
}

static void make_cq(struct job *job)
{
	struct ibv_cq *cq = ibv_create_cq(job->device->pd->context, job->size, NULL, NULL, 0);

	CHECK(cq && !ibv_destroy_cq(cq));
}

static void make_srq(struct job *job)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = job->size, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(job->device->pd, &attr);

	CHECK(srq && !ibv_destroy_srq(srq));
}

static struct ibv_qp_init_attr_ex qp_attr(const struct job *job)
{
	return (struct ibv_qp_init_attr_ex){
		.send_cq = job->cq,
		.recv_cq = job->cq,
		.cap = { job->size, job->size, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = job->device->pd,
	};
}

static void make_qp(struct job *job)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(job);
	struct ibv_qp *qp = ibv_create_qp_ex(job->cq->context, &attr);

	CHECK(qp && !ibv_destroy_qp(qp));
}

static void make_connection(struct job *job)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(job);
	struct qp_pair pair = pair_connect(job->device, &attr);

	pair_destroy(&pair);
}

static void job_run(void *state, unsigned int count)
{
	struct job *job = state;

	while (count--)
		job->step(job);
}

/* Devices before @first lack the object. */
static void measure(const char *name, int first, void (*step)(struct job *job), size_t size,
		    void *addr)
{
	struct contender contenders[NR_DEVICES];
	struct job jobs[NR_DEVICES];

	if (!strstr(name, filter))
		return;
	for (int i = first; i < NR_DEVICES; i++) {
		struct ibv_context *context = devices[i].pd->context;

		jobs[i] = (struct job){ step, &devices[i], .addr = addr, .size = size };
		jobs[i].cq = ibv_create_cq(context, 1, NULL, NULL, 0);
		CHECK(jobs[i].cq);
		if (i != SIW)
			jobs[i].route = route_to_self(context);
		contenders[i] = (struct contender){ devices[i].name, job_run, &jobs[i] };
	}
	compare(name, contenders + first, NR_DEVICES - first, TURNS);
	for (int i = first; i < NR_DEVICES; i++)
		CHECK(!ibv_destroy_cq(jobs[i].cq));
}

static void measure_registration(enum memory_kind kind)
{
	static const size_t sizes[] = { 4 * KIB, 60001, MIB, 64 * MIB };
	void *addr = map_memory(open_memory(kind, 64 * MIB), 64 * MIB);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (kind == RAM || sizes[i] == 64 * MIB)
			measure(format("MR of %s, %s", memory_names[kind], size_name(sizes[i])),
				kind < BAR ? SIW : RXE, make_mr, sizes[i], addr);
}

int main(int argc, char **argv)
{
	filter = argc > 1 ? argv[1] : filter;
	for (int i = 0; i < NR_DEVICES; i++)
		devices[i] = open_device(i);

	measure("context", SIW, open_close, 0, NULL);
	measure("PD", SIW, make_pd, 0, NULL);
	measure("window", RXE, make_mw, 0, NULL);
	measure("address handle", RXE, make_ah, 0, NULL);
	for (size_t entries = 10; entries <= 3000; entries *= 300) {
		measure(format("CQ of %zu", entries), SIW, make_cq, entries, NULL);
		measure(format("SRQ of %zu", entries), SIW, make_srq, entries, NULL);
		measure(format("QP of %zu", entries), SIW, make_qp, entries, NULL);
	}
	measure("rdma_cm connection", SIW, make_connection, 100, NULL);
	for (enum memory_kind kind = RAM; kind < NR_MEMORY_KINDS; kind++)
		measure_registration(kind);
	return 0;
}
