# SPDX-License-Identifier: GPL-2.0
# Builds the programs whose code has no file, or loses it. build/names is laid out as the guest will
# see them, as tests/tools/stage.sh needs.

SHELL := bash
ROOT := $(abspath ../..)
OUT := $(ROOT)/build/names
STAGE := $(OUT)/run/stage
WORK := ../tools/record/work.c

CFLAGS := -O1 -g -Wall -Wextra -Werror -D_GNU_SOURCE -Wl,--build-id -I../tools/record
PROGRAMS := jit clock clock-32 huge library.so bpf old new plain split

all: $(addprefix $(STAGE)/,$(PROGRAMS) programs.o busy.ko hot.js)

$(addprefix $(STAGE)/,jit clock huge bpf): $(STAGE)/%: %.c
$(STAGE)/clock-32: clock.c
$(addprefix $(STAGE)/,library.so old new plain split): $(WORK)
$(addprefix $(STAGE)/,jit clock clock-32 old new plain split): CFLAGS += -static
$(STAGE)/clock-32: CFLAGS += -m32
$(STAGE)/library.so: CFLAGS += -shared -fPIC
$(STAGE)/plain: CFLAGS += -Wl,--build-id=none
$(STAGE)/huge: CFLAGS += -no-pie -Wl,-z,max-page-size=0x200000,-z,separate-code
$(STAGE)/bpf: LDLIBS := -lbpf
$(STAGE)/split: AFTER = objcopy --only-keep-debug $@ $@.debug && objcopy -S --add-gnu-debuglink=$@.debug $@

$(addprefix $(STAGE)/,$(PROGRAMS)): await.h Makefile | packages
	$(CC) $(CFLAGS) -DNAME=in_$(basename $(@F)) -o $@ $(filter %.c,$^) $(LDLIBS)
	$(AFTER)

$(STAGE)/programs.o: programs.bpf.c | packages
	clang-19 -target bpf -O2 -g -Wall -Wextra -Werror -c -o $@ $<

$(STAGE)/hot.js: hot.js | packages
	cp $< $@

# These are loaded only in the emulated machine.
$(STAGE)/busy.ko: $(wildcard module/*) $(ROOT)/build/bzImage | packages
	. $(ROOT)/scripts/lib/common.sh && . $(ROOT)/scripts/lib/kernel.sh && select_kernel test && \
		$(MAKE) -s -C "$$kernel_objects" M=$(CURDIR)/module MO=$(OUT)/module modules
	cp $(OUT)/module/*.ko $(STAGE)

packages:
	@. $(ROOT)/scripts/lib/common.sh && need_packages clang-19 libbpf-dev nodejs
	@mkdir -p $(STAGE) $(OUT)/module

.PHONY: all packages
.DELETE_ON_ERROR:
