/* SPDX-License-Identifier: GPL-2.0 */
/* The PEBS device, for the tests that run on an Intel CPU. */
#include "filtering.h"

/* A prime, so that it falls into step with no loop. */
#define PEBS_PERIOD 1009
#define ALL_LOADS 0x81d0

static inline const char *pebs_path(int cpu)
{
	static __thread char path[32];

	snprintf(path, sizeof(path), "/dev/cpu/%d/pebs", cpu);
	return path;
}

static inline bool is_intel(void)
{
	return !access(pebs_path(0), F_OK);
}

/* The op or PEBS device, whichever this CPU has. */
static inline const char *sampler_path(int cpu)
{
	return is_intel() ? pebs_path(cpu) : device_path(cpu, OP);
}

static inline int open_pebs(int cpu, struct ibs_config config)
{
	int fd = OK(open(pebs_path(cpu), O_RDWR | O_NONBLOCK));

	config.period = config.period ?: PEBS_PERIOD;
	set_config(fd, config);
	return fd;
}

static inline int start_pebs(int cpu, struct ibs_config config)
{
	int fd = open_pebs(cpu, config);

	model_write(cpu, MODEL_PEBS_RECORDS, 0);
	OK(ioctl(fd, IBS_ENABLE));
	return fd;
}

/* Disables a device from start_pebs(), and holds its statistics against the model's. */
static inline struct ibs_stats stop_pebs(int fd)
{
	struct ibs_stats stats;
	uint64_t by_hardware;

	OK(ioctl(fd, IBS_DISABLE));
	stats = balanced_stats(fd);
	by_hardware = model_read(get_info(fd).cpu, MODEL_PEBS_RECORDS);
	/* A period that ends with no record, as in a stall, is a collision too. */
	CHECK_LE(stats.taken - stats.discarded[IBS_DISCARDED_COLLISION], by_hardware);
	CHECK_LE(by_hardware, stats.taken + 2);
	return stats;
}

#define FOR_EACH_PEBS(record, fd) \
	for (struct pebs_record record; read_records(fd, &record, sizeof(record), 1);)
