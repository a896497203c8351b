// SPDX-License-Identifier: GPL-2.0
/* IBS_SET_STACKS: what a sample's stack holds. The i386 build runs the cases that start with user_. */
#include <sys/mman.h>

#include "pebs.h"
#include "trace.h"

#define PAGE 4096
#define WORK 12
#define WITH_FRAME __attribute__((noipa, optimize("no-omit-frame-pointer", "no-optimize-sibling-calls")))

static uintptr_t return_to_outer, return_to_case;

static WITH_FRAME void inner(unsigned long rounds)
{
	uint64_t words[4];

	return_to_outer = (uintptr_t)__builtin_return_address(0);
	mix(rounds, words);
}

static WITH_FRAME void outer(unsigned long rounds)
{
	return_to_case = (uintptr_t)__builtin_return_address(0);
	inner(rounds);
}

/* mix() has no frame, so its caller is not among the frames, but at the top of the copy. */
static void check_calls(unsigned int device, struct ibs_config config, unsigned long rounds)
{
	int fd = record_stacks(device, config, BY_FRAME_POINTERS(.copy_size = 8), MYSELF), count = 0;
	struct trace *trace;

	outer(rounds);
	trace = stop_recording(fd);
	FOR_EACH_STACK_IN(mix, stack, trace) {
		CHECK_GE(stack->user_frames, 3);
		CHECK_EQ(user_frames(stack)[1], return_to_outer);
		CHECK_EQ(user_frames(stack)[2], return_to_case);
		CHECK_EQ(stack->flags, sizeof(long) == 4 ? IBS_STACK_32_BIT : 0);
		CHECK_EQ(stack->register_mask, BIT(IBS_REGISTER_BP) | BIT(IBS_REGISTER_SP));
		CHECK_EQ(stack->copy_size, 8);
		CHECK(IN_RANGE(*(const uintptr_t *)stack_copy(stack), inner, (uintptr_t)inner + 128));
		count++;
	}
	CHECK_ENOUGH(count, WORK);
	CHECK_EQ(COUNT_SAMPLES(trace, !sample->stack), 0);
}

TEST(user_frames_of_ops_and_fetches)
{
	for (int confined = 0; confined < 2; confined++) {
		/* This filter makes every sample take the driver's long way. */
		const struct ibs_config filtered = { .require = IBS_REQUIRE_NOT_IDLE };

		if (confined)
			log_in(ALICE);
		check_calls(OP, (struct ibs_config){}, WORK * usual_period() / MIX_OPS);
		check_calls(OP, filtered, WORK * usual_period() / MIX_OPS);
		check_calls(FETCH, (struct ibs_config){ .period = 8192 }, WORK * 8192);
	}
}

TEST(pebs_samples_have_frames)
{
	const struct ibs_config config = { .period = PEBS_PERIOD, .event_type = PEBS_EVENT_STORES };

	check_calls(IBS_DEVICE_PEBS, config, 2 * WORK * PEBS_PERIOD);
	log_in(ALICE);
	check_calls(IBS_DEVICE_PEBS, config, 2 * WORK * PEBS_PERIOD);
}

