// SPDX-License-Identifier: GPL-2.0
/* Programs to be recorded, and the situations to record them in. See main() for the list. */
#include <dlfcn.h>
#include <err.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <ibs.h>

#include "loop.h"
#include "model.h"

#define BRIEF 30000

LOOP_FUNCTION(in_fork)
LOOP_FUNCTION(in_thread)
LOOP_FUNCTION(before_exec)
LOOP_FUNCTION(in_wait)
LOOP_FUNCTION(in_orphan)

static void touch(const char *path)
{
	close(creat(path, 0644));
}

static void await(const char *path)
{
	while (access(path, F_OK))
		usleep(5000);
}

static int run(char **command)
{
	execvp(command[0], command);
	err(1, "%s", command[0]);
}

/* The status as a shell gives it. */
static int finish(pid_t pid, int options)
{
	int status;

	if (waitpid(pid, &status, options) < 0)
		err(1, "waitpid");
	if (WIFSTOPPED(status))
		return 128 + WSTOPSIG(status);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void *thread(void *unused)
{
	in_thread(4 * BRIEF);
	return unused;
}

static void *call(const char *path, const char *name, long rounds)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*function)(long) = library ? dlsym(library, name) : NULL;

	if (!function)
		errx(1, "%s", dlerror());
	function(rounds);
	dlclose(library);
	return function;
}

/* Each function runs for 4 * BRIEF rounds in all, and in_second for three times that. */
static int fleeting(void)
{
	char rounds[16];
	pthread_t id;

	snprintf(rounds, sizeof(rounds), "%d", BRIEF);
	for (int i = 0; i < 4; i++) {
		if (!fork()) {
			in_fork(BRIEF);
			_exit(0);
		}
		wait(NULL);
		if (!fork()) {
			before_exec(BRIEF);
			run((char *[]){ "./dynamic", rounds, NULL });
		}
		wait(NULL);
		if (!vfork())
			run((char *[]){ "./static", rounds, NULL });
		wait(NULL);
		if (call("./first.so", "in_first", BRIEF) !=
		    call("./second.so", "in_second", 3 * BRIEF))
			errx(1, "the libraries did not share an address");
	}
	pthread_create(&id, NULL, thread, NULL);
	return pthread_join(id, NULL);
}

/* Leaves a child that starts its work only when it has been adopted. */
static int orphan(void)
{
	pid_t parent = getpid();

	if (fork())
		return 7;
	while (getppid() == parent)
		usleep(1000);
	in_orphan(4 * BRIEF);
	return 0;
}

static void *work_until(void *path)
{
	do {
		in_wait(BRIEF);
		usleep(10000);
	} while (access(path, F_OK));
	return NULL;
}

/* Works in a second thread until the file `go` exists, then makes a child, and leaves `done`. */
static int patient(void)
{
	pthread_t id;
	FILE *file = fopen("pid", "w");

	fprintf(file, "%d\n", getpid());
	fclose(file);
	pthread_create(&id, NULL, work_until, "go");
	in_wait(4 * BRIEF);
	touch("ready");
	pthread_join(id, NULL);
	if (!fork()) {
		in_fork(4 * BRIEF);
		_exit(0);
	}
	wait(NULL);
	touch("done");
	return 5;
}

static volatile int received;

static void add_value(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)context;
	received += info->si_value.sival_int;
}

/* Signals arrive once and with their values, and a parent sees its child stop and go on. */
static int signals(void)
{
	struct sigaction action = { .sa_sigaction = add_value, .sa_flags = SA_SIGINFO };
	pid_t child;

	sigaction(SIGRTMIN + 3, &action, NULL);
	sigaction(SIGTRAP, &action, NULL);
	sigqueue(getpid(), SIGRTMIN + 3, (union sigval){ 40 });
	sigqueue(getpid(), SIGTRAP, (union sigval){ 2 });
	child = fork();
	if (!child) {
		raise(SIGSTOP);
		_exit(access("continued", F_OK) ? 1 : 9);
	}
	printf("%d %d", received, finish(child, WUNTRACED));
	usleep(50000);
	touch("continued");
	kill(child, SIGCONT);
	printf(" %d\n", finish(child, 0));
	return 0;
}

