/* SPDX-License-Identifier: GPL-2.0 */
/* The guest's CPUs, processes, files, log and module. An error fails the case. */
#ifndef GUEST_SYSTEM_H
#define GUEST_SYSTEM_H

#include <pthread.h>

#include "harness.h"

/* These programs load modules and write MSRs, so they refuse to run on a host. */
void require_emulated_machine(void);

uint64_t now_ns(void);
void sleep_ms(unsigned int ms);
/* Zeroed, and shared with children. */
void *shared_memory(size_t size);

/* Tries again each millisecond. The case's time limit ends a wait that is in vain. */
#define WAIT_UNTIL(condition) ({ while (!(condition)) sleep_ms(1); })

/* These two give -1 and errno. The text that is read ends in a NUL. */
int try_write_file(const char *path, const char *text);
ssize_t try_read_file(const char *path, char *text, size_t size);
void write_file(const char *path, const char *text);
void copy_file(int from, int to);
long long read_number(const char *path);
/* The number after `key` in a file such as /proc/meminfo. */
long long read_keyed_number(const char *path, const char *key);

/* One CPU's column in a row of /proc/interrupts, such as "NMI:". All CPUs must be online. */
long interrupt_count(const char *row, int cpu);
/* Sets kernel.perf_event_max_sample_rate for the rest of the boot. */
void set_perf_rate(const char *samples_a_second);

/* Present CPUs, online or not. */
int cpu_count(void);
bool cpu_is_online(int cpu);
int try_set_cpu_online(int cpu, bool online);
void set_cpu_online(int cpu, bool online);
/* Takes every other CPU offline. */
void keep_only_first_cpu(void);
/* Moves the calling thread to a CPU, and keeps it there. */
void pin(int cpu);
/* Starts to suspend, and resumes at this level of /sys/power/pm_test. */
void run_pm_test(const char *level);

pthread_t start_thread(void *(*run)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Waits until a thread or process sleeps. */
void wait_until_asleep(pid_t tid);
/* The child must exit with status 0. */
void join_child(pid_t child);
void kill_child(pid_t child);
/* Runs the statements in a child, and gives its pid. */
#define IN_CHILD(...) ({			\
	pid_t forked_ = OK(fork());		\
	if (!forked_) {				\
		__VA_ARGS__;			\
		_exit(0);			\
	}					\
	forked_;				\
})
/* Takes this uid and gid with no privilege, and stays dumpable as after a login. */
void become_user(uid_t id);
/* Keeps these capabilities, a set of BIT(CAP_*), and drops the others. */
void keep_capabilities(uint64_t set);

#define HUGE_PAGE (2 << 20)
/* Memory that gets huge pages when it is touched. */
char *alloc_huge_pages(size_t size);

/* A reader of the kernel's log from now on. */
int open_log(void);
/* Consumes the new lines, and counts those that match an extended regular expression. */
int count_log_lines(int log, const char *pattern);

/* Reads $IBS_MODULE for later loads. The harness does this before the first case. */
void read_module(void);
/* These two give -1 and errno. */
int try_load_module(const char *parameters);
int try_unload_module(void);
/* Unloads the module if it is loaded. */
void unload_module(void);
void reload_module(const char *parameters);

#endif
