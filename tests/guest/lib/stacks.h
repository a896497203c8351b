/* SPDX-License-Identifier: GPL-2.0 */
/* Recordings with call stacks, and code that runs on a stack of the caller's making. */
#ifndef GUEST_STACKS_H
#define GUEST_STACKS_H

#include "recording.h"

#define BY_FRAME_POINTERS(...) \
	((struct ibs_stack_config){ .flags = IBS_FRAME_POINTERS, .max_frames = 127, __VA_ARGS__ })
#define BY_COPY(bytes) ((struct ibs_stack_config){ .max_frames = 127, .copy_size = (bytes) })

/* This fills in `size`, and gives -1 and errno. */
int try_set_stacks(int fd, struct ibs_stack_config *config);
/* As record_engine(). */
int record_stacks(unsigned int device, struct ibs_config config, struct ibs_stack_config stacks,
		  struct ibs_recording recording);
/* Records this thread's ops, with no filter and in rings that hold 30 of the longest records. */
int record_own_stacks(struct ibs_stack_config stacks);

/* The parts of a stack. Registers are in the order of their bits. */
const uint64_t *kernel_frames(const struct ibs_stack *stack);
const uint64_t *user_frames(const struct ibs_stack *stack);
const uint64_t *user_registers(const struct ibs_stack *stack);
const void *stack_copy(const struct ibs_stack *stack);
/* The stack of a sample of `sample_size` bytes, or NULL. Checks whatever holds for all stacks. */
const struct ibs_stack *check_stack(const struct ibs_header *record, size_t sample_size, bool confined);

/*
 * Runs 16 ops a round with that frame pointer and, unless it is NULL, that stack pointer. In 64-bit
 * code, AX, CX and R8 to R15 hold 0x100 plus their DWARF numbers meanwhile.
 */
DECLARE_WORKLOAD(spin_on, void, unsigned long rounds, const void *frame, const void *stack);
void spin_periods_on(unsigned long periods, const void *frame, const void *stack);

#endif
