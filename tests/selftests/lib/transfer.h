/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_RDMA_TRANSFER_H
#define SELFTESTS_RDMA_TRANSFER_H

#include "buffer.h"
#include "qp.h"

/**
 * struct transfer - one request, named by where the bytes go
 * @opcode: a read or an atomic has its @from at the responder, the rest their @to
 * @from: the source; for an atomic, the word that it works on
 * @from_offset: from the start of the buffer, not of its MR
 * @to: the target; for an atomic, where the old value goes
 * @to_offset: likewise. On UD, the GRH goes just before it
 * @length: in bytes
 * @sges: if not 0, the number of pieces to cut each scatter list into
 * @rkey: if not 0, used in place of the responder's MR's
 * @compare_add: for atomics
 * @swap: for atomics
 */
struct transfer {
	enum ibv_wr_opcode opcode;
	struct buffer *from;
	size_t from_offset;
	struct buffer *to;
	size_t to_offset;
	size_t length;
	unsigned int sges;
	uint32_t rkey;
	uint64_t compare_add;
	uint64_t swap;
};

/* Runs it to the end and returns its status. The models stay as they were. */
enum ibv_wc_status transfer_run(struct qp_pair *pair, const struct transfer *xfer);

/* Changes the models as its success would change the buffers. */
void transfer_update_models(const struct qp_pair *pair, const struct transfer *xfer);

/* Runs it and updates the models: true if it succeeds and both buffers match. */
bool transfer_ok(struct qp_pair *pair, const struct transfer *xfer);

/* Binds a window of either type to a part of the buffer, and sets its rkey. */
enum ibv_wc_status window_bind(struct qp_pair *pair, struct ibv_mw *mw, struct buffer *buf,
			       size_t offset, size_t length);

/* These need a pair with the matching send_ops. */
enum ibv_wc_status atomic_write(struct qp_pair *pair, struct buffer *buf, size_t offset,
				uint64_t value);

enum flush_type { FLUSH_GLOBAL = 1, FLUSH_PERSISTENT = 2 };
enum flush_level { FLUSH_RANGE, FLUSH_MR };

enum ibv_wc_status flush(struct qp_pair *pair, struct buffer *buf, size_t offset,
			 size_t length, enum flush_type type, enum flush_level level);

#endif
