// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the cases that match the patterns on the command line, and prints "ok NAME" or "FAIL NAME"
 * for each. Counts and rates hold under --icount, where timer ticks do not depend on the host.
 */
#include <fnmatch.h>
#include <sched.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/wait.h>

#include "referee.h"

#define MAX_CASES 64

static struct {
	const char *name;
	void (*run)(void);
} cases[MAX_CASES];
static int case_count;

void register_case(const char *name, void (*run)(void))
{
	CHECK(case_count < MAX_CASES);
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

void check_range(const char *file, int line, const char *text, double value, double low, double high)
{
	if (value >= low && value <= high)
		return;
	fprintf(stderr, "%s:%d: %s is %g, not %g to %g\n", basename(file), line, text, value, low, high);
	exit(1);
}

void move_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(sched_setaffinity(0, sizeof(set), &set) == 0);
}

void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (write(fd, text, strlen(text)) < 0) {
		perror(path);
		exit(1);
	}
	close(fd);
}

long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long number;

	if (!file || fscanf(file, "%ld", &number) != 1) {
		perror(path);
		exit(1);
	}
	fclose(file);
	return number;
}

int lines_logged(const char *text)
{
	static char log[1 << 17];
	int size = klogctl(3, log, sizeof(log) - 1), count = 0;

	CHECK(size > 0);
	log[size] = '\0';
	for (const char *at = log; (at = strstr(at, text)); at++)
		count++;
	return count;
}

static bool passes(void (*run)(void))
{
	int status;

	if (fork() == 0) {
		run();
		exit(0);
	}
	return wait(&status) > 0 && status == 0;
}

/* Returns whether the pattern matches a case, and all that it matches pass. */
static bool run_matching(const char *pattern)
{
	bool matched = false, all_passed = true;

	for (int i = 0; i < case_count; i++) {
		bool passed;

		if (fnmatch(pattern, cases[i].name, 0))
			continue;
		passed = passes(cases[i].run);
		dprintf(STDOUT_FILENO, "%s %s\n", passed ? "ok" : "FAIL", cases[i].name);
		matched = true;
		all_passed &= passed;
	}
	if (!matched)
		dprintf(STDOUT_FILENO, "FAIL no case matches %s: try --list\n", pattern);
	return matched && all_passed;
}

int main(int argc, char **argv)
{
	bool all_passed = true;

	if (argc < 2) {
		fputs("usage: referee --list | PATTERN...\n", stderr);
		return 2;
	}
	if (!strcmp(argv[1], "--list")) {
		for (int i = 0; i < case_count; i++)
			puts(cases[i].name);
		return 0;
	}
	/* Outside the emulated machine this ends the program, before it changes perf's settings. */
	CHECK(getenv("IBS_VM_CPU"));
	/* perf must not throttle. It takes a new rate only while it is free to lower it. */
	write_file("/proc/sys/kernel/perf_cpu_time_max_percent", "25");
	write_file("/proc/sys/kernel/perf_event_max_sample_rate", "10000000");
	write_file("/proc/sys/kernel/perf_cpu_time_max_percent", "0");
	move_to_cpu(0);
	for (int i = 1; i < argc; i++)
		all_passed &= run_matching(argv[i]);
	return !all_passed;
}
