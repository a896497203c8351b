// SPDX-License-Identifier: GPL-2.0
/* Runs each case in a process group of its own, and checks the machine afterwards. */
#include <fnmatch.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "guest.h"

#define MAX_KNOBS 64

/* Shared by the harness and every process of the case. */
static struct outcome {
	bool failed;
	uint64_t allowed_violations;
} *outcome;

static struct test_case *cases, **last_case = &cases;
static uint64_t online_at_start;
static __thread char current_context[160];

void register_case(struct test_case *test)
{
	*last_case = test;
	last_case = &test->next;
}

void fail_at(const char *file, int line, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDOUT_FILENO, "# %s:%d: %s%s%s\n", file, line, current_context,
		*current_context ? ": " : "", text);
	if (outcome)
		outcome->failed = true;
	_exit(1);
}

void context(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(current_context, sizeof(current_context), format, arguments);
	va_end(arguments);
}

void note(const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDOUT_FILENO, "# %s\n", text);
}

unsigned long setting(const char *name, unsigned long usual)
{
	const char *text = getenv(name);
	unsigned long value;
	char *end;

	if (!text)
		return usual;
	value = strtoul(text, &end, 10);
	if (end == text || *end)
		FAIL("%s is '%s', not a number", name, text);
	return value;
}

void allow_violations(uint64_t kinds)
{
	outcome->allowed_violations |= kinds;
}

static void interrupt_wait(int signal)
{
	(void)signal;
}

static bool run_in_child(const struct test_case *test)
{
	pid_t child = OK(fork());
	bool ended;
	int status;

	if (!child) {
		setpgid(0, 0);
		signal(SIGALRM, SIG_DFL);
		test->run();
		fflush(NULL);
		_exit(0);
	}
	setpgid(child, child);
	alarm(test->seconds);
	ended = waitpid(child, &status, 0) == child;
	alarm(0);
	if (!ended)
		note("still running after %u s", test->seconds);
	else if (WIFSIGNALED(status))
		note("ended by signal %d", WTERMSIG(status));

	/* Whatever the case left behind may hold a device that the next one needs. */
	kill(-child, SIGKILL);
	while (waitpid(-child, NULL, 0) > 0)
		;
	return ended && status == 0;
}

/* Under lockdown an MSR can still be read. */
static void restore(int cpu, uint32_t msr, uint64_t value)
{
	if (model_read(cpu, msr) != value)
		model_write(cpu, msr, value);
}

static bool machine_is_clean(void)
{
	bool clean = true;

	for (int cpu = 0; cpu < cpu_count(); cpu++) {
		uint64_t violations;

		if (!(online_at_start & BIT(cpu)))
			continue;
		if (!cpu_is_online(cpu))
			set_cpu_online(cpu, true);
		violations = model_read(cpu, MODEL_VIOLATIONS) & ~outcome->allowed_violations;
		restore(cpu, MODEL_VIOLATIONS, 0);
		if (violations) {
			note("CPU %d: violations %#llx", cpu, (unsigned long long)violations);
			clean = false;
		}
		if (engine_runs(cpu, OP) || engine_runs(cpu, FETCH)) {
			note("CPU %d: an engine still runs", cpu);
			clean = false;
		}
	}
	return clean;
}

static bool run_case(const struct test_case *test)
{
	uint64_t knobs[MAX_KNOBS], start = now_ns();
	int count = 0;
	bool passed;

	*outcome = (struct outcome){};
	while (count < MAX_KNOBS && !model_try_access(0, MODEL_NMI_DELAY_NS + count, &knobs[count], 0))
		count++;
	passed = run_in_child(test);
	for (int i = 0; i < count; i++)
		restore(0, MODEL_NMI_DELAY_NS + i, knobs[i]);
	passed = machine_is_clean() && passed && !outcome->failed;
	dprintf(STDOUT_FILENO, "%s %s %s (%.2f s)\n", passed ? "ok" : "FAIL",
		program_invocation_short_name, test->name, (now_ns() - start) / 1e9);
	return passed;
}

static bool matches_any(const struct test_case *test, char **patterns)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, test->name, 0))
			return true;
	return false;
}

/*
 * Under --icount, guest time leaps ahead while every CPU waits for the host, so a case that used a
 * host file could reach its time limit at once. This starts the program again from a copy in the
 * guest's memory, reads the module, and keeps the kernel from looking for modprobe.
 */
static void stop_using_host_files(char **argv)
{
	int program = OK(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
	bool is_in_memory = fcntl(program, F_GET_SEALS) >= 0;

	if (!is_in_memory) {
		int copy = OK(memfd_create(program_invocation_short_name, MFD_CLOEXEC));

		copy_file(program, copy);
		OK(fexecve(copy, argv, environ));
	}
	OK(close(program));
	read_module();
	write_file("/proc/sys/kernel/modprobe", "\n");
}

/* Weak, so that a program that is not a list of cases can still use the checks. */
__attribute__((weak)) int main(int argc, char **argv)
{
	struct sigaction on_alarm = { .sa_handler = interrupt_wait };
	struct test_case *test;
	bool passed = true;

	if (argc == 2 && !strcmp(argv[1], "--list")) {
		for (test = cases; test; test = test->next)
			puts(test->name);
		return 0;
	}
	for (int i = 1; i < argc; i++) {
		for (test = cases; test && fnmatch(argv[i], test->name, 0); test = test->next)
			;
		if (!test) {
			note("no case matches '%s': try --list", argv[i]);
			printf("FAIL %s %s\n", program_invocation_short_name, argv[i]);
			return 1;
		}
	}
	require_emulated_machine();
	stop_using_host_files(argv);
	for (int cpu = 0; cpu < cpu_count(); cpu++)
		online_at_start |= (uint64_t)cpu_is_online(cpu) << cpu;
	outcome = shared_memory(sizeof(*outcome));
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	OK(sigaction(SIGALRM, &on_alarm, NULL));
	for (test = cases; test; test = test->next)
		if (argc == 1 || matches_any(test, argv + 1))
			passed &= run_case(test);
	return !passed;
}
