// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Usage: stepped own|library|signal >STEPS 2>MAPS
 *
 * Runs some code one instruction at a time. Before each, it writes the 16 registers in DWARF's
 * order, the instruction pointer, the size of the stack and the stack.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#include <fcntl.h>

#define APART __attribute__((noipa))
#define TRAP_FLAG 0x100

extern char *__libc_stack_end;
static volatile int stepping, sink;

static void put(int fd, const void *bytes, size_t size)
{
	if (write(fd, bytes, size) != (ssize_t)size)
		_exit(1);
}

static void on_step(int number, siginfo_t *info, void *context)
{
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs, head[18];
	char *sp = (char *)registers[REG_RSP];

	(void)number, (void)info;
	if (!stepping) {
		registers[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	registers[REG_EFL] |= TRAP_FLAG;
	for (int i = 0; i < 17; i++)
		head[i] = registers[order[i]];
	head[17] = __libc_stack_end - sp;
	put(1, head, sizeof(head));
	put(1, sp, head[17]);
}

#define STEP_THROUGH(call)                            \
	do {                                          \
		stepping = 1;                         \
		__asm__ volatile("int3" ::: "memory"); \
		call;                                 \
		stepping = 0;                         \
	} while (0)

static APART int leaf(int n)
{
	return n * sink;
}

static APART int sibling(int n)
{
	return n + sink;
}

static APART int tail(int n)
{
	return leaf(n + sink);
}

static inline __attribute__((always_inline)) int inlined(int n)
{
	return leaf(n) + sink;
}

static APART int recurse(int n)
{
	if (n)
		sink = recurse(n - 1);
	return sink;
}

/* An array of unknown size beside an aligned one makes its frame's address an expression. */
static APART int realigned(int n, long a, long b, long c, long d, long e, long on_stack)
{
	volatile _Alignas(64) long aligned[8];
	volatile long sized[n];

	aligned[0] = sized[0] = a + b + c + d + e;
	return leaf(n) + aligned[0] + sized[0] + on_stack;
}

static int (*volatile pointer)(int) = sibling;

static APART int own(int n)
{
	int sum = 0;

	for (int i = 0; i < n; i++)
		sum += inlined(i) + sibling(i);
	sum += tail(sum);
	sum += recurse(3);
	sum += pointer(sum);
	return sum + realigned(n, 1, 2, 3, 4, 5, 6);
}

static APART int compare(const void *a, const void *b)
{
	return leaf(1) + *(const int *)a - *(const int *)b;
}

/* It is the first to call qsort, so the dynamic linker's trampoline runs too. */
static APART int library(void)
{
	int numbers[] = { 3, 1, 4, 2 };

	qsort(numbers, 4, sizeof(int), compare);
	return numbers[0];
}

/* Its first instruction raises the signal, so the byte before that is another function's. */
static __attribute__((naked)) APART void faults(void)
{
	__asm__("ud2; ret");
}

static APART void on_fault(int number, siginfo_t *info, void *context)
{
	(void)info;
	STEP_THROUGH(sink = leaf(number));
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

static APART void interrupted(void)
{
	faults();
	sink = 0;
}

int main(int argc, char **argv)
{
	static char other_stack[1 << 16], maps[1 << 16];
	struct sigaction step = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	struct sigaction fault = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };
	int fd = open("/proc/self/maps", O_RDONLY);
	ssize_t size;

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGTRAP, &step, NULL);
	sigaction(SIGILL, &fault, NULL);
	while ((size = read(fd, maps, sizeof(maps))) > 0)
		put(2, maps, size);

	if (!strcmp(argv[1], "own"))
		STEP_THROUGH(sink = own(argc));
	else if (!strcmp(argv[1], "library"))
		STEP_THROUGH(sink = library());
	else
		interrupted();
	return 0;
}
