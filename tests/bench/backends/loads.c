// SPDX-License-Identifier: GPL-2.0
/* Prints how many nanoseconds six million loads take. */
#include <stdio.h>
#include <time.h>

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void)
{
	static volatile long word;
	long long start = now();

	for (int i = 0; i < 6000000; i++)
		(void)word;
	printf("%lld\n", now() - start);
	return 0;
}
