// SPDX-License-Identifier: GPL-2.0
/* Thousands of threads that register for signals. Needs --icount, where the TSC counts instructions. */
#include <semaphore.h>
#include <x86intrin.h>

#include "session.h"

#define MAX_THREADS 2000

static struct member {
	pthread_t thread;
	pid_t tid;
	sem_t go;
	bool unregisters;
} members[MAX_THREADS];
static sem_t done;
static int device;
static uint64_t registering;
/* The ops that each thread runs before it ends. */
static unsigned long final_ops;

static void *register_and_wait(void *argument)
{
	struct member *member = argument;
	uint64_t start = __rdtsc();

	OK(ioctl(device, IBS_REGISTER_THREAD));
	registering += __rdtsc() - start;
	member->tid = gettid();
	if (member->unregisters)
		OK(ioctl(device, IBS_UNREGISTER_THREAD));
	sem_post(&done);
	sem_wait(&member->go);
	if (final_ops)
		spin(final_ops / SPIN_OPS);
	return NULL;
}

/* One at a time, so that no thread's time includes another's. */
static void start_members(int count)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 32 << 10);
	for (struct member *member = members; member < members + count; member++) {
		CHECK_EQ(pthread_create(&member->thread, &small, register_and_wait, member), 0);
		sem_wait(&done);
	}
}

static void end_members(int count)
{
	for (struct member *member = members; member < members + count; member++) {
		sem_post(&member->go);
		join_thread(member->thread);
	}
}

static uint64_t cost_of_each(int threads)
{
	device = open_device(0, OP);
	registering = 0;
	start_members(threads);
	end_members(threads);
	OK(close(device));
	return registering / threads;
}

TEST(ten_times_the_threads_cost_no_more_each)
{
	uint64_t few, many;

	pin(0);
	few = cost_of_each(MAX_THREADS / 10);
	many = cost_of_each(MAX_THREADS);
	note("TSC ticks to register a thread: %llu of %d, %llu of %d", (unsigned long long)few,
	     MAX_THREADS / 10, (unsigned long long)many, MAX_THREADS);
	/* The table doubles, so the share of copying it varies a little with their number. */
	CHECK_LT(many, few * 3 / 2);
}

TEST(a_growing_table_keeps_exactly_the_registered_threads)
{
	/* The debug kernel needs a period that is longer than its NMI. */
	const unsigned long period = setting("PERIOD", QUICK_PERIOD);
	const int count = 300;
	struct session session;
	int samples[MAX_THREADS] = {};

	pin(0);
	session = open_session(0, OP, (struct ibs_config){
		CODE_OF(spin), .period = period, .require = IBS_REQUIRE_REGISTERED });
	device = session.fd;
	for (int i = 0; i < count; i++)
		members[i].unregisters = i % 3 == 0;
	start_members(count);
	final_ops = 2 * period;
	control_session(&session, IBS_ENABLE);
	end_members(count);
	stop_session(&session);

	FOR_EACH_OP(op, device)
		for (int i = 0; i < count; i++)
			samples[i] += members[i].tid == op.tid;
	for (int i = 0; i < count; i++) {
		context("thread %d", i);
		CHECK_EQ(samples[i] == 0, members[i].unregisters);
	}
}

TEST(threads_that_have_exited_leave_nothing_behind)
{
	long long before = 0;

	pin(0);
	device = open_device(0, OP);
	for (int round = 0; round < 40; round++) {
		start_members(50);
		end_members(50);
		if (round == 9 || round == 39) {
			/* Both the threads and the old tables are freed after a grace period. */
			sleep_ms(3000);
			before = read_keyed_number("/proc/meminfo", "SUnreclaim:") - before;
		}
	}
	/* The last 1,500 threads would hold 400 KiB, for their entries and pids. */
	note("%lld KiB more", before);
	CHECK_LT(before, 128);
}
