// SPDX-License-Identifier: GPL-2.0
/* Tasks that fork, map, exec and exit at random, and an audit of one's recording amid the stress. */
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "mapped_code.h"
#include "program_copy.h"
#include "stress.h"

#define FILES 4
/* Nothing else is mapped here. */
#define CODE_PAGE ((char *)0x10000000)

static const char *const programs[] = { "/run/plain", "/run/plain", "/run/set-id" };
static const char *const cgroups[] = { "stress", "stress/inner" };
static int files[FILES];

void prepare_recorded_tasks(void)
{
	install_copy(programs[0], 0, 0755);
	install_copy(programs[2], BOB, 04755);
	FOR_EACH(cgroup, cgroups)
		OK(close(make_cgroup(*cgroup)));
	FOR_EACH(file, files)
		*file = make_file(file - files);
}

const char *random_cgroup(void)
{
	return cgroups[BELOW(ARRAY_SIZE(cgroups))];
}

static void run_a_file(void)
{
	int number = BELOW(FILES);

	use_file(map_file(CODE_PAGE, files[number], PAGE, 0), number);
	if (ONE_IN(2))
		OK(munmap(CODE_PAGE, PAGE));
}

static void exec_something(void)
{
	exec_copy(programs[BELOW(ARRAY_SIZE(programs))], 2, BELOW(2));
}

static void *be_thread(void *seed)
{
	seed_random((uintptr_t)seed);
	do_some_work();
	if (ONE_IN(8))
		exec_something();
	return NULL;
}

/* Linux refuses a new thread while another is in exec. */
static void try_start_thread(uint64_t seed)
{
	int error = pthread_create(&(pthread_t){ 0 }, NULL, be_thread, (void *)seed);

	if (error != EAGAIN)
		CHECK_EQ(error, 0);
}

static void change_cgroup(void)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/fs/cgroup/%s/cgroup.procs", ONE_IN(3) ? "" : random_cgroup());
	SUCCEEDS(try_write_file(path, "0"), EINTR);
}

void live_at_random(void)
{
	for (int steps = 1 + BELOW(8); steps > 0; steps--) {
		uint64_t seed = random_word();

		switch (BELOW(12)) {
		case 0 ... 3:
			run_a_file();
			break;
		case 4 ... 5:
			try_start_thread(seed);
			break;
		case 6:
			IN_CHILD(seed_random(seed); live_at_random());
			break;
		case 7:
			OK(prctl(PR_SET_NAME, (uint64_t[2]){ seed }));
			break;
		case 8:
			change_cgroup();
			break;
		case 9:
			try_pin(BELOW(CPUS));
			break;
		case 10:
			OK(prctl(PR_SET_DUMPABLE, !ONE_IN(4)));
			break;
		case 11:
			exec_something();
		}
	}
	/* The second ends the main thread alone. */
	syscall(ONE_OF(SYS_exit_group, SYS_exit), 0);
	abort();
}

/* check_trace() holds the records against the statistics, and finds a name for every sample. */
bool audit_recording(int unused)
{
	struct ibs_recording recording = {
		OF_CHILDREN, .flags = ONE_IN(2) * IBS_LOSSLESS, .ring_size = 4096, .task_ring_size = 16384,
	};
	struct ibs_config config = { .flags = IBS_SOFTWARE_FILTERS, .require = IBS_REQUIRE_USER };
	struct ibs_stack_config stacks = { .flags = ONE_IN(2) * IBS_FRAME_POINTERS, .max_frames = 16, .copy_size = 256 };
	int fd = try_open_recording();
	bool sampled;
	uint64_t seed = random_word();
	struct trace *trace;
	pid_t child;

	(void)unused;
	if (fd < 0)
		return false;
	choose_engine(fd, OP, config);
	if (ONE_IN(2))
		OK(TEMP_FAILURE_RETRY(try_set_stacks(fd, &stacks)));
	start_recording(fd, recording);
	child = IN_CHILD(seed_random(seed); live_at_random());
	trace = new_trace(fd);
	/* The child may be waiting for the reader of another recording, who need never come. */
	for (int polls = 0; polls < 20 && read_once(trace); polls++)
		sleep_ms(10);
	OK(TEMP_FAILURE_RETRY(ioctl(fd, IBS_DISABLE)));
	read_to_the_end(trace);
	kill_child(child);

	if (recording.flags & IBS_LOSSLESS && !trace->stats.waits)
		CHECK_EQ(trace->stats.samples.lost + trace->stats.lost_task_records, 0);
	if (!trace->stats.lost_task_records) {
		FOR_EACH_SAMPLE(sample, trace)
			if (IN_RANGE(sample->code, CODE_PAGE, CODE_PAGE + PAGE) &&
			    sample->code_mapping->header.type == IBS_RECORD_MAPPING)
				CHECK_TEXT(mapping_name(sample->code_mapping), file_path(sample->code % PAGE / LINE));
	}
	COUNT(records, trace->sample_count);
	sampled = trace->sample_count;
	free_trace(trace);
	OK(close(fd));
	return sampled;
}
