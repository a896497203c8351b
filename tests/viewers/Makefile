# SPDX-License-Identifier: GPL-2.0
# Installs the Firefox Profiler's own command, which loads a profile with the code of its web page.

SHELL := bash
ROOT := $(abspath ../..)
OUT := $(ROOT)/build/viewers

$(OUT)/node_modules/.bin/profiler-cli:
	@command -v npm >/dev/null || { . $(ROOT)/scripts/lib/common.sh && need_packages npm; }
	npm install --prefix $(OUT) --ignore-scripts --no-audit --no-fund --loglevel=error \
		@firefox-devtools/profiler-cli@0.10.0
