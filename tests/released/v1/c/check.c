// SPDX-License-Identifier: GPL-2.0
/* Usage: PROGRAM host|amd|intel. Runs that place's cases, and prints "ok NAME" or "FAIL NAME". */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "check.h"

enum place place;
volatile uint64_t cell;

static struct test_case {
	const char *name;
	int places;
	void (*run)(void);
} cases[64], *cases_end = cases;

void register_case(const char *name, int places, void (*run)(void))
{
	CHECK(cases_end < cases + sizeof(cases) / sizeof(*cases));
	*cases_end++ = (struct test_case){ name, places, run };
}

void check_equal(const char *file, int line, const char *text, long long value, long long wanted)
{
	if (value == wanted)
		return;
	dprintf(STDOUT_FILENO, "  %s:%d: %s is %lld, not %lld\n", file, line, text, value, wanted);
	exit(1);
}

void work(void)
{
	for (int round = 0; round < 5000; round++) {
		cell++;
		/* Rounds of uneven length keep the period from always meeting one instruction. */
		if (cell % 7 == 0)
			cell += 2;
	}
}

int open_device(const char *path)
{
	int fd;

	OK(fd = open(path, O_RDWR));
	return fd;
}

struct ibs_config plain_config(void)
{
	return (struct ibs_config){ .size = sizeof(struct ibs_config), .period = PERIOD };
}

int open_with(const char *path, struct ibs_config config)
{
	int fd = open_device(path);

	OK(ioctl(fd, IBS_SET_CONFIG, &config));
	return fd;
}

struct ibs_info info_of(int fd)
{
	struct ibs_info info = { .size = sizeof(info) };

	OK(ioctl(fd, IBS_GET_INFO, &info));
	EQUAL(info.size, sizeof(info));
	return info;
}

struct ibs_stats stats_of(int fd)
{
	struct ibs_stats stats = { .size = sizeof(stats) };
	uint64_t sum;

	OK(ioctl(fd, IBS_GET_STATS, &stats));
	EQUAL(stats.size, sizeof(stats));
	sum = stats.stored + stats.lost;
	for (int i = 0; i < 16; i++)
		sum += stats.filtered[i];
	for (int i = 0; i < 8; i++)
		sum += stats.discarded[i];
	EQUAL(stats.taken, sum);
	return stats;
}

int queued(int fd)
{
	int records;

	OK(records = ioctl(fd, FIONREAD, NULL));
	return records;
}

int poll_now(int fd)
{
	struct pollfd polled = { fd, POLLIN | POLLPRI, 0 };

	OK(poll(&polled, 1, 0));
	return polled.revents;
}

void sample(int fd, unsigned long request, int records)
{
	OK(ioctl(fd, request, 0));
	WORK_UNTIL(queued(fd) >= records);
	OK(ioctl(fd, IBS_DISABLE, 0));
}

static int passes(const struct test_case *test)
{
	cpu_set_t cpus;
	int status;

	if (fork() != 0)
		return wait(&status) > 0 && status == 0;
	CPU_ZERO(&cpus);
	CPU_SET(CPU, &cpus);
	if (place != HOST)
		OK(sched_setaffinity(0, sizeof(cpus), &cpus));
	test->run();
	exit(0);
}

int main(int argc, char **argv)
{
	int failed = 0;

	CHECK(argc == 2);
	place = !strcmp(argv[1], "host") * HOST | !strcmp(argv[1], "amd") * AMD |
		!strcmp(argv[1], "intel") * INTEL;
	CHECK(place);
	for (struct test_case *test = cases; test < cases_end; test++) {
		int passed;

		if (!(test->places & place))
			continue;
		passed = passes(test);
		dprintf(STDOUT_FILENO, "%s %s: %s\n", passed ? "ok" : "FAIL", basename(argv[0]), test->name);
		failed |= !passed;
	}
	return failed;
}
