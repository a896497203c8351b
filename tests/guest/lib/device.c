// SPDX-License-Identifier: GPL-2.0
#include "guest.h"

const char *engine_name(enum engine engine)
{
	return engine == OP ? "op" : "fetch";
}

const char *device_path(int cpu, enum engine engine)
{
	static __thread char path[40];

	snprintf(path, sizeof(path), "/dev/cpu/%d/ibs/%s", cpu, engine_name(engine));
	return path;
}

int open_device(int cpu, enum engine engine)
{
	int fd = open(device_path(cpu, engine), O_RDWR | O_NONBLOCK);

	if (fd < 0)
		FAIL("cannot open %s: %s", device_path(cpu, engine), strerror(errno));
	return fd;
}

void set_blocking(int fd)
{
	OK(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK));
}

int poll_now(int fd)
{
	struct pollfd request = { .fd = fd, .events = POLLIN | POLLPRI };

	OK(poll(&request, 1, 0));
	return request.revents;
}

int queued_records(int fd)
{
	return OK(ioctl(fd, FIONREAD, 0));
}

size_t read_records(int fd, void *records, size_t size, size_t limit)
{
	size_t most = OK(ioctl(fd, GET_BUFFER_SIZE)) / size;
	ssize_t length = read(fd, records, (limit < most ? limit : most) * size);

	if (length < 0 && errno == EAGAIN)
		return 0;
	CHECK_EQ(OK(length) % size, 0);
	return length / size;
}

uint64_t engine_control(int cpu, enum engine engine)
{
	return model_read(cpu, engine == OP ? MODEL_PEEK_OP_CTL : MODEL_PEEK_FETCH_CTL);
}

bool engine_runs(int cpu, enum engine engine)
{
	return engine_control(cpu, engine) & BIT(engine == OP ? 17 : 48) &&
	       !(model_read(cpu, engine == OP ? MODEL_PEEK_OP_CTL2 : MODEL_PEEK_FETCH_CTL2) & 1);
}

uint64_t hardware_samples(int cpu, enum engine engine)
{
	return model_read(cpu, engine == OP ? MODEL_OP_SAMPLES : MODEL_FETCH_SAMPLES);
}

uint64_t msr_accesses(int cpu)
{
	return model_read(cpu, MODEL_MSR_READS) + model_read(cpu, MODEL_MSR_WRITES);
}

struct ibs_info get_info(int fd)
{
	struct ibs_info info = { .size = sizeof(info) };

	OK(ioctl(fd, IBS_GET_INFO, &info));
	return info;
}

struct ibs_stats get_stats(int fd)
{
	struct ibs_stats stats = { .size = sizeof(stats) };

	OK(ioctl(fd, IBS_GET_STATS, &stats));
	return stats;
}

uint64_t total_filtered(const struct ibs_stats *stats)
{
	uint64_t total = 0;

	FOR_EACH(count, stats->filtered)
		total += *count;
	return total;
}

uint64_t total_discarded(const struct ibs_stats *stats)
{
	uint64_t total = 0;

	FOR_EACH(count, stats->discarded)
		total += *count;
	return total;
}

struct ibs_stats balanced_stats(int fd)
{
	struct ibs_stats stats = get_stats(fd);

	CHECK_EQ(stats.taken,
		 stats.stored + stats.lost + total_filtered(&stats) + total_discarded(&stats));
	return stats;
}

int start_sampling(int cpu, enum engine engine, unsigned int period)
{
	int fd = open_device(cpu, engine);

	OK(ioctl(fd, SET_MAX_CNT, period / 16));
	OK(ioctl(fd, IBS_ENABLE));
	return fd;
}

size_t record_size(enum engine engine)
{
	return engine == OP ? sizeof(struct ibs_op) : sizeof(struct ibs_fetch);
}
