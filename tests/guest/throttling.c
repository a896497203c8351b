// SPDX-License-Identifier: GPL-2.0
/* Rests between bursts of samples. Run with --icount, so that they fall as on a fast CPU. */
#include "session.h"

/* A period this short is throttled at any rate, and so on any host. */
TEST(throttled_time_is_accounted)
{
	uint64_t start = now_ns();
	struct session session = start_session(0, OP, (struct ibs_config){ .period = 1024 });
	struct ibs_stats stats;

	pin(0);
	while (get_stats(session.fd).throttles < 5)
		spin(2000);
	stats = stop_session(&session);
	CHECK_GT(stats.throttled_ns, 0);
	CHECK_LT(stats.throttled_ns, now_ns() - start);
}

/* With the rate's limit out of the way, one engine must not fill the other's rests. */
TEST(both_engines_at_their_shortest_leave_time_for_the_program)
{
	struct session op, fetch;

	pin(0);
	reload_module("max_sample_rate=10000000");
	fetch = start_session(0, FETCH, (struct ibs_config){ .period = 16 });
	op = start_session(0, OP, (struct ibs_config){ .period = 144, .random_mask = 0x1f0, .random_seed = 1 });
	spin(100000);
	end_session(&op);
	end_session(&fetch);
	reload_module("");
}

/* Time is in instructions here, so this is some 60,000 samples a second. */
TEST(a_burst_that_spans_a_disable_is_not_taken_for_a_fast_one)
{
	int fd;

	reload_module("");
	fd = start_sampling(0, OP, 16384);
	for (int round = 0; round < 40; round++) {
		spin_until_queued(fd, 5 * (round + 1));
		OK(ioctl(fd, IBS_DISABLE));
		OK(ioctl(fd, IBS_ENABLE));
	}
	CHECK_EQ(get_stats(fd).throttles, 0);
}
