// SPDX-License-Identifier: GPL-2.0
/* What /dev/cpu/N/pebs delivers, by each way of reading and through each filter. */
#include <linux/perf_event.h>
#include <signal.h>

#include "pebs.h"
#include "refusals.h"

#define SAMPLES 200
#define EVENTS (SAMPLES * PEBS_PERIOD)
#define SI 4
#define DI 5

/* PEBS takes no counter mask on this event. */
#define CYCLES_WITH_TWO_LOADS (ALL_LOADS | 2 << 24)

static uint64_t words[4];

TEST(one_node_for_each_cpu)
{
	for (int cpu = 0; cpu < cpu_count(); cpu++) {
		int fd = OK(open(pebs_path(cpu), O_RDONLY));
		struct ibs_info info = get_info(fd);

		CHECK_EQ(get_config(fd).period, 10007);
		CHECK_EQ(get_config(fd).event_type, PEBS_EVENT_LOADS);
		CHECK_EQ(info.device, IBS_DEVICE_PEBS);
		CHECK_EQ(info.cpu, cpu);
		CHECK_EQ(info.record_size, 208);
		CHECK_ERRNO(open(pebs_path(cpu), O_RDONLY), EBUSY);
		CHECK_ERRNO(open(device_path(cpu, OP), O_RDONLY), ENOENT);
	}
}

static union perf_mem_data_src source_of(const struct pebs_record *record)
{
	CHECK(record->valid & PEBS_VALID_DATA_SOURCE);
	return (union perf_mem_data_src){ .val = record->data_source };
}

TEST(loads_lie_in_the_known_array)
{
	const uint64_t fields = PEBS_VALID_IP | PEBS_VALID_EXACT_IP | PEBS_VALID_REGISTERS |
				PEBS_VALID_DATA_ADDRESS | PEBS_VALID_LATENCY;
	char *chain = make_even_chain(DRAM_CHAIN);
	uint64_t last_tsc = 0;
	int fd, in_loop = 0, from_memory = 0, in_kernel = 0;
	struct ibs_stats stats;
	long ticks;

	pin(1);
	ticks = interrupt_count("LOC:", 1);
	fd = start_pebs(1, (struct ibs_config){ .require = IBS_REQUIRE_USER });
	chase(EVENTS, chain);
	stats = stop_pebs(fd);
	ticks = interrupt_count("LOC:", 1) - ticks;
	CHECK_NEAR(stats.events, EVENTS, 2);
	CHECK_NEAR(stats.taken * PEBS_PERIOD, stats.events, 2);

	FOR_EACH_PEBS(record, fd) {
		CHECK_GT(record.tsc, last_tsc);
		last_tsc = record.tsc;
		if (!IN_WORKLOAD(record.ip, chase))
			continue;
		in_loop++;
		CHECK_EQ(record.valid & fields, fields);
		CHECK_EQ(record.ip, chase_loop);
		CHECK(IN_RANGE(record.data_address, chain, chain + DRAM_CHAIN));
		/* The registers are those just after the load. */
		CHECK_EQ(record.registers[SI], *(uint64_t *)record.data_address);
		CHECK_EQ(record.registers[DI], EVENTS - (record.data_address - (uintptr_t)chain) / 64);
		CHECK(record.tid == gettid() && record.pid == getpid());
		CHECK_EQ(record.cpu, 1);
		in_kernel += record.kern_mode;
		CHECK(source_of(&record).mem_op & PERF_MEM_OP_LOAD);
		from_memory += source_of(&record).mem_lvl_num == PERF_MEM_LVLNUM_RAM && record.latency >= 272;
	}
	CHECK_NEAR(in_loop, SAMPLES, 2);
	CHECK_GT(from_memory, SAMPLES / 2);
	/* A tick can come between a load and its NMI. */
	CHECK_LE(in_kernel, ticks);
}

TEST(stores)
{
	struct ibs_stats stats;
	int fd, in_loop = 0;

	pin(0);
	fd = start_pebs(0, (struct ibs_config){ .event_type = PEBS_EVENT_STORES, .require = IBS_REQUIRE_USER });
	mix(EVENTS, words);
	stats = stop_pebs(fd);
	CHECK_NEAR(stats.taken * PEBS_PERIOD, stats.events, 2);
	FOR_EACH_PEBS(record, fd) {
		if (!IN_WORKLOAD(record.ip, mix))
			continue;
		in_loop++;
		CHECK_EQ(record.ip, mix_store);
		CHECK_EQ(record.data_address, &words[3]);
		CHECK(source_of(&record).mem_op & PERF_MEM_OP_STORE);
	}
	CHECK_NEAR(in_loop, SAMPLES, 2);
}

