// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Usage: ibs pages -p PID --sort remote | mover
 * Moves each page that it is told of to the node whose CPUs use it most.
 */
#include <err.h>
#include <errno.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The number after `key`, or -1. The lines hold no text from the program, so a search will do. */
static long member(const char *line, const char *key)
{
	const char *found = strstr(line, key);
	long value;

	return found && sscanf(found + strlen(key), "%li", &value) == 1 ? value : -1;
}

int main(void)
{
	char *line = NULL;
	size_t size = 0;

	setlinebuf(stdout);
	while (getline(&line, &size, stdin) > 0) {
		long pid = member(line, "\"pid\":"), address = member(line, "\"address\":\"");
		int from = member(line, "\"node\":"), to = member(line, "\"cpu_node\":"), status;
		long unmoved;

		if (pid <= 0 || from < 0 || to < 0 || from == to)
			continue;
		unmoved = syscall(SYS_move_pages, pid, 1UL, &address, &to, &status, MPOL_MF_MOVE);
		if (unmoved < 0)
			warn("cannot move %#lx of process %ld", address, pid);
		else if (unmoved || status < 0)
			warnx("%#lx stays on node %d: %s", address, from, strerror(unmoved ? EBUSY : -status));
		else
			printf("moved %#lx of process %ld from node %d to node %d\n", address, pid, from, to);
	}
	free(line);
	return 0;
}
