// SPDX-License-Identifier: GPL-2.0
#include <grp.h>
#include <linux/capability.h>
#include <regex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "guest.h"

void require_emulated_machine(void)
{
	if (!getenv("IBS_VM_CPU"))
		FAIL("run this in the emulated machine: scripts/vm -- %s", program_invocation_name);
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

void sleep_ms(unsigned int ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000 };

	while (nanosleep(&left, &left))
		;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

int try_write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	ssize_t written;

	if (fd < 0)
		return -1;
	written = write(fd, text, strlen(text));
	close(fd);
	return written < 0 ? -1 : 0;
}

ssize_t try_read_file(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = 0, got;

	if (fd < 0)
		return -1;
	while ((got = read(fd, text + length, size - 1 - length)) > 0)
		length += got;
	close(fd);
	text[length] = '\0';
	return got < 0 ? -1 : length;
}

void write_file(const char *path, const char *text)
{
	if (try_write_file(path, text))
		FAIL("cannot write '%s' to %s: %s", text, path, strerror(errno));
}

void copy_file(int from, int to)
{
	while (OK(sendfile(to, from, NULL, 1 << 20)))
		;
}

long long read_keyed_number(const char *path, const char *key)
{
	char text[16384], *found;

	if (try_read_file(path, text, sizeof(text)) < 0)
		FAIL("cannot read %s: %s", path, strerror(errno));
	found = strstr(text, key);
	if (!found)
		FAIL("%s has no '%s'", path, key);
	return strtoll(found + strlen(key), NULL, 10);
}

long long read_number(const char *path)
{
	return read_keyed_number(path, "");
}

long interrupt_count(const char *row, int cpu)
{
	char text[8192], *column;
	long count = 0;

	OK(try_read_file("/proc/interrupts", text, sizeof(text)));
	column = strstr(text, row);
	CHECK(column);
	column += strlen(row);
	for (int i = 0; i <= cpu; i++)
		count = strtol(column, &column, 10);
	return count;
}

/* Linux refuses a new rate while perf_cpu_time_max_percent is 0. */
void set_perf_rate(const char *samples_a_second)
{
	write_file("/proc/sys/kernel/perf_cpu_time_max_percent", "25");
	write_file("/proc/sys/kernel/perf_event_max_sample_rate", samples_a_second);
	write_file("/proc/sys/kernel/perf_cpu_time_max_percent", "0");
}

int cpu_count(void)
{
	char present[32], *dash;

	OK(try_read_file("/sys/devices/system/cpu/present", present, sizeof(present)));
	dash = strchr(present, '-');
	return dash ? atoi(dash + 1) + 1 : 1;
}

static const char *online_path(int cpu)
{
	static __thread char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/online", cpu);
	return path;
}

bool cpu_is_online(int cpu)
{
	return cpu == 0 || read_number(online_path(cpu));
}

int try_set_cpu_online(int cpu, bool online)
{
	return try_write_file(online_path(cpu), online ? "1" : "0");
}

void set_cpu_online(int cpu, bool online)
{
	write_file(online_path(cpu), online ? "1" : "0");
}

void keep_only_first_cpu(void)
{
	for (int cpu = 1; cpu < cpu_count(); cpu++)
		set_cpu_online(cpu, false);
}

void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	OK(sched_setaffinity(0, sizeof(set), &set));
}

/* Suspend to idle has only the levels down to "platform". */
void run_pm_test(const char *level)
{
	bool is_deep = !strcmp(level, "processors") || !strcmp(level, "core");

	write_file("/sys/module/suspend/parameters/pm_test_delay", "0");
	write_file("/sys/power/mem_sleep", is_deep ? "deep" : "s2idle");
	write_file("/sys/power/pm_test", level);
	write_file("/sys/power/state", "mem");
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;

	CHECK_EQ(pthread_join(thread, &result), 0);
	return result;
}

static bool is_asleep(pid_t tid)
{
	char path[32], stat[512], state;

	snprintf(path, sizeof(path), "/proc/%d/stat", tid);
	OK(try_read_file(path, stat, sizeof(stat)));
	state = strrchr(stat, ')')[2];
	CHECK_NE(state, 'Z');
	return state == 'S' || state == 'D' || state == 'I';
}

void wait_until_asleep(pid_t tid)
{
	WAIT_UNTIL(is_asleep(tid));
}

void join_child(pid_t child)
{
	int status;

	OK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)));
	CHECK_EQ(status, 0);
}

void kill_child(pid_t child)
{
	OK(kill(child, SIGKILL));
	OK(TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)));
}

void become_user(uid_t id)
{
	OK(setgroups(0, NULL));
	OK(setresgid(id, id, id));
	OK(setresuid(id, id, id));
	OK(prctl(PR_SET_DUMPABLE, 1));
}

void keep_capabilities(uint64_t set)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[2] = {
		{ .effective = set, .permitted = set },
		{ .effective = set >> 32, .permitted = set >> 32 },
	};

	OK(syscall(SYS_capset, &header, halves));
}

char *alloc_huge_pages(size_t size)
{
	size_t mapped = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
	char *start = aligned_alloc(HUGE_PAGE, mapped);

	CHECK(start);
	/* PREEMPT_RT has no transparent huge pages. */
	if (madvise(start, mapped, MADV_HUGEPAGE)) {
		write_file("/proc/sys/vm/nr_overcommit_hugepages", "128");
		CHECK(mmap(start, mapped, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_FIXED, -1, 0) == start);
	}
	return start;
}

int open_log(void)
{
	int log = OK(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC));

	OK(lseek(log, 0, SEEK_END));
	return log;
}

int count_log_lines(int log, const char *pattern)
{
	char record[2048];
	regex_t expression;
	ssize_t length;
	int count = 0;

	CHECK_EQ(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB | REG_NEWLINE), 0);
	while ((length = read(log, record, sizeof(record) - 1)) > 0) {
		record[length] = '\0';
		count += !regexec(&expression, strchr(record, ';') + 1, 0, NULL, 0);
	}
	CHECK_EQ(errno, EAGAIN);
	regfree(&expression);
	return count;
}

static void *module_image;
static size_t module_size;

void read_module(void)
{
	int fd = OK(open(getenv("IBS_MODULE") ?: "", O_RDONLY));
	struct stat status;

	OK(fstat(fd, &status));
	module_size = status.st_size;
	module_image = shared_memory(module_size);
	CHECK_EQ(read(fd, module_image, module_size), module_size);
	OK(close(fd));
}

int try_load_module(const char *parameters)
{
	require_emulated_machine();
	return syscall(SYS_init_module, module_image, module_size, parameters);
}

int try_unload_module(void)
{
	require_emulated_machine();
	return syscall(SYS_delete_module, "ibs", O_NONBLOCK);
}

void unload_module(void)
{
	if (try_unload_module() && errno != ENOENT)
		FAIL("cannot unload the module: %s", strerror(errno));
}

void reload_module(const char *parameters)
{
	unload_module();
	OK(try_load_module(parameters));
}
