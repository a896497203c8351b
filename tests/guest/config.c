// SPDX-License-Identifier: GPL-2.0
/* What IBS_SET_CONFIG accepts and refuses on Zen 4, and the sizes of the ioctls' structs. */
#include <sys/mman.h>

#include "refusals.h"

#define OP_MAX 0x7fffff0
#define FETCH_MAX 0xffff0
#define SEED_MAX 0x7ffffffe
#define PAGE 4096

static const struct refused_config on_both[] = {
	REFUSED(random_seed, 1, SEED_MAX, 1, ANY_PERIOD, .random_mask = 16),
	REFUSED(random_seed, 1, SEED_MAX, 1, ANY_PERIOD, .random_mask = 16, .random_seed = SEED_MAX + 1),
	REFUSED(min_latency, 0, 0xffff, 1, ANY_PERIOD, .min_latency = 0x10000),
	REFUSED(code_end, 9, UINT64_MAX, 1, ANY_PERIOD, .code_start = 8),
	REFUSED(code_end, 9, UINT64_MAX, 1, ANY_PERIOD, .code_start = 8, .code_end = 8),
	REFUSED(target_type, 0, 3, 1, ANY_PERIOD, .target_type = 4, .target = 1),
	REFUSED(target, 0, 0, 1, ANY_PERIOD, .target = 1),
	REFUSED(target, 1, INT32_MAX, 1, ANY_PERIOD, .target_type = IBS_TARGET_THREAD),
	REFUSED(target, 1, INT32_MAX, 1, ANY_PERIOD, .target_type = IBS_TARGET_PROCESS, .target = -1),
	REFUSED(signal, 0, 64, 1, ANY_PERIOD, .signal = 65),
	REFUSED(event_type, 0, 0, 1, ANY_PERIOD, .event_type = PEBS_EVENT_STORES),
	REFUSED(reserved, 0, 0, 1, ANY_PERIOD, .reserved = 1),
	REFUSED(event, 0, 0, 0, ANY_PERIOD, .event = 0xc0),
	/* Of two bad fields, the first. */
	REFUSED(min_latency, 0, 0xffff, 1, ANY_PERIOD, .min_latency = -1, .signal = -1),
};

static const struct refused_config on_op[] = {
	REFUSED(flags, 0, 0xf, 0, ANY_PERIOD, .flags = 0x10),
	REFUSED(period, 144, OP_MAX, 16, .period = 0),
	REFUSED(period, 144, OP_MAX, 16, .period = 128),
	REFUSED(period, 144, OP_MAX, 16, .period = 4097),
	REFUSED(period, 144, OP_MAX, 16, .period = OP_MAX + 16),
	REFUSED(period, 144, OP_MAX, 16, .period = BIT(32) + 4096),
	REFUSED(restart_period, 144, OP_MAX, 16, ANY_PERIOD, .restart_period = 128),
	REFUSED(restart_period, 144, OP_MAX, 16, ANY_PERIOD, .restart_period = BIT(32) + 4096),
	REFUSED(random_mask, 0, OP_MAX - 4096, 16, ANY_PERIOD, .random_mask = 0xff, .random_seed = 1),
	REFUSED(random_mask, 0, OP_MAX - 4096, 16, ANY_PERIOD, .random_mask = 0xfffffff0, .random_seed = 1),
	REFUSED(random_mask, 0, 0, 16, ANY_PERIOD, .restart_period = OP_MAX, .random_mask = 16, .random_seed = 1),
	REFUSED(require, 0, 0x7f, 0, ANY_PERIOD, .require = 0x80),
	REFUSED(require, 0, 0x7d, 0, ANY_PERIOD, .require = IBS_REQUIRE_USER | IBS_REQUIRE_KERNEL),
	REFUSED(kinds, 0, 0xf, 0, ANY_PERIOD, .kinds = IBS_KIND_STREAMING_STORE),
	REFUSED(sources, 0, 0x7ff, 0, ANY_PERIOD, .sources = 0x800),
	REFUSED(data_end, 9, UINT64_MAX, 1, ANY_PERIOD, .data_start = 8, .data_end = 7),
};