TEST(a_raw_event)
{
	int fd, by_word[MIX_LOADS] = {};
	struct ibs_stats stats;

	pin(0);
	fd = start_pebs(0, (struct ibs_config){
		.event_type = PEBS_EVENT_RAW, .event = ALL_LOADS, .require = IBS_REQUIRE_USER, CODE_OF(mix) });
	mix(EVENTS, words);
	stats = stop_pebs(fd);
	CHECK_NEAR(stats.events, MIX_LOADS * EVENTS, 2);
	CHECK_NEAR(stats.taken * PEBS_PERIOD, stats.events, 2);
	FOR_EACH_PEBS(record, fd) {
		CHECK(IN_RANGE(record.data_address, words, words + MIX_LOADS));
		by_word[(uint64_t *)record.data_address - words]++;
	}
	FOR_EACH(count, by_word)
		CHECK_NEAR(*count, SAMPLES, 5);
}

TEST(refusals_name_the_field)
{
	static const struct refused_config rows[] = {
		REFUSED(event, 0, 0xff84ffff, 0, ANY_PERIOD, .event_type = PEBS_EVENT_RAW, .event = CYCLES_WITH_TWO_LOADS),
		REFUSED(event, 0, 0xff84ffff, 0, ANY_PERIOD, .event_type = PEBS_EVENT_RAW, .event = ALL_LOADS | BIT(32)),
		REFUSED(event, 0, 0, 0, ANY_PERIOD, .event = ALL_LOADS),
		REFUSED(event_type, 0, PEBS_EVENT_RAW, 1, ANY_PERIOD, .event_type = PEBS_EVENT_RAW + 1),
		REFUSED(period, 32, INT32_MAX, 1, .period = 31),
		REFUSED(restart_period, 0, 0, 1, ANY_PERIOD, .restart_period = 4096),
		REFUSED(random_mask, 0, 0, 1, ANY_PERIOD, .random_mask = 16, .random_seed = 1),
		REFUSED(kinds, 0, 0xb, 0, ANY_PERIOD, .kinds = IBS_KIND_BRANCH),
	};
	int fd = open_pebs(0, (struct ibs_config){ .event_type = PEBS_EVENT_STORES, CODE_OF(mix) });

	FOR_EACH(row, rows)
		check_refused(fd, row);
	pin(0);
	OK(ioctl(fd, IBS_ENABLE));
	mix(20 * PEBS_PERIOD, words);
	CHECK_GT(queued_records(fd), 10);
}

static pid_t start_mixing(int cpu)
{
	return IN_CHILD({
		closefrom(3);
		pin(cpu);
		for (;;)
			mix(100000, words);
	});
}

TEST(read_poll_and_mmap_from_another_cpu)
{
	int fd = open_pebs(1, (struct ibs_config){ CODE_OF(mix) });
	struct pollfd request = { .fd = fd, .events = POLLIN };
	pid_t worker = start_mixing(1);
	uint64_t records = 0, last_tsc = 0;
	struct pebs_record record;
	struct ibs_ring *ring;

	pin(0);
	OK(ioctl(fd, SET_BUFFER_SIZE, 64 * sizeof(record)));
	OK(ioctl(fd, SET_POLL_SIZE, 16));
	ring = map_ring(fd);
	CHECK(ring->record_size == sizeof(record) && ring->slots == 64);
	set_blocking(fd);
	model_write(1, MODEL_PEBS_RECORDS, 0);
	OK(ioctl(fd, IBS_ENABLE));
	for (; records < 600; records++) {
		if (records < 300) {
			CHECK_EQ(read(fd, &record, sizeof(record)), sizeof(record));
		} else {
			if (ring->tail == __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE)) {
				OK(poll(&request, 1, -1));
				CHECK_GE(queued_records(fd), 16);
			}
			record = *(struct pebs_record *)ring_slot(ring, ring->tail);
			__atomic_store_n(&ring->tail, (ring->tail + 1) % ring->slots, __ATOMIC_RELEASE);
		}
		CHECK(record.pid == worker && IN_RANGE(record.data_address, words, words + MIX_LOADS));
		CHECK_GT(record.tsc, last_tsc);
		last_tsc = record.tsc;
	}
	records = stop_pebs(fd).stored - records;
	CHECK_EQ(queued_records(fd), records);
	CHECK(poll_now(fd) & POLLHUP);
}

