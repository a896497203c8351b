// SPDX-License-Identifier: GPL-2.0
/* The guest's CPUs, modules and status files. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench.h"

void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "cannot run on CPU %d", cpu);
}

int open_engine(int cpu, bool fetch)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/cpu/%d/ibs/%s", cpu, fetch ? "fetch" : "op");
	fd = open(path, O_RDWR | O_NONBLOCK);
	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

/* The modules are in the working directory. */
void load_module(const char *name, const char *parameters)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s.ko", name);
	fd = open(path, O_RDONLY);
	if (fd < 0 || syscall(SYS_finit_module, fd, parameters, 0))
		err(1, "cannot load %s", path);
	close(fd);
}

void unload_module(const char *name)
{
	if (syscall(SYS_delete_module, name, 0))
		err(1, "cannot unload %s", name);
}

/* The sum of the numbers that follow the first `label` in a file. */
uint64_t number_in(const char *path, const char *label)
{
	static char text[16384];
	int fd = open(path, O_RDONLY);
	ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	uint64_t sum = 0;
	char *at, *end;

	if (length < 0)
		err(1, "%s", path);
	close(fd);
	text[length] = 0;
	at = strstr(text, label);
	if (!at)
		errx(1, "%s has no '%s'", path, label);
	for (at += strlen(label);; at = end) {
		sum += strtoull(at, &end, 10);
		if (end == at)
			return sum;
	}
}

/* Lets deferred work finish. Under -icount an idle machine skips the time. */
void settle(void)
{
	sleep(3);
}
