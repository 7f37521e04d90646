/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A run is a series of rounds. In each, a few actors take steps at once: the
 * workers, which are threads of several processes, work on their own memory,
 * while the administrator takes devices and modules away from all of them.
 *
 * An actor has one slot for each kind of memory, and a slot has one key for each
 * RDMA device. No other actor touches a slot's bytes, so the model of them is
 * exact. What others can do is revoke its keys, and hazards record when.
 */
#ifndef SELFTESTS_RDMA_STRESS_H
#define SELFTESTS_RDMA_STRESS_H

#include "../lib/task.h"
#include "../lib/transfer.h"

#define NR_PROCESSES 2
#define NR_THREADS 2
#define NR_WORKERS (NR_PROCESSES * NR_THREADS)
#define ADMINISTRATOR NR_WORKERS
#define NR_ACTORS (NR_WORKERS + 1)
#define MAX_OPERATIONS 32

/* More than the kernel copies under one hold of a fence. */
#define MAX_SLOT_SIZE (128 * KIB)

enum device { RXE, LOOPBACK, NR_DEVICES };

enum kind {
	RAM, BAR_WC, BAR_UC, SPARE_BAR, DAX_EXT4, DAX_XFS, UDMABUF, DMA_HEAP, REVOCABLE,
	VGEM_CARD, VGEM_PRIME, GPU_HIDDEN, GPU_MAPPED, NR_KINDS
};

#define KIND(kind) (1U << (kind))
#define ALL_KINDS (KIND(NR_KINDS) - 1)
#define BAR_KINDS (KIND(BAR_WC) | KIND(BAR_UC) | KIND(SPARE_BAR))
#define DAX_KINDS (KIND(DAX_EXT4) | KIND(DAX_XFS))
#define DMABUF_KINDS (KIND(UDMABUF) | KIND(DMA_HEAP) | KIND(REVOCABLE) | KIND(VGEM_CARD) | \
		      KIND(VGEM_PRIME))
#define GPU_KINDS (KIND(GPU_HIDDEN) | KIND(GPU_MAPPED))

extern const char *const devices[NR_DEVICES];
extern const struct memory_kind *const kinds[NR_KINDS];

/**
 * struct hazard - one cause of revocations, which come one after another
 * @begun: how many have begun; from then on a key may fail
 * @revoked: how many have returned; from then on an older key must fail
 * @ended: how many have been made good; from then on a new key must work
 */
struct hazard {
	atomic_uint begun;
	atomic_uint revoked;
	atomic_uint ended;
};

/* A key's deregistration, its buffer, its client and its PCI device. */
#define HAZARDS_PER_KEY 4

/**
 * struct key - a registration, which is remembered after it has gone
 * @issued: whether the rest is valid
 * @mr: the MR, until it is deregistered
 * @copy: its keys and length
 * @offset: of its first byte in the slot
 * @iova: of the slot's first byte
 * @writable: whether it has every right, or only that to read
 * @deregistration: its own hazard
 * @ended_before: the hazards' counts as the registration began
 * @begun_after: the hazards' counts as it returned
 */
struct key {
	bool issued;
	struct ibv_mr *mr;
	struct ibv_mr copy;
	size_t offset;
	uint64_t iova;
	bool writable;
	struct hazard deregistration;
	unsigned int ended_before[HAZARDS_PER_KEY];
	unsigned int begun_after[HAZARDS_PER_KEY];
};

/* The buffer is created on first use. */
struct slot {
	enum kind kind;
	size_t size;
	struct buffer buf;
	struct hazard hazard;
	struct key keys[NR_DEVICES];
};

/* All that is left to chance in a step. An operation uses what it needs. */
struct step {
	unsigned int index;
	unsigned int operation;
	enum kind kind;
	enum kind other_kind;
	enum device device;
	enum device rival_device;
	enum ibv_wr_opcode opcode;
	unsigned int sges;
	unsigned int variant;
	unsigned int offsets[2];
	unsigned int length;
};

/**
 * struct actor - a thread that takes steps
 * @id: below NR_ACTORS
 * @step: the present one
 * @slots: its memory
 * @staging: ordinary memory, for the far end of its traffic
 * @pairs: its QPs and PDs, opened on first use
 * @device_removals: those of the world that it has caught up with
 * @bar_removals: likewise
 */
struct actor {
	unsigned int id;
	struct step step;
	struct slot slots[NR_KINDS];
	struct slot staging;
	struct qp_pair pairs[NR_DEVICES];
	unsigned int device_removals[NR_DEVICES];
	unsigned int bar_removals;
};

/**
 * struct operation - what a step can do
 * @name: for reports
 * @run: does it and checks the outcome
 * @kinds: the kinds of memory that it suits
 * @weight: its share of the workers' steps; 0 for the administrator's
 * @exclusive: no other step may run meanwhile
 * @needs_pool: it is left out of rounds without the pool
 */
struct operation {
	const char *name;
	void (*run)(struct actor *actor);
	unsigned int kinds;
	unsigned int weight;
	bool exclusive;
	bool needs_pool;
};

/* What steps are meant to bring about, and a run must see happen. */
enum sighting {
	SAW_DEAD_KEY, SAW_CUT_TRANSFER, SAW_REUSED_BLOCK, SAW_POOL_HIT, NR_SIGHTINGS
};

struct tally {
	atomic_ulong operations[MAX_OPERATIONS];
	atomic_ulong transfers[NR_KINDS][NR_DEVICES];
	atomic_ulong sightings[NR_SIGHTINGS];
	/* A sum over the steps taken, which two runs of one schedule share. */
	atomic_ulong digest;
};

