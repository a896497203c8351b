/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program says by itself where each of its fields is, from the compiler's offsetof and the
 * addresses of its objects. tools/analysis/examples/score_fields.rs reads what these print.
 */
#ifndef TRUTH_H
#define TRUTH_H

#include <stddef.h>
#include <stdio.h>
#include <x86intrin.h>

#define APART __attribute__((noinline))

/* `label` is the name that the report should give the member. */
#define NAMED_FIELD(name, type, member, label) \
	printf("field %s %s %zu %zu\n", name, label, offsetof(type, member), sizeof(((type *)0)->member))

static inline void objects(const char *type, const void *first, size_t size, size_t count)
{
	printf("objects %s %zx %zu %zu\n", type, (size_t)first, size, count);
}

#define OBJECTS(type, first, count) objects(type, first, sizeof(*(first)), count)

/* An array of numbers or pointers, which has no fields. */
#define SCALARS(first, count) OBJECTS("-", first, count)

/* Only what is sampled between two calls counts. */
static inline void mark_time(void)
{
	printf("time %llu\n", __rdtsc());
}

static inline unsigned long next_random(unsigned long *state)
{
	*state = *state * 6364136223846793005UL + 1442695040888963407UL;
	return *state >> 33;
}

#endif
