// SPDX-License-Identifier: GPL-2.0
/*
 * Moves code to other memory at the same address, runs it there, and waits for the file `go`.
 * Usage: huge transparent | hugetlb | library | replaced
 */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "await.h"
#include "loop.h"

#define PAGE 4096L
#define HUGE_PAGE (2L << 20)

LOOP_FUNCTION(in_huge)

/* The page of `function` becomes the start of `size` bytes of new memory. */
static char *move(void *function, long size, int flags)
{
	char *page = (char *)((long)function & -PAGE);
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (copy == MAP_FAILED)
		err(1, "mmap");
	madvise(copy, size, MADV_HUGEPAGE);
	if (mremap(memcpy(copy, page, PAGE), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page) != page)
		err(1, "mremap");
	return page;
}

/* Other code takes the place of a library's, and is announced. */
static void replace(void *function)
{
	char *page = move(function, PAGE, 0), path[32];
	FILE *map;

	memset(page, 0xcc, PAGE);
	memcpy(function, in_huge, 16);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	fprintf(map, "%lx 10 replacement\n", (long)function);
	fclose(map);
}

int main(int argc, char **argv)
{
	void (*in_library)(long) = dlsym(dlopen("./library.so", RTLD_NOW), "in_library");
	void (*loop)(long) = in_library;

	if (argc != 2 || !loop)
		errx(2, "give a mode, beside library.so");
	if (!strcmp(argv[1], "library"))
		move(loop, PAGE, 0);
	else if (!strcmp(argv[1], "replaced"))
		replace(loop);
	else
		move(loop = in_huge, HUGE_PAGE, strcmp(argv[1], "hugetlb") ? 0 : MAP_HUGETLB);
	loop(400000);
	await("go");
	/* The library may have lost its destructors. */
	_exit(0);
}
