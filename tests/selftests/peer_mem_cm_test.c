// SPDX-License-Identifier: GPL-2.0
/* Two programs that meet through rdma_cm, on one device and across a veth pair. */
#include <libgen.h>
#include <signal.h>

#include "lib/cm_program.h"
#include "lib/harness.h"

/* Each of these names a network namespace, and its veth and rxe devices. */
#define SERVER "peer_mem_srv"
#define CLIENT "peer_mem_clt"
#define SERVER_ADDR "192.0.2.1"
#define CLIENT_ADDR "192.0.2.2"

/* Starts a program from this one's directory, in @netns unless that is NULL. */
static pid_t start(const char *netns, const char *program, const char *const args[],
		   const struct buffer *buf, FILE **output)
{
	const char *argv[10] = { "ip", "netns", "exec", netns };
	int argc = netns ? 4 : 0;

	argv[argc++] = format("%s/%s", dirname(realpath("/proc/self/exe", NULL)), program);
	while (*args)
		argv[argc++] = *args++;
	argv[argc++] = buffer_path(buf);
	argv[argc++] = format("%jd", (intmax_t)buf->file_offset);
	argv[argc] = NULL;
	return spawn(argv, output);
}

static bool message_arrives(const char *address, struct buffer *from, const char *client_netns,
			    struct buffer *to, const char *server_netns)
{
	pid_t server, client;
	FILE *output;
	char port[8];
	bool sent;

	server = start(server_netns, "peer_mem_server", ARGV(address), to, &output);
	CHECK(fscanf(output, "%7s", port) == 1);
	client = start(client_netns, "peer_mem_client", ARGV(address, port), from, NULL);
	sent = exited_ok(client);
	if (!sent)
		kill(server, SIGKILL);
	memcpy(to->expected + CM_MESSAGE_OFFSET, from->expected, CM_MESSAGE_SIZE);
	return exited_ok(server) && sent && buffer_intact(to);
}

FIXTURE(cm) {
	struct rig rig;
};

FIXTURE_TARGETS(cm, &bar_wc, &dax_ext4, &dax_xfs);

FIXTURE_SETUP(cm)
{
	rig_open(&self->rig, &variant->target);
}

FIXTURE_TEARDOWN(cm)
{
	rig_close(&self->rig);
}

TEST_F_TIMEOUT(cm, receive_after_munmap, 60)
{
	struct buffer *to = rig_filled(&self->rig, variant->target.kind, CM_MAPPING_SIZE);
	struct buffer *from = rig_filled(&self->rig, &ram, CM_MESSAGE_SIZE);
	const char *address = device_env(variant->target.device, "ADDR");

	EXPECT_TRUE(message_arrives(address, from, NULL, to, NULL));
}

FIXTURE(wire) {
	struct rig rig;
};

FIXTURE_SETUP(wire)
{
	require_root();
	rig_open(&self->rig, &(struct target){ "rxe", &bar_wc });
}

static void remove_rxe(const char *name)
{
	if (!access(format("/sys/class/infiniband/%s", name), F_OK))
		RUN("ip", "netns", "exec", name, "rdma", "link", "delete", name);
}

FIXTURE_TEARDOWN_PARENT(wire)
{
	remove_rxe(SERVER);
	remove_rxe(CLIENT);
	RUN("ip", "netns", "delete", SERVER);
	RUN("ip", "netns", "delete", CLIENT);
}

static bool set_up_host(const char *name, const char *address)
{
	return RUN("ip", "-n", name, "address", "add", format("%s/24", address), "dev", name) &&
	       RUN("ip", "-n", name, "link", "set", name, "mtu", "9000", "up") &&
	       RUN("ip", "netns", "exec", name,
		   "rdma", "link", "add", name, "type", "rxe", "netdev", name);
}

static long bytes_received_by_server(void)
{
	const char *counter = "/sys/class/net/" SERVER "/statistics/rx_bytes";
	FILE *output;
	long bytes;

	CHECK(exited_ok(spawn(ARGV("ip", "netns", "exec", SERVER, "cat", counter), &output)));
	CHECK(fscanf(output, "%ld", &bytes) == 1);
	return bytes;
}

TEST_F_TIMEOUT(wire, from_a_dax_file_to_a_bar, 120)
{
	struct buffer *from = rig_filled(&self->rig, &dax_ext4, CM_MESSAGE_SIZE);
	struct buffer *to = rig_filled(&self->rig, &bar_wc, CM_MAPPING_SIZE);

	ASSERT_TRUE(RUN("ip", "netns", "add", SERVER) && RUN("ip", "netns", "add", CLIENT));
	ASSERT_TRUE(RUN("ip", "link", "add", SERVER, "netns", SERVER, "type", "veth",
			"peer", "name", CLIENT, "netns", CLIENT));
	ASSERT_TRUE(set_up_host(SERVER, SERVER_ADDR) && set_up_host(CLIENT, CLIENT_ADDR));

	EXPECT_TRUE(message_arrives(SERVER_ADDR, from, CLIENT, to, SERVER));
	EXPECT_GE(bytes_received_by_server(), CM_MESSAGE_SIZE);
	rig_close(&self->rig);
}

TEST_HARNESS_MAIN