/* So many pages of counting words, with none mapped after them. */
static uint32_t *make_stack(size_t pages)
{
	uint32_t *words = mmap(NULL, (pages + 1) * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(words != MAP_FAILED);
	for (size_t i = 0; i < pages * PAGE / 4; i++)
		words[i] = i;
	OK(mprotect((char *)words + pages * PAGE, PAGE, PROT_NONE));
	return words;
}

TEST(user_stack_is_copied_up_to_the_limit_or_its_end)
{
	const struct { uint32_t offset, wanted, least, most; } rows[] = {
		{ 0, 0, 0, 0 },
		{ 40, 8192, 8192, 8192 },
		{ 20 * PAGE - 200, 8192, 200, 200 },
		/* One word lies across two pages, and the last four bytes make no word. */
		{ 19 * PAGE - 12, 8192, PAGE + 8, PAGE + 8 },
		{ 20 * PAGE, 8192, 0, 0 },
		/* A record has room for no more. */
		{ 0, IBS_MAX_STACK_COPY, 64000, IBS_MAX_STACK_COPY - 1024 },
	};
	char *memory = (char *)make_stack(20);

	FOR_EACH(row, rows) {
		/* The longest copy takes several of the usual periods. */
		const struct ibs_config config = { .period = 4 * usual_period(), .require = IBS_REQUIRE_USER };
		int fd = record_stacks(OP, config, BY_COPY(row->wanted),
				       (struct ibs_recording){ OF_THREADS(gettid()), .ring_size = 1 << 20 });
		struct trace *trace;
		int count = 0;

		context("row %d", (int)(row - rows));
		spin_periods_on(4 * 6, memory, memory + row->offset);
		trace = stop_recording(fd);
		FOR_EACH_STACK_IN(spin_on, stack, trace) {
			const uint64_t *registers = user_registers(stack);

			CHECK(stack->user_frames == 1 && stack->user_end == IBS_STACK_NOT_WALKED);
			CHECK(stack->copy_size >= row->least && stack->copy_size <= row->most);
			CHECK(!memcmp(stack_copy(stack), memory + row->offset, stack->copy_size));
			CHECK_EQ(stack->register_mask, 0xffff);
			/* DX and SP hold the stack, and SI and BP the frame. */
			CHECK(registers[1] == (uintptr_t)memory + row->offset && registers[7] == registers[1]);
			CHECK(registers[4] == (uintptr_t)memory && registers[6] == registers[4]);
			for (int number = 0; number < 16 && sizeof(long) == 8; number++)
				if (number == 0 || number == 2 || number >= 8)
					CHECK_EQ(registers[number], 0x100 + number);
			count++;
		}
		CHECK_GE(count, 3);
		free_trace(trace);
		OK(close(fd));
	}
}

#ifdef __x86_64__
/* The start of a function of the kernel's, and that of the next symbol. */
static void find_kernel_function(const char *wanted, uint64_t range[2])
{
	FILE *symbols = fopen("/proc/kallsyms", "r");
	char line[512];

	CHECK(symbols);
	for (range[0] = range[1] = 0; range[1] <= range[0];) {
		CHECK(fgets(line, sizeof(line), symbols));
		if (range[0])
			range[1] = strtoull(line, NULL, 16);
		else if (!strcmp(line + 19, wanted))
			range[0] = strtoull(line, NULL, 16);
	}
	fclose(symbols);
}

static WITH_FRAME void make_system_calls(void)
{
	static char buffer[256 << 10];
	int fd = OK(open("/dev/urandom", O_RDONLY));

	return_to_case = (uintptr_t)__builtin_return_address(0);
	CHECK_EQ(read(fd, buffer, sizeof(buffer)), sizeof(buffer));
	OK(close(fd));
}

static bool has_frame_in(const uint64_t *frames, int count, uint64_t start, uint64_t end)
{
	while (count && (frames[count - 1] < start || frames[count - 1] >= end))
		count--;
	return count;
}

TEST(kernel_frames_lead_to_the_system_call_and_on_to_its_callers)
{
	int fd, count = 0, whole = 0;
	struct trace *trace;
	uint64_t read[2];

	find_kernel_function("vfs_read\n", read);
	fd = record_own_stacks(BY_FRAME_POINTERS());
	make_system_calls();
	trace = stop_recording(fd);
	FOR_EACH_SAMPLE(sample, trace) {
		const struct ibs_stack *stack = sample->stack;

		if (!has_frame_in(kernel_frames(stack), stack->kernel_frames, read[0], read[1]))
			continue;
		count++;
		whole += stack->kernel_end == IBS_STACK_COMPLETE;
		/* libc's read() has no frame. */
		CHECK_GE(stack->user_frames, 2);
		CHECK_EQ(user_frames(stack)[1], return_to_case);
		CHECK(mapping_at(trace, sample, user_frames(stack)[0])->flags & IBS_MAPPING_EXEC);
	}
	note("%d of %zu samples are below vfs_read", count, trace->sample_count);
	CHECK_GE(count, WORK);
	CHECK_ENOUGH(count, trace->sample_count);
	CHECK_EQ(whole, count);
}

TEST(kernel_frames_stop_at_the_limit)
{
	int fd = record_own_stacks((struct ibs_stack_config){ .flags = IBS_FRAME_POINTERS, .max_frames = 2 });
	struct trace *trace;

	make_system_calls();
	trace = stop_recording(fd);
	CHECK_EQ(COUNT_SAMPLES(trace, sample->stack->kernel_frames > 2 || sample->stack->user_frames > 2), 0);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, sample->stack->kernel_end == IBS_STACK_TOO_DEEP), trace->sample_count);
	CHECK_GE(trace->sample_count, WORK);
}

