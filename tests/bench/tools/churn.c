// SPDX-License-Identifier: GPL-2.0
/* Usage: churn BLOCKS LIVE. Allocates so many small blocks, and keeps each until LIVE more have followed. */
#include <stdlib.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long blocks = atol(argv[1]), slots = atol(argv[2]) + 1;
	char *volatile *live = calloc(slots, sizeof(*live));

	for (long index = 0, slot = 0; index < blocks; index++) {
		live[slot] = malloc(16 + index % 61 * 8);
		*live[slot] = 1;
		slot = slot + 1 < slots ? slot + 1 : 0;
		free(live[slot]);
	}
	return 0;
}
