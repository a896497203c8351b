/* SPDX-License-Identifier: GPL-2.0 */
/* Loops whose instructions are known one by one. Each takes at least 1 round. */
#ifndef GUEST_WORKLOADS_H
#define GUEST_WORKLOADS_H

#include "harness.h"

/* A round of NAME is the code from NAME_loop to NAME_end. It starts a 64-byte line and fits it. */
#define DECLARE_WORKLOAD(name, result, ...) \
	result name(__VA_ARGS__); \
	extern const char name##_loop[], name##_end[]
#define IN_RANGE(address, start, end) \
	((uint64_t)(address) >= (uintptr_t)(start) && (uint64_t)(address) < (uintptr_t)(end))
#define IN_WORKLOAD(address, name) IN_RANGE(address, name##_loop, name##_end)
#define IS_KERNEL_ADDRESS(address) ((int64_t)(address) < 0)

/* 15 register ops of 3 bytes each, and a branch. A round is one fetch. */
#define SPIN_OPS 16
DECLARE_WORKLOAD(spin, void, unsigned long rounds);

/* Loads of words 0, 1 and 2, a store to word 3, 5 register ops and a branch. */
#define MIX_OPS 10
#define MIX_LOADS 3
#define MIX_STORES 1
DECLARE_WORKLOAD(mix, void, unsigned long rounds, uint64_t words[4]);
extern const char mix_store[], mix_branch[];

#ifdef __x86_64__
/* A load that follows a pointer, a register op and a branch. Gives the pointer reached. */
#define CHASE_OPS 3
DECLARE_WORKLOAD(chase, void *, unsigned long rounds, void *start);
/* The same code at another address. */
DECLARE_WORKLOAD(chase_twin, void *, unsigned long rounds, void *start);

/* A locked add to the word, a register op and a branch. */
#define LOCKED_OPS 3
DECLARE_WORKLOAD(locked_add, void, unsigned long rounds, uint64_t *word);

/* A non-temporal store to the word, a register op and a branch. */
#define STREAM_OPS 3
DECLARE_WORKLOAD(stream_store, void, unsigned long rounds, uint64_t *word);

/* getppid(), and 3 other ops in user mode. */
DECLARE_WORKLOAD(call_kernel, void, unsigned long rounds);
extern const char call_kernel_syscall[];
#endif

/* Chains of these sizes always hit the model's L1, and nearly always miss its L3. */
#define SMALL_CHAIN (4 << 10)
#define BIG_CHAIN (16 << 20)
/* Maps `size` bytes, a power of two, and links all their lines in one scattered cycle. */
void *make_chain(size_t size);

/* The guest time that an op takes. Fails the case unless the machine runs with --icount. */
unsigned int ns_per_op(void);

/* Spins on the calling CPU until the device has queued that many records. */
void spin_until_queued(int fd, int records);
/* Moves to the CPU of an enabled device, and spins until new records show that loop. */
void expect_spin_samples(int fd);
/* Starts a process that spins on a CPU until it is killed or the case ends. */
pid_t start_spinner(int cpu);

#endif
