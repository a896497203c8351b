// SPDX-License-Identifier: GPL-2.0
#include <sys/stat.h>
#include <sys/wait.h>

#include "perf_ibs.h"
#include "recording.h"

unsigned long usual_period(void)
{
	static unsigned long period;

	return period ?: (period = setting("PERIOD", 16384));
}

void spin_periods(unsigned long periods)
{
	spin(periods * usual_period() / SPIN_OPS);
}

void mix_periods(unsigned long periods)
{
	uint64_t words[4];

	mix(periods * usual_period() / MIX_OPS, words);
}

int open_recording(void)
{
	allow_short_periods_of_old_perf();
	return OK(open(RECORDING_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

int try_choose_engine(int fd, unsigned int device, struct ibs_config *config)
{
	static const unsigned int requests[] = { IBS_SAMPLE_OP, IBS_SAMPLE_FETCH, IBS_SAMPLE_PEBS };

	config->size = sizeof(*config);
	return ioctl(fd, requests[device], config);
}

int try_start(int fd, struct ibs_recording *recording)
{
	recording->size = sizeof(*recording);
	return ioctl(fd, IBS_START, recording);
}

void choose_engine(int fd, unsigned int device, struct ibs_config config)
{
	config.period = config.period ?: usual_period();
	if (TEMP_FAILURE_RETRY(try_choose_engine(fd, device, &config)))
		FAIL("IBS_SAMPLE_*: %s (field '%s')", strerror(errno), config.refusal.field);
}

int open_with_engine(void)
{
	int fd = open_recording();

	choose_engine(fd, OP, (struct ibs_config){});
	return fd;
}

void start_recording(int fd, struct ibs_recording recording)
{
	if (TEMP_FAILURE_RETRY(try_start(fd, &recording)))
		FAIL("IBS_START: %s (field '%s')", strerror(errno), recording.refusal.field);
}

int record_engine(unsigned int device, struct ibs_config config, struct ibs_recording recording)
{
	int fd = open_recording();

	choose_engine(fd, device, config);
	start_recording(fd, recording);
	return fd;
}

struct ibs_refusal check_start_fails(int fd, struct ibs_recording recording, int error)
{
	CHECK_ERRNO(try_start(fd, &recording), error);
	return recording.refusal;
}

struct ibs_recording_stats stats_on_cpu(int fd, unsigned int device, int cpu)
{
	struct ibs_recording_stats stats = { .size = sizeof(stats), .device = device, .cpu = cpu };

	OK(TEMP_FAILURE_RETRY(ioctl(fd, IBS_GET_RECORDING_STATS, &stats)));
	return stats;
}

struct ibs_recording_stats recording_stats(int fd)
{
	return stats_on_cpu(fd, OP, IBS_ALL_CPUS);
}

void set_period(int fd, unsigned int device, uint64_t period)
{
	struct ibs_period change = { .size = sizeof(change), .device = device, .period = period };

	OK(ioctl(fd, IBS_SET_PERIOD, &change));
}

void wait_for_hangup(int fd)
{
	struct pollfd request = { .fd = fd };

	CHECK_EQ(poll(&request, 1, -1), 1);
	CHECK_EQ(request.revents, POLLHUP);
}

void wait_for_periodic_check(void)
{
	sleep_ms(200);
}

void let_users_in(void)
{
	/* An ordinary user could not make this probe. */
	allow_short_periods_of_old_perf();
	OK(chmod(RECORDING_PATH, 0666));
	write_file("/proc/sys/kernel/perf_event_paranoid", "3");
}

void log_in(uid_t user)
{
	let_users_in();
	become_user(user);
}

static void ignore(int number)
{
	(void)number;
}

void catch_signal(int number)
{
	OK(sigaction(number, &(struct sigaction){ .sa_handler = ignore }, NULL));
}

static void *do_nothing(void *unused)
{
	return unused;
}

void run_empty_threads(int count)
{
	for (; count > 0; count--)
		join_thread(start_thread(do_nothing, NULL));
}

int make_cgroup(const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/fs/cgroup/%s", name);
	CHECK(!mkdir(path, 0755) || errno == EEXIST);
	return OK(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

void move_to_cgroup(const char *name, pid_t pid)
{
	char path[80], number[16];

	snprintf(path, sizeof(path), "/sys/fs/cgroup/%s/cgroup.procs", name);
	snprintf(number, sizeof(number), "%d", pid);
	write_file(path, number);
}

/* A read of this file waits until the task has left its CPU, or gives "running". It needs the right to trace. */
static bool is_seen_running(pid_t child)
{
	char path[32], text[256];

	snprintf(path, sizeof(path), "/proc/%d/syscall", child);
	return try_read_file(path, text, sizeof(text)) > 0 && !strncmp(text, "running", 7);
}

/* The parent hears of the stop while the child is still on its CPU, where it would want an engine. */
void wait_until_held(pid_t child)
{
	int status;

	OK(waitpid(child, &status, WUNTRACED));
	CHECK(WIFSTOPPED(status));
	WAIT_UNTIL(!is_seen_running(child));
}

void release_child(pid_t child)
{
	OK(kill(child, SIGCONT));
}

void step_child(pid_t child)
{
	release_child(child);
	wait_until_held(child);
}

void finish_child(pid_t child)
{
	release_child(child);
	join_child(child);
}
