// SPDX-License-Identifier: GPL-2.0
/* Sampling goes on after each kind of sleep, on every CPU, and a blocked reader sees no end. */
#include <sys/stat.h>

#include "guest.h"

#define MAX_DEVICES 8

/* scripts/vm wakes the machine within a second. */
static void suspend(const char *state)
{
	write_file("/sys/power/pm_test", "none");
	write_file("/sys/power/mem_sleep", state);
	write_file("/sys/power/state", "mem");
}

static void wait_for_hangup(int fd)
{
	struct pollfd request = { .fd = fd };

	CHECK_EQ(poll(&request, 1, -1), 1);
	CHECK(!(get_info(fd).state & IBS_STATE_ENABLED));
}

static void read_without_end(int fd)
{
	struct ibs_op records[64];

	set_blocking(fd);
	for (;;)
		CHECK_GT(read(fd, records, sizeof(records)), 0);
}

static void sample_through(void (*enter)(const char *), const char *kind)
{
	int fds[MAX_DEVICES], count = 2 * cpu_count();
	pid_t reader, poller;

	context("%s", kind);
	CHECK_LE(count, MAX_DEVICES);
	for (int i = 0; i < count; i++)
		fds[i] = start_sampling(i / 2, i % 2, i % 2 == OP ? 65536 : 16384);
	reader = IN_CHILD(read_without_end(fds[2]));
	poller = IN_CHILD(wait_for_hangup(fds[3]));
	wait_until_asleep(reader);
	wait_until_asleep(poller);

	enter(kind);

	wait_until_asleep(poller);
	kill_child(reader);
	for (int i = 0; i < count; i++) {
		context("%s, %s", kind, device_path(i / 2, i % 2));
		CHECK(get_info(fds[i]).state & IBS_STATE_ENABLED);
		expect_spin_samples(fds[i]);
		OK(ioctl(fds[i], IBS_DISABLE));
		balanced_stats(fds[i]);
	}
	join_child(poller);
	for (int i = 0; i < count; i++)
		OK(close(fds[i]));
}

TEST(to_ram)
{
	sample_through(suspend, "deep");
}

/* The emulator cannot end a suspend to idle, so this turns back just before the idle loop. */
TEST(to_idle)
{
	sample_through(run_pm_test, "platform");
}

/* These turn back part of the way down, as a suspend that fails does. */
TEST(pm_test_levels)
{
	static const char *const levels[] = { "freezer", "processors", "core" };

	FOR_EACH(level, levels)
		sample_through(run_pm_test, *level);
}

TEST(nodes_keep_their_modes)
{
	struct stat node;

	OK(chmod(device_path(1, OP), 0660));
	run_pm_test("core");
	OK(stat(device_path(1, OP), &node));
	OK(chmod(device_path(1, OP), 0600));
	CHECK_EQ(node.st_mode, S_IFCHR | 0660);
}

TEST(stopped_devices_stay_stopped)
{
	int paused = start_sampling(0, OP, 4096), disabled = start_sampling(1, OP, 4096);

	OK(ioctl(paused, IBS_PAUSE));
	OK(ioctl(disabled, IBS_DISABLE));
	run_pm_test("core");
	CHECK(!engine_runs(0, OP) && !engine_runs(1, OP));
	OK(ioctl(paused, IBS_RESUME));
	expect_spin_samples(paused);
	OK(ioctl(disabled, IBS_ENABLE));
	expect_spin_samples(disabled);
}
