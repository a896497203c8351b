// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: toucher phases|remote
 * Loads from known pages for ever, once it has created the file `ready`.
 *
 * phases: three loads from the page at 0x10000000 for each from the next, and after SIGUSR1 only
 *         from the third.
 * remote: walks through huge pages that CPU 1 has touched first, on CPU 0.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define START ((void *)0x10000000)
#define PAGE 4096
/* Four times the model's L3. */
#define LARGE (16 << 20)

static volatile sig_atomic_t is_second_phase;

static void begin_second_phase(int signal)
{
	is_second_phase = signal;
}

static void pin(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(1, "sched_setaffinity");
}

static volatile char *prepare(size_t size, int flags)
{
	pin(1);
	flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE;
	if (mmap(START, size, PROT_READ | PROT_WRITE, flags, -1, 0) != START)
		err(1, "mmap");
	pin(0);
	signal(SIGUSR1, begin_second_phase);
	if (creat("ready", 0666) < 0)
		err(1, "ready");
	return START;
}

static _Noreturn void run_phases(volatile char *pages)
{
	while (!is_second_phase)
		for (int i = 0; i < 100; i++)
			pages[0], pages[8], pages[16], pages[PAGE];
	for (;;)
		pages[2 * PAGE];
}

static _Noreturn void walk(volatile char *pages)
{
	for (size_t offset = 0;; offset = (offset + 64) % LARGE)
		pages[offset];
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "phases"))
		run_phases(prepare(3 * PAGE, 0));
	if (argc == 2 && !strcmp(argv[1], "remote"))
		walk(prepare(LARGE, MAP_HUGETLB));
	errx(2, "usage: toucher phases|remote");
}
