// SPDX-License-Identifier: GPL-2.0
/* Shows in the kernel log what each thread waits for, when scripts/vm finds that the machine hangs. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "init.h"

struct line {
	char text[160];
};

/* The start of a file in a thread's folder of /proc, with spaces between its strings. */
static struct line read_line(const char *folder, const char *name)
{
	struct line line = { "" };
	char path[96];
	ssize_t size;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	size = read(fd, line.text, sizeof(line.text) - 1);
	close(fd);
	for (ssize_t i = 0; i < size; i++)
		if ((unsigned char)line.text[i] < ' ')
			line.text[i] = ' ';
	return line;
}

static void *list_threads_on_request(void *unused)
{
	char request;
	glob_t threads;

	if (read(open_port(PORT_HANG), &request, 1) != 1 || glob("/proc/[0-9]*/task/*", 0, NULL, &threads))
		return unused;
	for (char **folder = threads.gl_pathv; *folder; folder++) {
		struct line stat = read_line(*folder, "stat"), command = read_line(*folder, "cmdline");

		/* Kernel threads have no command line, and would crowd the others out. */
		if (command.text[0])
			fprintf(stderr, "init: %.32s... in %s: %s\n", stat.text,
				read_line(*folder, "wchan").text, command.text);
	}
	globfree(&threads);
	return unused;
}

void watch_for_hang(void)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, list_threads_on_request, NULL);
	if (errno)
		fail("cannot start a thread");
}
