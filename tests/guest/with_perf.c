// SPDX-License-Identifier: GPL-2.0
/* The driver and perf share the engines of CPU 1, and never each other's samples. */
#include <sched.h>
#include <sys/syscall.h>

#include "perf_ibs.h"
#include "recording.h"

#define OUR_PERIOD 8192
#define PERF_PERIOD 32768
#define CPU_WIDE (-1)
#define THIS_THREAD 0

static struct perf_ibs open_event(enum engine engine, pid_t pid, bool pinned, bool disabled)
{
	struct perf_event_attr attributes = perf_ibs_attributes(engine, PERF_PERIOD);

	attributes.pinned = pinned;
	attributes.disabled = disabled;
	return perf_ibs_open(&attributes, pid, 1);
}

static void spin_perf_periods(enum engine engine, int periods)
{
	pin(1);
	spin(periods * PERF_PERIOD / (engine == OP ? SPIN_OPS : 1));
}

/* Perf must get what the hardware takes. Its own throttle can make it wait for a tick. */
static void expect_perf_works(const struct perf_ibs *event, enum engine engine)
{
	struct perf_ibs_samples samples = {};
	uint64_t before, taken = 0;

	pin(1);
	perf_ibs_drain(event);
	before = hardware_samples(1, engine);
	for (int tries = 0; samples.in_spin < 10; tries++) {
		struct perf_ibs_samples more;

		CHECK_LT(tries, 1000);
		spin_perf_periods(engine, 12);
		taken = hardware_samples(1, engine) - before;
		more = perf_ibs_drain(event);
		samples.all += more.all;
		samples.in_spin += more.in_spin;
	}
	CHECK_GE(samples.all + 2, taken);
}

/* Drains the device. Perf may choose one period each time that it restarts our claim. */
static void check_unmixed(int fd, enum engine engine, int restarts)
{
	uint64_t record[sizeof(struct ibs_op) / 8];
	int altered = 0;

	for (int left = queued_records(fd); left > 0; left--) {
		CHECK_EQ(read_records(fd, record, record_size(engine), 1), 1);
		CHECK_GT(record[0] & 0xffff, 0);
		CHECK_LT(record[0] & 0xffff, 2 * OUR_PERIOD / 16);
		altered += (record[0] & 0xffff) != OUR_PERIOD / 16;
	}
	CHECK_LE(altered, restarts);
}

TEST(idle_driver_touches_no_register)
{
	uint64_t before = msr_accesses(1);

	FOR_EACH_ENGINE(engine) {
		int fd = open_device(1, engine);

		OK(ioctl(fd, SET_MAX_CNT, 0x100));
		OK(ioctl(fd, SET_BUFFER_SIZE, 4096));
		OK(ioctl(fd, IBS_DISABLE));
		get_info(fd);
		spin_perf_periods(engine, 1);
		OK(close(fd));
	}
	CHECK_EQ(msr_accesses(1), before);
}

TEST(perf_runs_on_through_open_close_and_reload)
{
	FOR_EACH_ENGINE(engine) {
		struct perf_ibs event = open_event(engine, CPU_WIDE, false, false);
		int fd;

		expect_perf_works(&event, engine);
		fd = open_device(1, engine);
		OK(ioctl(fd, IBS_DISABLE));
		OK(close(fd));
		expect_perf_works(&event, engine);
		unload_module();
		expect_perf_works(&event, engine);
		reload_module("");
		expect_perf_works(&event, engine);
		perf_ibs_close(&event);
	}
}

/* Samples of a short period often reach us through perf's handler, and so meet its throttle. */
TEST(perf_throttle_spoils_no_record)
{
	allow_short_periods_of_old_perf();
	set_perf_rate("100");
	pin(1);
	FOR_EACH_ENGINE(engine) {
		uint64_t before = hardware_samples(1, engine), record[sizeof(struct ibs_op) / 8];
		int fd = start_sampling(1, engine, engine == OP ? 144 : 16);

		spin_until_queued(fd, 30);
		OK(ioctl(fd, IBS_DISABLE));
		while (read_records(fd, record, record_size(engine), 1))
			CHECK_GT(record[0] & 0xffff, 0);
		CHECK_NEAR(balanced_stats(fd).taken, hardware_samples(1, engine) - before, 10);
		OK(close(fd));
	}
}

