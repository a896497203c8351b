// SPDX-License-Identifier: GPL-2.0
/* The op engine's own filters. Linux repeats some in software, so the model's counts matter. */
#include "referee.h"

#define PERIOD 2048
#define ROUNDS 200000
#define L3_MISS_ONLY (1 << 16)
#define STREAMING_ONLY (1 << 12)

/* Samples a chase that hits and one that misses. Returns the share that Linux had to drop. */
static double chase_both(struct perf_event_attr attr, struct samples *samples)
{
	void *big = make_chain(BIG_BYTES), *medium = make_chain(128 << 10);

	model_write(0, MODEL_OP_SAMPLES, 0);
	*samples = RECORD(attr, (chase_loop(2 * ROUNDS, medium), chase_loop(ROUNDS, big)));
	CHECK(COUNT(*samples, is_within(s->address, big, BIG_BYTES)) > 40);
	CHECK(COUNT(*samples, is_within(s->address, medium, 128 << 10)) < 20);
	return 1 - samples->count / (double)model_read(0, MODEL_OP_SAMPLES);
}

CASE(filter_l3_miss)
{
	struct perf_event_attr attr = op_event(PERIOD);
	struct samples samples;

	attr.config |= L3_MISS_ONLY;
	CHECK_RANGE(chase_both(attr, &samples), 0, 0.02);
	CHECK(COUNT(samples, s->source.mem_op == PERF_MEM_OP_NA) == 0);
}

CASE(filter_load_latency)
{
	struct perf_event_attr attr = op_event(PERIOD);
	struct samples samples;

	attr.config1 = 256;
	CHECK_RANGE(chase_both(attr, &samples), 0, 0.02);
	CHECK(COUNT(samples, s->weight <= 256) == 0);
}

CASE(filter_privilege)
{
	struct perf_event_attr attr = op_event(PERIOD);
	void *lines = make_chain(4096);
	struct samples user, kernel;

	model_write(0, MODEL_OP_SAMPLES, 0);
	attr.exclude_kernel = 1;
	user = RECORD(attr, special_loop(ROUNDS, lines));
	attr.exclude_kernel = 0;
	attr.exclude_user = 1;
	kernel = RECORD(attr, special_loop(ROUNDS, lines));
	CHECK(user.count > 100 && COUNT(user, BIT(s->ip, 63)) == 0);
	CHECK(kernel.count > 100 && COUNT(kernel, !BIT(s->ip, 63)) == 0);
	CHECK_NEAR(model_read(0, MODEL_OP_SAMPLES), user.count + kernel.count, 0.02);
}

CASE(filter_streaming_stores)
{
	struct perf_event_attr attr = op_event(PERIOD);
	struct samples samples;

	attr.config1 = STREAMING_ONLY;
	samples = RECORD(attr, special_loop(ROUNDS, make_chain(4096)));
	CHECK(samples.count > 40 && COUNT(samples, !is_at(s, special_streaming)) == 0);
}