TEST(kernel_threads_have_no_user_frames)
{
	int fd = record_stacks(OP, (struct ibs_config){ .period = 4096 }, BY_FRAME_POINTERS(.copy_size = 64),
			       (struct ibs_recording){ OF_CPUS, .ring_size = 4 << 20 }), idle = 0;
	struct trace *trace;

	/* These give samples in switches, in forks and after a task has lost its memory. */
	for (int i = 0; i < 20; i++) {
		join_child(IN_CHILD());
		sleep_ms(2);
	}
	trace = stop_recording(fd);
	FOR_EACH_SAMPLE(sample, trace) {
		if (sample->tid)
			continue;
		CHECK(sample->stack->kernel_frames && !sample->stack->user_frames && !sample->stack->register_mask);
		CHECK_EQ(sample->stack->user_end, IBS_STACK_COMPLETE);
		idle++;
	}
	CHECK_GT(idle, 0);
}

/* An NMI that comes late finds the thread in the kernel, though its sample is of user mode. */
TEST(a_confined_opener_gets_no_kernel_frame_from_a_late_nmi)
{
	const struct ibs_recording recording = { OF_THREADS(gettid()), ON_CPU(0), .ring_size = 1 << 20 };
	const uint64_t *words;
	int fd, in_kernel = 0;
	struct trace *trace;

	pin(0);
	model_write(0, MODEL_NMI_DELAY_NS, 1000 * ns_per_op());
	log_in(ALICE);
	fd = record_stacks(OP, (struct ibs_config){}, BY_FRAME_POINTERS(), recording);
	while (recording_stats(fd).samples.stored < 60) {
		spin(40);
		call_kernel(4);
	}
	trace = stop_recording(fd);
	FOR_EACH_SAMPLE(sample, trace)
		in_kernel += ((const struct ibs_op *)sample->record)->kern_mode && sample->stack->user_frames;
	note("%d of %zu came in the kernel", in_kernel, trace->sample_count);
	CHECK_GT(in_kernel, 0);

	/* Nor is one left in the room that a record has given back. The kernel's code is at the very top. */
	words = ring_slot(map_recording_ring(fd, IBS_MAP_CPU_RING(0), recording.ring_size), 0);
	for (size_t i = 0; i < recording.ring_size / 8; i++)
		CHECK(words[i] < 0xffffffff80000000 || words[i] >= 0xffffffffff000000);
}

