/* SPDX-License-Identifier: GPL-2.0 */
/* Cases, checks and the few steps that the cases share. */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <ibs.h>

/* Where a case runs. Each has its own process, which in the guest is pinned to CPU. */
enum place { HOST = 1, AMD = 2, INTEL = 4 };
extern enum place place;

#define CPU 1
#define OP "/dev/cpu/1/ibs/op"
#define FETCH "/dev/cpu/1/ibs/fetch"
#define PEBS "/dev/cpu/1/pebs"
#define OP_OR_PEBS (place == AMD ? OP : PEBS)
#define PERIOD (place == AMD ? 16384 : 2003)

#define CASE(name, places)                                             \
	static void name(void);                                        \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		register_case(#name, places, name);                    \
	}                                                              \
	static void name(void)

/* Each of these ends the case if it does not hold. */
#define EQUAL(value, wanted) check_equal(__FILE__, __LINE__, #value, value, wanted)
#define CHECK(condition) check_equal(__FILE__, __LINE__, #condition, !!(condition), 1)
#define OK(call) FAILS(call, 0)
#define FAILS(call, error) check_equal(__FILE__, __LINE__, "errno of " #call, (call) == -1 ? errno : 0, error)

/* Loads and stores `cell` until `condition` holds. The limit is in rounds, not in time. */
#define WORK_UNTIL(condition)                                \
	for (int rounds_ = 0; !(condition); rounds_++) {     \
		CHECK(rounds_ < 2000);                       \
		work();                                      \
	}

extern volatile uint64_t cell;

void register_case(const char *name, int places, void (*run)(void));
void check_equal(const char *file, int line, const char *text, long long value, long long wanted);

/* Runs for several periods, in user mode. */
void work(void);

int open_device(const char *path);
struct ibs_config plain_config(void);
int open_with(const char *path, struct ibs_config config);
struct ibs_info info_of(int fd);
struct ibs_stats stats_of(int fd);
int queued(int fd);
int poll_now(int fd);

/* Enables with `request`, works until `records` are queued, and disables. */
void sample(int fd, unsigned long request, int records);

#endif
