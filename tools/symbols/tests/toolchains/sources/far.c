// SPDX-License-Identifier: MIT OR GPL-2.0
/* Prints the addresses of its code and of three variables, and then its mappings. */

#include <stdio.h>
#include <sys/mman.h>

char guarded[4 * 4096] __attribute__((aligned(4096)));
char large_zeroed[1 << 18], large_data[1 << 18] = { 1 };

int main(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	int c;

	if (!maps || mprotect(guarded + 2 * 4096, 4096, PROT_NONE))
		return 1;
	printf("%p %p %p %p\n", main, guarded + 3 * 4096, large_zeroed + 8192, large_data + 8192);
	while ((c = getc(maps)) != EOF)
		putchar(c);
	return 0;
}
