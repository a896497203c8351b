// SPDX-License-Identifier: GPL-2.0
/*
 * What a sample costs. Under -icount the TSC counts the instructions of the
 * whole machine, so the cost is what sampling adds to a fixed amount of work.
 * Each batch of work fits between two timer ticks, which keeps the kernel's own
 * chores out of the count.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <time.h>
#include <x86intrin.h>

#include "../../emulator/model.h"
#include "bench.h"

#define TICK_NS 10000000
#define BATCHES 8
#define BATCH_ROUNDS (BATCH * 65536 / WORKLOAD_OPS)

/* The first two cover the batches alone, and the rest the time between them too. */
enum { TIMED_SAMPLES, INSTRUCTIONS, SAMPLES, PLAIN, BRANCH, HIT, MISS, MSRS, WAKEUPS, CROSSINGS, TOTALS };

static struct stream streams[MAX_CPUS];
static pthread_barrier_t gate;
static uint64_t crossings;

static int cpus_of(const struct row *row)
{
	return row->cpus ?: 1;
}

static uint32_t sample_counter(const struct row *row)
{
	return row->fetch ? MODEL_FETCH_SAMPLES : MODEL_OP_SAMPLES;
}

static void read_totals(const struct row *row, uint64_t totals[TOTALS])
{
	for (int cpu = 0; cpu < cpus_of(row); cpu++) {
		totals[SAMPLES] += model_read(cpu, sample_counter(row));
		totals[MSRS] += model_read(cpu, MODEL_MSR_READS) + model_read(cpu, MODEL_MSR_WRITES);
		for (int kind = PLAIN; kind <= MISS; kind++)
			totals[kind] += model_read(cpu, MODEL_OP_PLAIN + kind - PLAIN);
	}
	/* The kernel's count of irq_work interrupts, rather than the driver's word. */
	totals[WAKEUPS] = number_in("/proc/interrupts", "IWI:");
	totals[CROSSINGS] = __atomic_load_n(&crossings, __ATOMIC_RELAXED);
}

static void *wait_and_drain(void *argument)
{
	struct stream *stream = argument;
	struct pollfd fd = { .fd = stream->fd, .events = POLLIN };
	struct sched_param first = { .sched_priority = 1 };

	if (sched_setscheduler(0, SCHED_FIFO, &first))
		err(1, "sched_setscheduler");
	while (poll(&fd, 1, -1) == 1) {
		__atomic_fetch_add(&crossings, 1, __ATOMIC_RELAXED);
		stream->row->sampler->drain(stream);
	}
	err(1, "poll");
}

static pthread_t spawn(void *(*body)(void *), struct stream *stream)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, body, stream);
	if (errno)
		err(1, "pthread_create");
	return thread;
}

static void *work(void *argument)
{
	struct stream *stream = argument;
	const struct row *row = stream->row;
	pthread_t waiter = 0;
	void *memory;

	pin(stream->cpu);
	memory = workload_memory();
	row->sampler->start(stream);
	if (row->waits)
		waiter = spawn(wait_and_drain, stream);
	pthread_barrier_wait(&gate);

	for (int batch = 1; batch <= BATCHES; batch++) {
		pthread_barrier_wait(&gate);
		workload(memory, BATCH_ROUNDS / cpus_of(row));
		if (!row->waits && batch % cpus_of(row) == 0)
			row->sampler->drain(stream);
		pthread_barrier_wait(&gate);
	}

	pthread_barrier_wait(&gate);
	if (row->waits) {
		pthread_cancel(waiter);
		pthread_join(waiter, NULL);
	}
	row->sampler->drain(stream);
	row->sampler->stop(stream);
	free(memory);
	return NULL;
}

static uint64_t ticks(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (now.tv_sec * 1000000000ULL + now.tv_nsec) / TICK_NS;
}

/* Quicker than model_read(), so that a sample seldom falls between this and the TSC. */
static uint64_t samples_so_far(const struct row *row)
{
	static int msrs[MAX_CPUS];
	uint64_t total = 0, count;
	char path[32];

	for (int cpu = 0; cpu < cpus_of(row); cpu++) {
		if (!msrs[cpu]) {
			snprintf(path, sizeof(path), "/dev/cpu/%d/msr", cpu);
			msrs[cpu] = open(path, O_RDONLY);
		}
		if (pread(msrs[cpu], &count, sizeof(count), sample_counter(row)) < 0)
			err(1, "cannot read the model's counter");
		total += count;
	}
	return total;
}

