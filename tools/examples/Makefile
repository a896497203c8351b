# SPDX-License-Identifier: MIT OR GPL-2.0
# Builds the examples into build/examples.

root := ../..
out := $(root)/build/examples

CFLAGS ?= -O2
# With debug information and fixed addresses, addr2line can name a sampled instruction.
override CFLAGS += -g -fno-pie -no-pie -Wall -Wextra -Werror -D_GNU_SOURCE -I$(root)/include

all: $(patsubst %.c,$(out)/%,$(wildcard *.c))

$(out)/%: %.c $(root)/include/ibs.h Makefile
	@mkdir -p $(out)
	$(CC) $(CFLAGS) -o $@ $<

.PHONY: all
