// SPDX-License-Identifier: GPL-2.0
/* The ring's size, its memory, and who pays for it. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "guest.h"

#define MIB (1 << 20)
#define CGROUP "/sys/fs/cgroup/reader"

static struct ibs_op records[64];

/* Leaves a disabled device whose ring is full, and has lost samples. */
static void overfill(int fd)
{
	pin(0);
	OK(ioctl(fd, SET_MAX_CNT, 0x100));
	OK(ioctl(fd, IBS_ENABLE_V1));
	while (get_stats(fd).lost < 2 || !(poll_now(fd) & POLLIN))
		spin(10000);
	OK(ioctl(fd, IBS_DISABLE));
}

TEST(every_accepted_size_holds_a_record)
{
	static const struct {
		enum engine engine;
		int bytes, holds;
	} sizes[] = {
		{ OP, 104, 1 }, { OP, 207, 1 }, { OP, 208, 1 }, { OP, 312, 2 }, { OP, 4096, 38 },
		{ FETCH, 64, 1 }, { FETCH, 127, 1 }, { FETCH, 128, 1 }, { FETCH, 192, 2 },
	};

	FOR_EACH(size, sizes) {
		int fd = open_device(0, size->engine);

		context("%s, %d bytes", engine_name(size->engine), size->bytes);
		/* A full ring must be readable, whatever the threshold was. */
		OK(ioctl(fd, SET_POLL_SIZE, 5000));
		OK(ioctl(fd, SET_BUFFER_SIZE, size->bytes));
		overfill(fd);
		CHECK_EQ(queued_records(fd), size->holds);
		CHECK_EQ(read(fd, records, size->bytes), size->holds * get_info(fd).record_size);
		CHECK_EQ(ioctl(fd, GET_LOST), balanced_stats(fd).lost);
		CHECK_EQ(ioctl(fd, GET_LOST), 0);
		OK(close(fd));
	}
}

TEST(reset_and_resize_empty_the_ring_and_zero_lost)
{
	static const unsigned int requests[] = { RESET_BUFFER, SET_BUFFER_SIZE };

	FOR_EACH(request, requests) {
		int fd = open_device(0, OP);

		OK(ioctl(fd, SET_BUFFER_SIZE, 1024));
		overfill(fd);
		OK(ioctl(fd, *request, 1024));
		CHECK_EQ(queued_records(fd), 0);
		CHECK_EQ(ioctl(fd, GET_LOST), 0);
		CHECK_EQ(read(fd, records, 1024), 0);
		OK(close(fd));
	}
}

static void check_refused_resize_keeps_all(unsigned long size)
{
	int fd = open_device(0, OP);

	OK(ioctl(fd, SET_BUFFER_SIZE, 1040));
	overfill(fd);
	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, size), ENOMEM);
	CHECK_EQ(ioctl(fd, GET_BUFFER_SIZE), 1040);
	CHECK_GE(ioctl(fd, GET_LOST), 2);
	CHECK_EQ(read(fd, records, 1040), 9 * 104);
	CHECK(records[0].op_ctl.reg.ibs_op_val);
	OK(ioctl(fd, IBS_ENABLE_V1));
	expect_spin_samples(fd);
	OK(close(fd));
}

TEST(resize_above_the_cap_keeps_all)
{
	check_refused_resize_keeps_all(BIT(46));
}

/* The cap is more than this machine has. No task may be killed for it. */
TEST(resize_beyond_memory_keeps_all)
{
	CHECK_LT(read_keyed_number("/proc/meminfo", "MemTotal:"), 1024 * 1024);
	check_refused_resize_keeps_all(1024 * MIB);
}

static void enter_cgroup(const char *limit)
{
	write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	CHECK(!mkdir(CGROUP, 0700) || errno == EEXIST);
	write_file(CGROUP "/memory.max", limit);
	write_file(CGROUP "/cgroup.procs", "0");
}

TEST(ring_is_charged_until_close)
{
	long long before;
	int fd;

	enter_cgroup("max");
	before = read_number(CGROUP "/memory.current");
	fd = open_device(1, OP);
	OK(ioctl(fd, SET_BUFFER_SIZE, 16 * MIB));
	CHECK_GE(read_number(CGROUP "/memory.current") - before, 15 * MIB);
	OK(close(fd));
	WAIT_UNTIL(read_number(CGROUP "/memory.current") - before < 4 * MIB);
}

TEST(resize_beyond_the_cgroup_keeps_all)
{
	enter_cgroup("8M");
	check_refused_resize_keeps_all(32 * MIB);
}

/* If a worker had to free the pages, the caller's next page fault would call in the OOM killer. */
TEST(refused_resize_gives_its_memory_back_at_once)
{
	struct sched_param above_workers = { .sched_priority = 1 };
	char text[32] = "";
	int fd, usage;

	enter_cgroup("8M");
	usage = OK(open(CGROUP "/memory.current", O_RDONLY));
	fd = open_device(0, OP);
	pin(0);
	OK(sched_setscheduler(0, SCHED_FIFO, &above_workers));
	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, 32 * MIB), ENOMEM);
	OK(read(usage, text, sizeof(text) - 1));
	CHECK_LT(atoll(text), 4 * MIB);
}

TEST(new_ring_is_zeroed)
{
	int fd = open_device(0, OP);
	const struct ibs_ring *ring;
	size_t size;

	OK(ioctl(fd, SET_BUFFER_SIZE, 16384));
	overfill(fd);
	/* The second of these is likely to get the pages that were just filled. */
	OK(ioctl(fd, SET_BUFFER_SIZE, 16384));
	OK(ioctl(fd, SET_BUFFER_SIZE, 16384));
	size = get_info(fd).map_size;
	ring = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	CHECK(ring != MAP_FAILED);
	for (size_t offset = sizeof(*ring); offset < size; offset += 8)
		CHECK_EQ(((const uint64_t *)ring)[offset / 8], 0);
}

TEST(nodes_of_missing_cpus_do_not_open)
{
	const int minors[] = { 2, 3, 2 * cpu_count(), 2 * 63 + 1, 2 * 64, 0xfffff };
	struct stat node;

	OK(stat(device_path(0, OP), &node));
	set_cpu_online(1, false);
	FOR_EACH(minor, minors) {
		context("minor %d", *minor);
		OK(mknod("/dev/made", S_IFCHR | 0600, makedev(major(node.st_rdev), *minor)));
		CHECK_ERRNO(open("/dev/made", O_RDONLY), ENXIO);
		OK(unlink("/dev/made"));
	}
}
