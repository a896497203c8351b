# SPDX-License-Identifier: GPL-2.0
# The programs whose fields the report must name, built as a release would be.

FIELD_PROGRAMS := $(addprefix $(STAGE)/,walk-c walk-c++ walk-rust neighbours)
FIELD_FLAGS := -O2 -g -Wall -Wextra -Werror

programs: $(FIELD_PROGRAMS)
$(FIELD_PROGRAMS): fields/programs.mk | $(STAGE)

$(STAGE)/walk-c: fields/walk.c fields/truth.h
	$(CC) $(FIELD_FLAGS) -o $@ $<

$(STAGE)/walk-c++: fields/walk.cc fields/truth.h
	$(CXX) $(FIELD_FLAGS) -std=c++17 -fno-access-control -Wno-invalid-offsetof -o $@ $<

$(STAGE)/walk-rust: fields/walk.rs
	rustc --edition 2021 -O -g -D warnings -o $@ $<

$(STAGE)/neighbours: fields/neighbours.c
	$(CC) $(FIELD_FLAGS) -D_GNU_SOURCE -pthread -o $@ $<

all: score-fields
score-fields: | $(STAGE)
	cd $(ROOT) && cargo build --quiet --locked --release --workspace --example score_fields
	ln -sf ../../target/release/examples/score_fields $(OUT)

.PHONY: score-fields
