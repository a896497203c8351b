// SPDX-License-Identifier: MIT OR GPL-2.0
/* Gets a signal whenever one of its own loads is sampled, and reads the record in the handler. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <ibs.h>

#define WORDS 4096

static volatile long table[WORDS];
static volatile sig_atomic_t signals, empty, samples, in_table;

static void on_sample(int number, siginfo_t *info, void *context)
{
	struct ibs_op ops[16];
	int saved_errno = errno;
	/* si_int is config.cookie. The driver sends the next signal only after a read. */
	ssize_t bytes = read(info->si_int, ops, sizeof(ops));

	(void)number;
	(void)context;
	signals++;
	empty += bytes <= 0;
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(*ops); i++) {
		samples++;
		in_table += ops[i].dc_lin_ad - (uintptr_t)table < sizeof(table);
	}
	errno = saved_errno;
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = on_sample, .sa_flags = SA_SIGINFO | SA_RESTART };
	struct ibs_config config = {
		.size = sizeof(config),
		.period = 16384,
		.require = IBS_REQUIRE_USER | IBS_REQUIRE_REGISTERED,
		.kinds = IBS_KIND_LOAD,
		.signal = SIGRTMIN,
	};
	int cpu = sched_getcpu(), fd;
	char path[32];
	cpu_set_t here;

	/* A device samples one CPU, so stay on this one. */
	CPU_ZERO(&here);
	CPU_SET(cpu, &here);
	if (sched_setaffinity(0, sizeof(here), &here) || sigaction(SIGRTMIN, &action, NULL))
		err(1, "cannot prepare the thread");

	snprintf(path, sizeof(path), "/dev/cpu/%d/ibs/op", cpu);
	config.cookie = fd = open(path, O_RDONLY | O_NONBLOCK);
	if (fd < 0 || ioctl(fd, IBS_SET_CONFIG, &config) || ioctl(fd, IBS_REGISTER_THREAD) ||
	    ioctl(fd, IBS_ENABLE))
		err(1, "%s", path);

	for (long i = 0; i < 4000000; i++)
		(void)table[i % WORDS];

	ioctl(fd, IBS_DISABLE);
	printf("%d signals, %d found nothing; %d loads, %d from the table\n",
	       signals, empty, samples, in_table);
	return 0;
}
