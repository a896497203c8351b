// SPDX-License-Identifier: GPL-2.0
/* The op engine tags the right instructions, as often as it should. */
#include "referee.h"

/* Each period includes the rest of perf's handler after it re-arms: some 400 ops. */
#define PERIOD 16384
#define ROUNDS 2000000

static uint64_t loaded;
static uint32_t stored;

static struct perf_event_attr raw_op_event(uint64_t period)
{
	struct perf_event_attr attr = op_event(period);

	attr.sample_type |= PERF_SAMPLE_RAW;
	return attr;
}

static bool is_in_mix(const struct sample *sample)
{
	return is_within(sample->ip, mix_load, mix_end - mix_load);
}

CASE(op_addresses)
{
	uint64_t before = model_read(0, MODEL_OP_SAMPLES), taken, loaded_at, stored_at;
	struct samples samples;
	double inside;

	mix_loop(1, &loaded, &stored);
	samples = RECORD(op_event(PERIOD), mix_loop(ROUNDS, &loaded, &stored));
	taken = model_read(0, MODEL_OP_SAMPLES) - before;
	inside = COUNT(samples, is_in_mix(s));
	loaded_at = physical_address(&loaded);
	stored_at = physical_address(&stored);

	CHECK_RANGE(inside * PERIOD / (ROUNDS * MIX_OPS), 1, 1.06);
	CHECK_RANGE(taken, samples.count, samples.count + 1);
	CHECK_NEAR(COUNT(samples, is_at(s, mix_load)), inside / MIX_OPS, 0.35);
	CHECK_NEAR(COUNT(samples, is_at(s, mix_store)), inside / MIX_OPS, 0.35);
	FOR_EACH(s, samples) {
		if (is_at(s, mix_load)) {
			CHECK(s->source.mem_op == PERF_MEM_OP_LOAD);
			CHECK(s->address == (uintptr_t)&loaded && s->physical == loaded_at);
		} else if (is_at(s, mix_store)) {
			CHECK(s->source.mem_op == PERF_MEM_OP_STORE);
			CHECK(s->address == (uintptr_t)&stored && s->physical == stored_at);
		} else if (is_in_mix(s)) {
			CHECK(s->source.mem_op == PERF_MEM_OP_NA);
		}
	}
	CHECK_RANGE(model_read(0, MODEL_VIOLATIONS), 0, 0);
}

CASE(op_cycles)
{
	struct samples samples;

	model_write(0, MODEL_CYCLES_PER_OP, 3);
	samples = RECORD(sampling_event("ibs_op", 0, 3 * PERIOD), mix_loop(ROUNDS, &loaded, &stored));
	model_write(0, MODEL_CYCLES_PER_OP, 1);
	CHECK_RANGE(COUNT(samples, is_in_mix(s)) * PERIOD / (ROUNDS * MIX_OPS), 1, 1.06);
}

CASE(op_branches)
{
	struct samples samples = RECORD(raw_op_event(4096), coin_loop(ROUNDS / 2));
	double tosses = COUNT(samples, is_at(s, coin_toss));

	CHECK_RANGE(tosses, 200, 340);
	CHECK_NEAR(COUNT(samples, is_at(s, coin_toss) && BIT(s->raw[OP_DATA], 36)), tosses / 2, 0.3);
	CHECK_RANGE(COUNT(samples, is_at(s, coin_repeat)), 200, 340);
	CHECK_RANGE(COUNT(samples, is_at(s, coin_repeat) && BIT(s->raw[OP_DATA], 36)), 0, 2);
	FOR_EACH(s, samples) {
		bool taken = BIT(s->raw[OP_DATA], 35);

		/* The jump has two bytes, and skips one. */
		if (is_at(s, coin_toss))
			CHECK(BIT(s->raw[OP_DATA], 37) && s->raw[OP_TARGET] == s->ip + 2 + taken);
	}
}

CASE(op_flags)
{
	struct samples samples = RECORD(raw_op_event(2048), special_loop(ROUNDS / 10, make_chain(4096)));

	CHECK(COUNT(samples, is_at(s, special_locked)) && COUNT(samples, is_at(s, special_wide)));
	CHECK(COUNT(samples, is_at(s, special_prefetch)));
	FOR_EACH(s, samples) {
		uint64_t data3 = s->raw[OP_DATA3], bytes = 1 << (data3 >> 22 & 15) >> 1;

		if (is_at(s, special_locked))
			CHECK(s->source.mem_lock == PERF_MEM_LOCK_LOCKED && (data3 & 3) == 3 && bytes == 8);
		if (is_at(s, special_wide))
			CHECK((data3 & 3) == 1 && bytes == 32 && !BIT(data3, 15) && !BIT(data3, 21));
		if (is_at(s, special_prefetch))
			CHECK(BIT(data3, 21));
	}
	CHECK(COUNT(samples, BIT(s->ip, 63)) > 100);
}

/* `syscall` is a retired branch whose target is in the kernel. */
CASE(op_system_call)
{
	struct samples samples = RECORD(raw_op_event(2048), syscall_loop(ROUNDS / 40));

	CHECK_RANGE(COUNT(samples, is_at(s, syscall_instruction)), 5, 100);
	FOR_EACH(s, samples) {
		if (is_at(s, syscall_instruction))
			CHECK(BIT(s->raw[OP_DATA], 37) && BIT(s->raw[OP_TARGET], 63));
	}
}

CASE(op_invalid_rip)
{
	struct samples samples;

	model_write(0, MODEL_RIP_INVALID_PERCENT, 25);
	samples = RECORD(raw_op_event(PERIOD), mix_loop(ROUNDS, &loaded, &stored));
	model_write(0, MODEL_RIP_INVALID_PERCENT, 0);
	CHECK_NEAR(COUNT(samples, !s->exact), samples.count / 4.0, 0.25);
	FOR_EACH(s, samples)
		CHECK(s->exact == (s->raw[OP_RIP] != MODEL_POISON_ADDRESS));
}

/* The registers describe the tagged op, however late the NMI is. */
CASE(op_delayed_nmi)
{
	enum { DELAY_NS = 100000 };
	struct perf_event_attr attr = op_event(PERIOD);
	struct samples samples;

	model_write(0, MODEL_NMI_DELAY_NS, DELAY_NS);
	samples = RECORD(attr, mix_loop(ROUNDS, &loaded, &stored));
	model_write(0, MODEL_NMI_DELAY_NS, 0);
	/* The loop runs on while the engine waits, at one op a nanosecond. */
	CHECK_NEAR(COUNT(samples, is_in_mix(s)), ROUNDS * MIX_OPS / (PERIOD + DELAY_NS), 0.05);
	CHECK(COUNT(samples, is_at(s, mix_load)));
	FOR_EACH(s, samples)
		CHECK(!is_at(s, mix_load) || s->address == (uintptr_t)&loaded);
}
