// SPDX-License-Identifier: GPL-2.0
/* Core counters of both vendors, and Intel's PEBS. */
#include <asm/perf_regs.h>

#include "referee.h"

#define ROUNDS 100000
#define PERIOD 401

#define INTEL_SLOW_LOADS 0x01cd
#define INTEL_ALL_STORES 0x82d0

static uint64_t loaded;
static uint32_t stored;

static uint64_t count_mix(uint64_t event)
{
	struct perf_event_attr attr = { .config = event, .exclude_kernel = 1 };
	int fd = open_event(&attr, THIS_THREAD);
	uint64_t count;

	mix_loop(ROUNDS, &loaded, &stored);
	count = read_count(fd);
	close(fd);
	return count;
}

CASE(counters_count)
{
	model_write(0, MODEL_CYCLES_PER_OP, 2);
	CHECK_NEAR(count_mix(PERF_COUNT_HW_CPU_CYCLES), 2 * ROUNDS * MIX_OPS, 0.001);
	CHECK_NEAR(count_mix(PERF_COUNT_HW_INSTRUCTIONS), ROUNDS * MIX_OPS, 0.001);
	CHECK_NEAR(count_mix(PERF_COUNT_HW_BRANCH_INSTRUCTIONS), ROUNDS, 0.001);
	model_write(0, MODEL_CYCLES_PER_OP, 1);
}

CASE(counters_interrupt)
{
	struct perf_event_attr attr = sampling_event("cpu", 0xc0, 10000);
	struct samples samples;

	attr.exclude_kernel = 1;
	samples = RECORD(attr, mix_loop(10 * ROUNDS, &loaded, &stored));
	CHECK_NEAR(COUNT(samples, is_within(s->ip, mix_load, mix_end - mix_load)),
		   10 * ROUNDS * MIX_OPS / 10000, 0.01);
}

static struct perf_event_attr precise_event(uint64_t config)
{
	struct perf_event_attr attr = sampling_event("cpu", config, PERIOD);

	attr.precise_ip = 2;
	attr.exclude_kernel = 1;
	return attr;
}

CASE(pebs_loads)
{
	struct perf_event_attr attr = precise_event(INTEL_SLOW_LOADS);
	void *big = make_chain(BIG_BYTES), *small = make_chain(SMALL_BYTES);
	struct samples samples;

	CHECK(lines_logged("PEBS fmt3+") == 1);
	attr.config1 = 200;
	/* With this, each record has an interrupt of its own. */
	attr.wakeup_events = 1;
	attr.sample_type |= PERF_SAMPLE_REGS_INTR;
	attr.sample_regs_intr = 1 << PERF_REG_X86_SI | 1 << PERF_REG_X86_DI;
	samples = RECORD(attr, (chase_loop(ROUNDS, small), chase_loop(ROUNDS, big)));

	CHECK_NEAR(COUNT(samples, is_within(s->address, big, BIG_BYTES)), ROUNDS / PERIOD, 0.05);
	CHECK_RANGE(COUNT(samples, is_within(s->address, small, SMALL_BYTES)), 0, 1);
	FOR_EACH(s, samples) {
		if (!is_within(s->address, big, BIG_BYTES))
			continue;
		CHECK(s->exact && is_at(s, chase_load) && s->weight > 200);
		CHECK(s->source.mem_lvl_num == PERF_MEM_LVLNUM_RAM);
		/* The registers are those just after the load. */
		CHECK(s->registers[0] == *(uint64_t *)s->address && s->registers[1] <= ROUNDS);
	}
}

CASE(pebs_stores)
{
	struct perf_event_attr attr = precise_event(INTEL_ALL_STORES);
	uint64_t before = model_read(0, MODEL_PEBS_RECORDS);
	struct samples samples;

	/* Without the physical address, Linux lets records collect in the buffer. */
	attr.sample_type &= ~PERF_SAMPLE_PHYS_ADDR;
	samples = RECORD(attr, mix_loop(2 * ROUNDS, &loaded, &stored));
	CHECK_NEAR(COUNT(samples, is_at(s, mix_store) && s->address == (uintptr_t)&stored),
		   2 * ROUNDS / PERIOD, 0.01);
	CHECK(model_read(0, MODEL_PEBS_RECORDS) - before == samples.count);
}
