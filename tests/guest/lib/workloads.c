// SPDX-License-Identifier: GPL-2.0
#include <stddef.h>
#include <sys/mman.h>
#include <x86intrin.h>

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

/* An interrupt, or another CPU's turn, can only lengthen a measurement. */
static uint64_t least_ns_for(unsigned long rounds)
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < 20; i++) {
		uint64_t start = __rdtsc(), took;

		spin(rounds);
		took = __rdtsc() - start;
		least = took < least ? took : least;
	}
	return least;
}

/* The emulated TSC counts nanoseconds. */
unsigned int ns_per_op(void)
{
	const unsigned int ops = 16 * SPIN_OPS;
	uint64_t ns = least_ns_for(2 * ops / SPIN_OPS) - least_ns_for(ops / SPIN_OPS);

	if (!ns || ns % ops)
		FAIL("this case needs scripts/vm --icount");
	return ns / ops;
}

void spin_until_queued(int fd, int records)
{
	while (queued_records(fd) < records)
		spin(2000);
}

void expect_spin_samples(int fd)
{
	struct ibs_info info = get_info(fd);
	size_t address = info.device == OP ? offsetof(struct ibs_op, op_rip) :
					     offsetof(struct ibs_fetch, fetch_lin_ad);
	uint64_t record[sizeof(struct ibs_op) / 8], rounds = OK(ioctl(fd, GET_MAX_CNT));
	int in_loop = 0;

	/* One period's worth. */
	rounds *= info.device == OP ? 16 / SPIN_OPS : 16;
	pin(info.cpu);
	for (int stale = queued_records(fd); stale > 0;) {
		static __thread struct ibs_op unwanted[64];

		stale -= read_records(fd, unwanted, info.record_size, ARRAY_SIZE(unwanted));
	}
	for (int tries = 0; in_loop < 8; tries++) {
		CHECK_LT(tries, 10000);
		spin(8 * rounds);
		for (int left = queued_records(fd); left > 0; left--) {
			CHECK_EQ(read_records(fd, record, info.record_size, 1), 1);
			in_loop += IN_WORKLOAD(record[address / 8], spin);
		}
	}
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
