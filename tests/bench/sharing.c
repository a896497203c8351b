// SPDX-License-Identifier: GPL-2.0
/*
 * Which cache lines the handlers of different CPUs write. IBS itself tells: with
 * the fetch engine interrupting often, the op engine tags the driver's own stores.
 * It sees the path of a fetch sample, but not of its own, during which it waits.
 */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <x86intrin.h>

#include <ibs.h>

#include "bench.h"

#define MODULES_START 0xffffffffa0000000
#define PERIODS 6
#define STORES_WANTED 10
#define MAX_LINES 4096

static struct line {
	uint64_t number;
	unsigned int cpus;
} lines[MAX_LINES];
static int line_count, shared_count;

static void note_store(const struct ibs_op *op)
{
	struct line *line = lines;
	unsigned int before;

	while (line < lines + line_count && line->number != op->dc_lin_ad / 64)
		line++;
	if (line == lines + MAX_LINES)
		errx(1, "the driver wrote more than %d lines", MAX_LINES);
	line_count += line == lines + line_count;
	line->number = op->dc_lin_ad / 64;
	before = line->cpus;
	line->cpus |= 1U << op->cpu;
	if (line->cpus != before && __builtin_popcount(line->cpus) == 2) {
		warnx("the store at %#llx shares the line of %#llx", op->op_rip, op->dc_lin_ad);
		shared_count++;
	}
}

static void start(int fd, struct ibs_config *config)
{
	config->size = sizeof(*config);
	if (ioctl(fd, IBS_SET_CONFIG, config) || ioctl(fd, SET_BUFFER_SIZE, RING_BYTES) ||
	    ioctl(fd, IBS_ENABLE))
		err(1, "cannot start sampling");
}

/* Gives the number of the driver's stores that were seen on this CPU. */
static int watch(int cpu, unsigned int period, int op, int fetch, void *memory)
{
	static struct ibs_op ops[RING_BYTES / sizeof(struct ibs_op)];
	struct ibs_config stores = {
		.period = period, .random_mask = 0x3f0, .random_seed = 1 + cpu,
		.kinds = IBS_KIND_STORE, .code_start = MODULES_START, .code_end = UINT64_MAX,
	};
	struct ibs_config fetches = { .period = 16 };
	uint64_t from, to;
	ssize_t bytes;
	int seen = 0;

	pin(cpu);
	start(fetch, &fetches);
	start(op, &stores);
	from = __rdtsc();
	for (int round = 0; ioctl(op, FIONREAD) < STORES_WANTED; round++) {
		if (round == 1000)
			errx(1, "sampled only %d of the driver's stores", ioctl(op, FIONREAD));
		workload(memory, 20000);
		/* A full ring would spare the handler its stores. */
		if (read(fetch, ops, sizeof(ops)) < 0 && errno != EAGAIN)
			err(1, "read");
	}
	to = __rdtsc();
	if (ioctl(op, IBS_DISABLE) || ioctl(fetch, IBS_DISABLE) || (bytes = read(op, ops, sizeof(ops))) < 0)
		err(1, "cannot collect the samples");
	for (const struct ibs_op *store = ops; store < ops + bytes / sizeof(*ops); store++) {
		/* Enabling and disabling are not the handler's work, and do take shared locks. */
		if (store->tsc > from && store->tsc < to) {
			note_store(store);
			seen++;
		}
	}
	return seen;
}

static int fds[MAX_CPUS][2], stores_seen;
static sem_t watched;

/* A thread's kernel stack would look shared if it moved to another CPU, or were reused there. */
static void *watch_and_stay(void *argument)
{
	int cpu = (intptr_t)argument;
	void *memory = workload_memory();

	/* One period can fall into step with the fetch engine's NMIs, and find the same few stores. */
	for (int i = 0; i < PERIODS; i++)
		stores_seen += watch(cpu, 4096 + 208 * i, fds[cpu][0], fds[cpu][1], memory);
	free(memory);
	sem_post(&watched);
	pause();
	return NULL;
}

void measure_sharing(void)
{
	int cpus = sysconf(_SC_NPROCESSORS_ONLN);
	pthread_t threads[MAX_CPUS];

	if (cpus < 2 || cpus > MAX_CPUS)
		errx(1, "sharing needs 2 to %d CPUs", MAX_CPUS);
	load_module("ibs", "max_sample_rate=10000000");
	for (int cpu = 0; cpu < cpus; cpu++)
		for (int fetch = 0; fetch < 2; fetch++)
			fds[cpu][fetch] = open_engine(cpu, fetch);
	sem_init(&watched, 0, 0);
	for (intptr_t cpu = 0; cpu < cpus; cpu++) {
		errno = pthread_create(&threads[cpu], NULL, watch_and_stay, (void *)cpu);
		if (errno || sem_wait(&watched))
			err(1, "cannot watch CPU %td", cpu);
	}
	for (int cpu = 0; cpu < cpus; cpu++) {
		pthread_cancel(threads[cpu]);
		pthread_join(threads[cpu], NULL);
		close(fds[cpu][0]);
		close(fds[cpu][1]);
	}
	unload_module("ibs");
	printf("sharing stores %d lines %d shared %d\n", stores_seen, line_count, shared_count);
}
