// SPDX-License-Identifier: GPL-2.0
/* Each program gets the op record that it was compiled for. */
#include <signal.h>
#include <sys/mman.h>

#include "guest.h"

static struct ibs_op records[64];

/* A toolkit client's device, with records queued. */
static int start_as_toolkit(void)
{
	int fd = open_device(0, OP);

	pin(0);
	OK(ioctl(fd, SET_MAX_CNT, 0x400));
	OK(ioctl(fd, IBS_ENABLE_V1));
	spin_until_queued(fd, 4);
	return fd;
}

static int send_enable(int fd)
{
	return ioctl(fd, IBS_ENABLE);
}

static int send_config(int fd)
{
	struct ibs_config config = { .size = sizeof(config), .period = 16384 };

	return ioctl(fd, IBS_SET_CONFIG, &config);
}

static int send_workarounds(int fd)
{
	struct ibs_workarounds none = { .size = sizeof(none) };

	return ioctl(fd, IBS_SET_WORKAROUNDS, &none);
}

static int map_ring(int fd)
{
	size_t size = get_info(fd).map_size;
	void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return ring == MAP_FAILED ? -1 : munmap(ring, size);
}

static const struct trigger {
	const char *name;
	int (*send)(int fd);
	unsigned int request;
} triggers[] = {
	{ "IBS_ENABLE", .send = send_enable },
	{ "IBS_SET_CONFIG", .send = send_config },
	{ "IBS_SET_WORKAROUNDS", .send = send_workarounds },
	{ "mmap", .send = map_ring },
	{ "IBS_REGISTER_THREAD", .request = IBS_REGISTER_THREAD },
	{ "ASSIGN_FD", .request = ASSIGN_FD },
	{ "REG_CURRENT_PROCESS", .request = REG_CURRENT_PROCESS },
	{ "IBS_CTL_BACKUP", .request = IBS_CTL_BACKUP },
	{ "IBS_CTL_RELOAD", .request = IBS_CTL_RELOAD },
};

static int send_trigger(const struct trigger *trigger, int fd)
{
	context("%s", trigger->name);
	return trigger->send ? trigger->send(fd) : ioctl(fd, trigger->request, 0);
}

/* Loads and stores in user mode pass the fork's filter too. */
static void expect_long_records(int fd)
{
	uint64_t words[4];

	while (queued_records(fd) < 3)
		mix(10000, words);
	CHECK_EQ(read(fd, records, 3 * sizeof(*records)), 3 * sizeof(*records));
	for (int i = 0; i < 3; i++) {
		CHECK(records[i].op_ctl.reg.ibs_op_val);
		CHECK_GT(records[i].micro_op_sample, i ? records[i - 1].micro_op_sample : 0);
		CHECK_EQ(records[i].padding, 0);
	}
}

TEST(switch_discards_short_records)
{
	signal(IBS_FORK_SIGNAL, SIG_IGN);
	FOR_EACH(trigger, triggers) {
		int fd = start_as_toolkit();

		OK(ioctl(fd, IBS_DISABLE));
		OK(ioctl(fd, SET_POLL_SIZE, 10081));
		OK(send_trigger(trigger, fd));
		CHECK_EQ(get_info(fd).record_size, 120);
		CHECK_EQ(ioctl(fd, GET_POLL_SIZE), 8737);
		CHECK_EQ(ioctl(fd, GET_BUFFER_SIZE), 1 << 20);
		OK(ioctl(fd, IBS_ENABLE_V1));
		expect_long_records(fd);
		CHECK_ERRNO(read(fd, records, 104), EINVAL);
		OK(close(fd));
	}
}

TEST(switch_works_while_enabled)
{
	signal(IBS_FORK_SIGNAL, SIG_IGN);
	FOR_EACH(trigger, triggers) {
		int fd;

		if (trigger->send == send_config || trigger->send == send_workarounds)
			continue;
		fd = start_as_toolkit();
		OK(send_trigger(trigger, fd));
		expect_long_records(fd);
		OK(close(fd));
	}
}

TEST(no_switch_after_a_read)
{
	int fd = start_as_toolkit(), queued;

	OK(ioctl(fd, IBS_DISABLE));
	CHECK_EQ(read(fd, records, 120), 104);
	queued = queued_records(fd);
	FOR_EACH(trigger, triggers) {
		CHECK_ERRNO(send_trigger(trigger, fd), EBUSY);
		CHECK_EQ(get_info(fd).record_size, 104);
		CHECK_EQ(queued_records(fd), queued);
		CHECK(!engine_runs(0, OP));
	}
}

TEST(reports_and_refusals_never_switch)
{
	struct ibs_config config = { .size = sizeof(config) };
	struct ibs_message message = { .size = sizeof(message) };
	int fd = start_as_toolkit(), queued;

	CHECK_ERRNO(send_config(fd), EBUSY);
	OK(ioctl(fd, IBS_DISABLE));
	queued = queued_records(fd);
	CHECK_ERRNO(ioctl(fd, IBS_SET_CONFIG, &config), EINVAL);
	CHECK_ERRNO(ioctl(fd, IBS_SET_CONFIG, NULL), EFAULT);
	CHECK_ERRNO(ioctl(fd, IBS_PAUSE), EINVAL);
	CHECK_ERRNO(ioctl(fd, IBS_GET_MESSAGE, &message), EAGAIN);
	CHECK(mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED);
	OK(ioctl(fd, SET_CNT, 0x401));
	CHECK_ERRNO(ioctl(fd, IBS_ENABLE), EINVAL);
	OK(ioctl(fd, IBS_GET_CONFIG, &config));
	CHECK_EQ(get_stats(fd).stored, queued);
	CHECK_EQ(get_info(fd).record_size, 104);
	CHECK_EQ(queued_records(fd), queued);
}

TEST(smallest_buffer_holds_a_long_record)
{
	int fd = open_device(0, OP);

	pin(0);
	OK(ioctl(fd, SET_BUFFER_SIZE, 104));
	OK(ioctl(fd, IBS_ENABLE));
	spin_until_queued(fd, 1);
	CHECK_EQ(read(fd, records, 120), 120);
}

TEST(parameter_starts_each_open_long)
{
	int fd;

	reload_module("op_record_size=120");
	fd = start_as_toolkit();
	expect_long_records(fd);
	CHECK_EQ(get_stats(fd).filtered[IBS_FILTERED_KIND], 0);
	OK(close(fd));
	reload_module("");
	CHECK_EQ(get_info(open_device(0, OP)).record_size, 104);
}
