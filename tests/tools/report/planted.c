// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: planted CAUSE...
 *
 * Each cause has a decoy beside it, which runs as often or more and is harmless.
 * The tests find a cause's source line by the comment on it.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>

#include "model.h"

#define APART __attribute__((noinline, noclone))
#define LINE 64
#define PAGE 4096
#define BEYOND_L3 (8 << 20)
#define INCREMENTS 500000

static volatile long decoy_table[512];

static APART void decoy(long loads)
{
	while (loads--)
		(void)decoy_table[loads % 512];
}

static struct node {
	_Alignas(LINE) struct node *volatile next;
} nodes[BEYOND_L3 / LINE];

static inline struct node *follow(struct node *node)
{
	return node->next; /* planted miss */
}

static APART void miss(void)
{
	const size_t count = sizeof(nodes) / sizeof(*nodes);
	struct node *node = nodes;

	for (size_t i = 0; i < count; i++)
		nodes[i].next = &nodes[(i * 1664525 + 1013904223) % count];
	for (long step = 0; step < 1000000; step++)
		node = follow(node);
	decoy(2000000);
}

static _Alignas(LINE) volatile long neighbours[2];
static struct {
	_Alignas(LINE) volatile long count;
} padded[2];

/* Each thread goes on until both are done, so they meet however the host schedules them. */
static APART void *count(void *argument)
{
	long own = (long)argument;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(own, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "sched_setaffinity");
	while (padded[own].count < INCREMENTS || padded[!own].count < INCREMENTS) {
		for (int i = 0; i < 10000; i++) {
			neighbours[own]++; /* planted sharing */
			padded[own].count++;
		}
	}
	return NULL;
}

static void sharing(void)
{
	pthread_t threads[2];

	for (long i = 0; i < 2; i++)
		if (pthread_create(&threads[i], NULL, count, (void *)i))
			errx(1, "cannot start a thread");
	for (long i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static _Alignas(PAGE) volatile char pages[64][PAGE];

static APART void page(void)
{
	for (long i = 0; i < 500000; i++) {
		pages[i % 64][i % PAGE]++;
		pages[37][i % PAGE]++;
	}
	printf("%p\n", (void *)pages[37]);
}

static APART void branch(void)
{
	uint64_t random = 1;

	for (long i = 0; i < 1000000; i++) {
		random = random * 6364136223846793005 + 1442695040888963407;
		if ((int64_t)random < 0) /* planted branch */
			decoy_table[0] = 0;
		if (decoy_table[1])
			decoy_table[2] = 0;
	}
}

static volatile char near[BEYOND_L3], far[BEYOND_L3], expander[BEYOND_L3];

static APART void sweep(volatile char *array)
{
	for (size_t i = 0; i < BEYOND_L3; i += PAGE)
		array[i] = 1;
	for (size_t i = 0; i < 4 * BEYOND_L3; i += LINE)
		(void)array[i % BEYOND_L3];
}

/* While an array is read, all memory is of that array's kind. */
static void tiers(void)
{
	sweep(near);
	model_write(0, MODEL_REMOTE_END, UINT64_MAX);
	sweep(far);
	model_write(0, MODEL_REMOTE_END, 0);
	model_write(0, MODEL_CXL_END, UINT64_MAX);
	sweep(expander);
	model_write(0, MODEL_CXL_END, 0);
}

/* It runs through more pages than the first-level TLB holds. */
static APART void scattered(void)
{
	for (int i = 0; i < 20000; i++)
		__asm__ volatile(".rept 128\njmp 1f\n.skip 4096 + 64 - 5\n1:\n.endr");
}

static void fetch(void)
{
	scattered();
	decoy(1000000);
}

/* The second library is likely to get the addresses of the first. */
static void libraries(void)
{
	static const char *const paths[] = { "./early.so", "./late.so" };

	for (int i = 0; i < 2; i++) {
		void *library = dlopen(paths[i], RTLD_NOW);

		if (!library)
			errx(1, "%s", dlerror());
		((void (*)(void))dlsym(library, "main"))();
		dlclose(library);
	}
}

static void child(void)
{
	int status;

	if (fork() == 0) {
		execl("./child", "child", NULL);
		err(1, "child");
	}
	if (wait(&status) < 0 || status)
		errx(1, "the child failed");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*plant)(void);
	} causes[] = {
		{ "miss", miss }, { "sharing", sharing }, { "page", page },
		{ "branch", branch }, { "tiers", tiers }, { "fetch", fetch },
		{ "libraries", libraries }, { "child", child }, { NULL, NULL },
	};

	for (int i = 1; i < argc; i++) {
		int cause = 0;

		while (causes[cause].name && strcmp(causes[cause].name, argv[i]))
			cause++;
		if (!causes[cause].name)
			errx(2, "no such cause: %s", argv[i]);
		causes[cause].plant();
	}
	return 0;
}
