// SPDX-License-Identifier: GPL-2.0
/* CPU 1 comes and goes. The model flags an engine that is still on when it returns. */
#include "guest.h"

static struct ibs_op records[1024];

static void read_to_the_end(int fd, enum engine engine)
{
	size_t length = 0, got;

	while ((got = OK(read(fd, records, sizeof(records)))))
		length += got;
	CHECK_EQ(length % record_size(engine), 0);
	CHECK_EQ(poll_now(fd), POLLHUP);
}

TEST_WITH_LIMIT(blocked_reader_sees_the_end, 3600)
{
	int fds[] = { start_sampling(1, OP, 16384), start_sampling(1, FETCH, 4096) };
	pid_t readers[2];

	for (int round = setting("HOTPLUG_ROUNDS", 6); round > 0; round--) {
		model_write(0, MODEL_NMI_DELAY_NS, round % 2 * 100000);
		FOR_EACH_ENGINE(engine) {
			set_blocking(fds[engine]);
			OK(ioctl(fds[engine], IBS_ENABLE));
			expect_spin_samples(fds[engine]);
		}
		pin(0);
		FOR_EACH_ENGINE(engine) {
			readers[engine] = IN_CHILD(read_to_the_end(fds[engine], engine));
			wait_until_asleep(readers[engine]);
		}
		set_cpu_online(1, false);
		FOR_EACH(reader, readers)
			join_child(*reader);
		set_cpu_online(1, true);
		FOR_EACH_ENGINE(engine) {
			CHECK(!engine_runs(1, engine));
			balanced_stats(fds[engine]);
		}
	}
}

TEST(offline_device_keeps_its_records_and_refuses_to_start)
{
	int fd = start_sampling(1, OP, 4096), queued;

	pin(1);
	spin_until_queued(fd, 5);
	pin(0);
	set_cpu_online(1, false);
	CHECK_ERRNO(access(device_path(1, OP), F_OK), ENOENT);
	queued = queued_records(fd);
	CHECK_GE(queued, 5);
	CHECK_ERRNO(ioctl(fd, IBS_ENABLE), ENXIO);
	CHECK_EQ(poll_now(fd), POLLIN | POLLHUP);
	CHECK_EQ(queued_records(fd), queued);
	OK(ioctl(fd, SET_MAX_CNT, 0x200));
	OK(ioctl(fd, IBS_DISABLE));

	set_cpu_online(1, true);
	CHECK_ERRNO(open(device_path(1, OP), O_RDONLY), EBUSY);
	OK(ioctl(fd, IBS_ENABLE));
	expect_spin_samples(fd);
}

TEST(close_while_offline)
{
	int fd = start_sampling(1, OP, 4096);

	set_cpu_online(1, false);
	OK(close(fd));
	set_cpu_online(1, true);
	expect_spin_samples(start_sampling(1, OP, 4096));
}

TEST(paused_or_throttled_engine_stays_off)
{
	int paused = start_sampling(1, OP, 4096), throttled = start_sampling(1, FETCH, 512);

	pin(0);
	OK(ioctl(paused, IBS_PAUSE));
	start_spinner(1);
	WAIT_UNTIL(get_stats(throttled).throttles);
	set_cpu_online(1, false);
	CHECK_ERRNO(ioctl(paused, IBS_RESUME), EINVAL);
	set_cpu_online(1, true);
	sleep_ms(50);
	FOR_EACH_ENGINE(engine)
		CHECK(!engine_runs(1, engine));
	CHECK(!engine_runs(0, FETCH));
}

TEST_WITH_LIMIT(enable_loop_against_hotplug_loop, 3600)
{
	volatile struct { bool done; unsigned long started, refused; } *state =
		shared_memory(sizeof(*state));
	int fds[] = { open_device(1, OP), open_device(1, FETCH) };
	pid_t toggler = IN_CHILD({
		for (unsigned int round = 0; !state->done; round++) {
			if (ioctl(fds[round % 2], IBS_ENABLE)) {
				CHECK_EQ(errno, ENXIO);
				state->refused++;
			} else {
				state->started++;
			}
			/* Often it is left running for the CPU's departure to find. */
			if (round % 3 == 0)
				OK(ioctl(fds[round % 2], IBS_DISABLE));
			if (round % 16 == 0)
				sleep_ms(1);
		}
	});

	for (int round = setting("HOTPLUG_ROUNDS", 6); round > 0; round--) {
		unsigned long started = state->started, refused = state->refused;

		WAIT_UNTIL(state->started > started);
		set_cpu_online(1, false);
		WAIT_UNTIL(state->refused > refused);
		set_cpu_online(1, true);
	}
	state->done = true;
	join_child(toggler);
}
