// SPDX-License-Identifier: GPL-2.0
/* Programs whose mappings or names are easy to get wrong. See main() for the list. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

#define PAGE 4096
#define ACCESSES 200000
#define UNUSED_PLACE ((void *)0x10000000)

LOOP_FUNCTION(in_thread)
LOOP_FUNCTION(in_fork)

volatile long table[4096] = { 1 };

static void load_from(volatile long *word)
{
	for (int i = 0; i < ACCESSES; i++)
		(void)*word;
}

static void store_to(volatile long *word)
{
	for (int i = 0; i < ACCESSES; i++)
		*word = i;
}

static void *anonymous(void *place, int flags)
{
	void *block = mmap(place, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (block == MAP_FAILED)
		err(1, "mmap");
	return block;
}

static void *of_file(void)
{
	void *block = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("static", O_RDONLY), 0);

	if (block == MAP_FAILED)
		err(1, "static");
	return block;
}

static void move(void *block, void *place)
{
	if (mremap(block, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place) != place)
		err(1, "mremap");
}

/* Loads from a library's array, and then stores to the same address, once the library has gone. */
static int closed_library(void)
{
	void *library = dlopen("./first.so", RTLD_NOW);
	long *array = library ? dlsym(library, "zeroed") : NULL;

	if (!array)
		errx(1, "%s", dlerror());
	array = (long *)((uintptr_t)(array + PAGE) & -PAGE);
	load_from(array);
	dlclose(library);
	store_to(anonymous(array, MAP_FIXED_NOREPLACE));
	return 0;
}

/* Loads from a file, and then stores to a block that has been moved over it, as by realloc(). */
static int moved_block(void)
{
	for (int i = 0; i < 3; i++) {
		void *place = of_file();

		load_from(place);
		move(anonymous(NULL, 0), place);
		store_to(place);
		munmap(place, PAGE);
	}
	return 0;
}

/* Keeps storing to a block that has moved to `place`, for longer than the recorder takes to scan. */
static int lasting(void *block, void *place)
{
	move(block, place);
	for (int i = 0; i < 3; i++) {
		store_to(place);
		usleep(200000);
	}
	return 0;
}

static int small_heap(void)
{
	store_to(malloc(64));
	return 0;
}

static void *outlive(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	store_to(table + 2048);
	return NULL;
}

static int main_thread_exits(void)
{
	pthread_t id;

	load_from(table + 2048);
	pthread_create(&id, NULL, outlive, (void *)pthread_self());
	pthread_exit(NULL);
}

static int in_new_thread(void *(*body)(void *))
{
	pthread_t id;

	return pthread_create(&id, NULL, body, NULL) || pthread_join(id, NULL);
}

static void *worker(void *unused)
{
	in_thread(120000);
	prctl(PR_SET_NAME, "renamed");
	in_thread(240000);
	return unused;
}

/* A thread that is not the main one takes a name, and passes it on to a thread and a process. */
static void *pool(void *unused)
{
	prctl(PR_SET_NAME, "pool");
	in_new_thread(worker);
	if (!fork()) {
		in_fork(120000);
		_exit(0);
	}
	wait(NULL);
	return unused;
}

/* Two processes that take turns every 20,000 ops, for 40 million ops in all. */
static int switching(void)
{
	pid_t child = fork();

	for (int i = 0; i < 1000; i++) {
		in_fork(10000);
		sched_yield();
	}
	return child && wait(NULL) < 0;
}

int main(int argc, char **argv)
{
#define ROLE(name, call) if (argc > 1 && !strcmp(argv[1], name)) return call
	ROLE("closed-library", closed_library());
	ROLE("moved-block", moved_block());
	ROLE("lasting-block", lasting(anonymous(NULL, 0), UNUSED_PLACE));
	ROLE("lasting-file", lasting(of_file(), UNUSED_PLACE));
	ROLE("block-over-file", lasting(anonymous(NULL, 0), of_file()));
	ROLE("small-heap", small_heap());
	ROLE("main-thread-exits", main_thread_exits());
	ROLE("pool", in_new_thread(pool));
	ROLE("switching", switching());
	errx(2, "no such role");
}
