// SPDX-License-Identifier: GPL-2.0
/*
 * Two threads write to one cache line on the heap. Usage: neighbours fields|blocks
 * With `fields` they have a field each of one struct, and with `blocks` an allocation each.
 */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 1600, BURST = 256, LINE = 64 };

struct queue { volatile long pushed; char is_open; volatile long popped; char slots[104]; };
struct sent { volatile long packets; };
struct received { volatile long bytes; };

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		abort();
}

/* The emulated CPUs may run in turns, and `pause` ends a turn. */
#define WORKER(name, cpu, type, member) \
	static void *name(void *argument) \
	{ \
		struct type *object = argument; \
		pin(cpu); \
		for (int round = 0; round < ROUNDS; round++) { \
			for (int i = 0; i < BURST; i++) \
				object->member++; \
			__builtin_ia32_pause(); \
		} \
		return NULL; \
	}

WORKER(producer, 0, queue, pushed)
WORKER(consumer, 1, queue, popped)
WORKER(sender, 0, sent, packets)
WORKER(receiver, 1, received, bytes)

static int run(void *(*first)(void *), void *one, void *(*second)(void *), void *other)
{
	pthread_t a, b;

	return pthread_create(&a, NULL, first, one) || pthread_create(&b, NULL, second, other) ||
	       pthread_join(a, NULL) || pthread_join(b, NULL);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "fields")) {
		struct queue *queue = aligned_alloc(LINE, sizeof(*queue));

		return run(producer, queue, consumer, queue);
	}
	for (int tries = 0; tries < 16; tries++) {
		struct sent *sent = malloc(sizeof(*sent)); /* site of sent */
		struct received *received = malloc(sizeof(*received)); /* site of received */
		void *volatile spacer = malloc(40);

		if (spacer && (uintptr_t)sent / LINE == (uintptr_t)received / LINE)
			return run(sender, sent, receiver, received);
	}
	return 1;
}
