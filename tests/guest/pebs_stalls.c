// SPDX-License-Identifier: GPL-2.0
/* The ways in which perf can stop a PEBS device's samples without a word. */
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "pebs.h"
#include "recording.h"

#define COUNTERS 4
#define MSR_PEBS_ENABLE 0x3f1
#define MSR_FIRST_COUNTER 0x4c1
#define INSTRUCTIONS 0xc0
#define BRANCHES 0xc4

static uint64_t words[4];

/* At some period, the loads of the interrupt itself use up all but the end of the next one. */
TEST(no_short_period_stalls_kernel_sampling)
{
	pin(0);
	for (uint32_t period = 32; period < 600; period += 3) {
		int fd = start_pebs(0, (struct ibs_config){
			.event_type = PEBS_EVENT_RAW, .event = ALL_LOADS, .period = period });
		struct ibs_stats stats;

		context("period %u", period);
		do {
			mix(100, words);
			stats = get_stats(fd);
			CHECK_LT(stats.events, (stats.taken + 10) * 2000);
		} while (stats.taken < 50);
		/* Nor may the interrupt sample only itself, until perf throttles it. */
		CHECK_EQ(stats.throttles, 0);
		close(fd);
	}
}

/* The interrupt itself takes several such periods, so that the next one finds several records. */
#define PILING ((struct ibs_config){ .event_type = PEBS_EVENT_RAW, .event = INSTRUCTIONS, .period = 512 })

static void check_dropped(struct ibs_stats stats)
{
	const uint64_t by_hardware = model_read(0, MODEL_PEBS_RECORDS);

	CHECK_GE(stats.discarded[IBS_DISCARDED_COLLISION], 20);
	CHECK_LE(stats.taken, by_hardware + 1);
	CHECK_LE(by_hardware, stats.taken + 2);
}

TEST(records_that_perf_drops_are_counted)
{
	int fd;

	pin(0);
	set_perf_rate("1000");
	fd = start_pebs(0, PILING);
	while (queued_records(fd) < 100)
		mix(10000, words);
	OK(ioctl(fd, IBS_DISABLE));
	set_perf_rate("100000");
	check_dropped(balanced_stats(fd));
}

TEST(records_that_perf_drops_are_counted_for_a_cpu)
{
	int fd;

	pin(0);
	set_perf_rate("1000");
	model_write(0, MODEL_PEBS_RECORDS, 0);
	fd = record_engine(IBS_DEVICE_PEBS, PILING, (struct ibs_recording){ OF_CPUS, ON_CPU(0) });
	while (stats_on_cpu(fd, IBS_DEVICE_PEBS, 0).samples.stored < 100)
		mix(10000, words);
	OK(ioctl(fd, IBS_PAUSE));
	set_perf_rate("100000");
	check_dropped(stats_on_cpu(fd, IBS_DEVICE_PEBS, 0).samples);
}

/* A counter at 0 counts on, and never overflows. */
TEST(a_counter_that_is_not_rearmed_is_restarted)
{
	int fd, counter;

	pin(0);
	fd = start_pebs(0, (struct ibs_config){ .require = IBS_REQUIRE_USER });
	counter = __builtin_ctzll(model_read(0, MSR_PEBS_ENABLE));
	model_write(0, MSR_FIRST_COUNTER + counter, 0);
	discard_records(fd);
	while (queued_records(fd) < 20)
		mix(10000, words);
	CHECK_GE(stop_pebs(fd).throttles, 1);
}

TEST(a_recording_counts_a_stall_as_a_throttle)
{
	const struct ibs_config config = { .period = PEBS_PERIOD, .require = IBS_REQUIRE_USER };
	struct ibs_stats stats;
	uint64_t before;
	int fd;

	pin(0);
	fd = record_engine(IBS_DEVICE_PEBS, config, (struct ibs_recording){ OF_CPUS, ON_CPU(0) });
	before = stats_on_cpu(fd, IBS_DEVICE_PEBS, 0).samples.taken;
	model_write(0, MSR_FIRST_COUNTER + __builtin_ctzll(model_read(0, MSR_PEBS_ENABLE)), 0);
	do {
		mix(10000, words);
		sleep_ms(100);
		stats = stats_on_cpu(fd, IBS_DEVICE_PEBS, 0).samples;
	} while (stats.taken < before + 20);
	CHECK_GE(stats.throttles, 1);
}

