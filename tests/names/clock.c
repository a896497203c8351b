// SPDX-License-Identifier: GPL-2.0
/* Spends its time in the vDSO. With an argument, it then waits for that file. */
#include <time.h>

#include "await.h"

int main(int argc, char **argv)
{
	struct timespec now;

	for (int i = 0; i < 30000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (argc > 1)
		await(argv[1]);
}