static const struct refused_config on_fetch[] = {
	REFUSED(flags, 0, 0xe, 0, ANY_PERIOD, .flags = IBS_COUNT_CYCLES),
	REFUSED(period, 16, FETCH_MAX, 16, .period = 0),
	REFUSED(period, 16, FETCH_MAX, 16, .period = FETCH_MAX + 16),
	REFUSED(random_mask, 0, 0, 16, .period = FETCH_MAX, .random_mask = 16, .random_seed = 1),
	REFUSED(require, 0, 0x5f, 0, ANY_PERIOD, .require = IBS_REQUIRE_ADDRESSES),
	REFUSED(kinds, 0, 0, 0, ANY_PERIOD, .kinds = IBS_KIND_LOAD),
	REFUSED(sources, 0, 0, 0, ANY_PERIOD, .sources = IBS_SOURCE_L1),
	REFUSED(data_start, 0, 0, 1, ANY_PERIOD, .data_start = 1, .data_end = 2),
	REFUSED(data_end, 0, 0, 1, ANY_PERIOD, .data_end = 2),
};

TEST(each_refusal_names_its_field_and_changes_nothing)
{
	int op = open_device(0, OP), fetch = open_device(0, FETCH);

	FOR_EACH(row, on_op)
		check_refused(op, row);
	FOR_EACH(row, on_fetch)
		check_refused(fetch, row);
	CHECK_EQ(get_info(op).record_size, sizeof(struct ibs_op_v1));

	set_config(op, (struct ibs_config){ .period = 8192, .signal = 3, .min_latency = 5 });
	FOR_EACH(row, on_both) {
		check_refused(op, row);
		check_refused(fetch, row);
	}
}

TEST(a_missing_target_keeps_the_old_one)
{
	struct ibs_config config = {
		.size = sizeof(config), ANY_PERIOD, .target_type = IBS_TARGET_THREAD, .target = INT32_MAX,
	};
	struct session session = open_session(0, OP, (struct ibs_config){
		.target_type = IBS_TARGET_THREAD, .target = gettid() });

	CHECK_ERRNO(ioctl(session.fd, IBS_SET_CONFIG, &config), ESRCH);
	CHECK(!strcmp(config.refusal.field, "target"));
	CHECK_EQ(get_config(session.fd).target, gettid());
	pin(0);
	control_session(&session, IBS_ENABLE);
	spin(20 * QUICK_PERIOD / SPIN_OPS);
	CHECK_GT(stop_session(&session).stored, 10);
}

TEST(limits_are_accepted_and_read_back)
{
	const struct ibs_config configs[] = {
		{ .period = 144, .restart_period = OP_MAX },
		{ .period = OP_MAX, .restart_period = 144 },
		{
			.flags = 0xf, .period = 160, .random_mask = OP_MAX - 160, .random_seed = SEED_MAX,
			.require = 0x7d, .kinds = 0xf, .sources = 0x7ff, .min_latency = 0xffff,
			.code_start = UINT64_MAX - 1, .code_end = UINT64_MAX, .data_end = 1,
			.target_type = IBS_TARGET_DESCENDANTS, .target = getpid(), .signal = 64, .cookie = -1,
		},
	};
	int fd = open_device(0, OP);

	FOR_EACH(config, configs) {
		struct ibs_config got;

		set_config(fd, *config);
		got = get_config(fd);
		CHECK_EQ(ioctl(fd, GET_MAX_CNT), config->period / 16);
		OK(ioctl(fd, IBS_SET_CONFIG, &got));
		CHECK_EQ(got.size, sizeof(got));
		got.size = 0;
		CHECK(!memcmp(&got, config, sizeof(got)));
	}
}

TEST(the_toolkits_settings_are_the_same_ones)
{
	int fd = open_device(0, OP);

	CHECK_EQ(get_config(fd).period, 262144);
	OK(ioctl(fd, SET_MAX_CNT, 0x123));
	OK(ioctl(fd, SET_CNT_CTL, 0));
	OK(ioctl(fd, SET_CNT, 0x100));
	CHECK_EQ(get_config(fd).period, 0x1230);
	CHECK_EQ(get_config(fd).flags, IBS_COUNT_CYCLES);
	set_config(fd, (struct ibs_config){});
	CHECK_EQ(ioctl(fd, GET_CNT_CTL), 1);
	CHECK_EQ(ioctl(fd, GET_CNT), 0);
}

TEST(the_forks_ioctls_leave_a_configuration_alone)
{
	int fd = open_device(0, OP);

	set_config(fd, (struct ibs_config){ .kinds = IBS_KIND_BRANCH });
	OK(ioctl(fd, ASSIGN_FD, 7));
	CHECK_EQ(get_config(fd).kinds, IBS_KIND_BRANCH);
	CHECK_EQ(get_config(fd).signal, 0);
	CHECK_EQ(get_config(fd).cookie, 7);
}

TEST(busy_comes_before_any_other_check)
{
	struct session session = start_session(0, OP, (struct ibs_config){});
	struct ibs_config config = { .size = sizeof(config) };

	CHECK_ERRNO(ioctl(session.fd, IBS_SET_CONFIG, &config), EBUSY);
	CHECK_EQ(get_config(session.fd).period, QUICK_PERIOD);
	end_session(&session);
}

