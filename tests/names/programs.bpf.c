// SPDX-License-Identifier: GPL-2.0
/* BPF programs of equal size, each of which is a loop on one line. */
#define PROGRAM(name)                                                   \
	__attribute__((section("socket"), used)) int name(void)         \
	{                                                               \
		volatile int sum = 0;                                   \
		_Pragma("nounroll") for (int i = 0; i < 1000; i++)      \
			sum += __LINE__;                                \
		return 0;                                               \
	}

PROGRAM(early)
PROGRAM(brief)
PROGRAM(late)

__attribute__((section("license"), used)) char terms[] = "GPL";