TEST(enable_is_busy_while_perf_samples)
{
	set_perf_rate("10000000");
	pin(1);
	FOR_EACH_ENGINE(engine) {
		for (int kind = 0; kind < 3; kind++) {
			struct perf_ibs event =
				open_event(engine, kind == 2 ? THIS_THREAD : CPU_WIDE, kind == 1, false);
			int fd = open_device(1, engine);

			context("%s, kind %d", engine_name(engine), kind);
			OK(ioctl(fd, SET_MAX_CNT, OUR_PERIOD / 16));
			CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
			expect_perf_works(&event, engine);
			CHECK_EQ(get_stats(fd).taken, 0);
			CHECK_EQ(poll_now(fd), POLLHUP);
			perf_ibs_close(&event);
			OK(ioctl(fd, IBS_ENABLE));
			expect_spin_samples(fd);
			OK(close(fd));
		}
	}
}

TEST(enable_is_busy_while_perf_is_throttled)
{
	allow_short_periods_of_old_perf();
	set_perf_rate("1000");
	pin(1);
	FOR_EACH_ENGINE(engine) {
		for (pid_t pid = CPU_WIDE; pid <= THIS_THREAD; pid++) {
			struct perf_event_attr attributes = perf_ibs_attributes(engine, 4096);
			struct perf_ibs event = perf_ibs_open(&attributes, pid, 1);
			int fd = open_device(1, engine);

			context("%s, pid %d", engine_name(engine), pid);
			while (engine_runs(1, engine))
				spin(2000);
			CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
			perf_ibs_close(&event);
			OK(ioctl(fd, IBS_ENABLE));
			OK(close(fd));
		}
	}
	set_perf_rate("10000000");
}

TEST(enable_is_busy_while_perfs_task_is_off_the_cpu)
{
	FOR_EACH_ENGINE(engine) {
		for (int kind = 0; kind < 3; kind++) {
			struct perf_event_attr attributes = perf_ibs_attributes(engine, PERF_PERIOD);
			pid_t child = HELD_CHILD(pin(1); hold(); spin_perf_periods(engine, 12));
			int fd = open_device(1, engine), elsewhere = open_device(0, engine);
			struct perf_ibs event;

			context("%s, kind %d", engine_name(engine), kind);
			attributes.pinned = kind == 1;
			attributes.disabled = attributes.enable_on_exec = kind == 2;
			event = perf_ibs_open(&attributes, child, -1);
			CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
			OK(ioctl(elsewhere, IBS_ENABLE));
			OK(ioctl(event.fd, PERF_EVENT_IOC_ENABLE, 0));
			finish_child(child);
			CHECK_GT(perf_ibs_drain(&event).in_spin, 0);
			OK(ioctl(fd, IBS_ENABLE));
			perf_ibs_close(&event);
			OK(close(fd));
			OK(close(elsewhere));
		}
	}
}

/* A member of a group runs only while its leader is enabled. */
TEST(an_event_in_a_disabled_group_is_not_in_the_way)
{
	struct perf_event_attr attributes = perf_ibs_attributes(OP, PERF_PERIOD);
	struct perf_event_attr dummy = { .size = sizeof(dummy), .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY, .disabled = 1 };
	pid_t child = HELD_CHILD(pin(1); hold());
	int fd = open_device(1, OP), leader = OK(syscall(SYS_perf_event_open, &dummy, child, -1, -1, 0));

	OK(syscall(SYS_perf_event_open, &attributes, child, -1, leader, 0));
	OK(ioctl(fd, IBS_ENABLE));
	OK(ioctl(fd, IBS_DISABLE));
	OK(ioctl(leader, PERF_EVENT_IOC_ENABLE, 0));
	CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
	finish_child(child);
}

TEST(a_client_of_the_fork_keeps_its_engine_between_samples)
{
	pid_t child = HELD_CHILD(pin(1); hold());
	int fd = open_device(1, OP);

	OK(ioctl(fd, ASSIGN_FD, fd));
	OK(ioctl(fd, IBS_ENABLE_V1));
	open_event(OP, child, false, false);
	OK(ioctl(fd, IBS_DISABLE));
	OK(ioctl(fd, IBS_ENABLE_V1));
}

