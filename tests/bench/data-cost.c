// SPDX-License-Identifier: GPL-2.0
/*
 * usage: data-cost [TEXT]
 *
 * Time each kind of request on each device that has it, beside memcpy(). With
 * TEXT, only the measures whose name contains it.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/flow.h"
#include "lib/measure.h"
#include "lib/memory.h"

#define PEER_SIZE (4 * MIB)
#define RAM_SIZE (130 * MIB)
#define HEADROOM (4 * KIB)
#define MANY_QPS 200
#define SIW_MAX_SGES 6

static const char *const operation_names[] = {
	"write", "write with immediate", "read", "send", "send with immediate",
	"bind, send with invalidate", "bind, local invalidate", "fetch and add",
	"compare and swap", "atomic write", "flush",
};

static struct device devices[NR_DEVICES];
static const char *filter = "";

/* Each kind has a half to copy from and a half to copy to. */
static char *sources[NR_MEMORY_KINDS], *targets[NR_MEMORY_KINDS];

struct copy {
	char *from, *to;
	size_t size;
};

static void copy_run(void *state, unsigned int count)
{
	struct copy *copy = state;

	while (count--) {
		memcpy(copy->to, copy->from, copy->size);
		asm volatile("" : : : "memory");
	}
}

static bool siw_can(const struct traffic *traffic, enum memory_kind from, enum memory_kind to)
{
	if (traffic->type || traffic->wr_api || from >= BAR || to >= BAR)
		return false;
	if (traffic->operation == READ)
		return traffic->sges <= 1;
	return (traffic->operation == WRITE || traffic->operation == SEND) &&
	       traffic->sges <= SIW_MAX_SGES;
}

static void between(enum memory_kind from, enum memory_kind to, const char *how,
		    struct traffic traffic)
{
	const char *name = format("%s%s, %s", operation_names[traffic.operation], how,
				  size_name(traffic.size));
	/* An odd size gets odd addresses too. */
	struct copy copy = {
		sources[from] + traffic.size % 2, targets[to] + 3 * (traffic.size % 2), traffic.size
	};
	struct contender contenders[NR_DEVICES + 1];
	size_t count = 0;

	if (!strstr(name, filter))
		return;
	/* Atomics leave their result here. */
	memset(sources[from], 1, sizeof(uint64_t));

	for (int i = siw_can(&traffic, from, to) ? SIW : RXE; i < NR_DEVICES; i++) {
		struct flow *flow = flow_create(&devices[i], &traffic, copy.from, copy.to);

		flow_check(flow);
		contenders[count++] = (struct contender){ devices[i].name, flow_run, flow };
	}
	contenders[count] = (struct contender){ "memcpy", copy_run, &copy };
	compare(name, contenders, count + 1, 1);
	while (count--)
		flow_destroy(contenders[count].state);
}

#define CELL(how, op, bytes, ...) \
	between(RAM, RAM, how, (struct traffic){ .operation = op, .size = bytes, __VA_ARGS__ })

static void sweep_sizes(enum operation op)
{
	static const size_t sizes[] = {
		1, 64, 1001, 4 * KIB, 16 * KIB, 65537, 256 * KIB, MIB, 5000011, 64 * MIB,
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		CELL("", op, sizes[i]);
}

static void sweep_memory(enum operation op, size_t size)
{
	struct traffic traffic = { .operation = op, .size = size };

	for (enum memory_kind kind = HUGETLB; kind < NR_MEMORY_KINDS; kind++) {
		between(RAM, kind, format(" to %s", memory_names[kind]), traffic);
		if (op != FETCH_ADD)
			between(kind, RAM, format(" from %s", memory_names[kind]), traffic);
	}
	if (op != FETCH_ADD)
		between(BAR, DAX, " from BAR to DAX", traffic);
}

static void sweep_styles(size_t size)
{
	CELL("", WRITE_IMM, size);
	CELL("", SEND_IMM, size);
	CELL("", SEND_INV, size, .serial = true);
	CELL(" on UC", SEND, size, .type = IBV_QPT_UC);
	CELL(" on UC", WRITE_IMM, size, .type = IBV_QPT_UC);
	CELL(" by ibv_wr_*()", WRITE, size, .wr_api = true);
	CELL(" of 6 SGEs", WRITE, size, .sges = SIW_MAX_SGES);
	CELL(" of 6 SGEs", SEND, size, .sges = SIW_MAX_SGES);
	CELL(" of 32 SGEs", WRITE, size, .sges = FLOW_MAX_SGES);
	CELL(" of 32 SGEs", READ, size, .sges = FLOW_MAX_SGES);
	CELL(" to an SRQ", SEND, size, .srq = true);
	CELL(" one at a time", SEND, size, .serial = true);
	CELL(" one at a time", READ, size, .serial = true);
	CELL(" with events", SEND, size, .serial = true, .events = true);
}

static void map_all_kinds(void)
{
	for (enum memory_kind kind = RAM; kind < NR_MEMORY_KINDS; kind++) {
		size_t size = kind == RAM ? RAM_SIZE : PEER_SIZE;
		char *memory = map_memory(open_memory(kind, size), size);

		/* No byte is 0, which flow_check() relies on. */
		for (size_t i = 0; i < 251; i++)
			memory[i] = i + 1;
		for (size_t done = 251; done < size / 2; done *= 2)
			memcpy(memory + done, memory, done);
		sources[kind] = memory;
		targets[kind] = memory + size / 2 + HEADROOM;
	}
}

int main(int argc, char **argv)
{
	filter = argc > 1 ? argv[1] : filter;
	for (int i = 0; i < NR_DEVICES; i++)
		devices[i] = open_device(i);
	map_all_kinds();

	sweep_sizes(WRITE);
	sweep_sizes(READ);
	sweep_sizes(SEND);
	sweep_styles(64);
	sweep_styles(200003);
	CELL(" on UD", SEND, 64, .type = IBV_QPT_UD);
	CELL(" on UD", SEND, 4001, .type = IBV_QPT_UD);
	CELL(" inline", SEND, 64, .inline_data = true);
	CELL(" inline", WRITE, 64, .inline_data = true);
	CELL(" on 200 QPs", WRITE, 4 * KIB, .qps = MANY_QPS);
	CELL(" on 200 QPs to an SRQ", SEND, 64, .qps = MANY_QPS, .srq = true);
	CELL("", FETCH_ADD, 8);
	CELL("", CMP_SWAP, 8);
	CELL("", ATOMIC_WRITE, 8, .wr_api = true);
	CELL("", FLUSH, 4 * KIB, .wr_api = true);
	CELL("", LOCAL_INV, 4 * KIB, .serial = true);
	sweep_memory(WRITE, 64);
	sweep_memory(WRITE, MIB);
	sweep_memory(READ, 65537);
	sweep_memory(SEND, 4 * KIB);
	sweep_memory(FETCH_ADD, 8);
	return 0;
}
