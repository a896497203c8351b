// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, against everything that can happen meanwhile. */
#include "guest.h"

static const char *const bad_parameters[] = {
	"op_record_size=0", "op_record_size=112", "op_record_size=wide", "max_sample_rate=999",
	"max_sample_rate=-1", "max_cpu_percent=0", "max_cpu_percent=101", "zen1_enable=2",
};

TEST(bad_parameters_are_refused)
{
	unload_module();
	FOR_EACH(parameters, bad_parameters) {
		context("%s", *parameters);
		CHECK_ERRNO(try_load_module(*parameters), EINVAL);
		CHECK_ERRNO(access(device_path(0, OP), F_OK), ENOENT);
	}
	reload_module("");
}

/* Linux's entry must stay as it is. One that only the driver set up must be masked again. */
TEST(unload_leaves_the_machine_as_it_was)
{
	bool linux_has_ibs = !access("/sys/bus/event_source/devices/ibs_op", F_OK);
	int fd = start_sampling(1, OP, 4096);

	expect_spin_samples(fd);
	OK(close(fd));
	unload_module();
	for (int cpu = 0; cpu < cpu_count(); cpu++)
		CHECK_EQ(model_read(cpu, MODEL_PEEK_LVT), linux_has_ibs ? 0x400 : 0x10000);
	CHECK_ERRNO(access("/dev/cpu/0/ibs", F_OK), ENOENT);
	CHECK_ERRNO(access("/sys/class/ibs", F_OK), ENOENT);
	reload_module("");
}

/*
 * Samples as soon as a node appears, with a poller to wake, and closes at once. Nothing unloads the
 * module or takes the CPU offline meanwhile, so a node that exists must open.
 */
static bool try_to_sample(int cpu)
{
	struct pollfd request = { .fd = open(device_path(cpu, OP), O_RDONLY), .events = POLLIN };

	if (request.fd < 0) {
		CHECK_EQ(errno, ENOENT);
		return false;
	}
	OK(ioctl(request.fd, SET_MAX_CNT, 0x100));
	OK(ioctl(request.fd, IBS_ENABLE));
	while (!OK(poll(&request, 1, 1)))
		spin(1000);
	CHECK_EQ(request.revents, POLLIN);
	OK(close(request.fd));
	return true;
}

TEST_WITH_LIMIT(open_and_enable_during_load, 3600)
{
	pin(1);
	for (int round = setting("LOAD_ROUNDS", 6); round > 0; round--) {
		pid_t eager;

		unload_module();
		eager = IN_CHILD(pin(0); while (!try_to_sample(0)) usleep(50));
		OK(try_load_module(""));
		join_child(eager);
	}
}

TEST_WITH_LIMIT(load_loop_against_hotplug_loop, 3600)
{
	volatile bool *done = shared_memory(sizeof(*done));
	pid_t plugger = IN_CHILD({
		while (!*done) {
			set_cpu_online(1, false);
			set_cpu_online(1, true);
		}
	});

	pin(0);
	for (int round = setting("LOAD_ROUNDS", 6); round > 0; round--) {
		reload_module("");
		CHECK(try_to_sample(0));
	}
	*done = true;
	join_child(plugger);
	pin(1);
	CHECK(try_to_sample(1));
}