TEST(each_can_have_one_engine)
{
	FOR_EACH_ENGINE(engine) {
		struct perf_ibs event = open_event(!engine, CPU_WIDE, false, false);
		int fd = start_sampling(1, engine, OUR_PERIOD);

		expect_perf_works(&event, !engine);
		check_unmixed(fd, engine, 1);
		expect_spin_samples(fd);
		perf_ibs_close(&event);
		OK(close(fd));
	}
}

TEST(later_perf_gets_nothing_until_we_stop)
{
	FOR_EACH_ENGINE(engine) {
		for (int kind = 0; kind < 3; kind++) {
			int fd = start_sampling(1, engine, OUR_PERIOD);
			struct perf_ibs event =
				open_event(engine, kind == 2 ? THIS_THREAD : CPU_WIDE, kind == 1, false);

			context("%s, kind %d", engine_name(engine), kind);
			for (int round = 0; round < 5; round++) {
				spin_perf_periods(engine, 2);
				sleep_ms(1);
			}
			CHECK_GE(queued_records(fd), 30);
			check_unmixed(fd, engine, 12);
			CHECK_EQ(perf_ibs_drain(&event).all, 0);
			OK(ioctl(fd, IBS_DISABLE));
			/* A pinned event that found no place waits to be enabled again. */
			OK(ioctl(event.fd, PERF_EVENT_IOC_DISABLE, 0));
			OK(ioctl(event.fd, PERF_EVENT_IOC_ENABLE, 0));
			expect_perf_works(&event, engine);
			perf_ibs_close(&event);
			OK(close(fd));
		}
	}
}

TEST(a_paused_device_keeps_perf_out)
{
	FOR_EACH_ENGINE(engine) {
		int fd = start_sampling(1, engine, OUR_PERIOD), queued;
		struct perf_ibs event;

		OK(ioctl(fd, IBS_PAUSE));
		queued = queued_records(fd);
		event = open_event(engine, CPU_WIDE, false, false);
		spin_perf_periods(engine, 5);
		CHECK_EQ(perf_ibs_drain(&event).all, 0);
		CHECK_EQ(queued_records(fd), queued);
		OK(ioctl(fd, IBS_RESUME));
		expect_spin_samples(fd);
		perf_ibs_close(&event);
		OK(close(fd));
	}
}

/* Each new pinned event makes perf stop and restart ours, with its own idea of the register. */
TEST(rescheduling_leaves_our_stream_exact)
{
	const int rounds = 30;

	allow_short_periods_of_old_perf();
	FOR_EACH_ENGINE(engine) {
		uint64_t before = hardware_samples(1, engine);
		int fd = start_sampling(1, engine, OUR_PERIOD);

		for (int round = 0; round < rounds; round++) {
			struct perf_ibs event = open_event(engine, CPU_WIDE, true, false);

			spin_perf_periods(engine, 1);
			CHECK_EQ(perf_ibs_drain(&event).all, 0);
			perf_ibs_close(&event);
		}
		OK(ioctl(fd, IBS_DISABLE));
		CHECK_GE(queued_records(fd), 3 * rounds);
		check_unmixed(fd, engine, 2 * rounds);
		CHECK_LE(balanced_stats(fd).taken, hardware_samples(1, engine) - before);
		CHECK_GE(get_stats(fd).taken + rounds + 1, hardware_samples(1, engine) - before);
		OK(close(fd));
	}
}

TEST(older_pinned_event_ends_our_stream_unmixed)
{
	FOR_EACH_ENGINE(engine) {
		struct perf_ibs event = open_event(engine, CPU_WIDE, true, true);
		int fd = start_sampling(1, engine, OUR_PERIOD);

		spin_perf_periods(engine, 2);
		OK(ioctl(event.fd, PERF_EVENT_IOC_ENABLE, 0));
		expect_perf_works(&event, engine);
		WAIT_UNTIL(poll_now(fd) & POLLHUP);
		check_unmixed(fd, engine, 1);
		CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EBUSY);
		OK(ioctl(fd, IBS_DISABLE));
		expect_perf_works(&event, engine);
		perf_ibs_close(&event);
		OK(ioctl(fd, IBS_ENABLE));
		expect_spin_samples(fd);
		OK(close(fd));
	}
}
