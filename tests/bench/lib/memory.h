/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BENCH_MEMORY_H
#define BENCH_MEMORY_H

#include <stddef.h>

/* The kinds from BAR on are peer memory. */
enum memory_kind { RAM, HUGETLB, BAR, DAX, DMABUF, NR_MEMORY_KINDS };

extern const char *const memory_names[NR_MEMORY_KINDS];

/* A file of @size bytes to map. Every BAR file is the same BAR. */
int open_memory(enum memory_kind kind, size_t size);
void *map_memory(int fd, size_t size);

#endif
