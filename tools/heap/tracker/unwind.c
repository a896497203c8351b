// SPDX-License-Identifier: MIT OR GPL-2.0
/* Walks the calling thread's stack, with or without frame pointers. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "tracker.h"

/* A recursive function takes one of MAX_FRAMES, but the walk through it must end too. */
#define MAX_STEPS 128

uint64_t generation;

static inline uint64_t current_salt(void)
{
	return READ_ONCE(generation) << 47;
}

/*
 * The rules of recent return addresses, each in either entry of a pair. Threads write these without a
 * lock. `check` is a hash of the address XORed with the rule, so an entry of two halves matches nothing.
 */
static struct entry {
	uint64_t check, rule;
} rules[1 << 15];

/* The numbers of some pages that have been found readable. */
static uintptr_t readable[1024];

union cached {
	struct rule rule;
	uint64_t word;
};

static COLD struct rule learn_rule(uintptr_t ip, uint64_t hash, struct entry *pair)
{
	union cached found = { .word = 0 };
	struct object object;

	/* A call can be a function's last instruction, so its own address is the one to look up. */
	if (!find_object(ip - 1, &object))
		found.rule = find_rule(object.eh_frame_hdr, ip - 1);
	pair[1] = pair[0];
	WRITE_ONCE(pair->rule, found.word);
	WRITE_ONCE(pair->check, hash ^ found.word);
	return found.rule;
}

static inline struct rule rule_of(uintptr_t ip, uint64_t salt)
{
	uint64_t hash = (ip ^ salt) * 0x9e3779b97f4a7c15;
	/* Each step waits for this index, so it is not taken from the hash. */
	struct entry *pair = &rules[ip & (ARRAY_SIZE(rules) - 2)];

	for (int way = 0; way < 2; way++) {
		union cached cached = { .word = READ_ONCE(pair[way].rule) };

		if (likely((READ_ONCE(pair[way].check) ^ cached.word) == hash))
			return cached.rule;
	}
	return learn_rule(ip, hash, pair);
}

/* Linux reads the new mask before it refuses the operation, and every sandbox allows this call. */
static COLD bool probe(uintptr_t page)
{
	if (!page || raw_syscall(SYS_rt_sigprocmask, -1, page * PAGE_SIZE, 0, sizeof(uint64_t)) != -EINVAL)
		return false;
	WRITE_ONCE(readable[page % ARRAY_SIZE(readable)], page);
	return true;
}

void forget_readable(uintptr_t start, size_t size)
{
	uintptr_t first = start / PAGE_SIZE, count = size / PAGE_SIZE + 1;

	for (uintptr_t page = first; page < first + MIN(count, ARRAY_SIZE(readable)); page++)
		if (READ_ONCE(readable[page % ARRAY_SIZE(readable)]) - first < count)
			WRITE_ONCE(readable[page % ARRAY_SIZE(readable)], 0);
}

/* Wrong rules, or a coroutine's stack that has no proper end, must not make the program fault. */
static inline bool is_readable(uintptr_t address)
{
	uintptr_t page = address / PAGE_SIZE;

	return likely(page && READ_ONCE(readable[page % ARRAY_SIZE(readable)]) == page) || probe(page);
}

static inline uintptr_t read_word(struct walk *walk, uintptr_t address)
{
	uintptr_t value = *(uintptr_t *)address;

	if (walk->count < MAX_READS)
		walk->reads[walk->count] = (struct read){ address, value };
	walk->count++;
	return value;
}

bool is_repeated(const struct walk *walk, const struct frame *caller)
{
	if (walk->caller.ip != caller->ip || walk->caller.sp != caller->sp || walk->salt != current_salt() ||
	    (walk->needs_bp && walk->caller.bp != caller->bp) || walk->count > MAX_READS)
		return false;
	for (const struct read *read = walk->reads; read < walk->reads + walk->count; read++) {
		bool is_on_first_page = (read->address ^ (caller->sp - 8)) < PAGE_SIZE;

		if (!(is_on_first_page || is_readable(read->address)) || *(uintptr_t *)read->address != read->value)
			return false;
	}
	return true;
}

void unwind(const struct frame *caller, struct stack *stack, struct walk *walk)
{
	uint64_t salt = current_salt(), function = UINT64_MAX;
	uintptr_t ip = caller->ip, sp = caller->sp, bp = caller->bp;
	/* Most code keeps other things in bp, so a saved one is read only when a rule needs it. */
	uintptr_t saved_bp = 0;
	bool is_first_bp = true;
	uint64_t key = mix(STACK, salt);
	size_t count = 0;

	walk->caller = *caller;
	walk->salt = salt;
	walk->needs_bp = false;
	walk->count = 0;
	for (int step = 0; step < MAX_STEPS && count < MAX_FRAMES && ip; step++) {
		struct rule rule = rule_of(ip, salt);
		uintptr_t cfa;

		if (rule.function != function) {
			stack->ips[count++] = ip;
			key = mix(key, ip);
		}
		function = rule.function;
		if (rule.is_from_bp) {
			if (saved_bp && !is_readable(saved_bp))
				break;
			if (saved_bp)
				bp = read_word(walk, saved_bp);
			saved_bp = 0;
			walk->needs_bp |= is_first_bp;
		}
		cfa = (rule.is_from_bp ? bp : sp) + rule.cfa_offset;
		if (!rule.has_caller || cfa <= sp || cfa % 8 || !is_readable(cfa - 8))
			break;
		if (rule.bp_slot) {
			saved_bp = cfa - 8 * rule.bp_slot;
			is_first_bp = false;
		}
		ip = read_word(walk, cfa - 8);
		sp = cfa;
	}
	stack->count = count;
	walk->key = key;
}
