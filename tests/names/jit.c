// SPDX-License-Identifier: GPL-2.0
/* A JIT compiler. Usage: jit STEP..., where main() has the steps. All its functions are one loop. */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "await.h"

/* 1: dec %rdi; jnz 1b; ret */
static const unsigned char loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
static char *code;
static int dump = -1;

static void put(int fd, const void *bytes, size_t size)
{
	if (write(fd, bytes, size) != (ssize_t)size)
		err(1, "write");
}

static void add_to_map(const char *address, const char *name)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
	if (dprintf(fd, "%lx %zx %s\n", (long)address, sizeof(loop), name) < 0 || close(fd))
		err(1, "%s", path);
}

static void open_dump(const char *folder)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, getpid() };
	char path[256];

	snprintf(path, sizeof(path), "%s/jit-%d.dump", folder, getpid());
	dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	put(dump, header, sizeof(header));
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
		err(1, "%s", path);
}

static void begin_record(uint64_t kind, const uint64_t *fields, size_t size, size_t rest)
{
	uint64_t header[2] = { (sizeof(header) + size + rest) << 32 | kind };
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	header[1] = now.tv_sec * 1000000000 + now.tv_nsec;
	put(dump, header, sizeof(header));
	put(dump, fields, size);
}

/* The function is on line 7 of a file that has its name. */
static void add_to_dump(const char *name)
{
	uint64_t start = (uint64_t)code, lines[] = { start, 1, start, 7 };
	uint64_t load[] = { 0, start, start, sizeof(loop), 0 };
	size_t length = strlen(name) + 1;

	begin_record(2, lines, sizeof(lines), length);
	put(dump, name, length);
	begin_record(0, load, sizeof(load), length + sizeof(loop));
	put(dump, name, length);
	put(dump, loop, sizeof(loop));
}

int main(int argc, char **argv)
{
	code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, loop, sizeof(loop));
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *step = argv[i], *value = argv[i + 1];

		if (!strcmp(step, "run"))
			((void (*)(long))code)(atol(value));
		else if (!strcmp(step, "map"))
			add_to_map(code, value);
		else if (!strcmp(step, "map-unused"))
			add_to_map(code + 64, value);
		else if (!strcmp(step, "dump-in"))
			open_dump(value);
		else if (!strcmp(step, "dump"))
			add_to_dump(value);
		else if (!strcmp(step, "await"))
			await(value);
		else
			errx(2, "no step is called %s", step);
	}
}
