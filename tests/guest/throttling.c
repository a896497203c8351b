// SPDX-License-Identifier: GPL-2.0
/* The driver stops an engine between bursts of samples that come too fast or cost too much. Needs --icount. */
#include "trace.h"

#define BURST 64
#define SECOND 1000000000ULL

static void reload_with_rate(unsigned int samples_a_second)
{
	char parameter[32];

	snprintf(parameter, sizeof(parameter), "max_sample_rate=%u", samples_a_second);
	reload_module(parameter);
}

/*
 * The share of the time for which the driver throttles an op period, over five bursts. It comes from
 * the records' times, because the program hardly runs in a burst and can be late after one.
 */
static double throttled_share(unsigned int period)
{
	struct session session = start_session(0, OP, (struct ibs_config){ .period = period });
	uint64_t times[6 * BURST], throttled = 0;
	struct ibs_stats stats;
	struct ibs_op op;

	while (get_stats(session.fd).stored < ARRAY_SIZE(times))
		spin(200);
	stats = stop_session(&session);
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		CHECK(next_op(session.fd, &op));
		times[i] = op.tsc;
		if (stats.throttles && i && i % BURST == 0)
			throttled += times[i] - times[i - 1];
	}
	OK(close(session.fd));
	CHECK_EQ(stats.throttles, stats.throttled_ns ? stats.stored / BURST : 0);
	return (double)throttled / (times[5 * BURST] - times[0]);
}

TEST(a_short_period_is_throttled_for_three_quarters_of_the_time)
{
	pin(0);
	reload_with_rate(10000000);
	CHECK_NEAR(throttled_share(1024), 0.75, 5);
	CHECK_NEAR(throttled_share(QUICK_PERIOD - 16), 0.75, 5);
	CHECK(throttled_share(QUICK_PERIOD) == 0);
	reload_module("");
}

TEST(the_rate_is_held_at_the_parameter)
{
	const int samples = 6 * BURST + 1;
	uint64_t start, took;
	int fd;

	reload_with_rate(1000);
	pin(1);
	fd = open_session(1, OP, (struct ibs_config){}).fd;
	CHECK_EQ(get_info(fd).max_sample_rate, 1000);
	start = now_ns();
	OK(ioctl(fd, IBS_ENABLE));
	spin_until_queued(fd, samples);
	took = now_ns() - start;
	CHECK_NEAR((double)samples * SECOND / took, 1000, 2);
	OK(close(fd));
	reload_module("");
}

/* With the rate's limit out of the way, one engine must not run whenever the other is throttled. */
TEST(both_engines_at_their_shortest_leave_half_of_the_time_to_the_program)
{
	const int rounds = 400000;
	uint64_t alone = (uint64_t)rounds * SPIN_OPS * ns_per_op(), took;
	struct session op, fetch;

	pin(0);
	reload_with_rate(10000000);
	fetch = start_session(0, FETCH, (struct ibs_config){ .period = 16 });
	op = start_session(0, OP, (struct ibs_config){ .period = 144, .random_mask = 0x1f0, .random_seed = 1 });
	took = now_ns();
	spin(rounds);
	took = now_ns() - took;
	note("the program had %.0f%% of the time", 100.0 * alone / took);
	/*
	 * When perf's handler takes the last sample of a burst, it re-arms the engine. The driver must
	 * then stop an engine that is counting, which can leave a sample in flight as any stop can.
	 */
	op.starts_and_stops += get_stats(op.fd).throttles;
	fetch.starts_and_stops += get_stats(fetch.fd).throttles;
	CHECK_GE(stop_session(&op).throttles, 5);
	CHECK_GE(stop_session(&fetch).throttles, 5);
	/* The timers that end the throttles, and the tick, run in the program's half. */
	CHECK_GE(100 * alone / took, 45);
	OK(close(op.fd));
	OK(close(fetch.fd));
	reload_module("");
}

TEST(a_burst_that_spans_a_disable_is_not_taken_for_a_fast_one)
{
	const unsigned int period = 16384;
	int fd;

	pin(0);
	/* The period alone gives two thirds of this rate. */
	reload_with_rate(SECOND / ns_per_op() / period * 3 / 2);
	fd = start_sampling(0, OP, period);
	for (int round = 0; round < 40; round++) {
		spin_until_queued(fd, 5 * (round + 1));
		OK(ioctl(fd, IBS_DISABLE));
		OK(ioctl(fd, IBS_ENABLE));
	}
	CHECK_EQ(get_stats(fd).throttles, 0);
	OK(close(fd));
	reload_module("");
}

