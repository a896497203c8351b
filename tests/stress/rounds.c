// SPDX-License-Identifier: GPL-2.0
/* Plain steps, very many times. */
#include "stress.h"

static void toggle(int cpu, enum engine engine, int rounds)
{
	uint64_t before = hardware_samples(cpu, engine), received = 0;
	int fd = start_sampling(cpu, engine, engine == OP ? 8192 : 2048);
	struct ibs_op records[64];
	struct ibs_stats stats;
	size_t count;

	for (int round = 0; round < rounds; round++) {
		if (round % 100 == 0) {
			pin(round % 800 ? cpu : !cpu);
			model_write(cpu, MODEL_NMI_DELAY_NS, ONE_OF(0, 1000, 10000, 100000));
		}
		OK(ioctl(fd, IBS_ENABLE));
		spin(1 + BELOW(500));
		OK(ioctl(fd, IBS_DISABLE));
		while ((count = read_records(fd, records, record_size(engine), ARRAY_SIZE(records))))
			received += count;
	}
	stats = balanced_stats(fd);
	note("%s: %d rounds, %lu samples raised, %llu taken, %lu read", engine_name(engine), rounds,
	     hardware_samples(cpu, engine) - before, stats.taken, received);
	CHECK_GT(received, 0);
	CHECK_EQ(stats.stored, received);
	CHECK_LE(stats.taken, hardware_samples(cpu, engine) - before);
	CHECK_GE(stats.taken + rounds, hardware_samples(cpu, engine) - before);
}

TEST_WITH_LIMIT(enable_rounds, 7200)
{
	int rounds = setting("ENABLE_ROUNDS", 100000);
	pid_t children[2];

	seed_random(setting("SEED", 1));
	FOR_EACH_ENGINE(engine)
		children[engine] = IN_CHILD(toggle(engine, engine, rounds));
	FOR_EACH(child, children)
		join_child(*child);
}

TEST_WITH_LIMIT(load_rounds, 3600)
{
	int rounds = setting("LOAD_ROUNDS", 200);

	start_spinner(1);
	for (int round = 0; round < rounds; round++) {
		int fd;

		reload_module("");
		fd = start_sampling(round % cpu_count(), round / cpu_count() % 2, 16384);
		expect_spin_samples(fd);
		OK(close(fd));
	}
	note("%d rounds", rounds);
}
