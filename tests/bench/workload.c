// SPDX-License-Identifier: GPL-2.0
/* The program that is sampled. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

/* Larger than the model's L2, so that every miss has a data source to report. */
#define MEMORY_BYTES (2 << 20)

void *workload_memory(void)
{
	void *memory = aligned_alloc(MEMORY_BYTES, MEMORY_BYTES);

	if (!memory)
		err(1, "the workload's memory");
	return memset(memory, 1, MEMORY_BYTES);
}

/* Of the ten ops in a round, one misses, three hit, one is a branch and five are plain. */
__attribute__((noinline, noclone)) void workload(void *memory, uint64_t rounds)
{
	uint64_t offset = 0, near[2] = {};

	asm volatile(".globl workload_start, workload_end\n"
		     ".p2align 6\n"
		     "workload_start:\n"
		     "	mov (%[memory], %[offset]), %%rax\n"
		     "	add $64, %[offset]\n"
		     "	mov (%[near]), %%rdx\n"
		     "	and %[mask], %[offset]\n"
		     "	mov %%rax, 8(%[near])\n"
		     "	add %%rdx, %%rax\n"
		     "	mov 8(%[near]), %%rdx\n"
		     "	xor %%rdx, %%rax\n"
		     "	dec %[rounds]\n"
		     "	jnz workload_start\n"
		     "workload_end:"
		     : [offset] "+r"(offset), [rounds] "+r"(rounds)
		     : [memory] "r"(memory), [near] "r"(near), [mask] "i"(MEMORY_BYTES - 1)
		     : "rax", "rdx", "cc", "memory");
}
