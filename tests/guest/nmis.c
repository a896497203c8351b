// SPDX-License-Identifier: GPL-2.0
/* No NMI of ours goes unclaimed, or takes the machine over. An unknown one panics the guest. */
#include <signal.h>
#include <sys/wait.h>

#include "guest.h"

static const int delays_ns[] = { 0, 1000, 10000, 100000 };

/* So short that a stop often finds a sample whose NMI has yet to come. */
static int start_fast(int cpu, enum engine engine)
{
	return start_sampling(cpu, engine, engine == OP ? 1024 : 256);
}

static void set_delay(enum engine engine, int delay_ns)
{
	context("%s, NMI after %d ns", engine_name(engine), delay_ns);
	model_write(0, MODEL_NMI_DELAY_NS, delay_ns);
}

/* Stops at a different point of the period each time, now from this CPU and now from the other. */
static void toggle(int fd, int rounds)
{
	for (int round = 0; round < rounds; round++) {
		if (round % 50 == 0)
			pin(round / 50 % 4 != 3);
		OK(ioctl(fd, IBS_ENABLE));
		spin(1 + round * 7 % 300);
		OK(ioctl(fd, IBS_DISABLE));
	}
}

TEST(late_after_disable)
{
	const int rounds = 200;

	FOR_EACH_ENGINE(engine) {
		FOR_EACH(delay, delays_ns) {
			uint64_t before = hardware_samples(1, engine), raised;
			struct ibs_stats stats;
			int fd;

			set_delay(engine, *delay);
			fd = start_fast(1, engine);
			toggle(fd, rounds);
			stats = balanced_stats(fd);
			raised = hardware_samples(1, engine) - before;
			CHECK_GT(stats.taken, 0);
			CHECK_LE(stats.taken, raised);
			CHECK_LE(raised - stats.taken, rounds);
			OK(close(fd));
		}
	}
}

TEST(late_after_close)
{
	pin(1);
	FOR_EACH_ENGINE(engine) {
		FOR_EACH(delay, delays_ns) {
			set_delay(engine, *delay);
			for (int round = 0; round < 8; round++) {
				int fd = start_fast(1, engine);

				spin_until_queued(fd, 1);
				OK(close(fd));
				CHECK(!engine_runs(1, engine));
			}
		}
	}
}

TEST(late_after_kill)
{
	pin(0);
	FOR_EACH_ENGINE(engine) {
		FOR_EACH(delay, delays_ns) {
			uint64_t before = hardware_samples(1, engine);
			pid_t owner;

			set_delay(engine, *delay);
			owner = IN_CHILD(pin(1); start_fast(1, engine); spin(-1UL));
			WAIT_UNTIL(hardware_samples(1, engine) > before + 2);
			kill_child(owner);
			CHECK(!engine_runs(1, engine));
		}
	}
}

TEST(late_after_unload)
{
	pin(1);
	/* The last delay outlasts all that close and unload do, but for their wait. */
	for (int delay_ns = 0; delay_ns <= 10000000; delay_ns = delay_ns ? delay_ns * 100 : 1000) {
		int op, fetch;

		model_write(0, MODEL_NMI_DELAY_NS, delay_ns);
		op = start_sampling(1, OP, 4096);
		fetch = start_sampling(1, FETCH, 512);
		spin_until_queued(op, 1);
		spin(1000);
		OK(close(op));
		OK(close(fetch));
		reload_module("");
	}
}

TEST(second_enable_changes_nothing)
{
	pin(1);
	FOR_EACH_ENGINE(engine) {
		uint64_t before = hardware_samples(1, engine), writes;
		int fd = open_device(1, engine);

		OK(ioctl(fd, SET_MAX_CNT, 0xffff));
		OK(ioctl(fd, IBS_ENABLE));
		writes = model_read(1, MODEL_MSR_WRITES);
		for (int round = 0; round < 50; round++)
			CHECK_EQ(ioctl(fd, IBS_ENABLE), 0);
		CHECK_LE(model_read(1, MODEL_MSR_WRITES) - writes, 10);
		OK(close(fd));

		set_delay(engine, 10000);
		before = hardware_samples(1, engine);
		fd = start_sampling(1, engine, 4096);
		while (queued_records(fd) < 50)
			CHECK_EQ(ioctl(fd, IBS_ENABLE), 0);
		OK(ioctl(fd, IBS_DISABLE));
		CHECK_LE(hardware_samples(1, engine) - before - balanced_stats(fd).taken, 1);
		CHECK_GE(hardware_samples(1, engine) - before, get_stats(fd).taken);
		OK(close(fd));
	}
}

