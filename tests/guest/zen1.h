/* SPDX-License-Identifier: GPL-2.0 */
/* The MSRs that turn IBS on where Zen 1 firmware hides it. */
#include "guest.h"

enum zen1_register { FEATURES, DE_CFG, LS_CFG, CSTATE, ZEN1_REGISTERS };

static const struct {
	uint32_t msr;
	uint64_t bits;
} zen1_registers[] = {
	[FEATURES] = { 0xc0011005, BIT(42) },
	[DE_CFG] = { 0xc0011029, BIT(19) },
	[LS_CFG] = { 0xc0011020, BIT(54) },
	[CSTATE] = { 0xc0010296, 0x404040 },
};

struct zen1_state {
	uint64_t of_cpu[4][ZEN1_REGISTERS];
};

static inline struct zen1_state read_zen1_state(void)
{
	struct zen1_state state = {};

	CHECK_LE(cpu_count(), ARRAY_SIZE(state.of_cpu));
	for (int cpu = 0; cpu < cpu_count(); cpu++)
		for (int i = 0; i < ZEN1_REGISTERS; i++)
			state.of_cpu[cpu][i] = model_read(cpu, zen1_registers[i].msr);
	return state;
}

static inline void check_zen1_state(const struct zen1_state *expected)
{
	struct zen1_state state = read_zen1_state();

	for (int cpu = 0; cpu < cpu_count(); cpu++)
		for (int i = 0; i < ZEN1_REGISTERS; i++)
			if (state.of_cpu[cpu][i] != expected->of_cpu[cpu][i])
				FAIL("MSR %#x of CPU %d is %#lx, not %#lx", zen1_registers[i].msr, cpu,
				     state.of_cpu[cpu][i], expected->of_cpu[cpu][i]);
}
