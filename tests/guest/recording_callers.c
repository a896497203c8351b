// SPDX-License-Identifier: GPL-2.0
/* The mappings of code that is on a sample's stack, but never runs. */
#include "mapped_code.h"

#define ROUNDS 12

static struct ibs_stack_config mode(bool by_copy)
{
	context("by %s", by_copy ? "copy" : "frame pointers");
	return by_copy ? BY_COPY(256) : BY_FRAME_POINTERS();
}

/* Gives the process that many more mappings, of which every other one is executable. */
static char *add_mappings(int count)
{
	char *pages = mmap(NULL, count * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	for (int i = 0; i < count; i += 2)
		OK(mprotect(pages + i * PAGE, PAGE, PROT_READ | PROT_EXEC));
	return pages;
}

/* Runs as if called from the code of file `number`, at `page`. */
static void run_below(char *page, int number, int periods)
{
	static uintptr_t frame[32];

	frame[1] = (uintptr_t)page + number * LINE;
	spin_periods_on(periods, frame, frame);
}

/* Checks that each caller is named after the file that it is in. Gives their number. */
static int check_callers(const struct trace *trace)
{
	int count = 0;

	FOR_EACH_STACK_IN(spin_on, stack, trace) {
		uint64_t caller = stack->copy_size ? ((const uintptr_t *)stack_copy(stack))[1] : user_frames(stack)[1];

		CHECK_TEXT(mapping_name(mapping_at(trace, sample, caller)), file_path(caller % PAGE / LINE));
		count++;
	}
	return count;
}

static void replace_callers(bool by_copy, int periods, size_t most_records)
{
	int files[] = { make_file(1), make_file(2) }, fd = record_own_stacks(mode(by_copy));
	struct trace *trace;
	char *page = NULL;

	for (int round = 0; round < ROUNDS; round++) {
		page = map_file(page, files[round % 2], PAGE, 0);
		run_below(page, 1 + round % 2, periods);
	}
	trace = stop_recording(fd);
	CHECK_ENOUGH(check_callers(trace), ROUNDS * periods);
	CHECK_LE(trace->mapping_count, most_records);
}

TEST(two_files_at_one_address_in_turn)
{
	replace_callers(false, 6, 100);
	replace_callers(true, 6, 100);
}

/* With all of them reported after each change, there would be 1,000 records or more. */
TEST(a_process_that_keeps_changing_many_mappings_reports_only_its_callers)
{
	add_mappings(2000);
	replace_callers(false, 3, 100);
	replace_callers(true, 3, 100);
}

TEST(once_all_code_is_reported_samples_need_no_more_work)
{
	char *others = add_mappings(200), *page = map_file(NULL, make_file(3), PAGE, 0);
	struct trace *trace;
	long before;
	int fd;

	pin(0);
	log_in(ALICE);
	fd = record_stacks(OP, (struct ibs_config){ CODE_OF(spin_on) }, mode(true), MYSELF);
	spin_periods_on(20, NULL, NULL);
	before = interrupt_count("IWI:", 0);
	/* The count was read with memory from malloc(), which may have changed the address space. */
	spin_periods_on(20, NULL, NULL);
	before = interrupt_count("IWI:", 0) - before;
	CHECK_LE(before, 10);
	run_below(page, 3, 4);
	trace = stop_recording(fd);
	for (int i = 0; i < 200; i += 2)
		CHECK(mapping_at(trace, &trace->samples[trace->sample_count - 1], (uintptr_t)others + i * PAGE)->flags &
		      IBS_MAPPING_EXEC);
	CHECK_TEXT(mapping_name(mapping_at(trace, &trace->samples[trace->sample_count - 1], (uintptr_t)page)),
		   file_path(3));
}

static void *keep_mapping(void *stop)
{
	pin(1);
	while (!*(volatile bool *)stop)
		OK(munmap(add_mappings(2), 2 * PAGE));
	return NULL;
}

/* Looking up a stack takes longer than this period, and must not ask for itself again and again. */
TEST(a_thread_goes_on_while_another_keeps_changing_the_mappings)
{
	char *page = map_file(NULL, make_file(4), PAGE, 0);
	bool stop = false;
	pthread_t thread = start_thread(keep_mapping, &stop);
	int fd;

	pin(0);
	fd = record_stacks(OP, (struct ibs_config){ .period = 4096 }, mode(false),
			   (struct ibs_recording){ OF_THREADS(gettid()), .ring_size = 4 << 20 });
	run_below(page, 4, 10);
	stop = true;
	join_thread(thread);
	CHECK_GT(check_callers(stop_recording(fd)), 0);
}
