// SPDX-License-Identifier: GPL-2.0
/* The guest's file systems. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"

#define SHARE_OPTIONS "trans=virtio,version=9p2000.L,msize=512000"

/* The mount points lie in the new root, which is the working directory. */
static const struct {
	const char *type, *point, *options;
	int optional; /* a user's own kernel need not have it */
} own_file_systems[] = {
	{ "proc", "proc", NULL, 0 },
	{ "sysfs", "sys", NULL, 0 },
	{ "devtmpfs", "dev", NULL, 0 },
	{ "tmpfs", "run", "mode=755", 0 },
	{ "tmpfs", "dev/shm", NULL, 0 },
	{ "devpts", "dev/pts", "ptmxmode=666", 0 },
	{ "cgroup2", "sys/fs/cgroup", NULL, 1 },
	{ "debugfs", "sys/kernel/debug", NULL, 1 },
	{ "securityfs", "sys/kernel/security", NULL, 1 },
	{ "tracefs", "sys/kernel/tracing", NULL, 1 },
};

static const char *const device_links[][2] = {
	{ "/proc/self/fd", "dev/fd" },
	{ "/proc/self/fd/0", "dev/stdin" },
	{ "/proc/self/fd/1", "dev/stdout" },
	{ "/proc/self/fd/2", "dev/stderr" },
};

/* A failure here shows in the mount that follows. */
static void make_folders(const char *path)
{
	char partial[PATH_MAX];

	for (size_t end = 1; end <= strlen(path); end++) {
		if (path[end] != '/' && path[end] != '\0')
			continue;
		snprintf(partial, sizeof(partial), "%.*s", (int)end, path);
		mkdir(partial, 0755);
	}
}

static void must_mount(const char *source, const char *point, const char *type,
		       unsigned long flags, const char *options)
{
	make_folders(point);
	if (mount(source, point, type, flags, options))
		fail("cannot mount %s on %s", source, point);
}

static void mount_own_file_systems(void)
{
	for (size_t i = 0; i < sizeof(own_file_systems) / sizeof(*own_file_systems); i++) {
		const char *type = own_file_systems[i].type, *point = own_file_systems[i].point;

		mkdir(point, 0755);
		if (mount(type, point, type, 0, own_file_systems[i].options) &&
		    !own_file_systems[i].optional)
			fail("cannot mount %s", type);
	}
	for (size_t i = 0; i < sizeof(device_links) / sizeof(*device_links); i++)
		if (symlink(device_links[i][0], device_links[i][1]))
			fail("cannot make /%s", device_links[i][1]);
}

/* The host's /tmp shows through, since programs and checkouts are often there. */
static void mount_scratch(void)
{
	must_mount("tmpfs", "/scratch", "tmpfs", 0, NULL);
	make_folders("/scratch/upper");
	make_folders("/scratch/work");
	chmod("/scratch/upper", 01777);
	must_mount("overlay", "tmp", "overlay", 0,
		   "lowerdir=/host/tmp,upperdir=/scratch/upper,workdir=/scratch/work");
}

void enter_host_root(const char *checkout, const char *writable)
{
	char source[PATH_MAX];

	must_mount("host", "/host", "9p", MS_RDONLY, SHARE_OPTIONS ",cache=loose");
	must_mount("/host", "/guest", NULL, MS_BIND, NULL);
	if (chdir("/guest"))
		fail("cannot enter the host's files");
	mount_own_file_systems();
	mount_scratch();

	/* The checkout stays read-only, even if it lies under one of the mounts above. */
	snprintf(source, sizeof(source), "/host%s", checkout);
	must_mount(source, checkout + 1, NULL, MS_BIND, NULL);
	must_mount("writable", writable + 1, "9p", 0, SHARE_OPTIONS ",cache=mmap");

	/* A plain chroot would forbid user namespaces. */
	if (mount(".", "/", NULL, MS_MOVE, NULL) || chroot("."))
		fail("cannot change the root");
}
