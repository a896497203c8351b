// SPDX-License-Identifier: GPL-2.0
/* Each fault shows with its workaround off, and not with it on. Each needs its own CPU. */
#include "guest.h"

#define OP_DATA3 0xc0011037
#define STICKY_BITS (BIT(3) | BIT(6) | BIT(19))

/* The device is disabled, and has the workaround by default. */
static void set_workaround(int fd, unsigned int erratum, bool on)
{
	struct ibs_workarounds masks = {
		.size = sizeof(masks), .on = on ? erratum : 0, .off = on ? 0 : erratum,
	};

	CHECK(get_info(fd).errata & erratum);
	OK(ioctl(fd, IBS_SET_WORKAROUNDS, &masks));
	CHECK_EQ(get_info(fd).workarounds & erratum, masks.on);
}

/* Runs `faults` with the workaround off, forced on again, and as a new open has it. */
static void check_workaround(enum engine engine, unsigned int erratum, int (*faults)(int fd))
{
	int fd = open_device(1, engine), without;

	set_workaround(fd, erratum, false);
	without = faults(fd);
	note("%d faults without the workaround", without);
	CHECK_GT(without, 0);
	set_workaround(fd, erratum, true);
	CHECK_EQ(faults(fd), 0);
	set_workaround(fd, erratum, false);
	OK(close(fd));
	CHECK_EQ(faults(open_device(1, engine)), 0);
}

static int storms_in(int fd, int stops)
{
	uint64_t before = model_read(1, MODEL_STORMS);

	pin(0);
	OK(ioctl(fd, SET_MAX_CNT, 0x40));
	for (int stop = 0; stop < stops; stop++) {
		OK(ioctl(fd, IBS_ENABLE));
		OK(ioctl(fd, IBS_DISABLE));
	}
	return model_read(1, MODEL_STORMS) - before;
}

static int storms(int fd)
{
	return storms_in(fd, 20);
}

/* With a claim, perf's own stop has the workaround too. So this needs no PMU. */
TEST(storm_420_off_and_on)
{
	model_write(0, MODEL_STORM_NMIS, 0);
	check_workaround(OP, IBS_ERRATUM_420, storms);
}

TEST(storm_420_never_from_another_cpu)
{
	model_write(0, MODEL_STORM_NMIS, 0);
	CHECK_EQ(storms_in(open_device(1, OP), setting("STOPS", 1000)), 0);
}

/* A miss in the second TLB beside a hit in the first is left over from an earlier sample. */
static int stale_tlb_bits(int fd)
{
	static void *chain;
	int stale = 0, misses = 0;
	uint64_t words[4];
	struct ibs_op op;

	chain = chain ?: make_chain(BIG_CHAIN);
	pin(1);
	OK(ioctl(fd, SET_MAX_CNT, 4096 / 16));
	OK(ioctl(fd, IBS_ENABLE));
	chain = chase(60000, chain);
	mix(40000, words);
	OK(ioctl(fd, IBS_DISABLE));
	while (read_records(fd, &op, sizeof(op), 1)) {
		misses += op.op_data3.reg.ibs_dc_l1_tlb_miss && op.op_data3.reg.ibs_dc_l2_tlb_miss;
		stale += op.op_data3.reg.ibs_ld_op && op.op_data3.reg.ibs_dc_l2_tlb_miss &&
			 !op.op_data3.reg.ibs_dc_l1_tlb_miss;
	}
	CHECK_GT(misses, 0);
	return stale;
}

TEST(sticky_718_off_and_on)
{
	check_workaround(OP, IBS_ERRATUM_718, stale_tlb_bits);
}

static int bits_left_for_the_first_sample(int fd)
{
	uint64_t left;

	model_write(1, OP_DATA3, STICKY_BITS);
	OK(ioctl(fd, SET_MAX_CNT, 0x7fffff));
	OK(ioctl(fd, IBS_ENABLE));
	left = model_read(1, MODEL_PEEK(OP_DATA3)) & STICKY_BITS;
	OK(ioctl(fd, IBS_DISABLE));
	return __builtin_popcountll(left);
}

TEST(sticky_718_before_the_first_sample)
{
	check_workaround(OP, IBS_ERRATUM_718, bits_left_for_the_first_sample);
}

static int fetches_at_zero(int fd)
{
	uint64_t before = model_read(1, MODEL_FETCH_BOGUS), bogus, discarded;
	struct ibs_fetch fetch;
	int at_zero = 0, in_loop = 0;

	discarded = get_stats(fd).discarded[IBS_DISCARDED_ERRATUM];
	pin(1);
	OK(ioctl(fd, SET_MAX_CNT, 4096 / 16));
	OK(ioctl(fd, IBS_ENABLE));
	while (model_read(1, MODEL_FETCH_BOGUS) < before + 10)
		sleep_ms(2);
	spin(20 * 4096);
	OK(ioctl(fd, IBS_DISABLE));
	while (read_records(fd, &fetch, sizeof(fetch), 1)) {
		at_zero += !fetch.fetch_lin_ad;
		in_loop += IN_WORKLOAD(fetch.fetch_lin_ad, spin);
	}
	bogus = model_read(1, MODEL_FETCH_BOGUS) - before;
	CHECK_EQ(at_zero + balanced_stats(fd).discarded[IBS_DISCARDED_ERRATUM] - discarded, bogus);
	CHECK_GE(in_loop, 10);
	return at_zero;
}

TEST(false_fetch_1197_off_and_on)
{
	check_workaround(FETCH, IBS_ERRATUM_1197, fetches_at_zero);
}

static int stalls(int fd)
{
	int queued;

	pin(1);
	OK(ioctl(fd, RESET_BUFFER));
	OK(ioctl(fd, SET_MAX_CNT, 4096 / 16));
	OK(ioctl(fd, IBS_ENABLE));
	spin(30 * 4096);
	OK(ioctl(fd, IBS_DISABLE));
	queued = queued_records(fd);
	CHECK(queued == 1 || queued >= 29);
	return queued == 1;
}

TEST(fetch_reset_off_and_on)
{
	check_workaround(FETCH, IBS_ERRATUM_FETCH_RESET, stalls);
}
