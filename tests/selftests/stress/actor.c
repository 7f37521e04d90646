// SPDX-License-Identifier: GPL-2.0
/* What an actor owns: devices, memory and keys. */
#include <signal.h>
#include <sys/prctl.h>

#include "../lib/dmabuf.h"
#include "../lib/gpu.h"
#include "stress.h"

const char *const devices[NR_DEVICES] = { [RXE] = "rxe", [LOOPBACK] = "loop" };

const struct memory_kind *const kinds[NR_KINDS] = {
	[RAM] = &ram,
	[BAR_WC] = &bar_wc,
	[BAR_UC] = &bar_uc,
	[SPARE_BAR] = &spare_bar,
	[DAX_EXT4] = &dax_ext4,
	[DAX_XFS] = &dax_xfs,
	[UDMABUF] = &udmabuf,
	[DMA_HEAP] = &dma_heap,
	[REVOCABLE] = &revocable,
	[VGEM_CARD] = &vgem_card,
	[VGEM_PRIME] = &vgem_prime,
	[GPU_HIDDEN] = &gpu_hidden,
	[GPU_MAPPED] = &gpu_mapped,
};

/* Keeps a child from inheriting libibverbs' list of devices while that is locked. */
static pthread_mutex_t device_list_lock = PTHREAD_MUTEX_INITIALIZER;

pid_t fork_child(void)
{
	pid_t pid;

	pthread_mutex_lock(&device_list_lock);
	pid = fork();
	pthread_mutex_unlock(&device_list_lock);
	CHECK(pid >= 0);
	if (!pid)
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return pid;
}

void key_deregister(struct key *key)
{
	if (!key->mr)
		return;
	key->deregistration.begun++;
	CHECK(!ibv_dereg_mr(key->mr));
	key->deregistration.revoked++;
	key->mr = NULL;
}

void key_forget(struct key *key)
{
	key_deregister(key);
	*key = (struct key){};
}

void key_register(struct slot *slot, struct key *key, struct ibv_pd *pd, size_t offset,
		  size_t length, bool writable)
{
	key_forget(key);
	key->offset = offset;
	key->iova = (uintptr_t)slot->buf.addr;
	key->writable = writable;

	key_registering(slot, key);
	key->mr = ibv_reg_mr_iova2(pd, slot->buf.addr + offset, length, key->iova + offset,
				   writable ? ACCESS_ALL : IBV_ACCESS_REMOTE_READ);
	key_registered(slot, key, key->mr ? 0 : errno);
	key->issued = key->mr;
	if (key->mr)
		key->copy = *key->mr;
}

static void slot_release(struct slot *slot)
{
	if (!slot->buf.expected)
		return;
	/* A child may have the file open, and the GPU would go on claiming the address. */
	if (KIND(slot->kind) & GPU_KINDS)
		CHECK(!gpu_free(&slot->buf));
	buffer_destroy(&slot->buf);
}

void slot_renew(struct actor *actor, struct slot *slot)
{
	slot_release(slot);
	bar_seek((actor->id * NR_KINDS + slot->kind) * MAX_SLOT_SIZE);
	buffer_create(&slot->buf, kinds[slot->kind], slot->size);
	buffer_fill(&slot->buf);
}

struct slot *actor_slot(struct actor *actor, enum kind kind)
{
	struct slot *slot = &actor->slots[kind];

	if (!slot->buf.expected)
		slot_renew(actor, slot);
	return slot;
}

struct qp_pair *actor_pair(struct actor *actor, enum device device)
{
	struct qp_pair *pair = &actor->pairs[device];

	if (!pair->pd) {
		pthread_mutex_lock(&device_list_lock);
		*pair = (struct qp_pair){ .device = devices[device], .type = IBV_QPT_RC };
		pair->pd = device_open(pair->device);
		pthread_mutex_unlock(&device_list_lock);
	}
	return pair;
}

static void close_device(struct actor *actor, enum device device)
{
	struct qp_pair *pair = &actor->pairs[device];

	if (!pair->pd)
		return;
	pair_destroy(pair);
	key_forget(&actor->staging.keys[device]);
	for (int kind = 0; kind < NR_KINDS; kind++)
		key_forget(&actor->slots[kind].keys[device]);
	device_close(pair->pd);
	pair->pd = NULL;
}

void actor_init(struct actor *actor, unsigned int id)
{
	*actor = (struct actor){ .id = id, .staging = { RAM, MAX_SLOT_SIZE } };
	for (int kind = 0; kind < NR_KINDS; kind++)
		actor->slots[kind] = (struct slot){ kind, schedule_slot_size(id, kind) };
	slot_renew(actor, &actor->staging);
}

/* Lets go of devices that have been removed since the actor's last step. */
void actor_catch_up(struct actor *actor)
{
	const struct round *round = &world->round;

	for (int device = 0; device < NR_DEVICES; device++) {
		if (actor->device_removals[device] != round->device_removals[device])
			close_device(actor, device);
		actor->device_removals[device] = round->device_removals[device];
	}
	if (actor->bar_removals != round->bar_removals)
		slot_renew(actor, &actor->slots[SPARE_BAR]);
	actor->bar_removals = round->bar_removals;
}

void actor_close(struct actor *actor)
{
	for (int device = 0; device < NR_DEVICES; device++)
		close_device(actor, device);
	for (int kind = 0; kind < NR_KINDS; kind++)
		slot_release(&actor->slots[kind]);
	slot_release(&actor->staging);
}
