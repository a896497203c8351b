// SPDX-License-Identifier: GPL-2.0
/* The same module with other names, which Linux loads at the same address. */
#define LOOP in_idle
#include "busy.c"
