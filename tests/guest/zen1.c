// SPDX-License-Identifier: GPL-2.0
/* Turning IBS on, and back off exactly. Needs --cpu zen1 --smp 4: two cores of two threads. */
#include <cpuid.h>

#include "zen1.h"

#define LVT_MASKED BIT(16)

static void load(void)
{
	OK(try_load_module("zen1_enable=1"));
}

static struct zen1_state unloaded_state(void)
{
	unload_module();
	return read_zen1_state();
}

static uint64_t owned_bits(int cpu, enum zen1_register which)
{
	return model_read(cpu, zen1_registers[which].msr) & zen1_registers[which].bits;
}

static void flip(int cpu, enum zen1_register which, uint64_t bits)
{
	uint32_t msr = zen1_registers[which].msr;

	model_write(cpu, msr, model_read(cpu, msr) ^ bits);
}

static void sample_on(int cpu)
{
	int fd = start_sampling(cpu, OP, 4096);

	CHECK(get_info(fd).state & IBS_STATE_ZEN1_ENABLED);
	expect_spin_samples(fd);
	OK(close(fd));
}

TEST(refusal_names_the_parameter)
{
	struct zen1_state original = unloaded_state();
	int log = open_log();

	CHECK_ERRNO(try_load_module(""), ENODEV);
	CHECK_EQ(count_log_lines(log, "^ibs: .*zen1_enable"), 1);
	check_zen1_state(&original);
}

TEST(load_from_any_thread_and_restore)
{
	struct zen1_state original = unloaded_state();

	for (int caller = 0; caller < 4; caller += 3) {
		pin(caller);
		load();
		for (int cpu = 0; cpu < 4; cpu++) {
			unsigned int features, unused;

			sample_on(cpu);
			__cpuid(0x80000001, unused, unused, features, unused);
			CHECK(features & BIT(10));
		}
		pin(caller);
		unload_module();
		check_zen1_state(&original);
		for (int cpu = 0; cpu < 4; cpu++)
			CHECK(model_read(cpu, MODEL_PEEK_LVT) & LVT_MASKED);
	}
}

static void flip_presets_of_second_core(void)
{
	set_cpu_online(3, false);
	flip(2, DE_CFG, BIT(19));
	set_cpu_online(3, true);
	flip(2, LS_CFG, BIT(54));
	flip(2, CSTATE, 0x4040);
}

static void flip_unrelated_bits(void)
{
	for (int which = 0; which < ZEN1_REGISTERS; which++)
		flip(0, which, BIT(3));
}

TEST(only_owned_bits_change_and_each_core_gets_its_own_back)
{
	struct zen1_state expected;
	int first, second;

	unload_module();
	flip_presets_of_second_core();
	flip_unrelated_bits();
	expected = read_zen1_state();
	flip_unrelated_bits();

	load();
	first = start_sampling(1, OP, 4096);
	second = start_sampling(2, FETCH, 4096);
	expect_spin_samples(first);
	expect_spin_samples(second);
	flip_unrelated_bits();
	OK(close(first));
	OK(close(second));
	pin(0);
	unload_module();
	check_zen1_state(&expected);

	flip_unrelated_bits();
	flip_presets_of_second_core();
}

/* The model flags an engine that runs without the bits. This checks that they also go back. */
TEST(core_counts_its_four_engines)
{
	unsigned int running = 0, seed = 1;
	int fds[4];

	reload_module("zen1_enable=1");
	for (int i = 0; i < 4; i++)
		fds[i] = open_device(2 + i / 2, i % 2);
	for (int step = 0; step < 200; step++) {
		int i = rand_r(&seed) % 4;

		running ^= 1 << i;
		OK(ioctl(fds[i], running >> i & 1 ? IBS_ENABLE : IBS_DISABLE));
		CHECK_EQ(owned_bits(2, LS_CFG), running ? BIT(54) : 0);
		CHECK_EQ(owned_bits(2, CSTATE), running ? 0 : 0x404040);
	}
	CHECK_EQ(owned_bits(0, LS_CFG), 0);
}

TEST(siblings_race_to_start_and_stop)
{
	pid_t children[4];

	reload_module("zen1_enable=1");
	for (int i = 0; i < 4; i++) {
		children[i] = IN_CHILD({
			int fd = open_device(2 + i / 2, i % 2);

			pin(2 + i / 2);
			for (int round = 0; round < 200; round++) {
				OK(ioctl(fd, IBS_ENABLE));
				OK(ioctl(fd, IBS_DISABLE));
			}
		});
	}
	FOR_EACH(child, children)
		join_child(*child);
	CHECK_EQ(owned_bits(2, LS_CFG), 0);
	CHECK_EQ(owned_bits(2, CSTATE), 0x404040);
}

TEST(hotplug_of_either_thread_and_of_the_core)
{
	struct zen1_state original = unloaded_state();

	load();
	for (int leaving = 2; leaving < 4; leaving++) {
		int staying = start_sampling(leaving ^ 1, OP, 4096);
		int stopped = start_sampling(leaving, OP, 4096);

		set_cpu_online(leaving, false);
		CHECK(owned_bits(leaving ^ 1, DE_CFG));
		expect_spin_samples(staying);
		set_cpu_online(leaving, true);
		OK(close(staying));
		OK(close(stopped));
		sample_on(leaving);
	}
	pin(0);
	set_cpu_online(2, false);
	set_cpu_online(3, false);
	set_cpu_online(3, true);
	sample_on(3);
	set_cpu_online(2, true);
	sample_on(2);
	pin(0);
	unload_module();
	check_zen1_state(&original);
}

TEST(unload_with_cpus_offline)
{
	struct zen1_state original = unloaded_state();
	int fd;

	load();
	fd = start_sampling(2, OP, 4096);
	for (int cpu = 1; cpu < 4; cpu++)
		set_cpu_online(cpu, false);
	OK(close(fd));
	unload_module();
	for (int cpu = 1; cpu < 4; cpu++) {
		CHECK(!cpu_is_online(cpu));
		set_cpu_online(cpu, true);
	}
	check_zen1_state(&original);
}

TEST(load_with_a_core_offline)
{
	struct zen1_state original = unloaded_state();

	set_cpu_online(2, false);
	set_cpu_online(3, false);
	load();
	CHECK(!cpu_is_online(2) && !cpu_is_online(3));
	set_cpu_online(2, true);
	set_cpu_online(3, true);
	sample_on(3);
	pin(0);
	unload_module();
	check_zen1_state(&original);
}

/* Linux rewrites LS_CFG from its own copy when it switches store-bypass protection. */
TEST(overwritten_bit_returns_at_the_next_start)
{
	int fd;

	reload_module("zen1_enable=1");
	allow_violations(MODEL_VIOLATION_ZEN1_LS_CFG);
	fd = start_sampling(2, OP, 4096);
	flip(2, LS_CFG, BIT(54));
	OK(ioctl(fd, IBS_DISABLE));
	CHECK_EQ(owned_bits(2, LS_CFG), 0);
	OK(ioctl(fd, IBS_ENABLE));
	CHECK_EQ(owned_bits(2, LS_CFG), BIT(54));
}
