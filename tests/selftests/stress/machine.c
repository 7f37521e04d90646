// SPDX-License-Identifier: GPL-2.0
/* Taking modules and devices away, and putting them back as they were. */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "../lib/mock.h"
#include "../lib/pci.h"
#include "../lib/pool.h"
#include "stress.h"

static const char *const link_types[NR_DEVICES] = { [RXE] = "rxe", [LOOPBACK] = "loopback" };
static const char *const modules[] = { "io_peer_mem", "dmabuf_peer_mem" };

static char *netdevs[NR_DEVICES];
static char *spare_device;
static bool had_pool;

static char *link_path(enum device device)
{
	return format("/sys/class/infiniband/%s", device_env(devices[device], "DEV"));
}

void link_delete(enum device device)
{
	CHECK(RUN("rdma", "link", "delete", device_env(devices[device], "DEV")));
}

void link_add(enum device device)
{
	CHECK(RUN("rdma", "link", "add", device_env(devices[device], "DEV"), "type",
		  link_types[device], "netdev", netdevs[device]));
}

static bool is_loaded(const char *module)
{
	return !access(format("/sys/module/%s/refcnt", module), F_OK);
}

/* Not through rmmod, so that a canary can follow at once. */
void module_unload(const char *name)
{
	CHECK(!syscall(SYS_delete_module, name, O_NONBLOCK));
}

void module_load(const char *name)
{
	CHECK(is_loaded(name) || RUN("modprobe", name));
}

void pool_set_loaded(bool loaded)
{
	if (loaded)
		module_load(POOL_MODULE);
	else if (is_loaded(POOL_MODULE))
		module_unload(POOL_MODULE);
}

const char *spare_bar_device(void)
{
	return spare_device;
}

void machine_survey(void)
{
	mock_device();
	for (int kind = 0; kind < NR_KINDS; kind++)
		if (kinds[kind]->env)
			require_path(require_env(kinds[kind]->env));
	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		if (!is_loaded(modules[i]))
			skip_test(format("needs %s as a loaded module", modules[i]));
	had_pool = is_loaded(POOL_MODULE);
	if (!had_pool && !RUN("modprobe", "-qn", POOL_MODULE))
		skip_test("needs " POOL_MODULE " as a module");

	spare_device = pci_name(require_env(spare_bar.env));
	for (int device = 0; device < NR_DEVICES; device++) {
		require_path(link_path(device));
		netdevs[device] = read_text(format("%s/ports/1/gid_attrs/ndevs/0",
						   link_path(device)));
		*strchrnul(netdevs[device], '\n') = '\0';
	}
}

void machine_restore(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		module_load(modules[i]);
	for (int device = 0; device < NR_DEVICES; device++)
		if (access(link_path(device), F_OK))
			link_add(device);
	if (access(require_env(spare_bar.env), F_OK))
		pci_rescan();
	pci_unbind(spare_device);
	/* Loading it afresh undoes the workers' settings. */
	pool_set_loaded(false);
	pool_set_loaded(had_pool);
}
