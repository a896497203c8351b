// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: callers PART...
 *
 * Each part spends its time in a function of its own, and reaches it in a known way.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define INLINE inline __attribute__((always_inline))

static volatile long sink;

/* The store after each call keeps it from becoming a jump. */
#define CALL(call) ((call), sink = 0)

#define SPINNER(name)                       \
	static APART void name(long rounds) \
	{                                   \
		while (rounds--)            \
			sink = rounds;      \
	}

SPINNER(hot)
SPINNER(brief)
SPINNER(in_compare)
SPINNER(in_handler)
SPINNER(in_thread)
SPINNER(at_bottom)

static APART void often(void)
{
	CALL(hot(100));
	CALL(brief(1));
}

static APART void seldom(void)
{
	CALL(hot(100));
	CALL(brief(1));
}

/* The caller is chosen at random, so that no period can keep step with the loop. */
static APART void split(void)
{
	unsigned random = 1;

	for (int i = 0; i < 24000; i++) {
		random = random * 1664525 + 1013904223;
		if (random >> 30)
			CALL(often());
		else
			CALL(seldom());
	}
}

static APART int compare(const void *a, const void *b)
{
	in_compare(2000);
	return *(const int *)a - *(const int *)b;
}

static APART void sort(void)
{
	int numbers[32];

	for (int i = 0; i < 32; i++)
		numbers[i] = i * 13 % 32;
	CALL(qsort(numbers, 32, sizeof(int), compare));
}

static APART void handler(int number)
{
	(void)number;
	CALL(in_handler(250000));
}

static APART void raises(void)
{
	signal(SIGUSR1, handler);
	CALL(raise(SIGUSR1));
}

static INLINE void inlined(void)
{
	CALL(in_thread(250000));
}

static APART void *worker(void *unused)
{
	inlined();
	return unused;
}

static APART void thread(void)
{
	pthread_t id;

	if (pthread_create(&id, NULL, worker, NULL) || pthread_join(id, NULL))
		errx(1, "cannot run a thread");
}

static APART void recurse(int depth)
{
	if (depth)
		CALL(recurse(depth - 1));
	else
		CALL(at_bottom(250000));
}

static APART void deep(void)
{
	CALL(recurse(2000));
}

static APART void reads(void)
{
	char bytes[1024];
	int fd = open("/dev/zero", O_RDONLY);

	for (int i = 0; i < 3000; i++)
		if (read(fd, bytes, sizeof(bytes)) < 0)
			err(1, "/dev/zero");
	close(fd);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
#define PART(name) if (!strcmp(argv[i], #name)) CALL(name())
		PART(split);
		PART(sort);
		PART(raises);
		PART(thread);
		PART(deep);
		PART(reads);
	}
	return 0;
}
