// SPDX-License-Identifier: GPL-2.0
/* A million ops in a function that the build calls NAME: as a program, or as a library. */

static __attribute__((noinline)) void NAME(void)
{
	for (volatile int i = 0; i < 200000; i++)
		;
}

int main(void)
{
	NAME();
	return 0;
}
