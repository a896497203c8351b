// SPDX-License-Identifier: GPL-2.0
/* Memory with known behaviour and known addresses. */
#include <sys/mman.h>

#include "referee.h"

#define LINE_BYTES 64
#define PAGE_BYTES 4096

void *make_chain(size_t bytes)
{
	size_t lines = bytes / LINE_BYTES, line = 0;
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(memory != MAP_FAILED);
	/* This generator visits every line once, when their number is a power of two. */
	do {
		size_t next = (line * 1664525 + 1013904223) & (lines - 1);

		*(void **)(memory + line * LINE_BYTES) = memory + next * LINE_BYTES;
		line = next;
	} while (line != 0);
	return memory;
}

uint64_t physical_address(const void *pointer)
{
	uintptr_t linear = (uintptr_t)pointer;
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	CHECK(pread(fd, &entry, sizeof(entry), linear / PAGE_BYTES * sizeof(entry)) == sizeof(entry));
	close(fd);
	CHECK(BIT(entry, 63));
	return (entry & ((1ull << 55) - 1)) * PAGE_BYTES + linear % PAGE_BYTES;
}
