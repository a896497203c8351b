// SPDX-License-Identifier: GPL-2.0
/* Code that one CPU rewrites while another runs it, as Linux does with a static key. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "referee.h"

#define PAGE 4096
#define ROUNDS 4000
#define MOV_AL 0xb0
#define RET 0xc3

static uint8_t call(uint8_t *code)
{
	return ((uint8_t (*)(void))code)();
}

static void keep_calling_on_cpu_1(uint8_t *code, volatile bool *started)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (child == 0) {
		CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
		move_to_cpu(1);
		for (*started = true;;)
			call(code);
	}
	while (!*started) {
		CHECK(waitpid(child, NULL, WNOHANG) == 0);
		usleep(1000);
	}
}

/* Makes `code` return `value`, by each of QEMU's ways to store in turn. */
static void rewrite(uint8_t *code, uint8_t value)
{
	uint64_t across_pages = MOV_AL | value << 8 | RET << 16;
	uint32_t leaf = 0;

	if (value % 3 == 0)
		__atomic_store_n(&code[1], value, __ATOMIC_RELAXED);
	else if (value % 3 == 1)
		__atomic_exchange_n(&code[1], value, __ATOMIC_SEQ_CST);
	else
		memcpy(code, &across_pages, sizeof(across_pages));
	asm volatile("cpuid" : "+a"(leaf) : : "ebx", "ecx", "edx", "memory");
}

CASE(rewritten_code)
{
	uint8_t *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint8_t *code;
	int stale = 0;

	CHECK(pages != MAP_FAILED);
	code = pages + PAGE - 4;
	/*
	 * A store across the pages has to search the second one's translations after it has
	 * discarded the first one's. Many of them give CPU 1 time to translate the old bytes.
	 */
	memset(pages + PAGE, RET, PAGE);
	for (int i = 8; i < PAGE / 2; i++)
		call(pages + PAGE + i);
	rewrite(code, 2);
	keep_calling_on_cpu_1(code, (bool *)(pages + 2 * PAGE));

	for (int round = 0; round < ROUNDS; round++) {
		rewrite(code, round);
		stale += call(code) != (uint8_t)round;
	}
	CHECK_RANGE(stale, 0, 0);
}
