// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: bpf NAME RUNS [pin]
 * Runs the program that is pinned under that name, or else loads it from programs.o. With `pin`, it
 * stays loaded. With RUNS below 0, it only loads and unloads so many empty programs.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int load(const char *name)
{
	struct bpf_object *object = bpf_object__open("programs.o");
	struct bpf_program *program;

	if (!object)
		err(1, "programs.o");
	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, !strcmp(bpf_program__name(program), name));
	if (bpf_object__load(object))
		err(1, "cannot load %s", name);
	return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static void come_and_go(int count)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV }, { .code = BPF_JMP | BPF_EXIT } };

	while (count--)
		if (close(bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "empty", "GPL", code, 2, NULL)))
			err(1, "cannot load an empty program");
}

int main(int argc, char **argv)
{
	char path[64], packet[64] = {};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof(packet));
	int fd;

	if (argc < 3)
		errx(2, "give a name and a number of runs");
	if (atoi(argv[2]) < 0) {
		come_and_go(-atoi(argv[2]));
		return 0;
	}
	snprintf(path, sizeof(path), "/sys/fs/bpf/%s", argv[1]);
	fd = bpf_obj_get(path);
	if (fd < 0)
		fd = load(argv[1]);
	run.repeat = atoi(argv[2]);
	if (bpf_prog_test_run_opts(fd, &run) || (argc > 3 && bpf_obj_pin(fd, path)))
		err(1, "%s", argv[1]);
}
