/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Stands in for the kernel: prints a sample, with the line that allocated its block, or 0 for none. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct block {
	char *start;
	int line;
};

static inline struct block block_at(void *start, int line)
{
	struct block block = { (char *)start, line };

	return block;
}

#define BLOCK(allocation) block_at(allocation, __LINE__)
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static inline void probe(unsigned long address, int line)
{
	struct timespec now;
	char text[96];
	int length;

	clock_gettime(CLOCK_MONOTONIC, &now);
	length = snprintf(text, sizeof(text), "%d %ld%09ld %lu %d\n", getpid(), now.tv_sec, now.tv_nsec, address, line);
	CHECK(write(1, text, length) == length);
}

static inline void inside(struct block block, size_t offset)
{
	probe((unsigned long)block.start + offset, block.line);
}

static inline void outside(struct block block, size_t offset)
{
	probe((unsigned long)block.start + offset, 0);
}