/* One NMI then serves both engines, and the other comes later to find nothing. */
TEST(both_engines_with_skew_and_backtraces)
{
	static const int skews_ns[] = { 0, 3000, 30000, 100000 };
	int op = start_sampling(1, OP, 4096), fetch = start_sampling(1, FETCH, 512);

	start_spinner(1);
	pin(0);
	FOR_EACH(skew, skews_ns) {
		FOR_EACH(delay, delays_ns) {
			uint64_t ops = get_stats(op).taken, fetches = get_stats(fetch).taken;

			model_write(0, MODEL_NMI_DELAY_NS, *delay);
			model_write(0, MODEL_FETCH_NMI_SKEW_NS, *skew);
			WAIT_UNTIL(get_stats(op).taken > ops + 60 &&
				   get_stats(fetch).taken > fetches + 60);
		}
		write_file("/proc/sysrq-trigger", "l");
	}
	OK(ioctl(op, IBS_DISABLE));
	OK(ioctl(fetch, IBS_DISABLE));
	balanced_stats(op);
	balanced_stats(fetch);
}

TEST(sample_that_finishes_after_the_stop_ends_there)
{
	model_write(0, MODEL_LATE_VAL_PERCENT, 100);
	pin(1);
	FOR_EACH_ENGINE(engine) {
		uint64_t late = model_read(1, MODEL_LATE_SAMPLES);
		int fd = start_sampling(1, engine, 65536);

		for (int ops = 1; ops <= 65536; ops *= 2) {
			uint64_t stored;

			context("%s, Val after %d ops", engine_name(engine), ops);
			model_write(0, MODEL_LATE_VAL_OPS, ops);
			OK(ioctl(fd, IBS_ENABLE));
			spin(100);
			OK(ioctl(fd, IBS_DISABLE));
			stored = get_stats(fd).stored;
			spin(8192);
			CHECK(!engine_runs(1, engine));
			CHECK_EQ(balanced_stats(fd).stored, stored);
		}
		CHECK_GE(model_read(1, MODEL_LATE_SAMPLES) - late, 10);
		OK(ioctl(fd, IBS_ENABLE));
		expect_spin_samples(fd);
		OK(close(fd));
		spin(8192);
	}
}

/* With periods this short, perf's handler finds many samples before ours does. */
TEST(short_periods_are_all_counted)
{
	static const int periods[] = { 144, 512, 1024, 2048 };

	pin(1);
	FOR_EACH_ENGINE(engine) {
		FOR_EACH(ops, periods) {
			uint64_t before = hardware_samples(1, engine), raised;
			int period = engine == OP ? *ops : *ops / 128 * 16;
			int fd = start_sampling(1, engine, period);
			struct ibs_stats stats;

			spin_until_queued(fd, 300);
			OK(ioctl(fd, IBS_DISABLE));
			stats = balanced_stats(fd);
			raised = hardware_samples(1, engine) - before;
			context("%s, period %d", engine_name(engine), period);
			CHECK_LE(stats.taken, raised);
			CHECK_LE(raised - stats.taken, 1);
			OK(close(fd));
		}
	}
}

TEST(shortest_periods_everywhere_are_throttled)
{
	int fds[2 * cpu_count()];

	for (int i = 0; i < 2 * cpu_count(); i++) {
		fds[i] = open_device(i / 2, i % 2);
		OK(ioctl(fds[i], SET_BUFFER_SIZE, 1024));
		OK(ioctl(fds[i], SET_MAX_CNT, i % 2 == OP ? 9 : 1));
	}
	FOR_EACH(fd, fds)
		OK(ioctl(*fd, IBS_ENABLE));
	for (int cpu = 0; cpu < cpu_count(); cpu++)
		join_child(IN_CHILD(pin(cpu); spin(10000); sleep_ms(10)));
	FOR_EACH(fd, fds) {
		struct ibs_stats stats;

		/* Perf's own throttle may have held the engine for most of that time. */
		pin((fd - fds) / 2);
		while (get_stats(*fd).taken < 2 * 64)
			spin(1000);
		OK(ioctl(*fd, IBS_DISABLE));
		stats = balanced_stats(*fd);
		context("device %td, %llu samples", fd - fds, stats.taken);
		CHECK_GT(stats.lost, 0);
		CHECK_GT(stats.throttles, 0);
		CHECK_GT(stats.throttled_ns, 0);
	}
}
