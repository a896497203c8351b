// SPDX-License-Identifier: GPL-2.0
/*
 * The emulated machine's first process. scripts/vm leaves a job beside it in the
 * initramfs: one file for each item, holding NUL-terminated strings.
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init.h"

static _Noreturn void stop_machine(void)
{
	sync();
	/* QEMU exits instead of restarting. */
	reboot(RB_AUTOBOOT);
	abort();
}

void fail(const char *format, ...)
{
	const char *reason = strerror(errno);
	va_list arguments;

	fputs("init: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, ": %s\n", reason);
	/* Closing the console waits until its text is out. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	stop_machine();
}

/* The strings of one item of the job, and then NULL. */
static char **read_item(const char *path)
{
	FILE *file = fopen(path, "re");
	char **strings = NULL;

	if (!file)
		fail("cannot open %s", path);
	for (size_t count = 0;; count++) {
		size_t size = 0;

		strings = reallocarray(strings, count + 1, sizeof(*strings));
		if (!strings)
			fail("cannot read %s", path);
		strings[count] = NULL;
		if (getdelim(&strings[count], &size, '\0', file) < 0) {
			strings[count] = NULL;
			fclose(file);
			return strings;
		}
	}
}

static void load_module(const char *path, const char *parameters)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || syscall(SYS_finit_module, fd, parameters, 0))
		fail("cannot load the module %s", path);
	close(fd);
}

/* A stock kernel needs modules to reach the host's files. Their names give their order. */
static void load_initramfs_modules(void)
{
	glob_t found;

	if (glob("/modules/*.ko", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		load_module(found.gl_pathv[i], "");
	globfree(&found);
}

int main(void)
{
	char **command = read_item("/job/command");
	char **environment = read_item("/job/environment");
	char **module = read_item("/job/module");
	char *directory = read_item("/job/directory")[0];
	int on_terminal = access("/job/terminal", F_OK) == 0;
	int status;

	load_initramfs_modules();
	enter_host_root(read_item("/job/checkout")[0], read_item("/job/writable")[0]);
	if (chdir(directory))
		fail("cannot enter %s", directory);
	watch_for_hang();
	if (module[0])
		load_module(module[0], module[1]);

	status = (on_terminal ? run_on_terminal : run_command)(command, environment);
	dprintf(open_port(PORT_STATUS), "%d\n",
		WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	stop_machine();
}