TEST(lossless_records_keep_their_stacks)
{
	const struct ibs_recording recording = {
		OF_CHILDREN, .flags = IBS_LOSSLESS, .ring_size = 40960, .task_ring_size = 32768 };
	int fd = record_stacks(OP, (struct ibs_config){ .period = 2 * usual_period() }, BY_COPY(8192), recording);
	char *memory = (char *)make_stack(2);
	struct trace *trace = new_trace(fd);
	int count = 0;

	/* The system call cannot wait, so it fills the CPU's ring and then the thread's own. */
	IN_CHILD(closefrom(3); pin(1); make_system_calls(); spin_periods_on(2 * 2 * WORK, NULL, memory));
	do
		sleep_ms(10);
	while (read_once(trace));
	check_trace(trace);
	CHECK_EQ(COUNT_SAMPLES(trace, !sample->stack), 0);
	FOR_EACH_STACK_IN(spin_on, stack, trace)
		count += stack->copy_size == 8192 && !memcmp(stack_copy(stack), memory, 8192);
	CHECK_ENOUGH(count, 2 * WORK);
	CHECK_GT(trace->stats.waits, 0);
}

TEST(a_mapped_ring_gives_records_of_many_sizes_across_its_end)
{
	const struct ibs_recording recording = { OF_THREADS(gettid()), ON_CPU(0), .ring_size = 12288 };
	const struct ibs_config config = { .require = IBS_REQUIRE_USER };
	char *memory = (char *)make_stack(1);
	struct ibs_ring *ring;
	struct trace *trace;
	int fd;

	pin(0);
	fd = record_stacks(OP, config, BY_COPY(1024), recording);
	trace = new_trace(fd);
	ring = map_recording_ring(fd, IBS_MAP_CPU_RING(0), recording.ring_size);
	for (int round = 0; round < 100; round++) {
		spin_periods_on(1, NULL, memory + PAGE - 8 * round);
		read_mapped(trace, ring);
	}
	OK(ioctl(fd, IBS_DISABLE));
	read_mapped(trace, ring);
	read_to_the_end(trace);
	CHECK_GT(trace->length, 3 * recording.ring_size);
	CHECK_EQ(trace->stats.samples.lost, 0);
}
#endif

TEST(user_settings_are_checked)
{
	const struct { struct ibs_stack_config config; const char *field; } rows[] = {
		{ { .flags = 2, .max_frames = 1 }, "flags" },
		{ {}, "max_frames" },
		{ { .max_frames = IBS_MAX_FRAMES + 1 }, "max_frames" },
		{ { .max_frames = 1, .copy_size = 4 }, "copy_size" },
		{ { .max_frames = 1, .copy_size = IBS_MAX_STACK_COPY + 8 }, "copy_size" },
	};
	struct ibs_stack_config config = { .flags = IBS_FRAME_POINTERS, .max_frames = IBS_MAX_FRAMES,
					   .copy_size = IBS_MAX_STACK_COPY };
	struct ibs_recording recording = MYSELF;
	static char buffer[IBS_MAX_STACK_RECORD_SIZE];
	int fd = open_with_engine();
	struct ibs_refusal refusal;

	FOR_EACH(row, rows) {
		struct ibs_stack_config wrong = row->config;

		CHECK_ERRNO(try_set_stacks(fd, &wrong), EINVAL);
		CHECK_TEXT(wrong.refusal.field, row->field);
	}
	OK(try_set_stacks(fd, &config));
	recording.ring_size = 65536;
	refusal = check_start_fails(fd, recording, EINVAL);
	CHECK_TEXT(refusal.field, "ring_size");
	CHECK_EQ(refusal.min, IBS_DEFAULT_RING_SIZE);

	recording.flags = IBS_LOSSLESS | IBS_START_PAUSED;
	recording.ring_size = 0;
	recording.task_ring_size = 65536;
	refusal = check_start_fails(fd, recording, EINVAL);
	CHECK_TEXT(refusal.field, "task_ring_size");
	recording.task_ring_size = 0;
	start_recording(fd, recording);
	CHECK_ERRNO(try_set_stacks(fd, &config), EBUSY);
	CHECK_ERRNO(read(fd, buffer, sizeof(buffer) - 1), EINVAL);
	CHECK_GT(read(fd, buffer, sizeof(buffer)), 0);
}