/**
 * struct round - what the actors of one round share
 * @number: from 0
 * @pooled: whether the FMR pool is loaded
 * @gpu: the mock GPU's file
 * @lock: held for each step, and for writing if that is exclusive
 * @io_client: the unloading of io_peer_mem
 * @dmabuf_client: the unloading of dmabuf_peer_mem
 * @gpu_client: the unregistration of the GPU's client
 * @spare_bar: the rebinding or removal of its device
 * @device_removals: how often each RDMA device has been replaced
 * @bar_removals: how often the spare BAR's device has been
 * @worker_steps: steps that the workers have finished
 * @events: steps that the administrator has begun
 * @steps: the last that each actor began, to report a failure
 * @victim_ready: whether each actor's victim has its traffic going
 */
struct round {
	unsigned long number;
	bool pooled;
	int gpu;
	pthread_rwlock_t lock;
	struct hazard io_client;
	struct hazard dmabuf_client;
	struct hazard gpu_client;
	struct hazard spare_bar;
	unsigned int device_removals[NR_DEVICES];
	unsigned int bar_removals;
	atomic_uint worker_steps;
	atomic_uint events;
	struct step steps[NR_ACTORS];
	atomic_bool victim_ready[NR_ACTORS];
};

/* In memory that all processes share. */
extern struct world {
	unsigned long seed;
	unsigned long steps_per_worker;
	struct round round;
	struct tally tally;
} *world;

#define fail(fmt, ...) ({ fprintf(stderr, "# " fmt "\n", __VA_ARGS__); _exit(KSFT_FAIL); })

/* model.c */

/* Around a registration. The second fails the test if it should have succeeded. */
void key_registering(const struct slot *slot, struct key *key);
void key_registered(const struct slot *slot, struct key *key, int error);

/**
 * struct flow - a transfer between the keys of two slots
 * @device: whose keys and QPs it uses
 * @pair: those QPs
 * @slots: the source and the target
 * @views: their buffers, as those keys show them
 * @xfer: between @views
 */
struct flow {
	enum device device;
	struct qp_pair *pair;
	struct slot *slots[2];
	struct buffer views[2];
	struct transfer xfer;
};

/* Plans the step's transfer, or the longest. False if a slot can get no key. */
bool flow_plan(struct flow *flow, struct actor *actor, struct slot *from, struct slot *to,
	       bool longest);

/*
 * These return whether the transfer succeeded, and fail the test if the model
 * says otherwise. flow_run() checks every byte of both slots too. flow_repeat()
 * is for one that has run before, and so changes nothing.
 */
bool flow_run(struct flow *flow);
bool flow_repeat(struct flow *flow);

/* actor.c */

void actor_init(struct actor *actor, unsigned int id);
void actor_catch_up(struct actor *actor);
void actor_close(struct actor *actor);
struct qp_pair *actor_pair(struct actor *actor, enum device device);
struct slot *actor_slot(struct actor *actor, enum kind kind);

/* A fork() whose child may use libibverbs, and does not outlive the caller. */
pid_t fork_child(void);

/* Gives the slot new memory, and leaves its keys. */
void slot_renew(struct actor *actor, struct slot *slot);

/* Replaces the key. While a hazard is at work, it may end up not issued. */
void key_register(struct slot *slot, struct key *key, struct ibv_pd *pd, size_t offset,
		  size_t length, bool writable);
void key_deregister(struct key *key);
void key_forget(struct key *key);

/* traffic.c */

/**
 * struct traffic - threads that keep the step's slot busy while it is disturbed
 * @actor: whose slot it is
 * @slot: the slot
 * @flow: between it and the staging slot
 * @stream: repeats @flow until it fails
 * @rival: registers the slot again and again
 * @rival_key: its latest key, which the slot gets in the end
 * @started: how many of the threads have got going
 * @stop: tells them to finish
 */
struct traffic {
	struct actor *actor;
	struct slot *slot;
	struct flow flow;
	struct task stream;
	struct task rival;
	struct key rival_key;
	atomic_uint started;
	atomic_bool stop;
};

void traffic_start(struct traffic *traffic, struct actor *actor, bool with_rival);
void traffic_stop(struct traffic *traffic);

/* Stops it, and checks the bytes at both ends. */
void traffic_finish(struct traffic *traffic);

/* After a revoke: finishes over a canary, which it must neither change nor carry off. */
void traffic_finish_on_canary(struct traffic *traffic);

/* A process with traffic of its own into the step's slot, until it is killed. */
pid_t victim_start(struct actor *actor, bool may_fail);
void victim_kill(pid_t victim, bool may_fail);

/* operations.c and events.c: each list ends with an empty entry. */

extern const struct operation worker_operations[], administrator_operations[];

/* machine.c */

/* Notes how the machine is set up, or skips the test; puts back what is missing. */
void machine_survey(void);
void machine_restore(void);

void module_unload(const char *name);
void module_load(const char *name);
void pool_set_loaded(bool loaded);
void link_delete(enum device device);
void link_add(enum device device);
const char *spare_bar_device(void);

/* schedule.c */

/* Numbers both lists of operations as one. NULL past the end. */
const struct operation *operation_at(unsigned int number);
unsigned int nr_events(void);

/* These depend on the seed, the round's number and their arguments alone. */
size_t schedule_slot_size(unsigned int actor, enum kind kind);
struct step schedule_step(unsigned int actor, unsigned int index);

/* round.c */

/* Returns KSFT_PASS, KSFT_FAIL or KSFT_SKIP. */
int round_run(unsigned long number);

#endif
