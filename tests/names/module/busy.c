// SPDX-License-Identifier: GPL-2.0
/* A module that runs a loop when a number of rounds is written to its parameter. */
#include <linux/module.h>

#ifndef LOOP
#define LOOP in_busy
#endif

static noinline void LOOP(long rounds)
{
	asm volatile("1: dec %0; jnz 1b" : "+r"(rounds));
}

static int run(const char *text, const struct kernel_param *parameter)
{
	long rounds;
	int error = kstrtol(text, 10, &rounds);

	if (!error)
		LOOP(rounds);
	return error;
}

module_param_call(rounds, run, NULL, NULL, 0200);
MODULE_DESCRIPTION("A loop");
MODULE_LICENSE("GPL");