static void *exec_static(void *unused)
{
	run((char *[]){ "./static", "120000", NULL });
	return unused;
}

/* The first thread ends, and a second one replaces the program. */
static int usurp(void)
{
	pthread_t id;

	pthread_create(&id, NULL, exec_static, NULL);
	syscall(SYS_exit, 1);
	return 1;
}

static int debugger(void)
{
	pid_t child = fork();

	if (!child) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			_exit(1);
		raise(SIGUSR1);
		_exit(2);
	}
	printf("%d\n", finish(child, 0));
	kill(child, SIGKILL);
	return 0;
}

static int identity(void)
{
	printf("%d\n", geteuid());
	return 0;
}

/* Runs a command as the foreground job of a new terminal, and types Ctrl-C or Ctrl-Z at it. */
static int terminal(char key, char **command)
{
	int master, slave;
	pid_t job = fork();

	if (job)
		return finish(job, 0);
	master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (setsid() < 0 || unlockpt(master))
		err(1, "terminal");
	slave = open(ptsname(master), O_RDWR | O_CLOEXEC);
	job = fork();
	if (!job) {
		setpgid(0, 0);
		run(command);
	}
	await("ready");
	if (tcsetpgrp(slave, job) || write(master, &(char){ key & 0x1f }, 1) != 1)
		err(1, "typing");
	if (key == 'z') {
		printf("%d ", finish(job, WUNTRACED));
		fflush(stdout);
		if (system("read -r pid <pid; until grep -qi '^State:.t' /proc/$pid/status; do :; done"))
			return 1;
		touch("go");
		kill(-job, SIGCONT);
	}
	printf("%d\n", finish(job, 0));
	return 0;
}

/* Runs a command with no descriptor free below 1,024. Its loader needs one, for a moment. */
static int crowded(char **command)
{
	while (dup(0) >= 0)
		;
	close(1023);
	close(1022);
	close(1021);
	return run(command);
}

/* Runs a command while perf samples ops on CPU 0. A pinned event takes no turns. */
static int under_perf(int pinned, char **command)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .sample_period = 1 << 19, .pinned = pinned };
	FILE *type = fopen("/sys/bus/event_source/devices/ibs_op/type", "r");

	if (!type || fscanf(type, "%u", &attr.type) != 1 ||
	    syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0)
		err(1, "perf_event_open");
	return run(command);
}

/* Runs a command while the op device of CPU 0 is enabled. */
static int under_device(char **command)
{
	if (ioctl(open("/dev/cpu/0/ibs/op", O_RDONLY), IBS_ENABLE))
		err(1, "IBS_ENABLE");
	return run(command);
}

static int misbehave(const char *ways)
{
	model_write(0, MODEL_MISBEHAVE, atoi(ways));
	return 0;
}

static void move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %d", cpu);
}

/* Runs the same loop on the CPU that it starts on, and then on CPU 0. */
static int moving(void)
{
	in_thread(4 * BRIEF);
	move_to(0);
	in_thread(4 * BRIEF);
	return 0;
}

int main(int argc, char **argv)
{
#define ROLE(name, call) if (argc > 1 && !strcmp(argv[1], name)) return call
	ROLE("fleeting", fleeting());
	ROLE("orphan", orphan());
	ROLE("patient", patient());
	ROLE("moving", moving());
	ROLE("forever", pause());
	ROLE("signals", signals());
	ROLE("usurp", usurp());
	ROLE("debugger", debugger());
	ROLE("identity", identity());
	ROLE("ctrl-c", terminal('c', argv + 2));
	ROLE("ctrl-z", terminal('z', argv + 2));
	ROLE("crowded", crowded(argv + 2));
	ROLE("under-perf", under_perf(0, argv + 2));
	ROLE("under-pinned", under_perf(1, argv + 2));
	ROLE("under-device", under_device(argv + 2));
	ROLE("misbehave", misbehave(argv[2]));
	errx(2, "no such role");
}
