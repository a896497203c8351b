// SPDX-License-Identifier: GPL-2.0
/* Normal use writes nothing to the kernel's log. */
#include "pebs.h"
#include "trace.h"

TEST(sampling_logs_nothing)
{
	const unsigned int device = is_intel() ? IBS_DEVICE_PEBS : IBS_DEVICE_OP;
	int log, fd = OK(open(sampler_path(0), O_RDWR | O_NONBLOCK)), recording;
	const struct ibs_config config = { .period = is_intel() ? PEBS_PERIOD : usual_period() };
	volatile struct ibs_ring *ring;
	struct trace *trace;

	/* Under --icount, another CPU's turn in the middle of an NMI would make that look too long. */
	keep_only_first_cpu();
	log = open_log();
	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, INT32_MAX), ENOMEM);
	set_config(fd, config);
	ring = map_ring(fd);
	OK(ioctl(fd, IBS_ENABLE));
	while (ring->head < 10)
		mix_periods(1);
	OK(ioctl(fd, IBS_DISABLE));

	/* The recording has to describe the mapping of a device, which cannot be read as a file. */
	recording = record_stacks(device, config, BY_FRAME_POINTERS(), (struct ibs_recording){ OF_CPUS });
	for (int round = 0; round < 10; round++)
		mix(config.period, (uint64_t *)ring_slot((struct ibs_ring *)ring, 0));
	run_empty_threads(2);
	wait_for_periodic_check();
	trace = stop_recording(recording);
	CHECK_GT(COUNT_SAMPLES(trace, sample->data_mapping &&
				      !strcmp(mapping_name(sample->data_mapping), sampler_path(0))), 0);
	OK(close(recording));
	OK(close(fd));
	/* The kernel also logs things of its own accord, at any time. */
	CHECK_EQ(count_log_lines(log, "ibs|IBS|pebs|PEBS|perf|NMI|hrtimer|alloc|quiet"), 0);
}
