# SPDX-License-Identifier: GPL-2.0
# The programs whose fields the report must name, built as a release would be.

FIELD_PROGRAMS := $(addprefix $(STAGE)/,walk-c walk-c++ walk-rust neighbours)
FIELD_FLAGS := -O2 -g -Wall -Wextra -Werror

# The benchmark has three more programs in each language, and builds them with clang too.
FIELD_SETS := walk idioms apps unseen
field_builds = $(FIELD_SETS:%=$(STAGE)/%-$1)
BENCH_FIELD_PROGRAMS := $(foreach build,c clang c++ clang++ rust,$(call field_builds,$(build)))
FIELD_CXXFLAGS := $(FIELD_FLAGS) -std=c++17 -fno-access-control -Wno-invalid-offsetof

programs: $(FIELD_PROGRAMS)
bench-fields: $(BENCH_FIELD_PROGRAMS) score-fields
$(sort $(FIELD_PROGRAMS) $(BENCH_FIELD_PROGRAMS)): fields/programs.mk $(wildcard fields/truth.*) | $(STAGE)

$(call field_builds,c): $(STAGE)/%-c: fields/%.c
	$(CC) $(FIELD_FLAGS) -o $@ $<

$(call field_builds,clang): $(STAGE)/%-clang: fields/%.c
	clang-19 $(FIELD_FLAGS) -o $@ $<

$(call field_builds,c++): $(STAGE)/%-c++: fields/%.cc
	$(CXX) $(FIELD_CXXFLAGS) -o $@ $<

$(call field_builds,clang++): $(STAGE)/%-clang++: fields/%.cc
	clang++-19 $(FIELD_CXXFLAGS) -o $@ $<

$(call field_builds,rust): $(STAGE)/%-rust: fields/%.rs
	rustc --edition 2021 -O -g -D warnings -o $@ $<

$(STAGE)/neighbours: fields/neighbours.c
	$(CC) $(FIELD_FLAGS) -D_GNU_SOURCE -pthread -o $@ $<

all: score-fields
score-fields: | $(STAGE)
	cd $(ROOT) && cargo build --quiet --locked --release --workspace --example score_fields
	ln -sf ../../target/release/examples/score_fields $(OUT)

.PHONY: bench-fields score-fields
