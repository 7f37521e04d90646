// SPDX-License-Identifier: GPL-2.0
/* What the workers do, each to its own memory. */
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/mman.h>

#include "../lib/gpu.h"
#include "../lib/pool.h"
#include "stress.h"

/* Room for an aligned word, wherever the key starts. */
#define MIN_KEY_LENGTH 16
#define REUSE_TRIES 4

static struct slot *step_slot(struct actor *actor)
{
	return actor_slot(actor, actor->step.kind);
}

static void transfer(struct actor *actor)
{
	struct flow flow;

	if (flow_plan(&flow, actor, step_slot(actor), actor_slot(actor, actor->step.other_kind),
		      false))
		flow_run(&flow);
}

/* A write whose last byte is the first that the key does not cover. */
static void overrun(struct actor *actor)
{
	struct slot *slot = step_slot(actor);
	const struct key *key = &slot->keys[actor->step.device];
	struct flow flow;

	if (!flow_plan(&flow, actor, &actor->staging, slot, false))
		return;
	flow.xfer.opcode = IBV_WR_RDMA_WRITE;
	flow.xfer.to_offset = key->offset + key->copy.length + 1 - flow.xfer.length;
	CHECK(!flow_run(&flow));
}

static void cpu_write(struct actor *actor)
{
	struct buffer *buf = &step_slot(actor)->buf;

	CHECK(buffer_intact(buf));
	buffer_fill(buf);
}

/* Mostly the whole slot, so that the pool has something to find. */
static void register_range(struct actor *actor)
{
	const struct step *step = &actor->step;
	struct slot *slot = step_slot(actor);
	size_t offset = 0, length = slot->size;

	if (step->variant % 3 == 0) {
		offset = step->offsets[0] % (slot->size - MIN_KEY_LENGTH);
		length = MIN_KEY_LENGTH + step->offsets[1] % (slot->size - MIN_KEY_LENGTH - offset);
	}
	key_register(slot, &slot->keys[step->device], actor_pair(actor, step->device)->pd, offset,
		     length, step->variant % 16);
}

/* The slot remembers the key, and its next transfer tries it. */
static void deregister(struct actor *actor)
{
	const struct step *step = &actor->step;
	struct key *key = &step_slot(actor)->keys[step->device];

	if (!key->mr)
		register_range(actor);
	key_deregister(key);
}

static void deregister_busy(struct actor *actor)
{
	struct traffic traffic;

	traffic_start(&traffic, actor, false);
	key_deregister(&traffic.slot->keys[actor->step.device]);
	traffic_finish_on_canary(&traffic);
}

static void revoke_busy(struct actor *actor, void (*revoke)(struct slot *slot))
{
	struct traffic traffic;

	traffic_start(&traffic, actor, true);
	traffic.slot->hazard.begun++;
	revoke(traffic.slot);
	traffic_finish_on_canary(&traffic);
	traffic.slot->hazard.ended++;
}

static void revoke_in_place(struct slot *slot)
{
	slot->buf.kind->revoke(&slot->buf);
	slot->hazard.revoked++;
}

static void invalidate(struct actor *actor)
{
	revoke_busy(actor, revoke_in_place);
}

static void truncate_and_regrow(struct slot *slot)
{
	CHECK(!ftruncate(slot->buf.fd, 0));
	slot->hazard.revoked++;
	/* Freed blocks are not given out again before a commit. */
	CHECK(!fsync(slot->buf.fd));
	CHECK(!ftruncate(slot->buf.fd, slot->size));
}

static void punch_everything(struct slot *slot)
{
	CHECK(!fallocate(slot->buf.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, slot->size));
	slot->hazard.revoked++;
	CHECK(!fsync(slot->buf.fd));
}

static struct fiemap_extent first_extent(const struct slot *slot)
{
	union {
		struct fiemap map;
		char room[sizeof(struct fiemap) + sizeof(struct fiemap_extent)];
	} query = { .map = { .fm_length = slot->size, .fm_extent_count = 1 } };

	CHECK(!ioctl(slot->buf.fd, FS_IOC_FIEMAP, &query) && query.map.fm_mapped_extents);
	return query.map.fm_extents[0];
}

/*
 * The freed blocks may go to the canary, to another slot or nowhere. Until a run
 * has seen the first, try again.
 */
static void free_blocks(struct actor *actor, void (*revoke)(struct slot *slot))
{
	atomic_ulong *reuses = &world->tally.sightings[SAW_REUSED_BLOCK];
	int tries = 0;

	do {
		struct fiemap_extent old = first_extent(step_slot(actor)), new;

		revoke_busy(actor, revoke);
		new = first_extent(step_slot(actor));
		if (new.fe_physical < old.fe_physical + old.fe_length &&
		    old.fe_physical < new.fe_physical + new.fe_length)
			++*reuses;
	} while (!*reuses && ++tries < REUSE_TRIES);
}

