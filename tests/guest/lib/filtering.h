/* SPDX-License-Identifier: GPL-2.0 */
/* For tests of filters: work that misses the caches, and an independent check of each record. */
#ifndef GUEST_FILTERING_H
#define GUEST_FILTERING_H

#include "session.h"

/* Once its lines have been seen, a chain of this size is served by that part of the model. */
#define L1_CHAIN (1 << 10)
#define L2_CHAIN (128 << 10)
#define L3_CHAIN (2 << 20)
#define DRAM_CHAIN (32 << 20)
/* Links lines in order, in huge pages so that they spread evenly over the caches' sets. */
void *make_even_chain(size_t size);
/* Gives all memory a slower source: MODEL_REMOTE_END or MODEL_CXL_END. */
void move_memory(uint32_t end_knob);

/* Jumps through 256 KiB of code, so that each fetch misses the instruction cache. */
#define FAR_CODE_FETCHES 4096
DECLARE_WORKLOAD(far_code, void, void);

/* Each fails the case unless a record, from Zen 4 or later, meets the filters on its contents. */
void check_op_passes(const struct ibs_config *config, const struct ibs_op *op);
void check_fetch_passes(const struct ibs_config *config, const struct ibs_fetch *fetch);
/* Consumes and checks every queued record. */
void check_all_pass(const struct session *session, const struct ibs_config *config);

#endif
