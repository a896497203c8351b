// SPDX-License-Identifier: GPL-2.0
/* Usage: pair [STEPS]. Two threads on two CPUs count in one cache line, for ever without STEPS. */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

static _Alignas(64) volatile struct box {
	long own[2];
} box;

static unsigned long steps = -1;

static __attribute__((noinline)) void *counters(void *argument)
{
	const long me = (long)argument;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(me, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "sched_setaffinity");
	for (unsigned long left = steps; left; left--)
		box.own[me]++;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1)
		steps = atol(argv[1]);
	if (pthread_create(&thread, NULL, counters, (void *)1))
		errx(1, "cannot start a thread");
	counters(0);
	return pthread_join(thread, NULL);
}
