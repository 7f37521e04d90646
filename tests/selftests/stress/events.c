// SPDX-License-Identifier: GPL-2.0
/*
 * What the administrator does to the whole machine, always under traffic of its
 * own. The workers carry on, except while a device that they use is absent: then
 * they wait, and keep their MRs and QPs.
 */
#include "../lib/gpu.h"
#include "../lib/pci.h"
#include "stress.h"

static void revoke_all(struct actor *actor, struct hazard *hazard,
		       void (*revoke)(const char *name), const char *name)
{
	struct traffic traffic;

	traffic_start(&traffic, actor, true);
	hazard->begun++;
	revoke(name);
	hazard->revoked++;
	traffic_finish_on_canary(&traffic);
}

static void reload_client(struct actor *actor, struct hazard *hazard)
{
	const char *module = kinds[actor->step.kind]->client;

	revoke_all(actor, hazard, module_unload, module);
	module_load(module);
	hazard->ended++;
}

static void unload_io_client(struct actor *actor)
{
	reload_client(actor, &world->round.io_client);
}

static void unload_dmabuf_client(struct actor *actor)
{
	reload_client(actor, &world->round.dmabuf_client);
}

static void bind_stub(const char *name)
{
	pci_bind(name, "pci-stub");
}

static void rebind_pci(struct actor *actor)
{
	revoke_all(actor, &world->round.spare_bar, bind_stub, spare_bar_device());
	pci_unbind(spare_bar_device());
	world->round.spare_bar.ended++;
}

static void remove_pci(struct actor *actor)
{
	revoke_all(actor, &world->round.spare_bar, pci_remove, spare_bar_device());
	pci_rescan();
	world->round.spare_bar.ended++;
	world->round.bar_removals++;
}

/* The traffic is a victim's, since any verb may fail once its device has gone. */
static void remove_rdma_device(struct actor *actor, enum device device)
{
	struct buffer *buf = &actor_slot(actor, actor->step.kind)->buf;
	pid_t victim;

	actor->step.device = device;
	victim = victim_start(actor, true);
	link_delete(device);
	buffer_fill(buf);
	link_add(device);
	victim_kill(victim, true);
	CHECK(buffer_intact(buf));
	world->round.device_removals[device]++;
}

static void remove_rxe(struct actor *actor)
{
	remove_rdma_device(actor, RXE);
}

static void remove_loopback(struct actor *actor)
{
	remove_rdma_device(actor, LOOPBACK);
}

static void unregister_client(const char *unused)
{
	CHECK(!ioctl(world->round.gpu, PMT_GPU_UNREGISTER));
}

static void unregister_gpu(struct actor *actor)
{
	revoke_all(actor, &world->round.gpu_client, unregister_client, NULL);
}

const struct operation administrator_operations[] = {
	{ "unload_io_peer_mem", unload_io_client, BAR_KINDS | DAX_KINDS },
	{ "unload_dmabuf_peer_mem", unload_dmabuf_client, DMABUF_KINDS },
	{ "rebind_pci", rebind_pci, KIND(SPARE_BAR) },
	{ "remove_pci", remove_pci, KIND(SPARE_BAR), .exclusive = true },
	{ "remove_rxe", remove_rxe, ALL_KINDS & ~GPU_KINDS, .exclusive = true },
	{ "remove_loopback", remove_loopback, ALL_KINDS & ~GPU_KINDS, .exclusive = true },
	/* Last in each round, because the GPU does not come back. */
	{ "unregister_gpu", unregister_gpu, GPU_KINDS },
	{}
};
