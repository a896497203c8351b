// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: ailing PATTERN [mended]
 *
 * Each pattern has one problem with its data, or only seems to. With `mended` it does the same
 * work, after the change that `ibs report` should advise. CPUs 0 and 1 must be on different nodes.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LINE 64
#define PAGE 4096
#define HUGE_PAGE (2 << 20)
/* This is three times both the model's L3 and the reach of its TLB. */
#define LARGE (12 << 20)
#define ITEMS 4096
#define MEETINGS 16

/* The tests measure the cost of the functions whose names start with `use_`. */
#define MEASURED static __attribute__((noipa))

static bool mended;
static _Alignas(PAGE) char table[2 * LARGE];
static volatile long sink;

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %d", cpu);
}

static void (*task)(int cpu);

static void *run_on_second_cpu(void *unused)
{
	pin(1);
	task(1);
	return unused;
}

static void on_both_cpus(void (*each)(int cpu))
{
	pthread_t thread;

	task = each;
	if (pthread_create(&thread, NULL, run_on_second_cpu, NULL))
		errx(1, "no thread");
	each(0);
	pthread_join(thread, NULL);
}

static volatile long *counters[2];

MEASURED void use_counter(volatile long *counter, int times)
{
	while (times--)
		++*counter;
}

/* The emulated CPUs take turns, so a thread that is ahead counts on until the other has come. */
static void count(int cpu)
{
	static _Alignas(LINE) int arrivals[LINE / sizeof(int)];

	for (int meeting = 1; meeting <= MEETINGS; meeting++) {
		use_counter(counters[cpu], 20000);
		__atomic_add_fetch(arrivals, 1, __ATOMIC_RELAXED);
		while (__atomic_load_n(arrivals, __ATOMIC_RELAXED) < 2 * meeting)
			use_counter(counters[cpu], 1000);
	}
}

static void count_in(long *first, long *second)
{
	counters[0] = first;
	counters[1] = second;
	on_both_cpus(count);
}

static _Alignas(LINE) struct {
	long sent, received;
} stats;

static void neighbouring_fields(void)
{
	static struct {
		_Alignas(LINE) long sent;
		_Alignas(LINE) long received;
	} padded;

	if (mended)
		count_in(&padded.sent, &padded.received);
	else
		count_in(&stats.sent, &stats.received);
}

static void neighbouring_blocks(void)
{
	long *first, *second;

	/* Of two small blocks in a row, only some share a line. */
	do {
		first = mended ? aligned_alloc(LINE, LINE) : malloc(sizeof(long));
		second = mended ? aligned_alloc(LINE, LINE) : malloc(sizeof(long));
		sink = (long)malloc(sizeof(long));
	} while (!mended && (unsigned long)first / LINE != (unsigned long)second / LINE);
	count_in(first, second);
}

static void one_counter(void)
{
	count_in(&stats.sent, &stats.sent);
}

struct order {
	long price;
	char note[120];
	long amount;
	char address[120];
};

struct mended_order {
	long price, amount;
	char note[120], address[120];
};

MEASURED long use_orders(const struct order *orders)
{
	long sum = 0;

	for (int i = 0; i < ITEMS; i++)
		sum += orders[i].price * orders[i].amount;
	return sum;
}

MEASURED long use_mended_orders(const struct mended_order *orders)
{
	long sum = 0;

	for (int i = 0; i < ITEMS; i++)
		sum += orders[i].price * orders[i].amount;
	return sum;
}

MEASURED long use_orders_twice(const struct order *orders)
{
	long sum = 0;

	for (int i = 0; i < ITEMS; i++)
		sum += orders[i].price;
	for (int i = 0; i < ITEMS; i++)
		sum ^= orders[i].amount;
	return sum;
}

/* Until a page is written, it is the kernel's one page of zeros. */
static void *touch(void *memory, size_t size)
{
	if (!memory)
		errx(1, "no memory");
	for (size_t at = 0; at < size; at += PAGE)
		((volatile char *)memory)[at] = 1;
	return memory;
}

static void *new_orders(void)
{
	return touch(aligned_alloc(LINE, ITEMS * sizeof(struct order)), ITEMS * sizeof(struct order));
}

static void distant_fields(void)
{
	void *orders = new_orders();

	for (int round = 0; round < 200; round++)
		sink = mended ? use_mended_orders(orders) : use_orders(orders);
}

static void separate_passes(void)
{
	void *orders = new_orders();

	for (int round = 0; round < 150; round++)
		sink = use_orders_twice(orders);
}

MEASURED void use_memory(const volatile char *memory, size_t size, size_t stride, int rounds)
{
	while (rounds--) {
		for (size_t at = 0; at < size; at += stride)
			(void)memory[at];
	}
}

/* It reads one line of each page. Those lines fit L2, so the page walks are the main cost. */
static void hop(char *memory)
{
	if (mended && madvise(memory, LARGE, MADV_HUGEPAGE))
		err(1, "madvise");
	use_memory(touch(memory, LARGE), LARGE, PAGE + LINE, 400);
}

static void hop_in_variable(void)
{
	hop(table + -(unsigned long)table % HUGE_PAGE);
}

static void hop_in_block(void)
{
	hop(aligned_alloc(HUGE_PAGE, LARGE));
}

static void scan(const char *memory, size_t size)
{
	use_memory(memory, size, LINE, 8 * LARGE / size);
}

static void remote_block(void)
{
	char *block = malloc(LARGE);

	pin(!mended);
	touch(block, LARGE);
	pin(0);
	scan(block, LARGE);
}

static void scan_own_half(int cpu)
{
	const size_t half = sizeof(table) / 2;

	scan(touch(table + cpu * half, half), half);
}

static void divided_variable(void)
{
	if (!mended)
		touch(table, sizeof(table));
	on_both_cpus(scan_own_half);
}

static void scan_all(int cpu)
{
	(void)cpu;
	scan(table, sizeof(table));
}

static void common_variable(void)
{
	touch(table, sizeof(table));
	on_both_cpus(scan_all);
}

#define PATTERN(name) { #name, name }

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} patterns[] = {
		PATTERN(neighbouring_fields), PATTERN(neighbouring_blocks), PATTERN(one_counter),
		PATTERN(distant_fields), PATTERN(separate_passes),
		PATTERN(hop_in_variable), PATTERN(hop_in_block),
		PATTERN(remote_block), PATTERN(divided_variable), PATTERN(common_variable),
	};

	mended = argc > 2;
	pin(0);
	for (size_t i = 0; argc > 1 && i < sizeof(patterns) / sizeof(*patterns); i++) {
		if (!strcmp(patterns[i].name, argv[1])) {
			patterns[i].run();
			return 0;
		}
	}
	errx(2, "usage: ailing PATTERN [mended]");
}
