// SPDX-License-Identifier: GPL-2.0
/* What the hardware does around the engines: CPUID, faults, hotplug, suspend and stray NMIs. */
#include <errno.h>

#include "referee.h"

#define MSR_OP_CTL 0xc0011033
#define MSR_OP_RIP 0xc0011034
#define MSR_OP_DATA4 0xc001103d
#define MSR_CPUID_FEATURES 0xc0011005
#define MSR_DE_CFG 0xc0011029
#define OP_EN (1 << 17)
#define LVT_NMI 0x400

static bool faults(uint32_t msr, uint64_t value, bool write)
{
	return model_try_access(0, msr, &value, write) && errno == EIO;
}

static uint64_t take_violations(int cpu)
{
	uint64_t violations = model_read(cpu, MODEL_VIOLATIONS);

	model_write(cpu, MODEL_VIOLATIONS, 0);
	return violations;
}

static bool cpuid_shows_ibs(void)
{
	uint32_t eax, ebx, ecx, edx;

	asm volatile("cpuid" : "=a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx) : "a"(0x80000001));
	return BIT(ecx, 10);
}

CASE(strict_registers)
{
	uint64_t reads = model_read(0, MODEL_MSR_READS);

	CHECK(faults(MSR_OP_DATA4, 0, false));
	CHECK(take_violations(0) == MODEL_VIOLATION_ABSENT_MSR);
	CHECK(faults(MSR_OP_CTL, 1 << 27, true));
	CHECK(take_violations(0) == MODEL_VIOLATION_RESERVED_BIT);
	model_write(0, MSR_OP_RIP, 7);
	CHECK(model_read(0, MODEL_PEEK(MSR_OP_RIP)) == 7);
	CHECK(model_read(0, MODEL_MSR_READS) == reads + 1);
}

CASE(no_ibs)
{
	CHECK(!cpuid_shows_ibs() && faults(MSR_OP_CTL, 0, false));
	CHECK(access("/sys/bus/event_source/devices/ibs_op", F_OK) != 0);
}

CASE(hidden_ibs)
{
	CHECK(!cpuid_shows_ibs());
	model_write(0, MSR_CPUID_FEATURES, model_read(0, MSR_CPUID_FEATURES) | 1ull << 42);
	CHECK(cpuid_shows_ibs());

	CHECK(read_number("/sys/devices/system/cpu/cpu1/topology/thread_siblings_list") == 0);
	model_write(0, MSR_DE_CFG, model_read(0, MSR_DE_CFG) ^ 1 << 19);
	CHECK(BIT(model_read(1, MSR_DE_CFG), 19));
	CHECK(take_violations(0) == MODEL_VIOLATION_ZEN1_LIVE_SIBLING);
	write_file("/sys/devices/system/cpu/cpu1/online", "0");
	model_write(0, MSR_DE_CFG, model_read(0, MSR_DE_CFG) ^ 1 << 19);
	CHECK(take_violations(0) == 0);
	write_file("/sys/devices/system/cpu/cpu1/online", "1");
}

CASE(hotplug_keeps_registers)
{
	model_write(1, MSR_OP_RIP, 7);
	write_file("/sys/devices/system/cpu/cpu1/online", "0");
	write_file("/sys/devices/system/cpu/cpu1/online", "1");
	CHECK(model_read(1, MSR_OP_RIP) == 7 && model_read(1, MODEL_PEEK_LVT) == LVT_NMI);
}

/* Under --icount the machine does not wake from suspend. */
CASE(suspend_resets_registers)
{
	model_write(0, MSR_OP_RIP, 7);
	model_write(1, MSR_OP_RIP, 7);
	write_file("/sys/class/rtc/rtc0/wakealarm", "+4");
	write_file("/sys/power/state", "mem");
	CHECK(model_read(0, MSR_OP_RIP) == 0 && model_read(1, MSR_OP_RIP) == 0);
	CHECK(model_read(0, MODEL_PEEK_LVT) == LVT_NMI);
	/* The host's files must still be there. This one was not read before. */
	CHECK(access("/etc/passwd", R_OK) == 0 && access(getenv("IBS_VM_WRITABLE"), W_OK) == 0);
}

/* Waits 30 s at most, and then a little longer, so that one event too many would show. */
#define AWAIT(condition)                                                    \
	do {                                                                \
		for (int tries_ = 0; tries_ < 3000 && !(condition); tries_++) \
			usleep(10000);                                      \
		usleep(100000);                                             \
	} while (0)

/* The last two need a kernel that lives through an unknown NMI. */
CASE(foreign_nmi)
{
	int before = lines_logged("NMI received for unknown reason");

	model_write(1, MODEL_INJECT_NMI, 100000);
	AWAIT(lines_logged("NMI received for unknown reason") > before);
	CHECK_RANGE(lines_logged("NMI received for unknown reason"), before + 1, before + 1);
}

CASE(storm_after_careless_stop)
{
	uint64_t nmis = model_read(0, MODEL_NMIS);

	model_write(0, MODEL_STORM_NMIS, 3);
	model_write(0, MSR_OP_CTL, OP_EN | 0xffff);
	model_write(0, MSR_OP_CTL, OP_EN);
	model_write(0, MSR_OP_CTL, 0);
	CHECK(model_read(0, MODEL_STORMS) == 0);
	model_write(0, MSR_OP_CTL, OP_EN | 0xffff);
	model_write(0, MSR_OP_CTL, 0);
	AWAIT(model_read(0, MODEL_NMIS) >= nmis + 3);
	CHECK(model_read(0, MODEL_STORMS) == 1 && model_read(0, MODEL_NMIS) == nmis + 3);
}
