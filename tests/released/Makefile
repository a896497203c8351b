# SPDX-License-Identifier: GPL-2.0
# Builds the programs of every release. tests/run calls this.

ROOT := ../..
OUT := $(ROOT)/build/released
RELEASES := $(basename $(wildcard v*.sha256))

# Without -Werror, a later compiler's new warning cannot break a file that may not be edited.
CFLAGS := -std=gnu11 -O1 -g -Wall -Wextra -D_GNU_SOURCE -static

all: rust $(foreach release,$(RELEASES),$(addprefix $(OUT)/$(release),-64 -32 -current))

# Starting from the workspace's lock file gives the libraries the dependencies that they have
# there, whatever those have become.
rust:
	cp $(ROOT)/Cargo.lock Cargo.lock
	+cargo build --quiet --release --target-dir $(ROOT)/target

$(OUT):
	mkdir -p $@

.SECONDEXPANSION:
SOURCES = $$(wildcard $$*/c/*) $$*/include/ibs.h

$(OUT)/%-64: $(SOURCES) | $(OUT)
	$(CC) $(CFLAGS) -I$*/include -o $@ $(filter %.c,$^)

$(OUT)/%-32: $(SOURCES) | $(OUT)
	$(CC) $(CFLAGS) -m32 -I$*/include -o $@ $(filter %.c,$^)

$(OUT)/%-current: $(SOURCES) $(ROOT)/include/ibs.h | $(OUT)
	$(CC) $(CFLAGS) -I$(ROOT)/include -o $@ $(filter %.c,$^)

.PHONY: all rust
.DELETE_ON_ERROR:
