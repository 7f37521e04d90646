// SPDX-License-Identifier: GPL-2.0
/*
 * Peer memory: the registry of clients.
 *
 * No lock is held while a client is asked about a range, so a slow one delays
 * neither other registrations nor the coming and going of other clients.
 */
#define pr_fmt(fmt) "ib_peer_mem: " fmt

#include <linux/ctype.h>
#include <linux/export.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "peer_priv.h"

#define KNOWN_FLAGS \
	(PEER_MEM_INVALIDATE_UNMAPS | PEER_MEM_CPU_MAP | PEER_MEM_FALLBACK | \
	 PEER_MEM_LAST_RESORT | PEER_MEM_CACHEABLE)

#define CLIENTS_PER_TIER 256

static DEFINE_XARRAY_ALLOC(clients);
/* Keeps names unique, in clients and in sysfs. */
static DEFINE_MUTEX(registry_lock);

static struct ib_peer_client *get_client_from(unsigned long *index)
{
	struct ib_peer_client *client;

	guard(rcu)();
	xa_for_each_start(&clients, *index, client, *index)
		if (refcount_inc_not_zero(&client->users))
			return client;
	return NULL;
}

void ib_peer_client_put(struct ib_peer_client *client)
{
	if (refcount_dec_and_test(&client->users))
		complete(&client->unused);
}

/* Returns a reference to the first client that claims the range, or NULL. */
struct ib_peer_client *ib_peer_client_acquire(unsigned long addr, size_t size,
					      u32 needed_flags, void **context)
{
	struct ib_peer_client *client;
	unsigned long index;

	for (index = 0; (client = get_client_from(&index)); index++) {
		*context = NULL;
		if (!(needed_flags & ~client->ops.flags) &&
		    client->ops.client.acquire(addr, size, NULL, NULL,
					       context) > 0)
			return client;
		ib_peer_client_put(client);
	}
	return NULL;
}

static void copy_ops(struct peer_memory_client_ex *ops,
		     const struct peer_memory_client *from)
{
	const struct peer_memory_client_ex *ex =
		container_of_const(from, struct peer_memory_client_ex, client);

	ops->client = *from;
	ops->client.version[IB_PEER_MEMORY_VER_MAX - 1] = '\0';
	if (!from->version[IB_PEER_MEMORY_VER_MAX - 1])
		return;

	if (ex->ex_size >= offsetofend(typeof(*ex), flags))
		ops->flags = ex->flags;
	if (ex->ex_size >= offsetofend(typeof(*ex), cpu_unmap)) {
		ops->cpu_map = ex->cpu_map;
		ops->cpu_unmap = ex->cpu_unmap;
	}
	if (ex->ex_size >= offsetofend(typeof(*ex), resume)) {
		ops->suspend = ex->suspend;
		ops->resume = ex->resume;
	}
}

static bool name_is_valid(const char *name)
{
	size_t length = strnlen(name, IB_PEER_MEMORY_NAME_MAX);

	if (!length || length == IB_PEER_MEMORY_NAME_MAX || name[0] == '.')
		return false;
	while (length--)
		if (!isascii(name[length]) || !isprint(name[length]) ||
		    name[length] == '/')
			return false;
	return true;
}

static bool name_is_taken(const char *name)
{
	struct ib_peer_client *client;
	unsigned long index;

	lockdep_assert_held(&registry_lock);

	xa_for_each(&clients, index, client)
		if (!strcmp(client->ops.client.name, name))
			return true;
	return false;
}

static const char *find_fault(const struct peer_memory_client_ex *ops)
{
	const struct peer_memory_client *base = &ops->client;

	if (!name_is_valid(base->name))
		return "its name is not valid";
	if (name_is_taken(base->name))
		return "its name is taken";
	if (ops->flags & ~KNOWN_FLAGS)
		return "it has unknown flags";
	if (!base->acquire || !base->get_pages || !base->dma_map ||
	    !base->dma_unmap || !base->put_pages || !base->get_page_size ||
	    (ops->flags & PEER_MEM_CPU_MAP && !(ops->cpu_map && ops->cpu_unmap)) ||
	    (ops->flags & PEER_MEM_CACHEABLE && !(ops->suspend && ops->resume)))
		return "it lacks a callback";
	return NULL;
}

/* Clients are asked in index order. */
static struct xa_limit index_limit(u32 flags)
{
	u32 tier = 0;

	if (flags & PEER_MEM_LAST_RESORT)
		tier = 2;
	else if (flags & PEER_MEM_FALLBACK)
		tier = 1;
	return XA_LIMIT(tier * CLIENTS_PER_TIER, (tier + 1) * CLIENTS_PER_TIER - 1);
}

static struct ib_peer_client *add_client(const struct peer_memory_client_ex *ops)
{
	struct ib_peer_client *client;
	int ret;

	client = kzalloc_obj(*client);
	if (!client)
		return ERR_PTR(-ENOMEM);
	client->ops = *ops;
	refcount_set(&client->users, 1);
	init_completion(&client->unused);

	ret = ib_peer_sysfs_add(client);
	if (ret)
		goto err_put;
	ret = xa_alloc(&clients, &client->index, client, index_limit(ops->flags),
		       GFP_KERNEL);
	if (ret)
		goto err_sysfs_del;
	return client;

err_sysfs_del:
	ib_peer_sysfs_del(client);
err_put:
	kobject_put(&client->kobj);
	return ERR_PTR(ret);
}

/**
 * ib_register_peer_memory_client - Offer to serve memory that cannot be pinned
 * @client: The callbacks, which may run before this returns
 * @invalidate: Receives the invalidate function, unless NULL
 *
 * Return: a handle, or NULL with the reason in the kernel log.
 */
void *ib_register_peer_memory_client(const struct peer_memory_client *client,
				     invalidate_peer_memory *invalidate)
{
	struct peer_memory_client_ex ops = {};
	struct ib_peer_client *handle;
	const char *fault;

	copy_ops(&ops, client);
	guard(mutex)(&registry_lock);

	fault = find_fault(&ops);
	if (fault) {
		pr_err("refused client \"%*pEp\": %s\n",
		       (int)strnlen(client->name, IB_PEER_MEMORY_NAME_MAX),
		       client->name, fault);
		return NULL;
	}

	if (invalidate)
		*invalidate = ib_peer_region_invalidate;
	handle = add_client(&ops);
	if (IS_ERR(handle)) {
		pr_err("cannot add client \"%s\": %pe\n", client->name, handle);
		return NULL;
	}
	return handle;
}
EXPORT_SYMBOL(ib_register_peer_memory_client);

/**
 * ib_unregister_peer_memory_client - Revoke all of a client's memory
 * @handle: From ib_register_peer_memory_client()
 *
 * Each range that the client still serves is taken from its device and torn
 * down, as by a deregistration. This does not wait for user space: the MRs
 * stay, and accesses through them fail. No callback runs once it has returned.
 */
void ib_unregister_peer_memory_client(void *handle)
{
	struct ib_peer_client *client = handle;

	if (!client)
		return;

	scoped_guard(mutex, &registry_lock) {
		xa_erase(&clients, client->index);
		ib_peer_sysfs_del(client);
	}
	ib_peer_release_regions(client);
	ib_peer_client_put(client);
	wait_for_completion(&client->unused);
	kobject_put(&client->kobj);
}
EXPORT_SYMBOL(ib_unregister_peer_memory_client);
