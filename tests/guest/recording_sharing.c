// SPDX-License-Identifier: GPL-2.0
/* Recordings beside each other, beside perf and beside the per-CPU devices. */
#include <sched.h>

#include "perf_ibs.h"
#include "trace.h"

/* So long that the handler's own ops, which count towards a period, are about 1% of it. */
#define LONG_PERIOD 65536

static void record_own_program(uid_t user, pthread_barrier_t *all_started)
{
	const int periods = 300;
	pid_t child;
	struct trace *trace;
	int fd;

	if (user)
		become_user(user);
	context("user %d", user);
	fd = record_engine(OP, (struct ibs_config){ .period = LONG_PERIOD }, (struct ibs_recording){ OF_CHILDREN });
	child = IN_CHILD({
		pthread_barrier_wait(all_started);
		spin(periods * LONG_PERIOD / SPIN_OPS);
		pthread_barrier_wait(all_started);
	});
	trace = await_trace(fd);
	join_child(child);
	note("user %d: %d samples of %d", user, spin_samples(trace, child), periods);
	CHECK_NEAR(spin_samples(trace, child), periods, 5);
	CHECK_EQ(COUNT_SAMPLES(trace, sample->tid != child), 0);
	CHECK_NEAR(trace->stats.running_ns, trace->stats.enabled_ns, 1);
}

TEST(eight_recordings_of_four_users_on_two_cpus)
{
	static const uid_t users[] = { ALICE, ALICE, ALICE, BOB, BOB, BOB + 1, 0, 0 };
	pthread_barrier_t *all_started = shared_memory(sizeof(*all_started));
	pid_t recorders[ARRAY_SIZE(users)];
	pthread_barrierattr_t shared;

	CHECK_EQ(cpu_count(), 2);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(all_started, &shared, ARRAY_SIZE(users));
	let_users_in();
	FOR_EACH(user, users)
		recorders[user - users] = IN_CHILD(record_own_program(*user, all_started));
	FOR_EACH(recorder, recorders)
		join_child(*recorder);
}

static long all_nmis(void)
{
	return interrupt_count("NMI:", 0) + interrupt_count("NMI:", 1);
}

TEST(a_task_that_nobody_records_takes_no_nmi)
{
	pid_t recorded = HELD_CHILD(pin(1); hold(); spin_periods(50); hold());
	int fd = RECORD(OF_PROCESSES(recorded));
	uint64_t accesses;
	long nmis = all_nmis();

	step_child(recorded);
	CHECK_ENOUGH(all_nmis() - nmis, 50);
	wait_for_periodic_check();

	nmis = all_nmis();
	accesses = msr_accesses(0) + msr_accesses(1);
	for (int cpu = 0; cpu < 2; cpu++)
		join_child(IN_CHILD(pin(cpu); mix_periods(100)));
	CHECK_EQ(all_nmis(), nmis);
	CHECK_EQ(msr_accesses(0) + msr_accesses(1), accesses);
	CHECK_ENOUGH(spin_samples(stop_recording(fd), recorded), 50);
}

/* That is the recorder too, though the driver must see it fork. */
TEST(the_starter_of_children_takes_no_nmi)
{
	int fd = RECORD(OF_CHILDREN);
	pid_t child = HELD_CHILD(hold());
	long nmis;

	wait_for_periodic_check();
	nmis = all_nmis();
	spin_periods(100);
	CHECK_EQ(all_nmis(), nmis);
	finish_child(child);
	await_trace(fd);
}

static void in_turns(void (*work)(unsigned long), int turns, int periods)
{
	pin(1);
	hold();
	for (; turns > 0; turns--) {
		work(periods);
		sched_yield();
	}
}

TEST(a_neighbour_on_the_same_cpu_takes_no_nmi)
{
	pid_t recorded = HELD_CHILD(in_turns(spin_periods, 50, 2));
	pid_t neighbour = HELD_CHILD(in_turns(mix_periods, 50, 8));
	long nmis = all_nmis();
	int fd = RECORD(OF_PROCESSES(recorded));
	struct trace *trace;

	release_child(recorded);
	finish_child(neighbour);
	join_child(recorded);
	trace = await_trace(fd);
	CHECK_ENOUGH(spin_samples(trace, recorded), 100);
	CHECK_EQ(total_filtered(&trace->stats.samples), 0);
	/* A sample that ends as its task leaves the CPU may not reach the driver. */
	CHECK_NEAR(all_nmis() - nmis, trace->stats.samples.taken, 10);
}

