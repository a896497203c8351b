// SPDX-License-Identifier: GPL-2.0
/* Nodes, file operations and records by bare numbers and offsets, for 64 and 32 bits. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <x86intrin.h>

#include "bare.h"

static char buffer[1 << 20];

/* A disabled device with at least that many records of spin() on CPU 0. */
static int filled_device(enum engine engine, int records)
{
	int fd = open_device(0, engine);

	pin(0);
	OK(ioctl(fd, 0x06, engine == OP ? 0x200 : 0x100));
	OK(ioctl(fd, 0x00));
	while (ioctl(fd, 0x541b, RUBBISH) < records)
		spin(20000);
	OK(ioctl(fd, 0x01));
	return fd;
}

TEST(nodes)
{
	char devices[2048], line[32], path[64];
	struct stat node;

	OK(try_read_file("/proc/devices", devices, sizeof(devices)));
	for (int cpu = 0; cpu < cpu_count(); cpu++) {
		FOR_EACH_ENGINE(engine) {
			OK(stat(device_path(cpu, engine), &node));
			CHECK_EQ(node.st_mode, S_IFCHR | 0600);
			CHECK_EQ(node.st_uid, 0);
			CHECK_EQ(minor(node.st_rdev), 2 * cpu + engine);
			snprintf(line, sizeof(line), "%u cpu/ibs\n", major(node.st_rdev));
			CHECK(strstr(devices, line));
			snprintf(path, sizeof(path), "/sys/class/ibs/ibs_%s_%d/uevent",
				 engine_name(engine), cpu);
			OK(try_read_file(path, buffer, sizeof(buffer)));
			CHECK(!strstr(buffer, "DEVMODE=") || strstr(buffer, "DEVMODE=0600"));
		}
	}
}

TEST(one_opener_until_the_last_close)
{
	static const int modes[] = { O_RDONLY, O_WRONLY, O_RDWR };

	FOR_EACH(mode, modes) {
		int fd = OK(open(device_path(0, OP), *mode)), copy = OK(dup(fd));

		CHECK_ERRNO(open(device_path(0, OP), O_RDONLY), EBUSY);
		OK(ioctl(fd, 0x00));
		OK(close(fd));
		join_child(IN_CHILD(CHECK_ERRNO(ioctl(copy, 0x10), EBUSY)));
		CHECK_ERRNO(open(device_path(0, OP), O_RDONLY), EBUSY);
		CHECK_ERRNO(try_unload_module(), EWOULDBLOCK);
		OK(close(copy));
		CHECK(!engine_runs(0, OP));
	}
}

TEST(each_open_starts_afresh)
{
	FOR_EACH_ENGINE(engine) {
		int fd = filled_device(engine, 5);

		OK(ioctl(fd, 0x0e, 4096));
		OK(ioctl(fd, 0x0c, 7));
		OK(ioctl(fd, 0x04, 3));
		OK(ioctl(fd, engine == OP ? 0x08 : 0x0a, 0));
		OK(ioctl(fd, 0x00));
		spin(1000000);
		OK(close(fd));

		fd = open_device(0, engine);
		CHECK_EQ(read(fd, buffer, 1 << 20), 0);
		CHECK_EQ(ioctl(fd, 0xee), 0);
		CHECK_EQ(ioctl(fd, 0x0d), 1);
		CHECK_EQ(ioctl(fd, 0x05), 0);
		CHECK_EQ(ioctl(fd, engine == OP ? 0x09 : 0x0b), 1);
		OK(ioctl(fd, 0x00));
		/* All but the live count, and what a sample sets. */
		if (engine == OP)
			CHECK_EQ(engine_control(0, OP) & 0xfffbffff, 0xa4000);
		else
			CHECK_EQ(engine_control(0, FETCH) & 0x0a0100000000ffff, 0x0201000000001000);
	}
}

