// SPDX-License-Identifier: GPL-2.0
/* The ioctls that take a struct: information, settings, filters, targets and counters. */
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "check.h"

CASE(information, AMD | INTEL)
{
	int fd = open_with(OP_OR_PEBS, plain_config());
	struct ibs_info info = info_of(fd);

	CHECK(info.abi_version >= 1);
	EQUAL(info.device, place == AMD ? IBS_DEVICE_OP : IBS_DEVICE_PEBS);
	EQUAL(info.cpu, CPU);
	EQUAL(info.family, place == AMD ? 0x1a : 6);
	EQUAL(info.model, place == AMD ? 0x50 : 0x5e);
	EQUAL(info.capabilities, place == AMD ? 0x9fbff : 0);
	EQUAL(info.record_size, place == AMD ? 120 : 208);
	EQUAL(info.min_period, place == AMD ? 144 : 32);
	EQUAL(info.max_period, place == AMD ? 0x7fffff0 : 0x7fffffff);
	EQUAL(info.state & (IBS_STATE_ENABLED | IBS_STATE_CONFINED), 0);
	CHECK(info.max_buffer_size >= 1 << 30 && info.map_size > 1 << 19 && info.tsc_khz);
	if (place == AMD)
		EQUAL(info_of(open_device(FETCH)).device, IBS_DEVICE_FETCH);
}

CASE(config_comes_back, AMD)
{
	struct ibs_config got = { .size = sizeof(got) }, set = {
		.size = sizeof(set),
		.flags = IBS_COUNT_CYCLES | IBS_NO_JITTER | IBS_SOFTWARE_FILTERS | IBS_STOP_WHEN_FULL,
		.period = 32768, .restart_period = 65536, .random_mask = 0xff0, .random_seed = 7,
		.require = IBS_REQUIRE_USER | IBS_REQUIRE_NOT_IDLE | IBS_REQUIRE_MISS |
			   IBS_REQUIRE_L3_MISS | IBS_REQUIRE_ADDRESSES | IBS_REQUIRE_REGISTERED,
		.kinds = 2 * IBS_KIND_STREAMING_STORE - 1, .sources = 2 * IBS_SOURCE_OTHER - 1,
		.min_latency = 200, .code_start = 1, .code_end = 2, .data_start = 3, .data_end = 4,
		.target_type = IBS_TARGET_DESCENDANTS, .target = getpid(), .signal = SIGUSR1, .cookie = -5,
	};

	OK(ioctl(open_with(OP, set), IBS_GET_CONFIG, &got));
	EQUAL(memcmp(&got, &set, sizeof(set)), 0);
}

CASE(refusal, AMD | INTEL)
{
	int fd = open_device(OP_OR_PEBS);
	struct ibs_config config = plain_config();

	config.period = 16;
	FAILS(ioctl(fd, IBS_SET_CONFIG, &config), EINVAL);
	EQUAL(strcmp(config.refusal.field, "period"), 0);
	EQUAL(config.refusal.min, info_of(fd).min_period);
	EQUAL(config.refusal.max, info_of(fd).max_period);
	EQUAL(config.refusal.step, place == AMD ? 16 : 1);
}

/* A later driver's structs may be longer. It must still keep to the caller's size. */
CASE(struct_sizes, AMD | INTEL)
{
	int fd = open_device(OP_OR_PEBS);
	const struct { unsigned long request; uint32_t size; } outputs[] = {
		{ IBS_GET_INFO, 88 }, { IBS_GET_CONFIG, 160 }, { IBS_GET_STATS, 264 },
		{ IBS_GET_COUNTERS, 256 },
	};
	union { struct ibs_config config; uint32_t size; uint8_t bytes[4096]; } buffer;

	for (int i = 0; i < 4; i++) {
		memset(&buffer, 0xaa, sizeof(buffer));
		buffer.size = outputs[i].size;
		OK(ioctl(fd, outputs[i].request, &buffer));
		EQUAL(buffer.size, outputs[i].size);
		for (size_t at = outputs[i].size; at < sizeof(buffer); at++)
			EQUAL(buffer.bytes[at], 0xaa);
		buffer.size = outputs[i].size - 1;
		FAILS(ioctl(fd, outputs[i].request, &buffer), EINVAL);
	}
	memset(&buffer, 0, sizeof(buffer));
	buffer.config.period = PERIOD;
	buffer.size = sizeof(buffer);
	OK(ioctl(fd, IBS_SET_CONFIG, &buffer));
	buffer.bytes[sizeof(buffer) - 1] = 1;
	FAILS(ioctl(fd, IBS_SET_CONFIG, &buffer), E2BIG);
	buffer.size = 160;
	memset(buffer.bytes + 160, 0xaa, sizeof(buffer) - 160);
	OK(ioctl(fd, IBS_SET_CONFIG, &buffer));
}

static void check_filter(struct ibs_config config, int reason)
{
	int fd;

	config.size = sizeof(config);
	config.period = PERIOD;
	config.flags = IBS_SOFTWARE_FILTERS;
	fd = open_with(OP, config);
	OK(ioctl(fd, IBS_ENABLE));
	WORK_UNTIL(stats_of(fd).filtered[reason]);
	OK(close(fd));
}

#define CHECK_FILTER(reason, ...) check_filter((struct ibs_config){ __VA_ARGS__ }, reason)

