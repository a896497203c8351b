/* SPDX-License-Identifier: GPL-2.0 */
#include <unistd.h>

/* Keeps a program there until its test has seen in the trace that the recorder has looked at it. */
static inline void await(const char *file)
{
	while (access(file, F_OK))
		usleep(100000);
}
