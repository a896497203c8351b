// SPDX-License-Identifier: GPL-2.0
/*
 * NMIs that are nobody's must still be reported. Needs --allow-unknown-nmi. Linux logs only ten
 * in five seconds, so these cases cause fewer than that between them.
 */
#include "guest.h"

#define PANIC_SWITCH "/proc/sys/kernel/unknown_nmi_panic"

/* What the driver may claim after a sample or stop, and for how long. */
#define DRIVER_CLAIMS 4
#define CLAIM_WINDOW_MS 1000

/* Raises NMIs on CPU 1 until Linux reports one. Gives the number swallowed before it. */
static int swallowed_nmis(void)
{
	int log = open_log(), swallowed;

	pin(1);
	write_file(PANIC_SWITCH, "0");
	for (swallowed = 0; swallowed < 20; swallowed++) {
		model_write(1, MODEL_INJECT_NMI, 0);
		/* Linux forgives a second NMI at the same address, unless it idled between. */
		sleep_ms(2);
		if (count_log_lines(log, "NMI received for unknown reason"))
			break;
	}
	write_file(PANIC_SWITCH, "1");
	OK(close(log));
	return swallowed;
}

static int perf_claims(int fd)
{
	return !!(get_info(fd).state & IBS_STATE_CLAIMS_PMU);
}

TEST(few_are_swallowed_after_a_stop)
{
	FOR_EACH_ENGINE(engine) {
		int fd = start_sampling(1, engine, 4096), swallowed;

		expect_spin_samples(fd);
		OK(ioctl(fd, IBS_DISABLE));
		swallowed = swallowed_nmis();
		note("%s: %d swallowed", engine_name(engine), swallowed);
		CHECK_GE(swallowed, DRIVER_CLAIMS);
		/* Perf may also have one left from an earlier stop of the other engine. */
		CHECK_LE(swallowed, DRIVER_CLAIMS + 2 * perf_claims(fd));
		OK(close(fd));
	}
}

TEST(late_val_does_not_hide_them)
{
	model_write(0, MODEL_LATE_VAL_PERCENT, 100);
	model_write(0, MODEL_LATE_VAL_OPS, 2000);
	pin(1);
	FOR_EACH_ENGINE(engine) {
		uint64_t late = model_read(1, MODEL_LATE_SAMPLES);
		int fd = start_sampling(1, engine, 65536);

		OK(ioctl(fd, IBS_DISABLE));
		spin(1000);
		CHECK_GT(model_read(1, MODEL_LATE_SAMPLES), late);
		CHECK_LE(swallowed_nmis(), DRIVER_CLAIMS + perf_claims(fd));
		/* Where Linux has a PMU, a stopped engine is not the driver's to write. */
		if (!perf_claims(fd))
			CHECK_EQ(engine_control(1, engine) & BIT(engine == OP ? 18 : 49), 0);
		OK(close(fd));
	}
}

TEST(reported_while_sampling)
{
	int fd = start_sampling(1, OP, 0x7fffff0);

	CHECK_LE(swallowed_nmis(), DRIVER_CLAIMS + perf_claims(fd));
	CHECK(engine_runs(1, OP));
	CHECK_EQ(get_stats(fd).taken, 0);
}

TEST(idle_driver_claims_none_and_touches_no_register)
{
	int fd = start_sampling(1, OP, 4096), claimed_by_perf = perf_claims(fd);
	uint64_t loaded, unloaded;

	expect_spin_samples(fd);
	OK(ioctl(fd, IBS_DISABLE));
	sleep_ms(CLAIM_WINDOW_MS + 100);
	CHECK_LE(swallowed_nmis(), claimed_by_perf);

	/* On Zen 6, perf's own handler reads registers at every NMI. */
	loaded = msr_accesses(1);
	CHECK_EQ(swallowed_nmis(), 0);
	loaded = msr_accesses(1) - loaded;
	OK(close(fd));
	unload_module();
	unloaded = msr_accesses(1);
	CHECK_EQ(swallowed_nmis(), 0);
	CHECK_EQ(loaded, msr_accesses(1) - unloaded);
	reload_module("");
}
