// SPDX-License-Identifier: GPL-2.0
/* Lockdown cannot be undone, so this program comes last in its boot. */
#include "confined.h"

TEST(confines_root_from_the_next_open)
{
	int earlier = open_device(0, OP);

	write_file("/sys/kernel/security/lockdown", "confidentiality");
	CHECK(!(get_info(earlier).state & IBS_STATE_CONFINED));

	pin(1);
	FOR_EACH_ENGINE(engine) {
		int fd = start_sampling(1, engine, 4096), own = 0;
		struct confined_sample seen;

		CHECK(get_info(fd).state & IBS_STATE_CONFINED);
		while (own < 20 || get_stats(fd).filtered[IBS_FILTERED_CONFINED] < 20) {
			spin(20000);
			call_kernel(1000);
			while (next_confined(fd, engine, &seen))
				own += IN_WORKLOAD(seen.address, spin);
		}
		OK(close(fd));
	}
}