TEST(a_quiet_counter_is_left_alone)
{
	int fd;

	pin(0);
	fd = start_pebs(0, (struct ibs_config){ .period = 20011, .require = IBS_REQUIRE_USER });
	for (int i = 0; i < 2; i++) {
		mix(30000, words);
		sleep_ms(1100);
	}
	CHECK_EQ(stop_pebs(fd).throttles, 0);
}

TEST(perfs_throttle_is_counted_and_sampling_goes_on)
{
	struct ibs_stats stats;
	int fd;

	pin(0);
	set_perf_rate("1000");
	fd = start_pebs(0, (struct ibs_config){ .require = IBS_REQUIRE_USER });
	/* That rate allows 10 samples in a tick. */
	while (queued_records(fd) < 35)
		mix(10000, words);
	stats = stop_pebs(fd);
	set_perf_rate("100000");
	CHECK_GE(stats.throttles, 2);
	CHECK_EQ(stats.throttled_ns, 0);
}

/* Being older than the device's event, these will come before it. */
static void open_pinned_events(int events[COUNTERS])
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes), .type = PERF_TYPE_RAW, .config = BRANCHES,
		.pinned = 1, .disabled = 1,
	};

	for (int i = 0; i < COUNTERS; i++)
		events[i] = OK(syscall(SYS_perf_event_open, &attributes, -1, 0, -1, 0));
}

static void enable_events(const int events[COUNTERS])
{
	for (int i = 0; i < COUNTERS; i++)
		OK(ioctl(events[i], PERF_EVENT_IOC_ENABLE, 0));
}

TEST(losing_the_counter_wakes_a_blocked_reader)
{
	struct pebs_record record;
	int events[COUNTERS], fd;

	open_pinned_events(events);
	fd = start_pebs(0, (struct ibs_config){ CODE_OF(mix) });
	set_blocking(fd);
	enable_events(events);
	CHECK_EQ(read(fd, &record, sizeof(record)), 0);
	CHECK_EQ(poll_now(fd), POLLHUP);
	CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
}

TEST(resuming_without_a_counter_fails)
{
	int events[COUNTERS], fd;

	open_pinned_events(events);
	fd = start_pebs(0, (struct ibs_config){ CODE_OF(mix) });
	OK(ioctl(fd, IBS_PAUSE));
	enable_events(events);
	CHECK_ERRNO(ioctl(fd, IBS_RESUME), EBUSY);
	CHECK_EQ(poll_now(fd), POLLHUP);
}

/* perf alternates single events with each other, but a group runs whole or not at all. */
TEST(enable_is_busy_if_a_group_needs_every_counter)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes), .type = PERF_TYPE_RAW, .config = BRANCHES,
	};

	pin(0);
	for (int kind = 0; kind < 4; kind++) {
		const bool is_group = kind & 1;
		const pid_t pid = kind & 2 ? 0 : -1;
		int events[COUNTERS], fd = open_pebs(0, (struct ibs_config){ CODE_OF(mix) });
		uint64_t before, after;

		context("kind %d", kind);
		for (int i = 0; i < COUNTERS; i++)
			events[i] = OK(syscall(SYS_perf_event_open, &attributes, pid, 0,
					       i && is_group ? events[0] : -1, 0));
		if (is_group)
			CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
		else
			OK(ioctl(fd, IBS_ENABLE));
		OK(read(events[0], &before, sizeof(before)));
		do {
			sleep_ms(1);
			OK(read(events[0], &after, sizeof(after)));
		} while (after == before);
		FOR_EACH(event, events)
			OK(close(*event));
		OK(ioctl(fd, IBS_ENABLE));
		OK(close(fd));
	}
}
