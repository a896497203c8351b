// SPDX-License-Identifier: GPL-2.0
/* Stacks that are made by hand, most of them wrongly. The i386 build runs the cases that start with frames_. */
#include <glob.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "trace.h"

#define PAGE 4096
#define WORK 4
#define WORD sizeof(long)

static char *map_pages(size_t pages)
{
	char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Gives the last frame. The first returns to 1, the second to 2, and so on. */
static uintptr_t *link_frames(char *base, const int *offsets, int count)
{
	uintptr_t *frame = NULL;

	for (int i = 0; i < count; i++) {
		frame = (uintptr_t *)(base + offsets[i]);
		frame[0] = i + 1 < count ? (uintptr_t)base + offsets[i + 1] : 0;
		frame[1] = i + 1;
	}
	return frame;
}

#define LINK(base, ...) link_frames(base, (int[]){ __VA_ARGS__ }, ARRAY_SIZE(((int[]){ __VA_ARGS__ })))

/* Every sample on that stack must have those `callers` of link_frames(), that end and so long a copy. */
static void check_samples(struct ibs_stack_config mode, const void *frame, const void *sp, int callers,
			  int end, int copied)
{
	int fd = record_own_stacks(mode), count = 0;
	struct trace *trace;

	spin_periods_on(WORK, frame, sp);
	trace = stop_recording(fd);
	FOR_EACH_STACK_IN(spin_on, stack, trace) {
		CHECK_EQ(stack->user_end, end);
		CHECK_EQ(stack->user_frames, 1 + callers);
		for (int i = 1; i <= callers; i++)
			CHECK_EQ(user_frames(stack)[i], i);
		CHECK_EQ(stack->copy_size, copied);
		count++;
	}
	CHECK_GT(count, 0);
	free_trace(trace);
	OK(close(fd));
}

/* `readable` bytes of the 64 at `sp` can be read. A walk copies none from the first frame on. */
static void check_walk(const char *frame, const char *sp, int callers, int end, uintptr_t readable)
{
	uintptr_t below_frame = (uintptr_t)frame - (uintptr_t)sp;

	check_samples(BY_FRAME_POINTERS(.copy_size = 64), frame, sp, callers, end,
		      MIN(readable, (MIN(below_frame, 64) + 7) & -8));
	if (readable < 64)
		check_samples(BY_COPY(64), frame, sp, 0, IBS_STACK_NOT_WALKED, readable);
}

#define CHECK_WALK(...) ({ context("line %d", __LINE__); check_walk(__VA_ARGS__); })

TEST(frames_end_at_zero_or_at_the_limit)
{
	char *base = map_pages(3);
	int offsets[127];

	log_in(ALICE);
	LINK(base, 0, 32, PAGE - WORD, 2 * PAGE);
	CHECK_WALK(base, base, 4, IBS_STACK_COMPLETE, 64);
	LINK(base, 32, 64);
	CHECK_WALK(base + 32, base + 8, 2, IBS_STACK_COMPLETE, 64);
	CHECK_WALK(NULL, base, 0, IBS_STACK_COMPLETE, 64);
	LINK(base, 0, 32, 64)[1] = 0;
	CHECK_WALK(base, base, 2, IBS_STACK_COMPLETE, 64);

	FOR_EACH(offset, offsets)
		*offset = 64 * (offset - offsets);
	link_frames(base, offsets, 126);
	CHECK_WALK(base, base, 126, IBS_STACK_COMPLETE, 64);
	link_frames(base, offsets, 127);
	CHECK_WALK(base, base, 126, IBS_STACK_TOO_DEEP, 64);
}

/* As from a signal handler's own stack to the thread's, or between a coroutine's and its scheduler's. */
TEST(frames_lead_on_to_a_lower_stack)
{
	char *base = map_pages(3);

	LINK(base, 2 * PAGE, 2 * PAGE + 32, PAGE, PAGE + 32, 0, 2 * PAGE + 64);
	CHECK_WALK(base + 2 * PAGE, base + 2 * PAGE, 6, IBS_STACK_COMPLETE, 64);
}

TEST(frames_in_a_loop_come_once)
{
	char *base = map_pages(2);

	log_in(ALICE);
	LINK(base, 0)[0] = (uintptr_t)base;
	CHECK_WALK(base, base, 1, IBS_STACK_BROKEN, 64);
	LINK(base, 0, 32, 64)[0] = (uintptr_t)base + 32;
	CHECK_WALK(base, base, 3, IBS_STACK_BROKEN, 64);
	LINK(base, PAGE, PAGE + 32, 0, 32)[0] = (uintptr_t)base + PAGE;
	CHECK_WALK(base + PAGE, base + PAGE, 4, IBS_STACK_BROKEN, 64);
}

TEST(frames_that_make_no_sense_or_are_not_there)
{
	char *base = map_pages(3);
	unsigned char is_present;

	log_in(ALICE);
	LINK(base, 0, 32)[0] = (uintptr_t)base + 65;
	CHECK_WALK(base, base, 2, IBS_STACK_BROKEN, 64);
	/* The first frame is below the stack pointer. */
	CHECK_WALK(base, base + 64, 0, IBS_STACK_BROKEN, 64);

	/* The second page has never been touched, and the third may not be. */
	memset(base + 2 * PAGE, 1, PAGE);
	OK(mprotect(base + 2 * PAGE, PAGE, PROT_NONE));
	for (int page = 1; page < 3; page++) {
		LINK(base, 0, 32)[0] = (uintptr_t)base + page * PAGE;
		CHECK_WALK(base, base, 2, IBS_STACK_UNREADABLE, 64);
		CHECK_WALK(base + page * PAGE, base + page * PAGE, 0, IBS_STACK_UNREADABLE, 0);
	}
	CHECK_WALK(base + PAGE - WORD, base + PAGE - 16, 0, IBS_STACK_UNREADABLE, 16);
	OK(mincore(base + PAGE, PAGE, &is_present));
	CHECK(!(is_present & 1));
	CHECK_WALK((void *)PAGE, (void *)PAGE, 0, IBS_STACK_UNREADABLE, 0);
	CHECK_WALK((void *)-WORD, base, 0, WORD == 4 ? IBS_STACK_UNREADABLE : IBS_STACK_BROKEN, 64);
}

#ifdef __x86_64__
TEST(kernel_addresses_are_neither_read_nor_given)
{
	/* The kernel's code, its map of all memory, the vsyscall page, two that are not canonical, and the last. */
	const uintptr_t addresses[] = { 0xffffffff81000000, 0xffff888000001000, 0xffffffffff600000,
					0x8000000000000000, 0x0100000000000000, -4096 };
	char *base = map_pages(1);

	log_in(ALICE);
	FOR_EACH(address, addresses) {
		LINK(base, 0, 32)[0] = *address;
		CHECK_WALK(base, base, 2, IBS_STACK_BROKEN, 64);
		LINK(base, 0, 32)[1] = *address;
		CHECK_WALK(base, base, 1, IBS_STACK_BROKEN, 64);
		CHECK_WALK((void *)*address, (void *)*address, 0, IBS_STACK_UNREADABLE, 0);
	}
}

TEST(a_huge_page_is_read)
{
	char *base = alloc_huge_pages(HUGE_PAGE);

	LINK(base, 0, 5 * PAGE, HUGE_PAGE - 16);
	CHECK_GE(read_keyed_number("/proc/self/smaps_rollup", "AnonHugePages:") +
		 read_keyed_number("/proc/self/smaps_rollup", "Private_Hugetlb:"), HUGE_PAGE / 1024);
	CHECK_WALK(base, base, 3, IBS_STACK_COMPLETE, 64);
}

/* Nobody answers, so a fault that waited would do so for ever. */
TEST(userfaultfd_memory_raises_no_fault)
{
	char *base = map_pages(2);
	int faults = OK(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK));
	struct uffdio_register wanted = { { (uintptr_t)base + PAGE, PAGE }, UFFDIO_REGISTER_MODE_MISSING, 0 };
	struct uffd_msg message;

	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(faults, UFFDIO_REGISTER, &wanted));
	LINK(base, 0)[0] = (uintptr_t)base + PAGE;
	CHECK_WALK(base, base + PAGE - 8, 0, IBS_STACK_BROKEN, 8);
	CHECK_WALK(base, base, 1, IBS_STACK_UNREADABLE, 64);
	CHECK_WALK(base + PAGE, base + PAGE, 0, IBS_STACK_UNREADABLE, 0);
	CHECK_ERRNO(read(faults, &message, sizeof(message)), EAGAIN);
}

