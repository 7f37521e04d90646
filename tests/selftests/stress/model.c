// SPDX-License-Identifier: GPL-2.0
/* The model: which transfers must work, which must fail, and what each may change. */
#include <stdlib.h>
#include <string.h>

#include "stress.h"

enum { FROM, TO };

static const struct hazard *hazard_of(const struct slot *slot, const struct key *key, int i)
{
	static const struct hazard none;
	const struct round *round = &world->round;
	unsigned int kind = KIND(slot->kind);
	const struct hazard *hazards[HAZARDS_PER_KEY] = {
		&key->deregistration,
		&slot->hazard,
		kind & (BAR_KINDS | DAX_KINDS) ? &round->io_client :
		kind & DMABUF_KINDS ? &round->dmabuf_client :
		kind & GPU_KINDS ? &round->gpu_client : &none,
		slot->kind == SPARE_BAR ? &round->spare_bar : &none,
	};

	return hazards[i];
}

/* Ask after using a key: nothing has been at work since before it was made. */
static bool key_is_safe(const struct slot *slot, const struct key *key)
{
	for (int i = 0; i < HAZARDS_PER_KEY; i++)
		if (hazard_of(slot, key, i)->begun != key->ended_before[i])
			return false;
	return true;
}

/* Ask before using a key: a revoke that began after it was made has returned. */
static bool key_is_dead(const struct slot *slot, const struct key *key)
{
	for (int i = 0; i < HAZARDS_PER_KEY; i++)
		if (hazard_of(slot, key, i)->revoked > key->begun_after[i])
			return true;
	return false;
}

void key_registering(const struct slot *slot, struct key *key)
{
	for (int i = 0; i < HAZARDS_PER_KEY; i++)
		key->ended_before[i] = hazard_of(slot, key, i)->ended;
}

void key_registered(const struct slot *slot, struct key *key, int error)
{
	for (int i = 0; i < HAZARDS_PER_KEY; i++)
		key->begun_after[i] = hazard_of(slot, key, i)->begun;
	if (error && key_is_safe(slot, key))
		fail("registering %s failed for no reason: %s", kinds[slot->kind]->name,
		     strerror(error));
}

static struct key *key_at(const struct flow *flow, int end)
{
	return &flow->slots[end]->keys[flow->device];
}

