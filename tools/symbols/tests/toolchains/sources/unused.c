// SPDX-License-Identifier: MIT OR GPL-2.0
/* The DWARF of a function that the linker drops starts at address 0, and can reach real code. */

static inline __attribute__((always_inline)) void filler(void)
{
	__asm__ volatile(".fill 65536, 1, 0x90");
}

void unused(void)
{
	filler();
}

__attribute__((used, retain)) void kept(void) {}