TEST(read_lengths)
{
	FOR_EACH_ENGINE(engine) {
		int fd = filled_device(engine, 10), queued = queued_records(fd);
		size_t size = bare_layouts[engine].size;

		CHECK_ERRNO(read(fd, buffer, 0), EINVAL);
		CHECK_ERRNO(read(fd, buffer, size - 1), EINVAL);
		CHECK_ERRNO(read(fd, shared_memory(2 << 20), (1 << 20) + 1), EINVAL);
		CHECK_EQ(read(fd, buffer, size), size);
		CHECK_EQ(read(fd, buffer + 1, 3 * size - 1), 2 * size);
		CHECK_EQ(read(fd, buffer, 1 << 20), (queued - 3) * size);
		CHECK_EQ(read(fd, buffer, size), 0);
		CHECK_ERRNO(read(fd, buffer, size - 1), EINVAL);
		OK(close(fd));
	}
}

TEST(bad_pointer_consumes_nothing)
{
	char *pages = shared_memory(8192);

	OK(mprotect(pages + 4096, 4096, PROT_READ));
	FOR_EACH_ENGINE(engine) {
		int fd = filled_device(engine, 10), queued = queued_records(fd);
		size_t size = bare_layouts[engine].size;

		CHECK_ERRNO(read(fd, pages + 4096, size), EFAULT);
		CHECK_ERRNO(read(fd, pages + 4096 - size / 2, size), EFAULT);
		CHECK_ERRNO(read(fd, pages + 4096 - 2 * size, 5 * size), EFAULT);
		CHECK_EQ(queued_records(fd), queued);
		OK(close(fd));
	}
}

TEST(empty_device)
{
	FOR_EACH_ENGINE(engine) {
		int fd = open_device(1, engine);

		CHECK_EQ(poll_now(fd), POLLHUP);
		CHECK_EQ(read(fd, buffer, 4096), 0);
		OK(ioctl(fd, 0x06, engine == OP ? 0x7fffff : 0xffff));
		pin(0);
		OK(ioctl(fd, 0x00));
		CHECK_ERRNO(read(fd, buffer, 4096), EAGAIN);
		CHECK_EQ(poll_now(fd), 0);
	}
}

TEST(write_and_seek)
{
	int fd = open_device(0, OP), read_only = OK(open(device_path(0, FETCH), O_RDONLY));

	CHECK_ERRNO(write(fd, buffer, 104), EINVAL);
	CHECK_ERRNO(write(read_only, buffer, 64), EBADF);
	CHECK_ERRNO(lseek(fd, 0, SEEK_SET), ESPIPE);
}

TEST(enable_keeps_records)
{
	FOR_EACH_ENGINE(engine) {
		const struct bare_layout *layout = &bare_layouts[engine];
		int fd = filled_device(engine, 10), queued = queued_records(fd);
		uint64_t between = __rdtsc();

		OK(ioctl(fd, 0x00));
		spin_until_queued(fd, queued + 1);
		CHECK_EQ(read(fd, buffer, (queued + 1) * layout->size), (queued + 1) * layout->size);
		CHECK_LT(u64_at(buffer, (queued - 1) * layout->size + layout->tsc), between);
		CHECK_GT(u64_at(buffer, queued * layout->size + layout->tsc), between);
		OK(close(fd));
	}
}

static void *check_own_records(void *argument)
{
	enum engine engine = (uintptr_t)argument;
	const struct bare_layout *layout = &bare_layouts[engine];
	uint64_t previous = __rdtsc();
	int fd = filled_device(engine, 100), own = 0;
	ssize_t length = OK(read(fd, buffer, sizeof(buffer)));

	/* The rest may be of whatever else ran on the CPU. */
	CHECK_GE(count_spin_records(engine, 0, getpid(), buffer, length), 70);
	for (char *record = buffer; record < buffer + length; record += layout->size) {
		CHECK_GT(u64_at(record, layout->tsc), previous);
		previous = u64_at(record, layout->tsc);
		CHECK_NE(u64_at(record, layout->cr3), 0);
		own += IN_WORKLOAD(u64_at(record, layout->address), spin) &&
		       u32_at(record, layout->tid) == (uint32_t)gettid() &&
		       !u32_at(record, layout->kern_mode);
	}
	CHECK_LT(previous, __rdtsc());
	CHECK_GE(own, 70);
	OK(close(fd));
	return NULL;
}

TEST(record_offsets)
{
	/* In a second thread, the tid is not the pid. */
	FOR_EACH_ENGINE(engine)
		join_thread(start_thread(check_own_records, (void *)(uintptr_t)engine));
}