/* A page with nothing mapped after it. */
static char *lone_page(void)
{
	char *page = shared_memory(2 * PAGE);

	OK(munmap(page + PAGE, PAGE));
	return page;
}

static int call_with_size(int fd, unsigned int request, void *argument, uint32_t size)
{
	*(uint32_t *)argument = size;
	return ioctl(fd, request, argument);
}

TEST(sizes_of_an_input)
{
	const uint32_t size = sizeof(struct ibs_config);
	char *page = lone_page();
	struct ibs_config *config = (void *)page;
	int fd = open_device(0, OP);

	config->period = 8192;
	CHECK_ERRNO(call_with_size(fd, IBS_SET_CONFIG, page, 0), EINVAL);
	CHECK_ERRNO(call_with_size(fd, IBS_SET_CONFIG, page, size - 1), EINVAL);
	CHECK_ERRNO(call_with_size(fd, IBS_SET_CONFIG, page, PAGE + 1), E2BIG);
	CHECK_ERRNO(call_with_size(fd, IBS_SET_CONFIG, page, UINT32_MAX), E2BIG);
	page[PAGE - 1] = 1;
	CHECK_ERRNO(call_with_size(fd, IBS_SET_CONFIG, page, PAGE), E2BIG);
	CHECK_ERRNO(call_with_size(fd, IBS_SET_CONFIG, page + PAGE - 8, size), EFAULT);
	CHECK_ERRNO(ioctl(fd, IBS_SET_CONFIG, NULL), EFAULT);
	CHECK_EQ(get_config(fd).period, 262144);

	memset(page + size, 0, PAGE - size);
	OK(call_with_size(fd, IBS_SET_CONFIG, page, PAGE));
	CHECK_EQ(get_config(fd).period, 8192);
	/* A later header has another size in the number too. */
	config->period = 16384;
	OK(call_with_size(fd, _IOWR(IBS_IOCTL_TYPE, _IOC_NR(IBS_SET_CONFIG), char[size + 8]), page, size + 8));
	CHECK_EQ(get_config(fd).period, 16384);
}

TEST(sizes_of_an_output)
{
	static const unsigned int requests[] = { IBS_GET_CONFIG, IBS_GET_STATS, IBS_GET_INFO };
	char *page = lone_page();
	int fd = open_device(0, OP);

	FOR_EACH(request, requests) {
		uint32_t size = _IOC_SIZE(*request);

		context("ioctl %#x", *request);
		memset(page, 0x55, PAGE);
		CHECK_ERRNO(call_with_size(fd, *request, page, size - 1), EINVAL);
		CHECK_EQ(page[4], 0x55);
		OK(call_with_size(fd, *request, page, size + 100));
		CHECK_EQ(*(uint32_t *)page, size);
		for (uint32_t i = size; i < size + 100; i++)
			CHECK_EQ(page[i], 0);
		CHECK_EQ(page[size + 100], 0x55);
		OK(call_with_size(fd, *request, page + PAGE - size, size));
		CHECK_ERRNO(call_with_size(fd, *request, page + PAGE - 8, size), EFAULT);
	}
}

TEST(a_message_survives_a_bad_struct)
{
	struct session session = open_session(0, OP, (struct ibs_config){ .flags = IBS_STOP_WHEN_FULL });
	struct ibs_message message = { .size = 4 }, *read_only = (void *)lone_page();
	pid_t target;

	pin(0);
	set_capacity(&session, 2);
	control_session(&session, IBS_ENABLE);
	spin_until_queued(session.fd, 2);
	read_only->size = sizeof(*read_only);
	OK(mprotect(read_only, PAGE, PROT_READ));
	CHECK_ERRNO(ioctl(session.fd, IBS_GET_MESSAGE, &message), EINVAL);
	CHECK_ERRNO(ioctl(session.fd, IBS_GET_MESSAGE, read_only), EFAULT);
	CHECK_EQ(next_message(session.fd), IBS_MESSAGE_OVERFLOW);

	context("a target's exit");
	control_session(&session, IBS_DISABLE);
	target = IN_CHILD(pause());
	set_config(session.fd, (struct ibs_config){ .target_type = IBS_TARGET_PROCESS, .target = target });
	kill_child(target);
	WAIT_UNTIL(poll_now(session.fd) & POLLPRI);
	CHECK_ERRNO(ioctl(session.fd, IBS_GET_MESSAGE, read_only), EFAULT);
	CHECK_EQ(next_message(session.fd), IBS_MESSAGE_TARGET_EXIT);
}
