/* SPDX-License-Identifier: GPL-2.0 */
/* Defines a function that runs two instructions a round. */
#define LOOP_FUNCTION(name)						\
	__attribute__((noipa)) void name(long rounds)			\
	{								\
		asm volatile("1: dec %0; jnz 1b" : "+r"(rounds));	\
	}