static struct perf_ibs open_perf(pid_t pid, int cpu)
{
	struct perf_event_attr attributes = perf_ibs_attributes(OP, usual_period());

	return perf_ibs_open(&attributes, pid, cpu);
}

TEST(perf_of_another_program_gets_its_samples)
{
	pid_t ours = HELD_CHILD(in_turns(mix_periods, 40, 5));
	pid_t theirs = HELD_CHILD(in_turns(spin_periods, 40, 5));
	int fd = RECORD(OF_PROCESSES(ours));
	struct perf_ibs perf = open_perf(theirs, -1);
	struct trace *trace;

	release_child(ours);
	finish_child(theirs);
	join_child(ours);
	trace = await_trace(fd);
	CHECK_NEAR(perf_ibs_drain(&perf).in_spin, 200, 15);
	CHECK_NEAR(mix_samples(trace, ours), 200, 15);
	CHECK_EQ(COUNT_SAMPLES(trace, IN_WORKLOAD(sample->code, spin)), 0);
}

/* At least 20 timer ticks, and 8 turns of 50 ms. */
#define TICKS_WORK 800
#define TURNS_WORK 1600

static pid_t held_spinner(int periods)
{
	pin(0);
	return HELD_CHILD(pin(1); hold(); spin_periods(periods));
}

/* The recording must have had a fair share, and its samples must be that share of `expected`. */
static void check_share(int fd, pid_t child, int expected)
{
	struct trace *trace = await_trace(fd);
	double share = (double)trace->stats.running_ns / trace->stats.enabled_ns;

	note("%d samples of %d, and a share of %.2f", spin_samples(trace, child), expected, share);
	CHECK(share > 0.25);
	CHECK_NEAR(spin_samples(trace, child) / share, expected, 15);
}

static void check_shares(int first, int second, pid_t child, int expected)
{
	finish_child(child);
	OK(ioctl(first, IBS_DISABLE));
	OK(ioctl(second, IBS_DISABLE));
	check_share(first, child, expected);
	check_share(second, child, expected);
	OK(close(first));
	OK(close(second));
}

TEST(two_recordings_of_a_task)
{
	pid_t child = held_spinner(TICKS_WORK);

	check_shares(RECORD(OF_PROCESSES(child)), RECORD(OF_THREADS(child)), child, TICKS_WORK);
}

TEST(a_thread_that_shared_its_engine_has_a_gap_record)
{
	pid_t child = held_spinner(TICKS_WORK / 2);
	int fds[] = { RECORD(OF_THREADS(child)), RECORD(OF_THREADS(child)) };

	finish_child(child);
	FOR_EACH(fd, fds) {
		const struct trace *trace = await_trace(*fd);
		const struct ibs_gap_record *gap = gap_record(trace, child);

		CHECK(gap);
		CHECK_EQ(gap->pid, child);
		CHECK_EQ(gap->cause, IBS_GAP_SHARED);
		CHECK_EQ(gap->device, IBS_DEVICE_OP);
		CHECK_EQ(gap->enabled_ns, trace->stats.enabled_ns);
		CHECK_EQ(gap->running_ns, trace->stats.running_ns);
	}
}

TEST(two_recordings_keep_their_own_periods_and_filters)
{
	struct ibs_config slow = { .period = 2 * usual_period(), CODE_OF(spin) };
	int first = RECORD(OF_CHILDREN), second = record_engine(OP, slow, (struct ibs_recording){ OF_CHILDREN });
	pid_t child = held_spinner(TICKS_WORK);

	finish_child(child);
	check_share(first, child, TICKS_WORK);
	check_share(second, child, TICKS_WORK / 2);
	CHECK_EQ(total_filtered((struct ibs_stats[]){ recording_stats(first).samples }), 0);
}

TEST(two_recordings_of_a_cpu)
{
	pid_t child = held_spinner(TURNS_WORK);

	check_shares(RECORD(OF_CPUS, ON_CPU(1)), RECORD(OF_CPUS, ON_CPU(1)), child, TURNS_WORK);
}

TEST(recordings_of_a_cpu_and_of_a_task)
{
	pid_t child = held_spinner(TURNS_WORK);
	int of_task = RECORD(OF_PROCESSES(child));

	check_shares(of_task, RECORD(OF_CPUS, ON_CPU(1)), child, TURNS_WORK);
}

static void check_share_with_perf(int fd, struct perf_ibs perf, pid_t child, int expected)
{
	struct perf_ibs_samples theirs;

	finish_child(child);
	OK(ioctl(fd, IBS_DISABLE));
	theirs = perf_ibs_drain(&perf);
	note("perf has %lu", theirs.in_spin);
	CHECK_GT(theirs.in_spin, expected / 4);
	check_share(fd, child, expected);
}

