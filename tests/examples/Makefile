# SPDX-License-Identifier: GPL-2.0

all:
	$(MAKE) -C ../../tools/examples

.PHONY: all
