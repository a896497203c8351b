// SPDX-License-Identifier: GPL-2.0
/* The fetch engine tags the right lines of code, as often as it should. */
#include <string.h>
#include <sys/mman.h>

#include "referee.h"

/* Each period includes the rest of perf's handler after it re-arms: some 90 fetches. */
#define PERIOD 4096
#define ROUNDS 400000
#define RANDOM_START (1ull << 57)

static struct perf_event_attr fetch_event(uint64_t period)
{
	struct perf_event_attr attr = sampling_event("ibs_fetch", RANDOM_START, period);

	attr.sample_type |= PERF_SAMPLE_RAW;
	return attr;
}

CASE(fetch_addresses)
{
	struct samples samples = RECORD(fetch_event(PERIOD), straight_loop(4 * ROUNDS));
	double inside = COUNT(samples, is_within(s->ip, straight_top, 64 * STRAIGHT_LINES));

	CHECK_RANGE(inside * PERIOD / (4 * ROUNDS * STRAIGHT_LINES), 1, 1.06);
	for (const char *line = straight_top; line < straight_top + 64 * STRAIGHT_LINES; line += 64) {
		uint64_t physical = physical_address(line);

		CHECK_NEAR(COUNT(samples, is_at(s, line) && s->raw[FETCH_PHYSICAL] == physical),
			   inside / STRAIGHT_LINES, 0.25);
	}
	CHECK_RANGE(model_read(0, MODEL_VIOLATIONS), 0, 0);
}

#define PAGES 2048

/* Code that jumps from page to page, and so overflows the instruction TLB and cache. */
static char *make_scattered_code(void)
{
	char *code = mmap(NULL, PAGES * 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(code != MAP_FAILED);
	for (int page = 0; page < PAGES - 1; page++)
		memcpy(code + page * 4096, "\xe9\xfb\x0f\x00\x00", 5);
	code[(PAGES - 1) * 4096] = '\xc3';
	return code;
}

static void run_often(char *code)
{
	for (int round = 0; round < 20; round++)
		((void (*)(void))code)();
}

CASE(fetch_misses)
{
	char *code = make_scattered_code();
	struct samples far = RECORD(fetch_event(256), run_often(code));
	struct samples near = RECORD(fetch_event(PERIOD), straight_loop(ROUNDS));

	CHECK(COUNT(far, is_within(s->ip, code, PAGES * 4096)) > 100);
	FOR_EACH(s, far) {
		if (is_within(s->ip, code, PAGES * 4096))
			CHECK(BIT(s->raw[FETCH_CTL], 51) && BIT(s->raw[FETCH_CTL], 55) && s->raw[FETCH_EXTENDED]);
	}
	CHECK(COUNT(near, is_at(s, straight_top)) > 50);
	CHECK_RANGE(COUNT(near, is_at(s, straight_top) && BIT(s->raw[FETCH_CTL], 51)), 0, 3);
}

CASE(fetch_latency_filter)
{
	struct perf_event_attr attr = fetch_event(64);
	char *code = make_scattered_code();
	struct samples samples;

	attr.config1 = 128;
	model_write(0, MODEL_FETCH_REJECTED, 0);
	samples = RECORD(attr, (straight_loop(ROUNDS / 10), run_often(code)));
	CHECK(COUNT(samples, is_within(s->ip, code, PAGES * 4096)) > 20);
	/* Linux checks the latency again, so only the model's count shows who filtered. */
	CHECK(model_read(0, MODEL_FETCH_REJECTED) > ROUNDS / 10 * STRAIGHT_LINES / 64);
}

/* Linux must drop the samples of erratum 1197, and go on. */
CASE(fetch_after_idle)
{
	struct recording recording = start_recording(fetch_event(PERIOD), 0);
	struct samples samples;

	model_write(0, MODEL_FETCH_BOGUS, 0);
	for (int nap = 0; nap < 5; nap++)
		usleep(20000);
	straight_loop(ROUNDS);
	samples = finish_recording(recording);
	CHECK(model_read(0, MODEL_FETCH_BOGUS) >= 3);
	CHECK(COUNT(samples, s->ip == 0) == 0 && COUNT(samples, is_at(s, straight_top)) > 50);
}
