# SPDX-License-Identifier: GPL-2.0
# Builds the programs that the tests of `ibs` record. build/tools is laid out as the guest will see
# them, so that `ibs report --symfs build/tools` finds their symbols on the host.

ROOT := ../..
OUT := $(ROOT)/build/tools
STAGE := $(OUT)/run/stage

CFLAGS := -O1 -g -Wall -Wextra -Werror -D_GNU_SOURCE -Wl,--build-id -I$(ROOT)/emulator -I$(ROOT)/include
PROGRAMS := subject mapper server region visitor planted sharers dynamic static twin inner outer first.so second.so \
	child impostor early.so late.so sites ailing

all: programs client-test

programs: $(addprefix $(STAGE)/,$(PROGRAMS)) $(OUT)/image/run/stage/outer

$(addprefix $(STAGE)/,subject mapper server region visitor): $(STAGE)/%: record/%.c
$(STAGE)/region: $(ROOT)/include/ibs_region.h
$(STAGE)/planted $(STAGE)/sharers: $(STAGE)/%: report/%.c
$(addprefix $(STAGE)/,dynamic static twin inner outer first.so second.so): record/work.c
$(addprefix $(STAGE)/,child impostor early.so late.so): report/brief.c
$(addprefix $(STAGE)/,subject mapper server planted sharers): CFLAGS += -pthread
$(STAGE)/sites: heap/sites.c
$(STAGE)/ailing: advice/ailing.c
$(STAGE)/sites $(STAGE)/ailing: CFLAGS += -O2 -pthread
$(STAGE)/inner $(STAGE)/outer: CFLAGS += -Wl,--build-id=none
$(STAGE)/static $(STAGE)/twin: CFLAGS += -static
$(STAGE)/%.so: CFLAGS += -shared -fPIC

# work.c and brief.c name their function after the file: in_static, in_first and so on.
$(addprefix $(STAGE)/,$(PROGRAMS)): record/loop.h $(ROOT)/emulator/model.h Makefile | $(STAGE)
	$(CC) $(CFLAGS) -DNAME=in_$(basename $(@F)) -o $@ $(filter %.c,$^)

# The programs whose stacks are checked. Only two have frame pointers.
CALLERS := $(addprefix $(STAGE)/,callers callers-fp callers-32)
programs: $(CALLERS) $(STAGE)/streams
$(STAGE)/callers-fp $(STAGE)/callers-32: CFLAGS += -fno-omit-frame-pointer
$(STAGE)/callers-32: CFLAGS += -m32 -static
$(CALLERS): callers/callers.c Makefile | $(STAGE)
	$(CC) $(CFLAGS) -O2 -pthread -o $@ $<
$(STAGE)/streams: callers/streams.cc Makefile | $(STAGE)
	$(CXX) $(CFLAGS) -O2 -pthread -o $@ $<

# A container's image, in which `inner` has the path of `outer`. Without a build id, a file is known
# by its size and time, so those of the two must differ.
$(OUT)/image/run/stage/outer: $(STAGE)/inner $(STAGE)/outer
	touch -r $< -d '+1 second' $(STAGE)/outer
	install -pD $< $@

$(STAGE):
	mkdir -p $@
	ln -sf /usr /lib /lib64 $(OUT)

programs: $(STAGE)/pair
$(STAGE)/pair: top/pair.c Makefile | $(STAGE)
	$(CC) $(CFLAGS) -pthread -o $@ $<

include fields/programs.mk

# The client library's tests, which need the driver.
client-test: | $(STAGE)
	+cd $(ROOT) && cargo test --quiet --locked --workspace --test devices --no-run \
		--message-format json-render-diagnostics >build/tools/cargo.json
	ln -sf "$$(jq -r 'select(.target.name == "devices") | .executable' $(OUT)/cargo.json)" $(OUT)/$@

.PHONY: all programs client-test
.DELETE_ON_ERROR:
