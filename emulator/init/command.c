// SPDX-License-Identifier: GPL-2.0
/* Runs the job's command, and carries its output to the host. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include "init.h"

/* Ports appear a moment after the driver starts. */
static int open_when_present(const char *pattern)
{
	for (int tries = 0; tries < 10000; tries++) {
		glob_t found;
		int fd = -1;

		if (glob(pattern, 0, NULL, &found) == 0) {
			fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC | O_NOCTTY);
			globfree(&found);
		}
		if (fd >= 0)
			return fd;
		usleep(1000);
	}
	fail("cannot open %s", pattern);
}

int open_port(enum port port)
{
	char pattern[32];

	snprintf(pattern, sizeof(pattern), "/dev/vport*p%d", port);
	return open_when_present(pattern);
}

static pid_t must_fork(void)
{
	pid_t pid = fork();

	if (pid < 0)
		fail("cannot fork");
	return pid;
}

static _Noreturn void execute(char **arguments, char **environment)
{
	environ = environment;
	execvp(arguments[0], arguments);
	dprintf(STDERR_FILENO, "vm: cannot run %s: %m\n", arguments[0]);
	_exit(errno == ENOENT ? 127 : 126);
}

static int wait_and_clean_up(pid_t command)
{
	int status;

	while (wait(&status) != command)
		continue;
	kill(-1, SIGKILL);
	return status;
}

struct stream {
	int pipe[2];
	int port;
	pthread_t copier;
};

static void *copy_stream(void *argument)
{
	struct stream *stream = argument;
	char buffer[32768];
	ssize_t size;

	while ((size = read(stream->pipe[0], buffer, sizeof(buffer))) > 0) {
		for (ssize_t done = 0, sent; done < size; done += sent) {
			sent = write(stream->port, buffer + done, size - done);
			if (sent < 0)
				fail("cannot send output to the host");
		}
	}
	return NULL;
}

/* A port admits one opener, so the command gets a pipe, which /dev/stdout can reopen. */
static void start_stream(struct stream *stream, enum port port)
{
	stream->port = open_port(port);
	if (pipe2(stream->pipe, O_CLOEXEC) || fchmod(stream->pipe[1], 0666))
		fail("cannot make a pipe");
	errno = pthread_create(&stream->copier, NULL, copy_stream, stream);
	if (errno)
		fail("cannot start a thread");
}

static void finish_stream(struct stream *stream)
{
	close(stream->pipe[1]);
	pthread_join(stream->copier, NULL);
}

int run_command(char **arguments, char **environment)
{
	struct stream output, errors;
	pid_t command;
	int status;

	start_stream(&output, PORT_STDOUT);
	start_stream(&errors, PORT_STDERR);
	command = must_fork();
	if (command == 0) {
		setsid();
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
		dup2(output.pipe[1], STDOUT_FILENO);
		dup2(errors.pipe[1], STDERR_FILENO);
		execute(arguments, environment);
	}
	status = wait_and_clean_up(command);
	finish_stream(&output);
	finish_stream(&errors);
	return status;
}

int run_on_terminal(char **arguments, char **environment)
{
	int terminal = open_when_present("/dev/hvc0");
	pid_t command = must_fork();

	if (command == 0) {
		login_tty(terminal);
		execute(arguments, environment);
	}
	return wait_and_clean_up(command);
}
