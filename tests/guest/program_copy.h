/* SPDX-License-Identifier: GPL-2.0 */
/* A program to exec: a copy of this one, which runs mix() in place of the cases. */
#include <sys/stat.h>

#include "recording.h"

#define COPY_ARGUMENT "as-copy"
#define ENDLESS_ARGUMENT "as-endless-copy"

/* The copy does nothing but exec itself again. */
static inline void exec_for_ever(const char *path)
{
	OK(execl(path, ENDLESS_ARGUMENT, NULL));
}

/* With a second number, it then starts a child that runs mix() for that long. */
__attribute__((constructor)) static void act_as_copy(int argc, char **argv)
{
	if (argc == 1 && !strcmp(argv[0], ENDLESS_ARGUMENT))
		exec_for_ever("/proc/self/exe");
	if (argc != 3 || strcmp(argv[0], COPY_ARGUMENT))
		return;
	mix_periods(atoi(argv[1]));
	if (atoi(argv[2]))
		join_child(IN_CHILD(mix_periods(atoi(argv[2]))));
	_exit(0);
}

static inline void install_program(const char *from, const char *to, uid_t owner, mode_t mode)
{
	int source = OK(open(from, O_RDONLY)), copy;

	unlink(to);
	copy = OK(open(to, O_WRONLY | O_CREAT, 0700));
	copy_file(source, copy);
	OK(fchown(copy, owner, owner));
	OK(fchmod(copy, mode));
	OK(close(copy));
	OK(close(source));
}

static inline void install_copy(const char *path, uid_t owner, mode_t mode)
{
	install_program("/proc/self/exe", path, owner, mode);
}

/* Both numbers of periods must be at least 1, but for a `child_periods` of 0. */
static inline void exec_copy(const char *path, unsigned int periods, unsigned int child_periods)
{
	char own[16], childs[16];

	snprintf(own, sizeof(own), "%u", periods);
	snprintf(childs, sizeof(childs), "%u", child_periods);
	OK(execl(path, COPY_ARGUMENT, own, childs, NULL));
}
