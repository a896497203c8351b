// SPDX-License-Identifier: GPL-2.0
/* A loop of two instructions a round in a function called NAME, as a library or a program. */
#include <stdlib.h>

#include "loop.h"

LOOP_FUNCTION(NAME)

int main(int argc, char **argv)
{
	NAME(argc > 1 ? atol(argv[1]) : 1);
	return 0;
}
