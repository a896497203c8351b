// SPDX-License-Identifier: MIT OR GPL-2.0
/* The label `mark` is at an instruction of an inlined function. */

volatile long table[4096], rounds = 1000;

static inline __attribute__((always_inline)) long inner(long i)
{
	__asm__ volatile("mark: nop");
	return table[i & 4095];
}

__attribute__((noinline)) long hot(long n)
{
	long sum = table[n];

	sum += inner(sum);
	return sum;
}

int main(void)
{
	return hot(rounds) < 0;
}