/* The percentage of the time that this thread has for so many rounds of spin(). */
static double percent_left(unsigned long rounds, unsigned int op_ns)
{
	uint64_t start = now_ns();
	double percent;

	spin(rounds);
	percent = 100.0 * rounds * SPIN_OPS * op_ns / (now_ns() - start);
	note("the program had %.0f%% of the time", percent);
	return percent;
}

/* The period is not a short one and the rate is low, but the way out of the NMI outlasts it. */
TEST(an_engine_that_samples_only_its_own_nmi_leaves_time_to_the_program)
{
	/* The first ends the period after perf's handler has looked for a sample, the second before. */
	static const int cycles_per_op[] = { 8, 32 };
	const struct ibs_config cycles = { .period = 4864, .flags = IBS_COUNT_CYCLES };
	const unsigned int op_ns = ns_per_op();

	pin(0);
	FOR_EACH(slowness, cycles_per_op) {
		int fd;

		context("%d cycles an op", *slowness);
		model_write(0, MODEL_CYCLES_PER_OP, *slowness);
		fd = start_session(0, OP, cycles).fd;
		CHECK_GE(percent_left(100000, op_ns), 50);
		CHECK_GT(get_stats(fd).throttled_ns, 0);
		OK(close(fd));

		fd = record_engine(OP, cycles, MYSELF);
		CHECK_GE(percent_left(100000, op_ns), 50);
		CHECK_GT(recording_stats(fd).samples.throttled_ns, 0);
		OK(close(fd));
	}
}

/*
 * The kernel's registers are alike in each call, and some periods stay in step with the loop, so that
 * every NMI finds the same ones. Which periods do depends on the length of a call and of the handler.
 */
TEST(a_loop_of_system_calls_is_not_throttled)
{
	pin(0);
	for (unsigned int period = QUICK_PERIOD; period < QUICK_PERIOD + 512; period += 16) {
		int fd = start_sampling(0, OP, period);

		context("period %u", period);
		while (get_stats(fd).taken < 12 * BURST)
			call_kernel(10000);
		CHECK_EQ(get_stats(fd).throttles, 0);
		OK(close(fd));
	}
}

TEST(a_loop_that_keeps_its_registers_is_not_throttled)
{
	int fd = start_sampling(1, OP, QUICK_PERIOD);

	pin(0);
	IN_CHILD(closefrom(3); pin(1); for (;;));
	WAIT_UNTIL(get_stats(fd).taken > 5 * BURST);
	CHECK_EQ(get_stats(fd).throttles, 0);
}

/* Records this thread with copies of a deep stack, and gives the percentage of the time that it had. */
static double percent_left_with_copies(const char *parameters, unsigned long rounds, bool is_throttled)
{
	const unsigned int op_ns = ns_per_op();
	const struct ibs_recording myself = { OF_THREADS(gettid()), ON_CPU(0), .ring_size = 32 << 20 };
	char depth[16384];
	double percent;
	int fd;

	explicit_bzero(depth, sizeof(depth));
	reload_module(parameters);
	fd = record_stacks(OP, (struct ibs_config){ .period = QUICK_PERIOD }, BY_COPY(sizeof(depth)), myself);
	percent = percent_left(rounds, op_ns);
	CHECK_EQ(recording_stats(fd).samples.lost, 0);
	CHECK_EQ(recording_stats(fd).samples.throttles != 0, is_throttled);
	OK(close(fd));
	return percent;
}

TEST(a_slow_handler_is_held_to_its_share_of_the_time)
{
	pin(0);
	CHECK_LT(percent_left_with_copies("max_cpu_percent=100", 150000, false), 60);
	/*
	 * The share holds on average, so this runs through many bursts. The way into the NMI and out of
	 * it costs a few percent more.
	 */
	CHECK_GE(percent_left_with_copies("max_cpu_percent=10", 1500000, true), 70);
	percent_left_with_copies("", 150000, true);
}