static void time_batch(const struct row *row, uint64_t totals[TOTALS])
{
	uint64_t tick = ticks() + 1, start = tick * TICK_NS + TICK_NS / 20;

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ start / 1000000000, start % 1000000000 }, NULL);
	totals[TIMED_SAMPLES] -= samples_so_far(row);
	totals[INSTRUCTIONS] -= __rdtsc();
	pthread_barrier_wait(&gate);
	pthread_barrier_wait(&gate);
	totals[INSTRUCTIONS] += __rdtsc();
	totals[TIMED_SAMPLES] += samples_so_far(row);
	if (ticks() != tick)
		errx(1, "%s: a batch ran into a timer tick: is -icount on?", row->name);
}

static void run(const struct row *row, uint64_t totals[TOTALS])
{
	uint64_t before[TOTALS] = {};
	pthread_t workers[MAX_CPUS];

	if (row->sampler->module)
		load_module(row->sampler->module, "");
	pthread_barrier_init(&gate, NULL, cpus_of(row) + 1);
	for (int cpu = 0; cpu < cpus_of(row); cpu++) {
		streams[cpu] = (struct stream){ .row = row, .cpu = cpu };
		workers[cpu] = spawn(work, &streams[cpu]);
	}
	pthread_barrier_wait(&gate);
	settle();

	read_totals(row, before);
	for (int batch = 0; batch < BATCHES; batch++)
		time_batch(row, totals);
	read_totals(row, totals);

	pthread_barrier_wait(&gate);
	for (int cpu = 0; cpu < cpus_of(row); cpu++)
		pthread_join(workers[cpu], NULL);
	pthread_barrier_destroy(&gate);
	if (row->sampler->module)
		unload_module(row->sampler->module);
	for (int i = 0; i < TOTALS; i++)
		totals[i] -= before[i];
}

static uint64_t unsampled_instructions(int cpus)
{
	static uint64_t known[MAX_CPUS + 1];
	struct row row = { .name = "unsampled", .sampler = &no_sampler, .cpus = cpus };
	uint64_t totals[TOTALS] = {};

	if (!known[cpus]) {
		run(&row, totals);
		known[cpus] = totals[INSTRUCTIONS];
	}
	return known[cpus];
}

/* A sampler that drops its samples must not look cheap. */
static void check_delivery(const struct row *row, uint64_t samples)
{
	bool delivers = row->sampler != &floor_sampler && !row->drops;
	uint64_t in_workload = 0;

	for (int cpu = 0; cpu < cpus_of(row); cpu++)
		in_workload += streams[cpu].in_workload;
	if (samples < 0.95 * BATCHES * BATCH || samples > 1.05 * BATCHES * BATCH)
		errx(1, "%s: %" PRIu64 " samples, not about %d", row->name, samples, BATCHES * BATCH);
	if (delivers ? in_workload < 0.97 * samples : in_workload > 0)
		errx(1, "%s: %" PRIu64 " of %" PRIu64 " samples reached the consumer", row->name,
		     in_workload, samples);
}

void measure_cost(const struct row *row)
{
	uint64_t unsampled = unsampled_instructions(cpus_of(row)), totals[TOTALS] = {};
	double samples;

	run(row, totals);
	check_delivery(row, totals[SAMPLES]);
	samples = totals[SAMPLES];
	printf("%s samples %.0f instructions %.1f msrs %.3f plain %.4f branch %.4f hit %.4f miss %.4f"
	       " wakeups %" PRIu64 " crossings %" PRIu64 "\n", row->name, samples,
	       (int64_t)(totals[INSTRUCTIONS] - unsampled) / (double)totals[TIMED_SAMPLES],
	       totals[MSRS] / samples, totals[PLAIN] / samples, totals[BRANCH] / samples,
	       totals[HIT] / samples, totals[MISS] / samples, totals[WAKEUPS], totals[CROSSINGS]);
}
