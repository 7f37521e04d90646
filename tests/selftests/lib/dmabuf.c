// SPDX-License-Identifier: GPL-2.0
/* The kinds of memory that dmabuf_peer_mem serves. */
#include <drm/drm.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <string.h>
#include <sys/mman.h>

#include "dmabuf.h"
#include "mock.h"

#define CLIENT "dmabuf_peer_mem"
/* Each object has a DRM file to itself. */
#define FIRST_HANDLE 1
#define MOCK_GEM "peer_mem_test_gem"

static size_t whole_size(const struct buffer *buf)
{
	return PAGE + (buf->size + PAGE - 1) / PAGE * PAGE;
}

static void adopt(struct buffer *buf, int dmabuf)
{
	CHECK(dmabuf >= 0);
	buf->fd = dmabuf;
	buf->file_offset = PAGE;
}

static int open_device(const char *path)
{
	int fd;

	require_root();
	require_path(path);
	fd = open(path, O_RDWR | O_CLOEXEC);
	CHECK(fd >= 0);
	return fd;
}

static void udmabuf_create(struct buffer *buf)
{
	int device = open_device("/dev/udmabuf");
	struct udmabuf_create create = {
		.memfd = memfd_create("udmabuf", MFD_CLOEXEC | MFD_ALLOW_SEALING),
		.flags = UDMABUF_FLAGS_CLOEXEC,
		.size = whole_size(buf),
	};

	CHECK(!ftruncate(create.memfd, create.size));
	CHECK(!fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	adopt(buf, ioctl(device, UDMABUF_CREATE, &create));
	close(create.memfd);
	close(device);
}

static void heap_create(struct buffer *buf)
{
	int heap = open_device("/dev/dma_heap/system");
	struct dma_heap_allocation_data data = {
		.len = whole_size(buf),
		.fd_flags = O_RDWR | O_CLOEXEC,
	};

	CHECK(!ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &data));
	adopt(buf, data.fd);
	close(heap);
}

static void revocable_create(struct buffer *buf)
{
	adopt(buf, ioctl(mock_device(), PMT_EXPORT, whole_size(buf)));
}

static void revocable_revoke(struct buffer *buf)
{
	CHECK(!ioctl(mock_device(), PMT_EXPORT_REVOKE, buf->fd));
}

/* Returns a DRM file of the named device that has one object. */
static int gem_create(const char *device, size_t size)
{
	struct drm_mode_create_dumb dumb = { .width = PAGE, .height = size / PAGE, .bpp = 8 };
	glob_t found;
	int card;

	if (glob(format("/sys/devices/*/%s/drm/card*", device), 0, NULL, &found))
		skip_test(format("needs %s", device));
	card = open_device(format("/dev/dri%s", strrchr(found.gl_pathv[0], '/')));
	globfree(&found);
	CHECK(!ioctl(card, DRM_IOCTL_MODE_CREATE_DUMB, &dumb));
	CHECK(dumb.handle == FIRST_HANDLE);
	return card;
}

static void card_create(struct buffer *buf, const char *device)
{
	struct drm_mode_map_dumb map = { .handle = FIRST_HANDLE };

	buf->fd = gem_create(device, whole_size(buf));
	CHECK(!ioctl(buf->fd, DRM_IOCTL_MODE_MAP_DUMB, &map));
	buf->file_offset = map.offset;
}

static void prime_create(struct buffer *buf, const char *device)
{
	struct drm_prime_handle prime = { FIRST_HANDLE, DRM_CLOEXEC | DRM_RDWR };
	int card = gem_create(device, whole_size(buf));

	CHECK(!ioctl(card, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime));
	adopt(buf, prime.fd);
	close(card);
}

static void vgem_card_create(struct buffer *buf)
{
	card_create(buf, "vgem");
}

static void vgem_prime_create(struct buffer *buf)
{
	prime_create(buf, "vgem");
}

static void mock_card_create(struct buffer *buf)
{
	card_create(buf, MOCK_GEM);
}

static void mock_prime_create(struct buffer *buf)
{
	prime_create(buf, MOCK_GEM);
}

void mock_gem_rebind(void)
{
	CHECK(write_text("/sys/bus/platform/drivers/" MOCK_GEM "/unbind", MOCK_GEM));
	CHECK(write_text("/sys/bus/platform/drivers/" MOCK_GEM "/bind", MOCK_GEM));
}

void vgem_close_handle(struct buffer *buf)
{
	CHECK(!ioctl(buf->fd, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){ FIRST_HANDLE }));
}

const struct memory_kind udmabuf = {
	.name = "udmabuf",
	.client = CLIENT,
	.create = udmabuf_create,
};

const struct memory_kind dma_heap = {
	.name = "dma_heap",
	.client = CLIENT,
	.create = heap_create,
};

const struct memory_kind revocable = {
	.name = "revocable",
	.client = CLIENT,
	.create = revocable_create,
	.revoke = revocable_revoke,
};

const struct memory_kind vgem_card = {
	.name = "vgem_card",
	.client = CLIENT,
	.create = vgem_card_create,
};

const struct memory_kind vgem_prime = {
	.name = "vgem_prime",
	.client = CLIENT,
	.create = vgem_prime_create,
};

const struct memory_kind mock_card = {
	.name = "mock_card",
	.client = CLIENT,
	.create = mock_card_create,
};

const struct memory_kind mock_prime = {
	.name = "mock_prime",
	.client = CLIENT,
	.create = mock_prime_create,
};
