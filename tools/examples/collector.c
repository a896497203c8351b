// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Usage: collector COMMAND [ARGUMENT...]
 * Samples a command on every CPU, and prints its hottest instructions.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ibs.h>

#define SPOTS 65536
#define BATCH 256

/* A hash table of the totals for each instruction address. */
static struct spot {
	unsigned long long rip, samples, loads, misses, cycles;
} spots[SPOTS];

static void count(const struct ibs_op *op)
{
	struct spot *spot = &spots[op->op_rip % SPOTS];

	for (int tries = 1; spot->samples && spot->rip != op->op_rip; tries++) {
		if (tries == SPOTS)
			errx(1, "more than %d different instructions", SPOTS);
		spot = &spots[(op->op_rip + tries) % SPOTS];
	}
	spot->rip = op->op_rip;
	spot->samples++;
	spot->loads += op->op_data3.reg.ibs_ld_op;
	if (op->op_data3.reg.ibs_ld_op && op->op_data3.reg.ibs_dc_miss) {
		spot->misses++;
		spot->cycles += op->op_data3.reg.ibs_dc_miss_lat;
	}
}

static int hotter_first(const void *a, const void *b)
{
	const struct spot *x = a, *y = b;

	return (x->samples < y->samples) - (x->samples > y->samples);
}

/* Samples the user-mode code of this process's children on one CPU. */
static int start_sampling(int cpu)
{
	struct ibs_config config = {
		.size = sizeof(config), .period = 16384, .require = IBS_REQUIRE_USER,
		.target_type = IBS_TARGET_DESCENDANTS, .target = getpid(),
	};
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/cpu/%d/ibs/op", cpu);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || ioctl(fd, IBS_SET_CONFIG, &config) || ioctl(fd, SET_POLL_SIZE, BATCH) ||
	    ioctl(fd, IBS_ENABLE))
		err(1, "%s", path);
	return fd;
}

/* Reads and counts all queued records, and returns how many there were. */
static long drain(int fd)
{
	static struct ibs_op ops[BATCH];
	long total = 0, bytes;

	while ((bytes = read(fd, ops, sizeof(ops))) > 0)
		for (size_t i = 0; i < bytes / sizeof(*ops); i++, total++)
			count(&ops[i]);
	if (bytes < 0 && errno != EAGAIN)
		err(1, "read");
	return total;
}

int main(int argc, char **argv)
{
	struct pollfd fds[CPU_SETSIZE + 1] = {};
	long samples = 0, lost = 0;
	int devices = 0, status;
	cpu_set_t cpus;
	pid_t child;

	if (argc < 2)
		errx(2, "usage: collector COMMAND [ARGUMENT...]");
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		err(1, "sched_getaffinity");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			fds[devices++] = (struct pollfd){ start_sampling(cpu), POLLIN, 0 };
	if ((errno = posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environ)))
		err(127, "%s", argv[1]);
	fds[devices] = (struct pollfd){ syscall(SYS_pidfd_open, child, 0), POLLIN, 0 };

	/*
	 * The last descriptor is the command's pidfd, which becomes readable when it exits.
	 * The devices are drained after every poll(), so that the last samples are not missed.
	 */
	while (!fds[devices].revents) {
		if (fds[devices].fd < 0 || poll(fds, devices + 1, -1) < 0)
			err(1, "cannot wait for %s", argv[1]);
		for (int i = 0; i < devices; i++) {
			if (fds[i].fd < 0)
				continue;
			samples += drain(fds[i].fd);
			lost += ioctl(fds[i].fd, GET_LOST);
			if (fds[i].revents & POLLHUP)	/* Its CPU went offline. */
				fds[i].fd = -1;
		}
	}
	waitpid(child, &status, 0);

	qsort(spots, SPOTS, sizeof(*spots), hotter_first);
	printf("%ld samples, %ld lost\n%14s %8s %8s %7s %8s\n", samples, lost,
	       "instruction", "samples", "loads", "missed", "latency");
	for (struct spot *s = spots; s < spots + 10 && s->samples; s++)
		printf("%#14llx %8llu %8llu %6llu%% %8llu\n", s->rip, s->samples, s->loads,
		       s->loads ? 100 * s->misses / s->loads : 0, s->misses ? s->cycles / s->misses : 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
