// SPDX-License-Identifier: GPL-2.0
/* What the threads of a worker do, at random, to the recordings that they share. */
#include <sys/mman.h>
#include <sys/prctl.h>

#include "perf_ibs.h"
#include "stacks.h"
#include "stress.h"

#define IOCTL(fd, request, argument) \
	SUCCEEDS(ioctl(fd, request, argument), EBADF, EINVAL, EBUSY, ENXIO, ENODEV, EINTR, ESRCH, EPERM)
#define RING_SIZE 16384

int try_open_recording(void)
{
	int fd;

	allow_short_periods_of_old_perf();
	fd = open(RECORDING_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	/* Children and mappings keep recordings open, so a user can reach the limit. */
	return SUCCEEDS(fd, ENOENT, ENXIO, ENODEV, EACCES, EINTR, EUSERS) ? fd : -1;
}

struct ibs_config random_recording_config(enum engine engine)
{
	struct ibs_config config = random_config(engine);

	config.flags &= ~IBS_STOP_WHEN_FULL;
	config.restart_period = config.target_type = config.target = 0;
	config.period = usual_period() * ONE_OF(1, 1, 4, 8);
	return config;
}

static bool choose(int fd)
{
	enum engine engine = ONE_IN(4);
	struct ibs_config config = random_recording_config(engine);

	return IOCTL(fd, engine == OP ? IBS_SAMPLE_OP : IBS_SAMPLE_FETCH, &config);
}

static bool count(int fd)
{
	struct ibs_counters counters = {
		.size = sizeof(counters), .count = BELOW(3),
		.counters = { { .event = 0x100c0 }, { .event = ONE_OF(0x100c2, 0x300c2) } },
	};

	return IOCTL(fd, IBS_SET_COUNTERS, &counters);
}

/* The longer ones do not fit the rings, which IBS_START must then refuse. */
static bool take_stacks(int fd)
{
	struct ibs_stack_config config = {
		.size = sizeof(config), .flags = ONE_IN(2) * IBS_FRAME_POINTERS,
		.max_frames = ONE_OF(1, 16, 127), .copy_size = ONE_OF(0, 64, 1024, 1024, 8192),
	};

	return IOCTL(fd, IBS_SET_STACKS, &config);
}

static int open_random_cgroup(void)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/fs/cgroup/%s", random_cgroup());
	return OK(open(path, O_RDONLY | O_CLOEXEC));
}

static bool start(int fd)
{
	/* The second may be a task that is about to exit, or none. */
	__s32 targets[] = { ONE_OF(getpid(), gettid()), gettid() + BELOW(20) };
	__u32 cpus[] = { BELOW(CPUS), BELOW(CPUS) };
	struct ibs_recording recording = {
		.size = sizeof(recording), .follow = 1 + BELOW(5), .targets = (uintptr_t)targets,
		.flags = ONE_IN(8) * IBS_START_PAUSED, .cpu_count = ONE_OF(0, 0, 1, 2), .cpus = (uintptr_t)cpus,
		.ring_size = RING_SIZE, .task_ring_size = RING_SIZE, .watermark = ONE_OF(0, 1),
	};
	bool started;

	if (recording.follow <= IBS_FOLLOW_PROCESSES)
		recording.target_count = 1 + ONE_IN(3);
	if (recording.follow == IBS_FOLLOW_CGROUP) {
		recording.target_count = 1;
		targets[0] = open_random_cgroup();
	}
	/* Nobody need read these, and a run whose own threads all waited would test nothing. */
	if (recording.follow == IBS_FOLLOW_CHILDREN && ONE_IN(2))
		recording.flags |= IBS_LOSSLESS;
	started = IOCTL(fd, IBS_START, &recording);
	if (recording.follow == IBS_FOLLOW_CGROUP)
		OK(close(targets[0]));
	return started;
}

static bool open_it(int fd)
{
	int opened = try_open_recording();

	if (opened < 0)
		return false;
	SUCCEEDS(dup3(opened, fd, O_CLOEXEC), EBUSY);
	OK(close(opened));
	/* Most actions are of interest only on a recording that has started. */
	if (ONE_IN(3))
		take_stacks(fd);
	if (!ONE_IN(3) && choose(fd))
		start(fd);
	return true;
}

static bool disable(int fd)
{
	return IOCTL(fd, IBS_DISABLE, 0);
}

static bool pause_or_resume(int fd)
{
	return IOCTL(fd, ONE_OF(IBS_PAUSE, IBS_RESUME, IBS_RESUME), 0);
}

static bool change_period(int fd)
{
	struct ibs_period change = {
		.size = sizeof(change), .device = ONE_OF(OP, OP, FETCH, awkward_value()),
		.period = usual_period() * (1 + BELOW(8)) + ONE_IN(8),
	};

	return IOCTL(fd, IBS_SET_PERIOD, &change);
}

