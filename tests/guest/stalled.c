// SPDX-License-Identifier: GPL-2.0
/* A reader of records or messages that userfaultfd holds in the middle of its copy. */
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "messages.h"

#define LENGTH 8192

struct stalled_read {
	int device, faults;
	struct ibs_op *records;
	pthread_t thread;
};

static void *read_into_missing_page(void *argument)
{
	struct stalled_read *stalled = argument;

	return (void *)OK(read(stalled->device, stalled->records, LENGTH));
}

/* The first page takes its records, and the second is missing. */
static void stall_in(void *(*call)(void *), struct stalled_read *stalled, int device)
{
	char *pages = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register missing = {
		.range = { (uintptr_t)pages + 4096, 4096 }, .mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	struct uffdio_api api = { .api = UFFD_API };
	struct uffd_msg fault;

	stalled->device = device;
	stalled->records = (struct ibs_op *)pages;
	stalled->faults = OK(syscall(SYS_userfaultfd, 0));
	OK(ioctl(stalled->faults, UFFDIO_API, &api));
	OK(ioctl(stalled->faults, UFFDIO_REGISTER, &missing));
	stalled->thread = start_thread(call, stalled);
	CHECK_EQ(read(stalled->faults, &fault, sizeof(fault)), sizeof(fault));
}

static void stall(struct stalled_read *stalled, int device)
{
	stall_in(read_into_missing_page, stalled, device);
}

/* Gives the number of records that the read returned. They must be whole, and newer than `tsc`. */
static size_t release(struct stalled_read *stalled, uint64_t tsc)
{
	size_t length;

	OK(close(stalled->faults));
	length = (size_t)join_thread(stalled->thread);
	CHECK_EQ(length % sizeof(struct ibs_op), 0);
	for (size_t i = 0; i < length / sizeof(struct ibs_op); i++) {
		CHECK(stalled->records[i].op_ctl.reg.ibs_op_val);
		CHECK_GT(stalled->records[i].tsc, tsc);
		tsc = stalled->records[i].tsc;
	}
	return length / sizeof(struct ibs_op);
}

static int fill(int fd, int records)
{
	pin(0);
	OK(ioctl(fd, SET_MAX_CNT, 0x400));
	OK(ioctl(fd, IBS_ENABLE));
	spin_until_queued(fd, records);
	OK(ioctl(fd, IBS_DISABLE));
	return fd;
}

static const struct {
	unsigned int request;
	unsigned long size;
} resets[] = { { RESET_BUFFER, 0 }, { SET_BUFFER_SIZE, 1 << 20 }, { SET_BUFFER_SIZE, LENGTH } };

TEST(ring_emptied_meanwhile_gives_nothing)
{
	FOR_EACH(reset, resets) {
		struct stalled_read stalled;
		int fd = fill(open_device(0, OP), 50);

		stall(&stalled, fd);
		OK(ioctl(fd, reset->request, reset->size));
		CHECK_EQ(release(&stalled, 0), 0);
		CHECK_EQ(queued_records(fd), 0);
		OK(close(fd));
	}
}

TEST(ring_refilled_meanwhile_gives_only_new_records)
{
	FOR_EACH(reset, resets) {
		struct stalled_read stalled;
		int fd = fill(open_device(0, OP), 50), queued, received;
		uint64_t emptied;

		stall(&stalled, fd);
		OK(ioctl(fd, reset->request, reset->size));
		emptied = __rdtsc();
		queued = queued_records(fill(fd, 50));
		received = release(&stalled, emptied);
		CHECK_GE(received, 50);
		CHECK_EQ(queued_records(fd), queued - received);
		OK(close(fd));
	}
}

TEST(holds_up_nobody_and_repeats_nothing)
{
	int fd = fill(open_device(0, OP), 50), queued = queued_records(fd), received;
	struct stalled_read stalled;
	struct ibs_op first[10];

	stall(&stalled, fd);
	CHECK_EQ(poll_now(fd), POLLIN | POLLHUP);
	CHECK_EQ(read(fd, first, sizeof(first)), sizeof(first));
	received = release(&stalled, first[9].tsc);
	CHECK_GE(received, 40);
	CHECK_EQ(queued_records(fd), queued - 10 - received);
}

TEST(can_be_killed_and_consumes_nothing)
{
	int fd = fill(open_device(0, OP), 50), queued = queued_records(fd);
	volatile bool *is_stalled = shared_memory(sizeof(*is_stalled));
	pid_t reader = IN_CHILD({
		struct stalled_read stalled;

		stall(&stalled, fd);
		*is_stalled = true;
		pause();
	});

	WAIT_UNTIL(*is_stalled);
	kill_child(reader);
	CHECK_EQ(queued_records(fd), queued);
}

/* Only the message's `size` is in the first page. Gives errno, or 0. */
static void *get_message_into_missing_page(void *argument)
{
	struct stalled_read *stalled = argument;
	uint32_t *size = (uint32_t *)((char *)stalled->records + 4096) - 1;

	*size = sizeof(struct ibs_message);
	return (void *)(long)(ioctl(stalled->device, IBS_GET_MESSAGE, size) ? errno : 0);
}

static void end_a_target(int fd)
{
	pid_t target = IN_CHILD(closefrom(3); pause());

	set_config(fd, (struct ibs_config){ .target_type = IBS_TARGET_PROCESS, .target = target });
	kill_child(target);
	WAIT_UNTIL(poll_now(fd) & POLLPRI);
}

static void overflow(int fd)
{
	pin(0);
	OK(ioctl(fd, SET_BUFFER_SIZE, 1024));
	set_config(fd, (struct ibs_config){ .flags = IBS_STOP_WHEN_FULL });
	OK(ioctl(fd, IBS_ENABLE));
	while (!(get_info(fd).state & IBS_STATE_FULL))
		spin(2000);
	OK(ioctl(fd, IBS_DISABLE));
}

TEST(a_message_arrives_once)
{
	for (int kind = 0; kind < 4; kind++) {
		const bool is_exit = kind & 1, faults = kind & 2;
		void (*const cause)(int fd) = is_exit ? end_a_target : overflow;
		int fd = open_device(0, OP);
		struct stalled_read stalled;

		context("kind %d", kind);
		cause(fd);
		stall_in(get_message_into_missing_page, &stalled, fd);
		cause(fd);
		CHECK_EQ(next_message(fd), is_exit ? IBS_MESSAGE_TARGET_EXIT : IBS_MESSAGE_OVERFLOW);
		if (faults)
			OK(mprotect((char *)stalled.records + 4096, 4096, PROT_NONE));
		OK(close(stalled.faults));
		CHECK_EQ((long)join_thread(stalled.thread), faults ? EFAULT : EAGAIN);
		CHECK_EQ(next_message(fd), 0);
		OK(close(fd));
	}
}
