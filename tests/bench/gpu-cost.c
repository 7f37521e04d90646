// SPDX-License-Identifier: GPL-2.0
/*
 * usage: gpu-cost DEVICE MEASURE [NUMBER]
 *
 * Prints one number, for MRs on the mock GPUs of peer_mem_test:
 *
 *   copy           microseconds for one memcpy() of 64 KiB
 *   busy           microseconds to invalidate an MR that is being written to
 *   idle MRS       the same without a transfer, among so many live MRs
 *   clients COUNT  microseconds to register, if the last of COUNT clients claims
 *   scaling-gpu    registrations a second by two threads, over those by one
 *   scaling-ram    the same for ordinary memory
 */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../src/linux/drivers/infiniband/peer/test/abi.h"
#include "lib/device.h"
#include "lib/measure.h"

#define GPU_PAGE 0x10000UL
#define TRANSFER (64 * GPU_PAGE)
#define SAMPLES 201
#define SCALING_SECONDS 0.25
#define PEER_MEM_CPU_MAP 0x10000
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

struct buffer {
	char *addr;
	size_t size;
	int fd;
};

static struct ibv_pd *pd;
static struct buffer source, target;

static double median_us(double (*sample)(void))
{
	double samples[SAMPLES];

	for (int i = 0; i < SAMPLES; i++)
		samples[i] = sample();
	return median(samples, SAMPLES) * 1e6;
}

/* Returns the last of so many new GPUs. */
static int open_gpus(int count)
{
	int control = open(PMT_DEVICE, O_RDWR), gpu = -1;
	struct pmt_gpu_config config = {
		.version[15] = 1,
		.ex_size = 256,
		.ex_flags = PEER_MEM_CPU_MAP,
		.page_size = GPU_PAGE,
	};

	CHECK(control >= 0);
	while (count--) {
		sprintf(config.name, "bench%d", count);
		gpu = ioctl(control, PMT_GPU_CREATE, &config);
		CHECK(gpu >= 0);
		CHECK(!ioctl(gpu, PMT_GPU_SCRIPT, &(struct pmt_gpu_script){ .quiet = 1 }));
	}
	return gpu;
}

/* Ordinary memory, if @gpu is negative. */
static struct buffer allocate(int gpu, size_t size)
{
	struct buffer buf = { aligned_alloc(GPU_PAGE, size), size, -1 };

	CHECK(buf.addr);
	memset(buf.addr, 1, size);
	if (gpu >= 0) {
		CHECK(!mprotect(buf.addr, size, PROT_NONE));
		buf.fd = ioctl(gpu, PMT_GPU_ALLOC,
			       &(struct pmt_gpu_alloc){ (uintptr_t)buf.addr, size });
		CHECK(buf.fd >= 0);
	}
	return buf;
}

static struct ibv_mr *register_buffer(const struct buffer *buf)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buf->addr, buf->size, ACCESS);

	CHECK(mr);
	return mr;
}

/* Like a transfer, the copies make their way through the buffers. */
static double time_copy(void)
{
	static size_t offset;
	double start = now();

	offset = (offset + GPU_PAGE) % TRANSFER;
	memcpy(target.addr + offset, source.addr + offset, GPU_PAGE);
	return now() - start;
}

static double time_revoke(void)
{
	double start = now();

	CHECK(!ioctl(target.fd, PMT_BUFFER_REVOKE));
	return now() - start;
}

static double time_idle(void)
{
	struct ibv_mr *mr = register_buffer(&target);
	double seconds = time_revoke();

	CHECK(!ibv_dereg_mr(mr));
	return seconds;
}

static double time_registration(void)
{
	double start = now();
	struct ibv_mr *mr = register_buffer(&target);
	double seconds = now() - start;

	CHECK(!ibv_dereg_mr(mr));
	return seconds;
}

