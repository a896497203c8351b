/* SPDX-License-Identifier: GPL-2.0 */
/* Named cases and checks. The harness supplies main(): see docs/testing.md. */
#ifndef GUEST_HARNESS_H
#define GUEST_HARNESS_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define FOR_EACH(item, array) \
	for (__typeof__(&(array)[0]) item = (array); item < (array) + ARRAY_SIZE(array); item++)
#define BIT(n) (1ULL << (n))

struct test_case {
	const char *name;
	void (*run)(void);
	unsigned int seconds;
	struct test_case *next;
};

void register_case(struct test_case *test);

/* The limit is in seconds of guest time, or 0 for none. It is only there to catch hangs. */
#define TEST_WITH_LIMIT(name, limit)						\
	static void case_##name(void);						\
	__attribute__((constructor)) static void register_case_##name(void)	\
	{									\
		static struct test_case test = { #name, case_##name, limit, NULL }; \
		register_case(&test);						\
	}									\
	static void case_##name(void)
#define TEST(name) TEST_WITH_LIMIT(name, 120)

/* Ends the calling process, and fails the case even from a thread or a child. */
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
__attribute__((noreturn, format(printf, 3, 4)))
void fail_at(const char *file, int line, const char *format, ...);

/* Sets the text, such as a table's row, that a failure in this thread shows. */
__attribute__((format(printf, 1, 2))) void context(const char *format, ...);
/* Prints a measurement. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* A number from the environment, with which the stress run makes a case longer. */
unsigned long setting(const char *name, unsigned long usual);

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))

/* Both sides are compared as signed 64-bit numbers. */
#define CHECK_RELATION(left, relation, right, text) ({				\
	long long left_ = (long long)(left), right_ = (long long)(right);	\
	if (!(left_ relation right_))						\
		FAIL("%s: %lld (%#llx) against %lld (%#llx), errno %d", text,	\
		     left_, left_, right_, right_, errno);			\
})
#define CHECK_EQ(a, b) CHECK_RELATION(a, ==, b, #a " == " #b)
#define CHECK_NE(a, b) CHECK_RELATION(a, !=, b, #a " != " #b)
#define CHECK_LT(a, b) CHECK_RELATION(a, <, b, #a " < " #b)
#define CHECK_LE(a, b) CHECK_RELATION(a, <=, b, #a " <= " #b)
#define CHECK_GT(a, b) CHECK_RELATION(a, >, b, #a " > " #b)
#define CHECK_GE(a, b) CHECK_RELATION(a, >=, b, #a " >= " #b)

#define CHECK_NEAR(value, expected, percent) ({					\
	double value_ = (value), expected_ = (expected);			\
	if (!(__builtin_fabs(value_ - expected_) <= expected_ * (percent) / 100)) \
		FAIL("%s is %g, not within %g%% of %g", #value, value_,		\
		     (double)(percent), expected_);				\
})

/* The call must not be negative. Gives its result. */
#define OK(call) ({								\
	__typeof__(call) result_ = (call);					\
	if (result_ < 0)							\
		FAIL("%s: %s", #call, strerror(errno));				\
	result_;								\
})

/* The call must give -1 and this errno. */
#define CHECK_ERRNO(call, expected) ({						\
	errno = 0;								\
	long long refused_ = (long long)(call);					\
	if (refused_ != -1 || errno != (expected))				\
		FAIL("%s gave %lld (%s), not %s", #call, refused_,		\
		     strerror(errno), strerror(expected));			\
})

/*
 * After each case the harness restores the model's knobs and brings CPUs back online.
 * It fails the case if an engine still runs, or if the model saw programming that is
 * undefined, other than these kinds (enum model_violation).
 */
void allow_violations(uint64_t kinds);

#endif
