// SPDX-License-Identifier: GPL-2.0
/* Usage: bench ROW...   Runs in the emulated machine, with no module loaded. */
#include <stdio.h>
#include <string.h>

#include <ibs.h>

#include "bench.h"

static const struct row rows[] = {
	{ .name = "op-floor", .sampler = &floor_sampler },
	{ .name = "op-perf", .sampler = &perf_sampler },
	{ .name = "op-perf-address", .sampler = &perf_sampler, .address_only = true },
	{ .name = "op-read", .sampler = &read_sampler },
	{ .name = "op-mmap", .sampler = &mmap_sampler },
	{ .name = "op-poll", .sampler = &read_sampler, .waits = true },
	{ .name = "op-big-ring", .sampler = &read_sampler, .ring_factor = 10 },
	{ .name = "op-4-cpus", .sampler = &read_sampler, .cpus = 4 },
	{ .name = "op-drop-mode", .sampler = &read_sampler, .require = IBS_REQUIRE_KERNEL },
	{ .name = "op-drop-kind", .sampler = &read_sampler, .kinds = IBS_KIND_LOCKED },
	{ .name = "fetch-floor", .sampler = &floor_sampler, .fetch = true },
	{ .name = "fetch-perf", .sampler = &perf_sampler, .fetch = true },
	{ .name = "fetch-read", .sampler = &read_sampler, .fetch = true },
	{ .name = "fetch-mmap", .sampler = &mmap_sampler, .fetch = true },
};

static void measure(const char *name)
{
	if (!strcmp(name, "memory"))
		return measure_memory();
	if (!strcmp(name, "sharing"))
		return measure_sharing();
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		if (!strcmp(name, rows[i].name))
			return measure_cost(&rows[i]);
	errx(2, "no row is called '%s'", name);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	pin(0);
	for (int i = 1; i < argc; i++)
		measure(argv[i]);
	return 0;
}
