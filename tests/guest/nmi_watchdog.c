// SPDX-License-Identifier: GPL-2.0
/*
 * Sampling beside Linux's NMI watchdog, which holds a core counter and raises NMIs of its own.
 * Needs --icount and nmi_watchdog=1 watchdog_thresh=1, on a CPU of either vendor.
 */
#include "pebs.h"

/* One second of the emulated CPU's cycles. */
#define WATCHDOG_PERIOD 1000000000
/* How much faster than that the cases make the watchdog's NMIs come. At 25 it reports a lockup. */
#define SPEED_UP 16
#define OVERFLOWS 4

#define AMD_PERF_CTL(n) (0xc0010200 + 2 * (n))
#define AMD_PERF_CTR(n) (AMD_PERF_CTL(n) + 1)
#define INTEL_FIXED_CYCLES 0x30a
#define COUNTER_SIGN BIT(47)

static uint64_t words[4];

static uint32_t watchdog_counter(void)
{
	if (is_intel())
		return INTEL_FIXED_CYCLES;
	/* Cycles, with the interrupt and enable bits. */
	for (int n = 0; n < IBS_MAX_COUNTERS; n++)
		if ((model_read(1, AMD_PERF_CTL(n)) & 0x5000ff) == 0x500076)
			return AMD_PERF_CTR(n);
	FAIL("the watchdog has no counter");
}

/*
 * Runs the mix loop on CPU 1 for some of the watchdog's periods. The counter counts up to zero, and
 * only perf's handler makes it negative again, so after a lost NMI it would stay positive.
 */
static void run_through_overflows(void)
{
	uint32_t counter = watchdog_counter();
	uint64_t previous = model_read(1, counter);
	unsigned int cycles_per_op = SPEED_UP * ns_per_op();

	pin(1);
	model_write(0, MODEL_CYCLES_PER_OP, cycles_per_op);
	for (uint64_t overflows = 0, cycles = 0; overflows < OVERFLOWS;) {
		uint64_t count;

		mix(5000, words);
		count = model_read(1, counter);
		/* The first read can come between the overflow and its NMI. */
		if (!(count & COUNTER_SIGN))
			count = model_read(1, counter);
		CHECK(count & COUNTER_SIGN);
		overflows += count < previous;
		previous = count;
		CHECK_LT(cycles, (overflows + 1) * WATCHDOG_PERIOD);
		cycles += 5000 * MIX_OPS * cycles_per_op;
	}
	model_write(0, MODEL_CYCLES_PER_OP, 1);
}

TEST(ibs_samples_and_watchdog_nmis_all_arrive)
{
	static const int delays_ns[] = { 0, 100000 };

	pin(1);
	FOR_EACH(delay, delays_ns) {
		struct session sessions[] = {
			start_session(1, OP, (struct ibs_config){}),
			start_session(1, FETCH, (struct ibs_config){}),
		};

		model_write(0, MODEL_NMI_DELAY_NS, *delay);
		run_through_overflows();
		FOR_EACH(session, sessions) {
			struct ibs_stats stats = stop_session(session);

			CHECK_GE(stats.stored, 40);
			CHECK_EQ(stats.lost, 0);
			OK(close(session->fd));
		}
	}
	context("while the driver claims late NMIs");
	run_through_overflows();
}

TEST(pebs_samples_and_watchdog_nmis_all_arrive)
{
	struct ibs_stats stats;
	int fd;

	pin(1);
	fd = start_pebs(1, (struct ibs_config){ .require = IBS_REQUIRE_USER });
	run_through_overflows();
	stats = stop_pebs(fd);
	CHECK_GE(stats.stored, 100);
	CHECK_NEAR(stats.stored * PEBS_PERIOD, stats.events, 1);
	CHECK_EQ(stats.throttles, 0);
}

/* Linux makes the watchdog's event again when the CPU returns. */
TEST(both_work_after_hotplug)
{
	int fd = OK(open(sampler_path(1), O_RDWR | O_NONBLOCK));

	set_config(fd, (struct ibs_config){ .period = 16384 });
	OK(ioctl(fd, IBS_ENABLE));
	set_cpu_online(1, false);
	set_cpu_online(1, true);
	discard_records(fd);
	OK(ioctl(fd, IBS_ENABLE));
	pin(1);
	run_through_overflows();
	CHECK_GE(queued_records(fd), 20);
}

/* The watchdog's event is pinned, so six events must take turns on AMD's other five counters. */
TEST(ibs_core_counters_share_what_is_left)
{
	struct ibs_counters counters = { .size = sizeof(counters), .count = IBS_MAX_COUNTERS };
	int fd = open_session(1, OP, (struct ibs_config){ .period = 65536 }).fd;
	uint64_t enabled_ns = 0, running_ns = 0;

	pin(1);
	/* Instructions in user mode. */
	FOR_EACH(counter, counters.counters)
		counter->event = 0xc0 | BIT(16);
	OK(ioctl(fd, IBS_SET_COUNTERS, &counters));
	OK(ioctl(fd, IBS_ENABLE));
	run_through_overflows();
	OK(ioctl(fd, IBS_DISABLE));
	OK(ioctl(fd, IBS_GET_COUNTERS, &counters));
	FOR_EACH(counter, counters.counters) {
		CHECK_GT(counter->value, 0);
		CHECK_LT(counter->running_ns, counter->enabled_ns);
		enabled_ns += counter->enabled_ns;
		running_ns += counter->running_ns;
	}
	CHECK_NEAR((double)running_ns / enabled_ns, 5 / 6.0, 2);
}