/* The page is the table of interrupts of the emulated machine's PCI Express port, which is safe to read. */
TEST(device_memory_is_not_read)
{
	char *page = MAP_FAILED;
	glob_t files;

	CHECK_EQ(glob("/sys/bus/pci/devices/0000:00:*/resource0", 0, NULL, &files), 0);
	for (char **path = files.gl_pathv; *path && page == MAP_FAILED; path++)
		page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, OK(open(*path, O_RDONLY)), 0);
	CHECK(page != MAP_FAILED);
	(void)*(volatile uint32_t *)page;
	CHECK_WALK(page, page, 0, IBS_STACK_UNREADABLE, 0);
}

/* The NMI can come while the kernel is still on the stack that the program has chosen. */
TEST(system_calls_with_the_kernels_addresses_as_stack_and_frame)
{
	const struct ibs_config config = { .period = 4096 };
	int fd = record_stacks(OP, config, BY_FRAME_POINTERS(.copy_size = 64),
			       (struct ibs_recording){ OF_THREADS(gettid()), .ring_size = 2 << 20 });
	struct trace *trace;

	while (recording_stats(fd).samples.stored < 1500)
		asm volatile("mov %%rsp, %%r12; mov %%rbp, %%r13; mov %0, %%rsp; mov %0, %%rbp; mov $500, %%ebx\n"
			     "1: mov %1, %%eax; syscall; dec %%ebx; jnz 1b\n"
			     "mov %%r12, %%rsp; mov %%r13, %%rbp"
			     : : "d"(0xffffffff81000000), "i"(SYS_getppid)
			     : "rax", "rbx", "rcx", "r11", "r12", "r13", "memory");
	trace = stop_recording(fd);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, sample->stack->kernel_frames && !sample->stack->copy_size), 1000);
	note("%d came before the registers were saved",
	     COUNT_SAMPLES(trace, sample->stack->user_end == IBS_STACK_NO_REGISTERS));
}
#endif
