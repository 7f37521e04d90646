// SPDX-License-Identifier: GPL-2.0
/*
 * The peer client for the GPU virtual addresses that ROCm programs hold.
 */
#include "../dmabuf/dmabuf_peer.h"

#include <linux/kfd_buffer.h>
#include <linux/module.h>
#include <linux/slab.h>

struct kfd_peer {
	struct dmabuf_peer peer;
	struct kfd_buffer buffer;
};

static struct dmabuf_peer_client kfd_client;

static void buffer_freed(struct kfd_buffer *buffer)
{
	dmabuf_peer_revoke(&container_of(buffer, struct kfd_peer, buffer)->peer);
}

static int kfd_peer_acquire(unsigned long addr, size_t size, void *private_data,
			    char *name, void **context)
{
	struct kfd_peer *kfd;

	if (!READ_ONCE(kfd_client.handle) || !kfd_buffer_exists(addr))
		return 0;

	/* Only get_pages can report an error, so claim the range regardless. */
	kfd = kzalloc_obj(*kfd, GFP_KERNEL_ACCOUNT);
	*context = kfd ? &kfd->peer : NULL;
	return 1;
}

static int kfd_peer_get_pages(unsigned long addr, size_t size, int write,
			      int force, struct sg_table *sgt, void *context,
			      u64 core_context)
{
	struct dmabuf_peer *peer = context;
	struct kfd_buffer *buffer;
	int ret;

	if (!peer)
		return -ENOMEM;
	peer->client = &kfd_client;
	peer->req = peer_request(addr, size);
	peer->req.writable = !force;
	peer->id = core_context;

	buffer = &container_of(peer, struct kfd_peer, peer)->buffer;
	buffer->freed = buffer_freed;
	ret = kfd_buffer_get(buffer, peer->req.start, peer->req.writable,
			     &peer->dmabuf, &peer->offset);
	return ret ? peer_refuse(&peer->req, ret, "cannot export the buffer") : 0;
}

static void kfd_peer_release(void *context)
{
	struct kfd_peer *kfd;

	if (!context)
		return;
	kfd = container_of(context, struct kfd_peer, peer);
	kfd_buffer_put(&kfd->buffer);
	dmabuf_peer_destroy(&kfd->peer);
	kfree(kfd);
}

static struct dmabuf_peer_client kfd_client = {
	.ex.client = {
		/* ROCm's libraries look for amdkfd/version. */
		.name = "amdkfd",
		.version = "1.0",
		.acquire = kfd_peer_acquire,
		.get_pages = kfd_peer_get_pages,
		.release = kfd_peer_release,
	},
};

static int __init kfd_peer_init(void)
{
	return dmabuf_peer_register(&kfd_client);
}
module_init(kfd_peer_init);

static void __exit kfd_peer_exit(void)
{
	ib_unregister_peer_memory_client(kfd_client.handle);
}
module_exit(kfd_peer_exit);

MODULE_DESCRIPTION("RDMA to ROCm GPU memory");
MODULE_LICENSE("GPL");