CASE(filters_and_their_counts, AMD)
{
	CHECK_FILTER(IBS_FILTERED_TASK, .target_type = IBS_TARGET_THREAD, .target = getppid());
	CHECK_FILTER(IBS_FILTERED_TASK, .target_type = IBS_TARGET_DESCENDANTS, .target = getpid());
	CHECK_FILTER(IBS_FILTERED_MODE, .require = IBS_REQUIRE_KERNEL);
	CHECK_FILTER(IBS_FILTERED_CODE, .code_start = 1, .code_end = 2);
	CHECK_FILTER(IBS_FILTERED_KIND, .kinds = IBS_KIND_LOCKED);
	CHECK_FILTER(IBS_FILTERED_MISS, .require = IBS_REQUIRE_MISS);
	CHECK_FILTER(IBS_FILTERED_LATENCY, .min_latency = 1000);
	CHECK_FILTER(IBS_FILTERED_DATA, .data_start = 1, .data_end = 2);
	CHECK_FILTER(IBS_FILTERED_SOURCE, .sources = IBS_SOURCE_CXL);
}

CASE(filtered_op_records, AMD)
{
	struct ibs_config config = plain_config();
	struct ibs_op ops[5];
	int fd;

	config.kinds = IBS_KIND_STORE;
	config.data_start = (uintptr_t)&cell;
	config.data_end = config.data_start + 1;
	config.target_type = IBS_TARGET_PROCESS;
	config.target = getpid();
	fd = open_with(OP, config);
	sample(fd, IBS_ENABLE, 5);
	EQUAL(stats_of(fd).stored, queued(fd));
	EQUAL(read(fd, ops, sizeof(ops)), 5 * 120);
	for (struct ibs_op *op = ops; op < ops + 5; op++)
		CHECK(op->op_data3.reg.ibs_st_op && op->dc_lin_ad == (uintptr_t)&cell && op->pid == getpid());
}

CASE(random_periods, AMD)
{
	struct ibs_config config = plain_config();
	const uint32_t added[] = { 0, 1, 16807, 282475249, 1622650073 };
	struct ibs_op ops[5];
	int fd;

	config.random_mask = 0xff0;
	config.random_seed = 1;
	fd = open_with(OP, config);
	sample(fd, IBS_ENABLE, 5);
	EQUAL(read(fd, ops, sizeof(ops)), sizeof(ops));
	for (int i = 0; i < 5; i++)
		EQUAL(ops[i].op_ctl.reg.ibs_op_max_cnt * 16, PERIOD + (added[i] & 0xff0));
}

CASE(confined_opener, AMD)
{
	struct ibs_op op;
	int fd;

	/* This drops the capabilities and keeps access to the nodes. Such a task may not be sampled. */
	OK(setresuid(1000, 1000, 0));
	setfsuid(0);
	fd = open_with(OP, plain_config());
	CHECK(info_of(fd).state & IBS_STATE_CONFINED);
	OK(ioctl(fd, IBS_ENABLE));
	WORK_UNTIL(stats_of(fd).filtered[IBS_FILTERED_CONFINED] >= 5);
	OK(ioctl(fd, IBS_DISABLE, 0));
	EQUAL(read(fd, &op, sizeof(op)), 0);
}

CASE(workarounds, AMD)
{
	struct ibs_workarounds wanted = { .size = sizeof(wanted), .on = IBS_ERRATUM_718 };
	int fd = open_device(OP);

	EQUAL(info_of(fd).errata & IBS_ERRATUM_718, 0);
	OK(ioctl(fd, IBS_SET_WORKAROUNDS, &wanted));
	CHECK(info_of(fd).workarounds & IBS_ERRATUM_718);
	wanted.off = IBS_ERRATUM_718;
	FAILS(ioctl(fd, IBS_SET_WORKAROUNDS, &wanted), EINVAL);
	wanted.on = 0;
	OK(ioctl(fd, IBS_SET_WORKAROUNDS, &wanted));
	EQUAL(info_of(fd).workarounds & IBS_ERRATUM_718, 0);
}

CASE(target_exit, AMD | INTEL)
{
	struct ibs_message message = { .size = sizeof(message) };
	struct ibs_config config = plain_config();
	int fd;

	config.target_type = IBS_TARGET_PROCESS;
	OK(config.target = fork());
	if (config.target == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			pause();
	}
	fd = open_with(OP_OR_PEBS, config);
	OK(kill(config.target, SIGKILL));
	OK(waitpid(config.target, NULL, 0));
	/* A disabled device always reports POLLHUP, so poll() cannot wait for the message. */
	for (int naps = 0; !(poll_now(fd) & POLLPRI); naps++) {
		CHECK(naps < 10000);
		usleep(1000);
	}
	OK(ioctl(fd, IBS_GET_MESSAGE, &message));
	EQUAL(message.type, IBS_MESSAGE_TARGET_EXIT);
	FAILS(ioctl(fd, IBS_SET_CONFIG, &config), ESRCH);
}

CASE(counters, AMD | INTEL)
{
	enum { USER = 1 << 16, INSTRUCTIONS = 0xc0 };
	struct ibs_counters got = { .size = sizeof(got) }, set = {
		.size = sizeof(set), .count = 1, .thread = getpid(), .counters[0].event = INSTRUCTIONS,
	};
	int fd = open_with(OP_OR_PEBS, plain_config());

	FAILS(ioctl(fd, IBS_SET_COUNTERS, &set), EINVAL);
	EQUAL(strcmp(set.refusal.field, "counters[0].event"), 0);
	set.counters[0].event |= USER;
	OK(ioctl(fd, IBS_SET_COUNTERS, &set));
	sample(fd, IBS_ENABLE, 5);
	OK(ioctl(fd, IBS_GET_COUNTERS, &got));
	EQUAL(got.count, 1);
	EQUAL(got.counters[0].event, USER | INSTRUCTIONS);
	CHECK(got.counters[0].value > 5000 && got.counters[0].running_ns);
	CHECK(got.counters[0].enabled_ns >= got.counters[0].running_ns);
}