static void truncate_file(struct actor *actor)
{
	free_blocks(actor, truncate_and_regrow);
}

static void punch_hole(struct actor *actor)
{
	free_blocks(actor, punch_everything);
}

/* For what must revoke nothing. */
static void disturb_busy(struct actor *actor, void (*disturb)(struct buffer *buf), bool with_rival)
{
	struct traffic traffic;

	traffic_start(&traffic, actor, with_rival);
	disturb(&traffic.slot->buf);
	traffic_finish(&traffic);
}

static void unmap_and_map(struct buffer *buf)
{
	buffer_unmap(buf);
	buffer_map(buf, PROT_READ | PROT_WRITE, MAP_SHARED);
}

static void unmap(struct actor *actor)
{
	disturb_busy(actor, unmap_and_map, false);
}

static void protect_and_allow(struct buffer *buf)
{
	CHECK(!mprotect(buf->addr, buf->size, PROT_NONE));
	CHECK(!mprotect(buf->addr, buf->size, PROT_READ | PROT_WRITE));
}

static void protect(struct actor *actor)
{
	disturb_busy(actor, protect_and_allow, false);
}

static void sync_buffer(struct buffer *buf)
{
	CHECK(!fsync(buf->fd));
}

static void sync_file(struct actor *actor)
{
	disturb_busy(actor, sync_buffer, true);
}

static void check_in_child(struct buffer *buf)
{
	pid_t child = fork_child();

	if (!child)
		_exit(!buffer_intact(buf));
	CHECK(exited_ok(child));
}

static void fork_process(struct actor *actor)
{
	disturb_busy(actor, check_in_child, true);
}

/*
 * A GPU revokes what it frees, and other memory lasts as long as its MRs. The new
 * buffer tends to get the old address, which must not bring back the old memory.
 */
static void free_buffer(struct actor *actor)
{
	bool revokes = KIND(actor->step.kind) & GPU_KINDS;
	struct traffic traffic;
	struct slot *slot;

	traffic_start(&traffic, actor, revokes);
	slot = traffic.slot;
	if (revokes) {
		slot->hazard.begun++;
		CHECK(!gpu_free(&slot->buf));
		slot->hazard.revoked++;
		traffic_finish_on_canary(&traffic);
		slot->hazard.ended++;
	} else {
		buffer_unmap(&slot->buf);
		buffer_close(&slot->buf);
		traffic_stop(&traffic);
	}
	for (int device = 0; device < NR_DEVICES; device++)
		key_deregister(&slot->keys[device]);
	slot_renew(actor, slot);
}

static void kill_process(struct actor *actor)
{
	pid_t victim = victim_start(actor, false);

	usleep(actor->step.variant % 5000);
	victim_kill(victim, false);
	buffer_fill(&step_slot(actor)->buf);
	usleep(5000);
	CHECK(buffer_intact(&step_slot(actor)->buf));
}

static void evict(struct actor *actor)
{
	static const char *const timeouts_ms[] = { "200", "2000", "20000" };
	unsigned int variant = actor->step.variant;

	if (variant % 2)
		CHECK(pool_write("flush", "1"));
	else
		CHECK(pool_write("timeout_ms", timeouts_ms[variant % ARRAY_SIZE(timeouts_ms)]));
}

const struct operation worker_operations[] = {
	{ "transfer", transfer, ALL_KINDS, 308 },
	{ "overrun", overrun, ALL_KINDS, 1 },
	{ "cpu_write", cpu_write, ALL_KINDS, 30 },
	{ "register", register_range, ALL_KINDS, 40 },
	{ "deregister", deregister, ALL_KINDS, 4 },
	{ "deregister_busy", deregister_busy, ALL_KINDS, 1 },
	{ "invalidate", invalidate, DAX_KINDS | KIND(REVOCABLE) | GPU_KINDS, 3 },
	{ "truncate", truncate_file, DAX_KINDS, 2 },
	{ "punch_hole", punch_hole, DAX_KINDS, 2 },
	{ "unmap", unmap, ALL_KINDS & ~GPU_KINDS, 1 },
	{ "mprotect", protect, ALL_KINDS & ~KIND(GPU_HIDDEN), 1 },
	{ "fsync", sync_file, DAX_KINDS, 1 },
	{ "fork", fork_process, ALL_KINDS, 1 },
	{ "free", free_buffer, ALL_KINDS, 3 },
	{ "kill", kill_process, ALL_KINDS, 1 },
	{ "evict", evict, ALL_KINDS, 1, .needs_pool = true },
	{}
};
