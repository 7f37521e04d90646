// SPDX-License-Identifier: GPL-2.0
/*
 * The one copy, from a list of SGEs to another.
 */
#include <linux/mm.h>
#include <linux/unaligned.h>

#include "loopback.h"

/* Reads of I/O memory are slow enough to end a step early. */
#define LB_STEP_IOMEM_READ_BYTES	SZ_4K
#define LB_BOUNCE_BYTES			256

/* Contiguous memory that stays in place until lb_span_end(). */
struct lb_span {
	struct iosys_map addr;
	struct lb_key *key;	/* NULL for the device's own memory */
	size_t offset;		/* in the key's map */
};

/* A peer may name any address under a global rkey, mapped or not. */
bool lb_key_is_backed(const struct lb_key *key, u64 addr, size_t length)
{
	if (likely(key->kind != LB_KEY_DMA_MR) ||
	    !(key->access & ~IB_ACCESS_LOCAL_WRITE))
		return true;

	for (size_t i = 0; i < offset_in_page(addr) + length; i += PAGE_SIZE)
		if (!virt_addr_valid(ib_virt_dma_to_ptr((addr & PAGE_MASK) + i)))
			return false;
	return true;
}

/*
 * Returns the size of the span at @cursor, up to @length, or 0 on a fault. The
 * caller has checked that the SGEs have room for @length more bytes.
 */
static __always_inline size_t lb_span_begin(struct lb_span *span,
					    struct lb_cursor *cursor,
					    size_t length)
{
	ssize_t size = 0;
	u64 addr;

	if (!cursor->sge) {
		iosys_map_set_vaddr(&span->addr, cursor->data + cursor->offset);
		span->key = NULL;
		return length;
	}

	while (cursor->offset >= cursor->sge->length)
		cursor->offset -= cursor->sge++->length;

	span->key = lb_sge_get(cursor, cursor->sge);
	if (!span->key)
		return 0;

	addr = cursor->sge->addr + cursor->offset;
	length = min_t(size_t, length, cursor->sge->length - cursor->offset);
	span->offset = lb_key_offset(span->key, addr);

	/* Nothing revokes this memory, so the key's fence is enough. */
	if (likely(span->key->ram)) {
		iosys_map_set_vaddr(&span->addr, span->key->ram + span->offset);
		return length;
	}

	if (lb_key_is_backed(span->key, addr, length))
		size = ib_cpu_map_begin(span->key->map, span->offset, length,
					&span->addr);
	if (size > 0)
		return size;

	lb_key_put(span->key);
	return 0;
}

static __always_inline void lb_span_end(struct lb_span *span)
{
	if (!span->key)
		return;
	if (unlikely(!span->key->ram))
		ib_cpu_map_end(span->key->map);
	lb_key_put(span->key);
}

static bool lb_span_is_ram(const struct lb_span *span)
{
	return !span->addr.is_iomem &&
	       !(span->key && span->key->map->layout.persistent);
}

/*
 * Programs poll the end of a buffer to learn that a message is there, and may
 * clear it at once. So the end is stored last, and only once.
 */
static __always_inline void lb_copy_ram(u8 *dst, const u8 *src, size_t length)
{
	size_t body = length - min(length, sizeof(u64));
	u64 tail;

	if (unlikely((size_t)(dst - src + length) < 2 * length)) {
		memmove(dst, src, length);
	} else if (length < sizeof(u64)) {
		for (size_t i = 0; i < length; i++)
			/* Each byte after those before it. */
			smp_store_release(&dst[i], src[i]);
	} else {
		tail = get_unaligned((const u64 *)(src + body));
		memcpy(dst, src, body);
		/* Pairs with the program's barrier after its poll. */
		smp_wmb();
		put_unaligned(tail, (u64 *)(dst + body));
	}
}

/* ib_cpu_map_write() ends with a barrier, so two calls keep the end last. */
static __always_inline int lb_write_span(struct lb_span *dst, size_t offset,
					 const void *src, size_t length,
					 bool last)
{
	size_t body = last ? length - min(length, sizeof(u64)) : length;

	if (lb_span_is_ram(dst)) {
		lb_copy_ram(dst->addr.vaddr + offset, src, length);
		return 0;
	}

	offset += dst->offset;
	return ib_cpu_map_write(dst->key->map, offset, src, body) ?:
	       ib_cpu_map_write(dst->key->map, offset + body, src + body,
				length - body);
}

static noinline int lb_copy_from_iomem(struct lb_span *dst,
				       const void __iomem *src, size_t length,
				       bool last)
{
	u8 bounce[LB_BOUNCE_BYTES];
	size_t done = 0, size;
	int ret = 0;

	/* RAM needs the bounce buffer only to have its end stored last. */
	if (lb_span_is_ram(dst) && length > sizeof(u64)) {
		done = length - sizeof(u64);
		memcpy_fromio(dst->addr.vaddr, src, done);
	}

	for (; !ret && done < length; done += size) {
		size = min(length - done, sizeof(bounce));
		memcpy_fromio(bounce, src + done, size);
		/* Order the pieces, which lb_copy_ram() does only within one. */
		smp_wmb();
		ret = lb_write_span(dst, done, bounce, size,
				    last && done + size == length);
	}
	return ret;
}

/*
 * Copy one step's worth of the bytes from *@done to @length, and advance @done
 * and the cursors. One step is always enough for a datagram.
 */
enum lb_fault lb_copy(struct lb_cursor *dst, struct lb_cursor *src, u64 *done,
		      u64 length)
{
	u64 end = min(length, *done + LB_STEP_BYTES);
	size_t size, iomem_read = 0;
	struct lb_span from, to;
	bool last;
	int ret;

	while (*done < end && iomem_read < LB_STEP_IOMEM_READ_BYTES) {
		size = lb_span_begin(&from, src, end - *done);
		if (!size)
			return LB_FAULT_SRC;

		size = lb_span_begin(&to, dst, size);
		if (!size) {
			lb_span_end(&from);
			return LB_FAULT_DST;
		}

		last = *done + size == length;
		if (unlikely(from.addr.is_iomem)) {
			ret = lb_copy_from_iomem(&to, from.addr.vaddr_iomem,
						 size, last);
			iomem_read += size;
		} else {
			ret = lb_write_span(&to, 0, from.addr.vaddr, size, last);
		}
		lb_span_end(&to);
		lb_span_end(&from);
		if (ret)
			return LB_FAULT_DST;

		src->offset += size;
		dst->offset += size;
		*done += size;
	}
	return LB_FAULT_NONE;
}

/* Copy a few of the device's own bytes to @dst. */
bool lb_copy_out(struct lb_cursor *dst, void *data, size_t length)
{
	struct lb_cursor src = { .data = data };
	u64 done = 0;

	return lb_copy(dst, &src, &done, length) == LB_FAULT_NONE;
}
