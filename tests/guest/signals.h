/* SPDX-License-Identifier: GPL-2.0 */
/* Counting the signals that samples send, while they are blocked. */
#include <signal.h>

#include "session.h"

#define SAMPLE_SIGNAL 40
#define SPIN_SIGNALS ((struct ibs_config){ CODE_OF(spin), .signal = SAMPLE_SIGNAL })

static inline sigset_t block_signals(void)
{
	sigset_t all;

	sigfillset(&all);
	OK(sigprocmask(SIG_BLOCK, &all, NULL));
	return all;
}

/* Stores more samples with signals blocked, and takes the signals that they sent. */
static inline int signals_from_samples(int fd, siginfo_t *last)
{
	sigset_t all = block_signals();
	int count = 0;

	sigdelset(&all, SIGCHLD);
	spin_until_queued(fd, queued_records(fd) + 10);
	while (sigtimedwait(&all, last, &(struct timespec){}) > 0)
		count++;
	return count;
}

static inline struct session start_registered(enum engine engine, struct ibs_config config)
{
	struct session session = open_session(0, engine, config);

	pin(0);
	block_signals();
	OK(ioctl(session.fd, IBS_REGISTER_THREAD));
	control_session(&session, IBS_ENABLE);
	return session;
}

static inline bool is_signalled(int fd)
{
	discard_records(fd);
	return signals_from_samples(fd, NULL);
}
