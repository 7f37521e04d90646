/* SPDX-License-Identifier: GPL-2.0 */
/* The stand-in's device. Each open file is one buffer, which mmap() shows. */
#ifndef STANDIN_H
#define STANDIN_H

#include <linux/ioctl.h>

#define STANDIN_DEVICE		"/dev/nvidia_standin"
#define STANDIN_PAGE		0x10000UL
#define STANDIN_PAGES		4
#define STANDIN_SIZE		(STANDIN_PAGES * STANDIN_PAGE)

/* Gives the buffer a GPU address. */
#define STANDIN_ALLOC		_IO('N', 0)
/* Takes that away and runs the free callbacks. The bytes stay. */
#define STANDIN_FREE		_IO('N', 1)
/* Fails the next pin, which sends the core on to the persistent client. */
#define STANDIN_REFUSE_ONCE	_IO('N', 2)
/* Returns the number of page tables and DMA mappings that the client holds. */
#define STANDIN_OUTSTANDING	_IO('N', 3)

#endif
