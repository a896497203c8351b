// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: sites
 *
 * One address is by turns a block that is only read and a block that is only written, so a sample
 * shows by itself which block it belongs to. Threads, a child and a new program all do that.
 */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define WORDS 1024
#define ROUNDS 400

static APART void load(volatile long *block)
{
	for (int index = 0; index < WORDS; index++)
		(void)block[index];
}

static APART void store(volatile long *block)
{
	for (int index = 0; index < WORDS; index++)
		block[index] = index;
}

static APART long *read_new(void)
{
	long *block = malloc(WORDS * sizeof(long));

	load(block);
	return block;
}

static APART void write_again(long *block)
{
	block = realloc(block, WORDS * sizeof(long));
	store(block);
	free(block);
}

static void *alternate(void *unused)
{
	for (int round = 0; round < ROUNDS; round++)
		write_again(read_new());
	return unused;
}

static APART void look(volatile long *block)
{
	for (int index = 0; index < ROUNDS * WORDS; index++)
		(void)block[index % WORDS];
}

int main(int argc, char **argv)
{
	long *inherited = malloc(WORDS * sizeof(long));
	pthread_t thread;
	int status;

	if (argc > 1)
		return !!alternate(NULL);
	if (!fork()) {
		look(inherited);
		alternate(NULL);
		execl(argv[0], argv[0], "again", NULL);
		err(1, "exec");
	}
	free(inherited);
	pthread_create(&thread, NULL, alternate, NULL);
	alternate(NULL);
	pthread_join(thread, NULL);
	return wait(&status) < 0 || status;
}
