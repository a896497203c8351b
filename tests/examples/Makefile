# SPDX-License-Identifier: GPL-2.0

all: ../../build/examples/toucher
	$(MAKE) -C ../../tools/examples

../../build/examples/toucher: toucher.c Makefile
	@mkdir -p $(@D)
	$(CC) -O2 -static -Wall -Wextra -Werror -D_GNU_SOURCE -o $@ $<

.PHONY: all
