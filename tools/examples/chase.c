// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Usage: chase [ROUNDS]
 * A program to sample. Of its two busy loads, one misses the caches and one hits.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define NODES (1 << 18)		/* 16 MiB */
#define SMALL 1024		/* 8 KiB */
#define STEPS (1 << 16)		/* loads from each array in a round */

static struct node {
	_Alignas(64) struct node *next;
} big[NODES];

static volatile long small[SMALL];

static __attribute__((noinline)) struct node *chase_big(struct node *node)
{
	for (long step = 0; step < STEPS; step++)
		node = node->next;
	return node;
}

static __attribute__((noinline)) long sum_small(void)
{
	long sum = 0;

	for (long step = 0; step < STEPS; step++)
		sum += small[step % SMALL];
	return sum;
}

int main(int argc, char **argv)
{
	char *end = "";
	long rounds = argc > 1 ? strtol(argv[1], &end, 10) : 32, sum = 0;
	struct node *node = big;

	if (argc > 2 || *end || rounds < 1)
		errx(2, "usage: chase [ROUNDS]");

	/* Link all nodes into one ring, in an order that a prefetcher cannot guess. */
	for (size_t i = 0; i < NODES; i++)
		big[i].next = &big[(i * 1664525 + 1013904223) % NODES];
	for (size_t i = 0; i < SMALL; i++)
		small[i] = 1;

	while (rounds--) {
		node = chase_big(node);
		sum += sum_small();
	}
	printf("chase: %ld loads from each array, ending at node %td\n", sum, node - big);
	return 0;
}