TEST(a_recording_and_perf_of_a_task)
{
	pid_t child = held_spinner(TICKS_WORK);

	check_share_with_perf(RECORD(OF_PROCESSES(child)), open_perf(child, -1), child, TICKS_WORK);
}

TEST(a_recording_of_a_cpu_and_perf_of_a_task)
{
	pid_t child = held_spinner(TURNS_WORK);

	check_share_with_perf(RECORD(OF_CPUS, ON_CPU(1)), open_perf(child, -1), child, TURNS_WORK);
}

TEST(a_recording_of_a_task_and_perf_of_a_cpu)
{
	pid_t child = held_spinner(TURNS_WORK);

	check_share_with_perf(RECORD(OF_PROCESSES(child)), open_perf(-1, 1), child, TURNS_WORK);
}

static void check_share_with_device(int fd, int device, pid_t child)
{
	int samples = 0;

	finish_child(child);
	OK(ioctl(device, IBS_DISABLE));
	balanced_stats(device);
	FOR_EACH_OP(op, device)
		samples += IN_WORKLOAD(op.op_rip, spin);
	note("the device has %d", samples);
	CHECK_GT(samples, TURNS_WORK / 4);
	check_share(fd, child, TURNS_WORK);
}

TEST(a_device_and_a_later_recording_of_a_task)
{
	pid_t child = held_spinner(TURNS_WORK);
	int device = start_sampling(1, OP, usual_period());

	check_share_with_device(RECORD(OF_PROCESSES(child)), device, child);
}

TEST(a_device_and_an_earlier_recording_of_a_task)
{
	pid_t child = held_spinner(TURNS_WORK);
	int fd = RECORD(OF_PROCESSES(child));

	check_share_with_device(fd, start_sampling(1, OP, usual_period()), child);
}

TEST(different_engines_do_not_take_turns)
{
	pid_t child = held_spinner(400);
	struct ibs_config fetches = { .period = usual_period() / 4 };
	int op = RECORD(OF_THREADS(child));
	int fetch = record_engine(FETCH, fetches, (struct ibs_recording){ OF_THREADS(child) });

	finish_child(child);
	CHECK_NEAR(spin_samples(await_trace(op), child), 400, 15);
	CHECK_NEAR(spin_samples(await_trace(fetch), child), 400 * 4 / SPIN_OPS, 15);
}

TEST(two_recordings_of_a_task_and_perf_of_a_cpu)
{
	pid_t child = held_spinner(2 * TURNS_WORK);
	int fds[] = { RECORD(OF_THREADS(child)), RECORD(OF_THREADS(child)) };
	struct perf_ibs perf = open_perf(-1, 1);

	finish_child(child);
	/* perf has half of the time, and each recording a quarter. */
	CHECK_GT(perf_ibs_drain(&perf).in_spin, TURNS_WORK * 3 / 4);
	FOR_EACH(fd, fds)
		CHECK_GT(spin_samples(await_trace(*fd), child), TURNS_WORK / 4);
}

TEST(the_end_of_a_turn_leaves_no_gap)
{
	pid_t child = held_spinner(TURNS_WORK);
	int fd = RECORD(OF_THREADS(child));
	struct perf_ibs perf = open_perf(-1, 1);
	struct ibs_recording_stats before, after;

	release_child(child);
	WAIT_UNTIL(recording_stats(fd).running_ns);
	perf_ibs_close(&perf);
	before = recording_stats(fd);
	join_child(child);
	after = recording_stats(fd);
	/* perf would bring the event back only at its next tick, some milliseconds later. */
	CHECK_LT(after.enabled_ns - after.running_ns, before.enabled_ns - before.running_ns + 300000);
}

/* It has run without being sampled, but only while it did not want the engine. */
TEST(a_thread_that_ran_during_a_pause_takes_no_turn)
{
	pid_t child = HELD_CHILD(pin(1); for (;;) { hold(); spin_periods(1); });
	int device = start_sampling(1, OP, LONG_PERIOD);
	int fd = RECORD(OF_THREADS(child), .flags = IBS_START_PAUSED);

	pin(0);
	for (int round = 0; round < 3; round++) {
		step_child(child);
		OK(ioctl(fd, IBS_RESUME));
		wait_for_periodic_check();
		OK(ioctl(fd, IBS_PAUSE));
	}
	wait_for_periodic_check();
	CHECK_EQ(get_stats(device).throttled_ns, 0);
	kill_child(child);
}
