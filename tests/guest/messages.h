/* SPDX-License-Identifier: GPL-2.0 */
/* The ways to wait for a device's message: poll and SIGIO. */
#include <signal.h>

#include "session.h"

/* A process on CPU 1 that is asleep in the statements by the time that this returns. */
#define WAITER(...) ({						\
	volatile bool *ready_ = shared_memory(sizeof(bool));	\
	pid_t waiter_ = IN_CHILD({ pin(1); *ready_ = true; __VA_ARGS__; }); \
	WAIT_UNTIL(*ready_);					\
	wait_until_asleep(waiter_);				\
	waiter_;						\
})

static inline void await_message(int fd, int type)
{
	struct pollfd request = { .fd = fd, .events = POLLPRI };

	CHECK_EQ(poll(&request, 1, -1), 1);
	CHECK(request.revents & POLLPRI);
	CHECK_EQ(next_message(fd), type);
}

static volatile int sigios;

static inline void count_sigio(int number)
{
	(void)number;
	sigios++;
}

static inline void set_async(int fd, bool on)
{
	signal(SIGIO, count_sigio);
	OK(fcntl(fd, F_SETOWN, getpid()));
	OK(fcntl(fd, F_SETFL, O_NONBLOCK | (on ? O_ASYNC : 0)));
}
