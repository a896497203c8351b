# SPDX-License-Identifier: GPL-2.0
# Each target does all the set-up that it needs. Downloads, kernels and QEMU are cached in
# $IBS_CACHE (by default ~/.cache/ibs), and everything else goes to build/ and target/.

.PHONY: help demo test bench stress kernel module machine tools abi lint clean
.PHONY: test-kernels test-lockdep debug-machine install install-tools uninstall deb rpm test-distro
.NOTPARALLEL:

help:
	@echo 'make demo              find and fix a slow field on the emulated machine, as in docs/tutorial.md'
	@echo 'make test              run the tests'
	@echo "make test-kernels      run the driver's tests on Debian's kernels, or on KERNELS=6.12"
	@echo 'make test-lockdep      run the safety tests on a kernel with KASAN and lockdep'
	@echo 'make bench             measure what a sample costs, beside perf'
	@echo 'make stress            run the long random tests on that kernel'
	@echo 'make lint              run rustfmt, clippy, shellcheck and the check for import cycles'
	@echo 'make kernel module     build build/bzImage and build/ibs.ko'
	@echo 'make module KDIR=DIR   build build/ibs.ko for your own kernel'
	@echo 'make tools             build target/release/ibs'
	@echo 'make install           install the module and the tools (see docs/install.md)'
	@echo 'make install-tools     install all but the module'
	@echo 'make uninstall         undo either'
	@echo 'make deb               build Debian packages in build/deb'
	@echo 'make test-distro       install those on Debian 13, and boot it on the emulated machine'
	@echo 'make rpm               build RPM packages in build/rpm'
	@echo 'make abi               refresh the Rust copy of include/ibs.h'

demo:
	@scripts/build-demo

test: machine tools
	@tests/run

bench: machine tools
	@tests/bench/run
	@tests/bench/backends/run
	@tests/bench/tools/run
	@tests/bench/tools/report
	@tests/bench/tools/growth
	@tests/bench/tools/perf-data
	@tests/bench/tools/compression
	@tests/bench/fields/run
	@tests/bench/tools/heap
	@tests/bench/tools/diff

KERNELS ?= 6.12 6.12-rt 6.18 7.0 7.3

test-kernels: tools
	@scripts/build-qemu
	@tests/kernels/run $(KERNELS)

test-lockdep: debug-machine
	@tests/run lockdep

SEED ?= $(shell shuf -i 1-99999 -n 1)
DURATION ?= 600
PERCENT ?= 100
BOOTS ?= *
rounds = --env $(1)=$$((($(2) * $(PERCENT) + 99) / 100))

# tests/stress/full.boots passes $sizes to scripts/vm.
stress: machine debug-machine tools
	@[ '$(PERCENT)' -gt 0 ] || { echo 'PERCENT must be a number above 0' >&2; exit 1; }
	@seed='$(SEED)'; echo "==> Stress with SEED=$$seed" >&2; \
	sizes="--env SEED=$$seed --env STRESS_SECONDS=$(DURATION) \
		$(call rounds,ENABLE_ROUNDS,100000) $(call rounds,LOAD_ROUNDS,200) \
		$(call rounds,HOTPLUG_ROUNDS,1000) $(call rounds,STOPS,10000)" \
		tests/run --verbose $(BOOTS:%='full/%')

kernel:
	@scripts/build-kernel

module:
ifdef KDIR
	@scripts/build-own-module "$$KDIR"
else
	@scripts/build-module
endif

machine:
	@scripts/build-module
	@scripts/build-qemu

debug-machine:
	@scripts/build-module debug
	@scripts/build-qemu

tools:
	@scripts/build-tools

install:
	@scripts/install all

install-tools:
	@scripts/install tools

uninstall:
	@scripts/install undo

deb:
	@scripts/build-deb

rpm:
	@scripts/build-rpm

test-distro: deb
	@scripts/build-qemu
	@tests/distro/compiler
	@tests/distro/run

abi:
	@scripts/lint --write-abi

lint:
	@scripts/lint

clean:
	rm -rf build target
