// SPDX-License-Identifier: GPL-2.0
/*
 * Which step each actor takes when. Every draw starts from a seed of its own, so
 * the outcome of one step, which may depend on timing, cannot change the next.
 *
 * Operations are dealt from shuffled decks, one for all the workers and one for
 * the administrator, so that even a short run has them all.
 */
#include "stress.h"

#define MAX_DECK 400

enum draw { DRAW_SIZE, DRAW_DECK, DRAW_STEP };

static void reseed(enum draw draw, unsigned int actor, unsigned int index)
{
	const uint64_t parts[] = { world->round.number, draw, actor, index };

	random_seed(world->seed);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		random_seed(random_below(SIZE_MAX) + parts[i]);
}

static unsigned int count(const struct operation *operations)
{
	unsigned int n = 0;

	while (operations[n].name)
		n++;
	return n;
}

unsigned int nr_events(void)
{
	return count(administrator_operations);
}

const struct operation *operation_at(unsigned int number)
{
	unsigned int first_event = count(worker_operations);

	CHECK(number < MAX_OPERATIONS);
	if (number < first_event)
		return &worker_operations[number];
	number -= first_event;
	return number < nr_events() ? &administrator_operations[number] : NULL;
}

static unsigned int copies_in_deck(const struct operation *operation, unsigned int actor)
{
	if (actor == ADMINISTRATOR)
		return !operation->weight;
	return operation->needs_pool && !world->round.pooled ? 0 : operation->weight;
}

static unsigned int deal(unsigned int actor, unsigned int index)
{
	unsigned int deck[MAX_DECK], size = 0, shuffled;
	const struct operation *operation;

	for (unsigned int number = 0; (operation = operation_at(number)); number++) {
		for (unsigned int i = copies_in_deck(operation, actor); i; i--) {
			CHECK(size < MAX_DECK);
			deck[size++] = number;
		}
	}

	/* The administrator's last card stays where it is. */
	shuffled = size - (actor == ADMINISTRATOR);
	if (actor != ADMINISTRATOR)
		index = index * NR_WORKERS + actor;
	reseed(DRAW_DECK, actor == ADMINISTRATOR, index / size);
	for (unsigned int i = 1; i < shuffled; i++) {
		unsigned int other = random_below(i + 1), card = deck[i];

		deck[i] = deck[other];
		deck[other] = card;
	}
	return deck[index % size];
}

static enum kind draw_kind(unsigned int allowed)
{
	for (;;) {
		enum kind kind = random_below(NR_KINDS);

		if (allowed & KIND(kind))
			return kind;
	}
}

size_t schedule_slot_size(unsigned int actor, enum kind kind)
{
	reseed(DRAW_SIZE, actor, kind);
	return (1 + random_below(MAX_SLOT_SIZE / PAGE)) * PAGE;
}

struct step schedule_step(unsigned int actor, unsigned int index)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ, IBV_WR_SEND,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	struct step step = { .index = index, .operation = deal(actor, index) };

	reseed(DRAW_STEP, actor, index);
	step.kind = draw_kind(operation_at(step.operation)->kinds);
	step.other_kind = draw_kind(~KIND(step.kind));
	step.device = random_below(NR_DEVICES);
	step.rival_device = random_below(NR_DEVICES);
	step.opcode = opcodes[random_below(ARRAY_SIZE(opcodes))];
	step.sges = 1 + random_below(MAX_SGES);
	step.variant = random_below(UINT32_MAX);
	step.offsets[0] = random_below(UINT32_MAX);
	step.offsets[1] = random_below(UINT32_MAX);
	/* As many short transfers as long ones. */
	step.length = 1 + random_below(MAX_SLOT_SIZE >> random_below(16));
	return step;
}
