// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: bench ROW...           in the emulated machine, with no module loaded
 *        bench workload ROUNDS  the command that the recorders are given
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ibs.h>

#include "bench.h"

#define STACK_DEPTH 10

static const struct row rows[] = {
	{ .name = "op-floor", .sampler = &floor_sampler },
	{ .name = "op-perf", .sampler = &perf_sampler },
	{ .name = "op-perf-address", .sampler = &perf_sampler, .address_only = true },
	{ .name = "op-read", .sampler = &read_sampler },
	{ .name = "op-mmap", .sampler = &mmap_sampler },
	{ .name = "op-poll", .sampler = &read_sampler, .waits = true },
	{ .name = "op-big-ring", .sampler = &read_sampler, .ring_factor = 10 },
	{ .name = "op-4-cpus", .sampler = &read_sampler, .cpus = 4 },
	{ .name = "op-target", .sampler = &read_sampler, .has_target = true },
	{ .name = "op-pass-mode", .sampler = &read_sampler, .require = IBS_REQUIRE_USER },
	{ .name = "op-all-steps", .sampler = &read_sampler, .require = IBS_REQUIRE_NOT_IDLE },
	{ .name = "op-drop-mode", .sampler = &read_sampler, .require = IBS_REQUIRE_KERNEL, .drops = true },
	{ .name = "op-drop-kind", .sampler = &read_sampler, .kinds = IBS_KIND_LOCKED, .drops = true },
	{ .name = "fetch-floor", .sampler = &floor_sampler, .fetch = true },
	{ .name = "fetch-perf", .sampler = &perf_sampler, .fetch = true },
	{ .name = "fetch-read", .sampler = &read_sampler, .fetch = true },
	{ .name = "fetch-mmap", .sampler = &mmap_sampler, .fetch = true },
};

/* The rest of `name`, if it starts with `prefix`. */
static const char *after(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) ? NULL : name + strlen(prefix);
}

static void measure(const char *name)
{
	if (!strcmp(name, "memory"))
		return measure_memory();
	if (!strcmp(name, "sharing"))
		return measure_sharing();
	if (after(name, "switch-"))
		return measure_switch(name);
	for (const struct recorder *recorder = recorders; recorder->name; recorder++) {
		if (!strcmp(after(name, "record-") ?: "", recorder->name))
			return measure_recorder(recorder);
		if (!strcmp(after(name, "start-") ?: "", recorder->name))
			return measure_start(recorder);
	}
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		if (!strcmp(name, rows[i].name))
			return measure_cost(&rows[i]);
	errx(2, "no row is called '%s'", name);
}

/* Runs the workload below so many functions that have frame pointers. */
__attribute__((noipa, optimize("no-omit-frame-pointer", "no-optimize-sibling-calls")))
static void call_workload(int depth, uint64_t rounds)
{
	if (depth > 1)
		call_workload(depth - 1, rounds);
	else
		workload(workload_memory(), rounds);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "workload")) {
		uint64_t rounds = strtoull(argv[2], NULL, 10);

		if (rounds)
			call_workload(STACK_DEPTH, rounds);
		return 0;
	}
	setlinebuf(stdout);
	pin(0);
	for (int i = 1; i < argc; i++)
		measure(argv[i]);
	return 0;
}
