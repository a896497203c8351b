// SPDX-License-Identifier: GPL-2.0
/* What comes with adaptive PEBS: the auxiliary event, one counter for stores, and perf's record size. */
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "pebs.h"
#include "trace.h"

/* The auxiliary event can have counters 0 to 3, and the load event 1 to 7. */
#define LOW_COUNTERS 4

static void take_a_low_counter(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .type = PERF_TYPE_RAW, .config = ALL_LOADS, .pinned = 1 };

	OK(syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0));
}

/* Takes 30 samples, which must be loads from that level, with their latency. */
static void check_level(int cpu, int level)
{
	static uint64_t words[4];
	int fd, at_level = 0;

	pin(cpu);
	fd = start_pebs(cpu, (struct ibs_config){ CODE_OF(mix), .require = IBS_REQUIRE_USER });
	mix(10 * PEBS_PERIOD, words);
	stop_pebs(fd);
	FOR_EACH_PEBS(record, fd) {
		union perf_mem_data_src source = { .val = record.data_source };

		CHECK(record.valid & PEBS_VALID_DATA_SOURCE && record.valid & PEBS_VALID_LATENCY);
		CHECK_EQ(source.mem_op, PERF_MEM_OP_LOAD);
		at_level += source.mem_lvl_num == level;
	}
	/* An interrupt can evict the line. */
	CHECK_GE(at_level, 25);
	close(fd);
}

TEST(the_source_is_unknown_once_perf_has_the_counters)
{
	for (int i = 0; i < LOW_COUNTERS - 1; i++)
		take_a_low_counter();
	check_level(0, PERF_MEM_LVLNUM_L1);
	take_a_low_counter();
	check_level(0, PERF_MEM_LVLNUM_NA);
}

TEST(sampling_works_after_hotplug)
{
	check_level(1, PERF_MEM_LVLNUM_L1);
	pin(0);
	set_cpu_online(1, false);
	set_cpu_online(1, true);
	check_level(1, PERF_MEM_LVLNUM_L1);
}

TEST(sampling_works_after_suspend_to_ram)
{
	for (int cpu = 0; cpu < 2; cpu++)
		check_level(cpu, PERF_MEM_LVLNUM_L1);
	write_file("/sys/power/pm_test", "none");
	write_file("/sys/power/mem_sleep", "deep");
	write_file("/sys/power/state", "mem");
	for (int cpu = 0; cpu < 2; cpu++)
		check_level(cpu, PERF_MEM_LVLNUM_L1);
}

/* A P-core has one counter for the store event. */
TEST(a_recordings_stores_take_turns_with_a_device)
{
	static uint64_t words[4];
	struct ibs_config config = { .period = 100003, .event_type = PEBS_EVENT_STORES, CODE_OF(mix) };
	uint64_t start;
	int fd, device;
	struct trace *trace;

	pin(0);
	device = start_pebs(0, config);
	config.period = 1009;
	config.event_type = PEBS_EVENT_LOADS_AND_STORES;
	/* Otherwise most of the stores would be those of the loads' interrupts. */
	config.require = IBS_REQUIRE_USER;
	fd = record_engine(IBS_DEVICE_PEBS, config, (struct ibs_recording){ OF_THREADS(gettid()), .ring_size = 4 << 20 });
	start = now_ns();
	/* A turn lasts 50 ms. */
	while (now_ns() - start < 400000000)
		mix(10000, words);
	trace = stop_recording(fd);
	CHECK_GE(COUNT_SAMPLES(trace, sample->data == (uintptr_t)&words[3]), 10);
	CHECK_GE(queued_records(device), 2);
}