/* Half of the loads hit L1 and are the twin's; the others come from memory. */
TEST(filters)
{
	char *near = make_even_chain(L1_CHAIN), *far = make_even_chain(DRAM_CHAIN), *line = far;
	const struct { struct ibs_config config; bool near, far; int reason; } cases[] = {
		{ { .min_latency = 100 }, false, true, -1 },
		{ { .min_latency = 100, .flags = IBS_SOFTWARE_FILTERS }, false, true, IBS_FILTERED_LATENCY },
		{ { .require = IBS_REQUIRE_MISS }, false, true, IBS_FILTERED_MISS },
		{ { .require = IBS_REQUIRE_L3_MISS }, false, true, IBS_FILTERED_MISS },
		{ { .sources = IBS_SOURCE_LOCAL_DRAM }, false, true, IBS_FILTERED_SOURCE },
		{ { .sources = IBS_SOURCE_L1 }, true, false, IBS_FILTERED_SOURCE },
		{ { DATA_OF(near, L1_CHAIN) }, true, false, IBS_FILTERED_DATA },
		{ { CODE_OF(chase) }, false, true, IBS_FILTERED_CODE },
		{ { .kinds = IBS_KIND_LOAD }, true, true, -1 },
		{ { .kinds = IBS_KIND_STORE }, false, false, IBS_FILTERED_KIND },
		{ { .require = IBS_REQUIRE_KERNEL }, false, false, -1 },
		{ { .require = IBS_REQUIRE_KERNEL, .flags = IBS_SOFTWARE_FILTERS }, false, false, IBS_FILTERED_MODE },
		{ { .target_type = IBS_TARGET_THREAD, .target = gettid() }, true, true, -1 },
		{ { .target_type = IBS_TARGET_DESCENDANTS, .target = getpid() }, false, false, IBS_FILTERED_TASK },
	};

	pin(0);
	FOR_EACH(test, cases) {
		int fd = start_pebs(0, test->config), from_near = 0, from_far = 0;
		struct ibs_stats stats;

		context("case %td", test - cases);
		chase_twin(30 * PEBS_PERIOD, near);
		line = chase(30 * PEBS_PERIOD, line);
		stats = stop_pebs(fd);
		FOR_EACH_PEBS(record, fd) {
			from_near += IN_WORKLOAD(record.ip, chase_twin);
			from_far += IN_WORKLOAD(record.ip, chase);
			CHECK_GE(record.latency, test->config.min_latency);
		}
		CHECK(test->near ? from_near >= 15 : from_near <= 1);
		CHECK(test->far ? from_far >= 15 : from_far <= 1);
		if (test->reason >= 0)
			CHECK_GE(stats.filtered[test->reason], 15);
		close(fd);
	}
}

TEST(pause_and_stop_when_full)
{
	int fd = open_pebs(0, (struct ibs_config){ CODE_OF(mix), .flags = IBS_STOP_WHEN_FULL });

	pin(0);
	OK(ioctl(fd, SET_BUFFER_SIZE, 9 * sizeof(struct pebs_record)));
	OK(ioctl(fd, IBS_ENABLE));
	OK(ioctl(fd, IBS_PAUSE));
	mix(20 * PEBS_PERIOD, words);
	CHECK_EQ(queued_records(fd), 0);
	OK(ioctl(fd, IBS_RESUME));
	for (int round = 0; round < 2; round++) {
		mix(20 * PEBS_PERIOD, words);
		CHECK_EQ(queued_records(fd), 8);
		CHECK_EQ(next_message(fd), IBS_MESSAGE_OVERFLOW);
		discard_records(fd);
		mix(20 * PEBS_PERIOD, words);
		CHECK_EQ(queued_records(fd), 0);
		OK(ioctl(fd, IBS_RESTART));
	}
	OK(ioctl(fd, IBS_DISABLE));
	CHECK_EQ(balanced_stats(fd).lost, 0);
	/* The counter runs on while the ring is full. */
	CHECK_GE(get_stats(fd).discarded[IBS_DISCARDED_STOPPED], 2 * 20);
}

static volatile int signals, signalling_fd;

static void read_own_sample(int number)
{
	struct pebs_record record;

	(void)number;
	CHECK_EQ(read(signalling_fd, &record, sizeof(record)), sizeof(record));
	CHECK_EQ(record.tid, gettid());
	signals++;
}

TEST(a_signal_for_each_sample)
{
	long ticks = interrupt_count("LOC:", 0);
	struct ibs_stats stats;

	pin(0);
	signal(SIGUSR1, read_own_sample);
	signalling_fd = start_pebs(0, (struct ibs_config){ CODE_OF(mix), .signal = SIGUSR1 });
	OK(ioctl(signalling_fd, IBS_REGISTER_THREAD));
	while (signals < 100)
		mix(10000, words);
	stats = stop_pebs(signalling_fd);
	CHECK_EQ(stats.signals, signals);
	/* A sample whose NMI finds the thread in the kernel, as at a tick, gives no signal. */
	CHECK_EQ(stats.stored, signals + queued_records(signalling_fd));
	CHECK_LE(stats.stored - signals, interrupt_count("LOC:", 0) - ticks);
}