static bool register_thread(int fd)
{
	return IOCTL(fd, ONE_OF(IBS_REGISTER_THREAD, IBS_REGISTER_THREAD, IBS_UNREGISTER_THREAD), 0);
}

static bool report(int fd)
{
	uint32_t words[128] = { sizeof(words), BELOW(3), ONE_OF(IBS_ALL_CPUS, BELOW(CPUS + 1)) };

	return IOCTL(fd, ONE_OF(IBS_GET_RECORDING_STATS, IBS_GET_INFO, IBS_GET_COUNTERS), words);
}

/* Any number near a recording's own, with a struct of any size, or with none. */
static bool send_garbage(int fd)
{
	unsigned int request = _IOC(BELOW(4), IBS_IOCTL_TYPE, 30 + BELOW(16), BELOW(512));
	uint32_t words[1024] = { ONE_OF(0, 64, 104, 160, 328, 4096, 4097, -1U) };

	for (int i = 1; i < 26; i++)
		words[i] = awkward_value();
	return !SUCCEEDS(ioctl(fd, request, ONE_OF((uintptr_t)words, 0, -4096ULL)), EBADF, EINVAL, EBUSY,
			 ENXIO, ENODEV, EINTR, ESRCH, EPERM, ENOTTY, EFAULT, E2BIG) && errno != EBADF;
}

static bool read_some(int fd)
{
	char buffer[2 * IBS_MAX_RECORD_SIZE];
	ssize_t length = read(fd, ONE_IN(16) ? NULL : buffer, sizeof(buffer) - BELOW(9000));

	if (!SUCCEEDS(length, EBADF, EINVAL, EAGAIN, EINTR, EFAULT))
		return false;
	CHECK_EQ(length % 8, 0);
	return length > 0;
}

static bool map(int fd)
{
	return map_at(fd, 4096 + RING_SIZE, 4096 * BELOW(CPUS + 2));
}

static bool work(int fd)
{
	(void)fd;
	try_pin(BELOW(CPUS));
	do_some_work();
	return true;
}

/* All threads write and drop this one page, so its frames change and vanish while an NMI reads them. */
static bool work_on_rubbish(int fd)
{
	static uintptr_t words[512] __attribute__((aligned(4096)));

	(void)fd;
	for (int i = 0; i < 64; i++)
		words[BELOW(512)] = ONE_IN(8) ? awkward_value() : (uintptr_t)&words[BELOW(512)];
	words[0] = (uintptr_t)&words[2];
	if (ONE_IN(3))
		OK(madvise(words, sizeof(words), MADV_DONTNEED));
	/* Signals come here, so the stack pointer stays. The walk gets to the page by a step down. */
	spin_periods_on(2, (uintptr_t[]){ ONE_IN(8) ? awkward_value() : (uintptr_t)words, 1 }, NULL);
	return true;
}

/* The child inherits the recordings, and may be killed while it reads one or waits for a reader. */
static bool fork_and_kill(int fd)
{
	pid_t child = IN_CHILD({
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (ONE_IN(2) && !read_some(fd))
			poll_it(fd);
		live_at_random();
	});

	sleep_ms(BELOW(30));
	kill_child(child);
	return true;
}

enum { OPEN };

const struct action recording_actions[] = {
	[OPEN] = { "open", open_it, 3 },
	{ "close", close_it, 3 },
	{ "choose", choose, 10 },
	{ "count", count, 6 },
	{ "stacks", take_stacks, 4 },
	{ "start", start, 12 },
	{ "disable", disable, 2 },
	{ "pause", pause_or_resume, 8 },
	{ "period", change_period, 6 },
	{ "register", register_thread, 10 },
	{ "report", report, 8 },
	{ "garbage", send_garbage, 6 },
	{ "read", read_some, 20 },
	{ "poll", poll_it, 6 },
	{ "flags", set_flags, 2 },
	{ "map", map, 3 },
	{ "unmap", unmap, 4 },
	{ "scribble", scribble, 3 },
	{ "work", work, 14 },
	{ "rubbish", work_on_rubbish, 4 },
	{ "fork", fork_and_kill, 4 },
	{ "audit", audit_recording, 2 },
};
const size_t recording_action_count = ARRAY_SIZE(recording_actions);
_Static_assert(ARRAY_SIZE(recording_actions) <= MAX_ACTIONS, "struct run needs more counters");

void do_recording_action(void)
{
	static __thread int fd = FIRST_RECORDING_FD;
	const struct action *action;

	if (ONE_IN(20))
		fd = FIRST_RECORDING_FD + BELOW(RECORDINGS);
	if (fcntl(fd, F_GETFD) < 0)
		COUNT(recording_successes[OPEN], open_it(fd));
	action = pick_action(recording_actions, recording_action_count);
	COUNT(recording_successes[action - recording_actions], action->run(fd));
}
