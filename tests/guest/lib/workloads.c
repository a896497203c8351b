// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>

#include "guest.h"

#define LINE 64

void *make_chain(size_t size)
{
	char *chain = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	size_t lines = size / LINE;

	CHECK(chain != MAP_FAILED);
	CHECK_EQ(lines & (lines - 1), 0);
	/* This congruential step visits every line before it repeats. */
	for (size_t line = 0; line < lines; line++)
		*(void **)(chain + line * LINE) = chain + (line * 1664525 + 12345) % lines * LINE;
	return chain;
}

void spin_until_queued(int fd, int records)
{
	while (queued_records(fd) < records)
		spin(2000);
}

pid_t start_spinner(int cpu)
{
	volatile bool *started = shared_memory(sizeof(*started));
	pid_t spinner = IN_CHILD({
		/* An inherited descriptor would keep a device open. */
		closefrom(3);
		pin(cpu);
		*started = true;
		for (;;)
			spin(1000000);
	});

	WAIT_UNTIL(*started);
	OK(munmap((void *)started, sizeof(*started)));
	return spinner;
}