static struct ibv_qp *qp_to_itself(void)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 },
		.qp_type = IBV_QPT_RC, .sq_sig_all = 1,
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;
	struct ibv_ah_attr route = route_to_self(pd->context);

	CHECK(qp);
	start_qp(qp, qp, &route);
	return qp;
}

struct stream {
	struct ibv_mr *from, *to;
	atomic_int completed;
};

/* On one CPU, a revoke would be timed across the writer's time slices. */
static void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
}

static void *write_until_revoked(void *arg)
{
	struct stream *stream = arg;
	struct ibv_qp *qp = qp_to_itself();
	struct ibv_cq *cq = qp->send_cq;
	struct ibv_sge sge = { (uintptr_t)source.addr, TRANSFER, stream->from->lkey };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1,
		.wr.rdma = { (uintptr_t)target.addr, stream->to->rkey },
	};
	struct ibv_wc wc;

	do {
		CHECK(!ibv_post_send(qp, &wr, &bad));
		while (!ibv_poll_cq(cq, 1, &wc))
			;
	} while (!wc.status && ++stream->completed);
	CHECK(stream->completed && wc.status == IBV_WC_REM_ACCESS_ERR);
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq));
	return NULL;
}

static double time_busy(void)
{
	struct stream stream = { register_buffer(&source), register_buffer(&target), 0 };
	pthread_t writer;
	double seconds;

	run_on(1);
	CHECK(!pthread_create(&writer, NULL, write_until_revoked, &stream));
	run_on(0);
	while (!stream.completed)
		;
	/* Somewhere inside the next transfer, not between two. */
	seconds = now() + (100 + random() % 200) / 1e6;
	while (now() < seconds)
		;
	seconds = time_revoke();
	CHECK(!pthread_join(writer, NULL));
	CHECK(!ibv_dereg_mr(stream.from) && !ibv_dereg_mr(stream.to));
	return seconds;
}

static void *count_registrations(void *buf)
{
	double end = now() + SCALING_SECONDS;
	uintptr_t count;

	for (count = 0; now() < end; count++)
		CHECK(!ibv_dereg_mr(register_buffer(buf)));
	return (void *)count;
}

static double scaling(int gpu)
{
	struct buffer mine = allocate(gpu, GPU_PAGE), theirs = allocate(gpu, GPU_PAGE);
	uintptr_t alone = (uintptr_t)count_registrations(&mine), together;
	pthread_t thread;
	void *count;

	CHECK(!pthread_create(&thread, NULL, count_registrations, &theirs));
	together = (uintptr_t)count_registrations(&mine);
	CHECK(!pthread_join(thread, &count));
	return (double)(together + (uintptr_t)count) / alone;
}

static double take_sample(const char *what, int number)
{
	if (!strcmp(what, "copy") || !strcmp(what, "busy")) {
		bool busy = !strcmp(what, "busy");

		source = allocate(-1, TRANSFER);
		target = allocate(busy ? open_gpus(1) : -1, TRANSFER);
		return median_us(busy ? time_busy : time_copy);
	}
	if (!strcmp(what, "idle") && number > 0) {
		int gpu = open_gpus(1);

		source = allocate(gpu, GPU_PAGE);
		target = allocate(gpu, GPU_PAGE);
		while (--number)
			register_buffer(&source);
		return median_us(time_idle);
	}
	if (!strcmp(what, "clients") && number > 0) {
		target = allocate(open_gpus(number), GPU_PAGE);
		return median_us(time_registration);
	}
	if (!strcmp(what, "scaling-gpu"))
		return scaling(open_gpus(1));
	if (!strcmp(what, "scaling-ram"))
		return scaling(-1);
	errx(2, "unknown measure %s, or no number", what);
}

int main(int argc, char **argv)
{
	if (argc < 3 || argc > 4)
		errx(2, "usage: gpu-cost DEVICE MEASURE [NUMBER]");
	pd = open_pd(argv[1]);
	printf("%f\n", take_sample(argv[2], argc == 4 ? atoi(argv[3]) : 0));
	return 0;
}