static bool is_atomic(const struct flow *flow)
{
	return flow->xfer.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool lacks_right(const struct flow *flow, int end)
{
	const struct key *key = key_at(flow, end);
	size_t offset = end == FROM ? flow->xfer.from_offset : flow->xfer.to_offset;

	return offset + flow->xfer.length > key->offset + key->copy.length ||
	       (!key->writable && (end == TO || is_atomic(flow)));
}

static bool is_barred(const struct flow *flow, int end)
{
	return lacks_right(flow, end) || key_is_dead(flow->slots[end], key_at(flow, end));
}

static bool is_assured(const struct flow *flow, int end)
{
	return !lacks_right(flow, end) && key_is_safe(flow->slots[end], key_at(flow, end));
}

static size_t place(const struct key *key, size_t length, size_t alignment, unsigned int chance)
{
	size_t first = (key->offset + alignment - 1) & -alignment;
	size_t room = key->offset + key->copy.length - length - first;

	return first + (chance % (room + 1) & -alignment);
}

bool flow_plan(struct flow *flow, struct actor *actor, struct slot *from, struct slot *to,
	       bool longest)
{
	const struct step *step = &actor->step;
	struct transfer *xfer = &flow->xfer;
	size_t alignment = 1;

	*flow = (struct flow){ step->device, actor_pair(actor, step->device), { from, to } };
	*xfer = (struct transfer){
		.opcode = step->opcode,
		.from = &flow->views[FROM],
		.to = &flow->views[TO],
		.length = longest ? MAX_SLOT_SIZE : step->length,
		.sges = step->sges,
		.compare_add = step->offsets[FROM],
	};

	for (int end = FROM; end <= TO; end++) {
		struct slot *slot = flow->slots[end];
		struct key *key = key_at(flow, end);

		if (!key->issued || (longest && !(key->writable && key_is_safe(slot, key))))
			key_register(slot, key, flow->pair->pd, 0, slot->size, true);
		if (!key->issued)
			return false;
		flow->views[end] = slot->buf;
		flow->views[end].mr = &key->copy;
		flow->views[end].iova = key->iova;
		if (xfer->length > key->copy.length)
			xfer->length = key->copy.length;
	}

	/* The longest is there to be repeated, and an addition would add up. */
	if (is_atomic(flow) && longest)
		xfer->opcode = IBV_WR_RDMA_WRITE;
	if (is_atomic(flow)) {
		alignment = sizeof(uint64_t);
		xfer->length = sizeof(uint64_t);
	}
	if (is_atomic(flow) || xfer->length < xfer->sges)
		xfer->sges = 1;
	xfer->from_offset = place(key_at(flow, FROM), xfer->length, alignment, step->offsets[FROM]);
	xfer->to_offset = place(key_at(flow, TO), xfer->length, alignment, step->offsets[TO]);
	return true;
}

static void fail_flow(const struct flow *flow, const char *what)
{
	const struct transfer *xfer = &flow->xfer;

	fail("%s: opcode %d, %zu bytes from %s+%zu to %s+%zu: %s", devices[flow->device],
	     xfer->opcode, xfer->length, xfer->from->kind->name, xfer->from_offset,
	     xfer->to->kind->name, xfer->to_offset, what);
}

static bool run_and_judge(struct flow *flow, bool barred)
{
	enum ibv_wc_status status = transfer_run(flow->pair, &flow->xfer);

	if (!status && barred)
		fail_flow(flow, "succeeded through a key that does not allow it");
	if (status && is_assured(flow, FROM) && is_assured(flow, TO))
		fail_flow(flow, ibv_wc_status_str(status));
	/* Until then, the responder may be placing what it has received. */
	if (status)
		pair_restart(flow->pair);
	return !status;
}

bool flow_repeat(struct flow *flow)
{
	bool barred = is_barred(flow, FROM) || is_barred(flow, TO);
	bool succeeded = run_and_judge(flow, barred);

	if (!succeeded && !barred)
		world->tally.sightings[SAW_CUT_TRANSFER]++;
	return succeeded;
}

/* Lets each byte at one end be as it was, or as the whole transfer would leave it. */
static void allow_part(const struct flow *flow, int end)
{
	struct buffer after[] = { flow->views[FROM], flow->views[TO] };
	const struct buffer *buf = &flow->views[end];
	struct transfer xfer = flow->xfer;
	uint8_t *seen = buffer_load(buf);

	for (int i = FROM; i <= TO; i++) {
		after[i].expected = malloc(after[i].size);
		CHECK(after[i].expected);
		memcpy(after[i].expected, flow->views[i].expected, after[i].size);
	}
	xfer.from = &after[FROM];
	xfer.to = &after[TO];
	transfer_update_models(flow->pair, &xfer);

	for (size_t i = 0; i < buf->size; i++)
		if (seen[i] == after[end].expected[i])
			buf->expected[i] = seen[i];
	free(after[FROM].expected);
	free(after[TO].expected);
	free(seen);
}

bool flow_run(struct flow *flow)
{
	bool source_barred = is_barred(flow, FROM);
	bool barred = source_barred || is_barred(flow, TO);
	bool succeeded = run_and_judge(flow, barred);

	if (succeeded)
		transfer_update_models(flow->pair, &flow->xfer);
	if (!succeeded && !barred)
		allow_part(flow, TO);
	/* An atomic is carried out before its result finds nowhere to go. */
	if (!succeeded && !source_barred && is_atomic(flow))
		allow_part(flow, FROM);

	for (int end = FROM; end <= TO; end++) {
		struct slot *slot = flow->slots[end];

		if (!buffer_intact(&slot->buf))
			fail_flow(flow, succeeded ? "wrong bytes" : "failed, and changed bytes");
		if (succeeded) {
			world->tally.transfers[slot->kind][flow->device]++;
		} else if (!is_assured(flow, end)) {
			if (barred && key_is_dead(slot, key_at(flow, end)))
				world->tally.sightings[SAW_DEAD_KEY]++;
			key_forget(key_at(flow, end));
		}
	}
	return succeeded;
}
