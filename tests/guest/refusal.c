// SPDX-License-Identifier: GPL-2.0
/* Machines on which the module must not load. Each case needs its own, and --no-module. */
#include "zen1.h"

/* The module must leave one line, which says why, and nothing else. */
static void check_refusal(const char *parameters, int error, const char *reason)
{
	int all = open_log(), matching = open_log();
	uint64_t entry = model_read(1, MODEL_PEEK_LVT);
	char devices[2048];

	CHECK_ERRNO(try_load_module(parameters), error);
	CHECK_EQ(count_log_lines(all, "^ibs: "), 1);
	CHECK_EQ(count_log_lines(matching, reason), 1);
	CHECK_ERRNO(access("/dev/cpu/0/ibs", F_OK), ENOENT);
	CHECK_ERRNO(access("/sys/class/ibs", F_OK), ENOENT);
	OK(try_read_file("/proc/devices", devices, sizeof(devices)));
	CHECK(!strstr(devices, "cpu/ibs"));
	CHECK_EQ(model_read(1, MODEL_PEEK_LVT), entry);
}

/* The kernel says once, under the module's name, that it is from outside the tree. */
static void use_up_taint_notice(void)
{
	CHECK_EQ(try_load_module("zen1_enable=1"), -1);
}

TEST(no_ibs)
{
	use_up_taint_notice();
	check_refusal("", ENODEV, "^ibs: .*(hypervisor|firmware)");
	check_refusal("zen1_enable=1", ENODEV, "^ibs: .*(hypervisor|firmware)");
}

static void check_zen1_refusal(int error, const char *reason)
{
	struct zen1_state original = read_zen1_state();

	use_up_taint_notice();
	check_refusal("zen1_enable=1", error, reason);
	check_zen1_state(&original);
}

TEST(no_engine_once_zen1_is_enabled)
{
	check_zen1_refusal(ENODEV, "^ibs: .*engine");
}

TEST(lvt_entry_in_use_once_zen1_is_enabled)
{
	check_zen1_refusal(EBUSY, "^ibs: .*LVT");
}

TEST(lvt_offset_invalid)
{
	use_up_taint_notice();
	check_refusal("", ENODEV, "^ibs: .*LVT");
}
