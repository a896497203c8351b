// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Keeps the tracker first in LD_PRELOAD when a script or `env` puts an allocator there. An environment
 * without that variable, or without IBS_HEAP, is passed on as it is.
 */
#include <dlfcn.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "tracker.h"

#define PRELOAD "LD_PRELOAD="
/* The copy is made on the stack, since a child of vfork must not allocate. */
#define MAX_VARIABLES 2048
#define MAX_PRELOAD 4096

#define HOOKED(X) X(execve) X(execvpe) X(execv) X(execvp) X(posix_spawn) X(posix_spawnp)

static struct { HOOKED(DECLARE_NEXT) } next;
static const char *own_path;

void hook_exec(void)
{
	struct object self;

	HOOKED(RESOLVE_NEXT)
	if (find_object && !find_object((uintptr_t)hook_exec, &self))
		own_path = self.map->l_name;
}

/* The sizes of a corrected environment. They are 1 if it needs no correction. */
struct plan {
	size_t variables, bytes, preload;
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static struct plan make_plan(char *const *environment)
{
	const struct plan none = { 1, 1, 0 };
	bool is_asked_for = false;
	const char *list = NULL;
	struct plan plan = { 0 };

	start_once();
	if (!environment || !own_path || !is_tracking())
		return none;
	for (; environment[plan.variables]; plan.variables++) {
		is_asked_for |= starts_with(environment[plan.variables], "IBS_HEAP=");
		if (starts_with(environment[plan.variables], PRELOAD)) {
			plan.preload = plan.variables;
			list = environment[plan.preload] + strlen(PRELOAD);
		}
	}
	if (!is_asked_for || !list || starts_with(list, own_path))
		return none;
	plan.variables++;
	plan.bytes = sizeof(PRELOAD ":") + strlen(own_path) + strlen(list);
	return plan.variables <= MAX_VARIABLES && plan.bytes <= MAX_PRELOAD ? plan : none;
}

static char *const *correct(char *const *environment, struct plan plan, char **copy, char *text)
{
	if (plan.bytes == 1)
		return environment;
	memcpy(copy, environment, plan.variables * sizeof(*copy));
	copy[plan.preload] = text;
	text = stpcpy(stpcpy(stpcpy(text, PRELOAD), own_path), ":");
	strcpy(text, environment[plan.preload] + strlen(PRELOAD));
	return copy;
}

#define WITH_CORRECTED(environment) \
	struct plan plan = make_plan(environment); \
	char *copy[plan.variables], text[plan.bytes]; \
	char *const *corrected = correct(environment, plan, copy, text)

#define EXEC(name, name_with_environment) \
	EXPORT int name_with_environment(const char *file, char *const *words, char *const *environment) \
	{ \
		WITH_CORRECTED(environment); \
		return next.name_with_environment(file, words, corrected); \
	} \
	EXPORT int name(const char *file, char *const *words) \
	{ \
		WITH_CORRECTED(environ); \
		return corrected == environ ? next.name(file, words) : \
					      next.name_with_environment(file, words, corrected); \
	}

EXEC(execv, execve)
EXEC(execvp, execvpe)

#define SPAWN(name) \
	EXPORT int name(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions, \
			const posix_spawnattr_t *attributes, char *const words[], char *const environment[]) \
	{ \
		WITH_CORRECTED(environment); \
		return next.name(pid, file, actions, attributes, words, corrected); \
	}

SPAWN(posix_spawn)
SPAWN(posix_spawnp)
