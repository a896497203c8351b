// SPDX-License-Identifier: GPL-2.0
/*
 * The memory that loading a module takes. The report compares machines of two
 * sizes, so that what does not grow with the CPUs drops out.
 */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

#define REPEATS 5

static void poke(const char *folder, const char *file)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", folder, file);
	fd = open(path, O_WRONLY);
	if (fd < 0 || write(fd, "1", 1) != 1)
		err(1, "%s", path);
	close(fd);
}

static double attribute(const char *cache, const char *file)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", cache, file);
	return number_in(path, "");
}

/* Slabs less their free objects, which makes the sum finer than a page; and other pages. */
static double bytes_in_use(const glob_t *caches)
{
	double bytes = 0;

	settle();
	for (size_t i = 0; i < caches->gl_pathc; i++)
		poke(caches->gl_pathv[i], "shrink");
	for (size_t i = 0; i < caches->gl_pathc; i++) {
		const char *cache = caches->gl_pathv[i];
		double free_slabs = attribute(cache, "partial") -
			attribute(cache, "objects_partial") / attribute(cache, "objs_per_slab");

		bytes -= free_slabs * (getpagesize() << (int)attribute(cache, "order"));
	}
	poke("/proc/sys/vm", "stat_refresh");
	return bytes + 1024.0 * (number_in("/proc/meminfo", "Slab:") +
				 number_in("/proc/meminfo", "VmallocUsed:") +
				 number_in("/proc/meminfo", "Percpu:"));
}

static int ascending(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double weigh(const char *module, const glob_t *caches)
{
	double weights[REPEATS];

	for (int i = 0; i < REPEATS; i++) {
		double before = bytes_in_use(caches);

		load_module(module, "");
		weights[i] = bytes_in_use(caches) - before;
		unload_module(module);
	}
	qsort(weights, REPEATS, sizeof(*weights), ascending);
	return weights[REPEATS / 2];
}

/* Caches that were merged appear once as a folder, and under each name as a link. */
static void find_caches(glob_t *caches)
{
	size_t kept = 0;
	char target;

	if (glob("/sys/kernel/slab/*", 0, NULL, caches))
		errx(1, "/sys/kernel/slab is missing");
	for (size_t i = 0; i < caches->gl_pathc; i++)
		if (readlink(caches->gl_pathv[i], &target, 1) < 0)
			caches->gl_pathv[kept++] = caches->gl_pathv[i];
	caches->gl_pathc = kept;
}

void measure_memory(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	glob_t caches;
	double nodes;

	find_caches(&caches);
	nodes = weigh("nodes", &caches);
	printf("memory-%s cpus %ld nodes %.0f loaded %.0f\n", cpus == 1 ? "one" : "many", cpus, nodes,
	       weigh("ibs", &caches));
}
