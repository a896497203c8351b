/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The library that `ibs record --heap` preloads. It tells the recorder of each allocation and free.
 *
 * Once it has started it allocates nothing, waits for no lock, has no descriptor open and leaves
 * errno alone. So every hook may run in a signal handler, inside another hook, or in a forked child.
 */
#ifndef TRACKER_H
#define TRACKER_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#include "protocol.h"

#define EXPORT __attribute__((visibility("default")))
#define COLD __attribute__((cold, noinline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define WRITE_ONCE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define PAGE_SIZE 4096ul

/* Gives a result or -errno. libc's wrappers set errno, and some are points of cancellation. */
static inline long raw_syscall(long number, long a, long b, long c, long d)
{
	register long r10 __asm__("r10") = d;

	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
	return number;
}

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
	__uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The registers that unwinding needs, as they will be when a call has returned. */
struct frame {
	uintptr_t ip, sp, bp;
};

#define CALLER ((struct frame){ \
	(uintptr_t)__builtin_return_address(0), \
	(uintptr_t)__builtin_frame_address(0) + 16, \
	*(uintptr_t *)__builtin_frame_address(0) })

/* ring.c */

/* What a forked child must not inherit. Linux zeroes it there, however the child was made. */
struct process {
	uint64_t pid;
	/* The keys of some stacks and binaries that the recorder has been sent. */
	uint64_t sent[(1 << 14) + 1];
};

extern struct process *process;
extern struct header *shared;

void attach(void);
void follow_forks(void);
uint64_t now(void);
bool send_record(enum kind kind, const uint64_t *words, size_t count);
/* The usual two records have code of their own. */
void send_allocation(enum kind kind, uintptr_t block, size_t size, uint64_t key);
void send_free(uintptr_t block);

#define SEND(kind, ...) \
	send_record(kind, (uint64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))

static inline bool is_tracking(void)
{
	return shared && !READ_ONCE(shared->is_closed);
}

/* cfi.c */

/* How to get from a call's frame to its caller's. It is one word, so that it can be cached. */
struct rule {
	uint64_t cfa_offset : 30;
	uint64_t is_from_bp : 1;	/* Else the CFA is relative to the stack pointer. */
	uint64_t has_caller : 1;
	uint64_t bp_slot : 8;		/* bp was saved so many words below the CFA, or not at all. */
	uint64_t function : 24;		/* The low bits of its first address. */
};

struct rule find_rule(const uint8_t *eh_frame_hdr, uintptr_t ip);

/* unwind.c */

/* It rises at each dlclose, after which an address may stand for other code. */
extern uint64_t generation;

/* glibc 2.35's struct dl_find_object. Naming it here lets the library load into an older one. */
struct object {
	uint64_t flags;
	uintptr_t start, end;
	struct link_map *map;
	const uint8_t *eh_frame_hdr;
	uint64_t reserved[7];
};

extern int find_object(uintptr_t address, struct object *object) __asm__("_dl_find_object")
	__attribute__((weak, visibility("default")));

/* Return addresses, the innermost first. */
struct stack {
	size_t count;
	uintptr_t ips[MAX_FRAMES];
};

#define MAX_READS 32

/* All that the result of one unwinding depended on. `count` can be more than `reads` holds. */
struct walk {
	struct frame caller;
	uint64_t salt;
	uint64_t key;		/* A hash of the return addresses. */
	uint32_t count;
	bool needs_bp;
	struct read {
		uintptr_t address, value;
	} reads[MAX_READS];
};

void unwind(const struct frame *caller, struct stack *stack, struct walk *walk);
/*
 * Whether unwinding would read the same words again, and so give the same key. That is quicker to check, since no
 * load waits for the one before. It stops at the first difference, so it reads nothing that unwinding would not.
 */
bool is_repeated(const struct walk *walk, const struct frame *caller);
/* Call this before memory is unmapped: it may have been a coroutine's stack. */
void forget_readable(uintptr_t start, size_t size);

/* stack.c */

void remember_program(void);
void send_block(enum kind kind, const void *block, size_t size, const struct frame *caller, const char *name);

/* exec.c */

void hook_exec(void);

/* malloc.c */

/* A file keeps the definitions that its hooks pass calls on to in a struct `next`. */
#define DECLARE_NEXT(name) __typeof__(name) *name;
#define RESOLVE_NEXT(name) next.name = dlsym(RTLD_NEXT, #name);

bool is_in_allocator(uintptr_t address);
void start_once(void);
void *note_malloc(void *block, size_t size, const struct frame *caller);
void note_free(void *block);

/* new.c */

void hook_operators(void);

#endif
