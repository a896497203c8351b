# SPDX-License-Identifier: GPL-2.0
# Builds the referee, which checks the hardware model through Linux's own drivers.
# The ending of its name tells the runner that it can list its cases.

../../build/referee.cases: $(wildcard referee/*) ../../emulator/model.h
	$(CC) -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -static -o $@ $(filter %.c %.S,$^)

.DELETE_ON_ERROR:
