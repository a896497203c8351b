// SPDX-License-Identifier: GPL-2.0
/* The PEBS device's events and records. */
#include <linux/perf_event.h>

#include "check.h"

/* Samples accesses to `cell`, and returns a record of one. */
static struct pebs_record sample_cell(uint32_t event_type, uint64_t event)
{
	const uint64_t needed = PEBS_VALID_IP | PEBS_VALID_EXACT_IP | PEBS_VALID_REGISTERS |
				PEBS_VALID_DATA_ADDRESS;
	struct ibs_config config = plain_config();
	struct pebs_record records[3], *record = &records[2];
	int fd;

	config.event_type = event_type;
	config.event = event;
	config.require = IBS_REQUIRE_USER;
	config.data_start = (uintptr_t)&cell;
	config.data_end = config.data_start + sizeof(cell);
	fd = open_with(PEBS, config);
	sample(fd, IBS_ENABLE, 3);
	EQUAL(read(fd, records, sizeof(records)), 3 * 208);
	CHECK(stats_of(fd).events >= 3 * config.period);

	EQUAL(record->valid & needed, needed);
	CHECK(record->ip - (uintptr_t)work < 4096);
	CHECK(record->data_address - (uintptr_t)&cell < sizeof(cell));
	/* Bit 1 of RFLAGS is always set, and work()'s stack is near this function's. */
	CHECK(record->flags & 2 && (uintptr_t)records - record->registers[7] < 8192);
	CHECK(record->pid == getpid() && record->tid == getpid() && record->cpu == CPU);
	CHECK(!record->kern_mode && record->tsc > records[1].tsc);
	return *record;
}

CASE(pebs_defaults, INTEL)
{
	struct ibs_config config = { .size = sizeof(config) };

	OK(ioctl(open_device(PEBS), IBS_GET_CONFIG, &config));
	CHECK(config.period == 10007 && config.event_type == PEBS_EVENT_LOADS);
	OK(access("/sys/class/ibs/pebs_1", F_OK));
}

CASE(pebs_loads, INTEL)
{
	struct pebs_record record = sample_cell(PEBS_EVENT_LOADS, 0);
	union perf_mem_data_src source = { .val = record.data_source };

	CHECK(record.valid & PEBS_VALID_LATENCY && record.latency);
	CHECK(record.valid & PEBS_VALID_DATA_SOURCE && source.mem_op == PERF_MEM_OP_LOAD);
	EQUAL(source.mem_lvl_num, PERF_MEM_LVLNUM_L1);
}

CASE(pebs_stores, INTEL)
{
	struct pebs_record record = sample_cell(PEBS_EVENT_STORES, 0);
	union perf_mem_data_src source = { .val = record.data_source };

	CHECK(record.valid & PEBS_VALID_DATA_SOURCE && source.mem_op == PERF_MEM_OP_STORE);
}

CASE(pebs_raw_event, INTEL)
{
	enum { ALL_LOADS = 0x81d0 };

	sample_cell(PEBS_EVENT_RAW, ALL_LOADS);
}
