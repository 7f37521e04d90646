// SPDX-License-Identifier: GPL-2.0
/*
 * usage: peer-cost again|transfer|ordinary
 *
 *   again     register 96 MiB of peer memory once more, beside one ordinary page
 *   transfer  1 MiB on rxe with both ends in peer memory, beside ordinary memory
 *   ordinary  registration and transfers on rxe, for modules that are swapped
 */
#include <string.h>

#include "lib/flow.h"
#include "lib/measure.h"
#include "lib/memory.h"

#define TURNS 9

static const enum memory_kind kinds[] = { RAM, DAX, BAR };

struct range {
	struct ibv_pd *pd;
	void *addr;
	size_t size;
};

static void register_run(void *state, unsigned int count)
{
	struct range *range = state;

	while (count--)
		register_once(range->pd, range->addr, range->size);
}

static struct range new_range(struct device *device, enum memory_kind kind, size_t size)
{
	return (struct range){ device->pd, map_memory(open_memory(kind, size), size), size };
}

static void register_again(struct device device)
{
	struct contender contenders[ARRAY_SIZE(kinds)];
	struct range ranges[ARRAY_SIZE(kinds)];

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		ranges[i] = new_range(&device, kinds[i], kinds[i] == RAM ? 4 * KIB : 96 * MIB);
		register_run(&ranges[i], 1);
		contenders[i] = (struct contender){
			kinds[i] == RAM ? "page" : memory_names[kinds[i]], register_run, &ranges[i]
		};
	}
	compare(format("register and deregister 96 MiB again, %s", device.name), contenders,
		ARRAY_SIZE(kinds), TURNS);
}

/* Compares the first @count kinds. */
static void transfer(struct device *device, enum operation operation, size_t count)
{
	struct traffic traffic = { .operation = operation, .size = MIB };
	struct contender contenders[ARRAY_SIZE(kinds)];

	for (size_t i = 0; i < count; i++) {
		char *memory = new_range(device, kinds[i], 2 * MIB).addr;
		struct flow *flow = flow_create(device, &traffic, memset(memory, 1, MIB),
						memory + MIB);

		flow_check(flow);
		contenders[i] = (struct contender){ memory_names[kinds[i]], flow_run, flow };
	}
	compare(operation == READ ? "rxe read of 1 MiB" : "rxe write of 1 MiB", contenders, count,
		TURNS);
}

static void register_ordinary(struct device *device, size_t size)
{
	struct range range = new_range(device, RAM, size);

	compare(format("register and deregister %s", size_name(size)),
		&(struct contender){ "RAM", register_run, &range }, 1, 3 * TURNS);
}

int main(int argc, char **argv)
{
	struct device rxe = open_device(RXE);
	const char *mode = argc == 2 ? argv[1] : "";

	if (!strcmp(mode, "again")) {
		register_again(rxe);
		register_again(open_device(LOOPBACK));
	} else if (!strcmp(mode, "transfer")) {
		transfer(&rxe, WRITE, ARRAY_SIZE(kinds));
		transfer(&rxe, READ, ARRAY_SIZE(kinds));
	} else if (!strcmp(mode, "ordinary")) {
		register_ordinary(&rxe, 4 * KIB);
		register_ordinary(&rxe, 16 * MIB);
		transfer(&rxe, WRITE, 1);
		transfer(&rxe, READ, 1);
	} else {
		errx(2, "usage: peer-cost again|transfer|ordinary");
	}
	return 0;
}
