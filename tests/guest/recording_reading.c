// SPDX-License-Identifier: GPL-2.0
/* read, poll and mmap of a recording. */
#include <linux/userfaultfd.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "trace.h"

#define SAMPLE_SIZE (sizeof(struct ibs_header) + sizeof(struct ibs_op))
#define READ_WRITE (PROT_READ | PROT_WRITE)

static uint64_t buffer[IBS_MAX_RECORD_SIZE / 8];

/*
 * Interrupts use up a period too. This one, in usual periods, is so long that no interrupt can put two
 * samples into one step of spin_until_stored().
 */
#define SPIN_PERIOD 32

/* Only spin() on CPU 0 gives samples. */
static int record_spin(uint32_t ring_size, uint32_t watermark)
{
	pin(0);
	return record_engine(OP, (struct ibs_config){ CODE_OF(spin), .period = SPIN_PERIOD * usual_period() },
			     (struct ibs_recording){ OF_THREADS(gettid()), .ring_size = ring_size, .watermark = watermark });
}

static void spin_until_stored(int fd, uint64_t samples)
{
	while (recording_stats(fd).samples.stored < samples)
		spin_periods(1);
}

TEST(a_read_that_does_not_block_gives_what_there_is)
{
	int fd = RECORD(OF_CHILDREN);
	struct trace *trace = new_trace(fd);
	pid_t child;

	CHECK_ERRNO(read(fd, buffer, sizeof(buffer)), EAGAIN);
	child = HELD_CHILD(spin_periods(3); hold());
	CHECK_EQ(poll_now(fd), 0);
	CHECK_GT(read_once(trace), 0);
	while (read_once(trace) >= 0)
		;
	finish_child(child);
	CHECK_GE(spin_samples(read_to_the_end(trace), child), 2);
}

TEST(a_read_needs_room_for_any_record_and_a_good_pointer)
{
	int fd = record_spin(0, 0);
	struct trace *trace = new_trace(fd);
	void *volatile nowhere = NULL;
	ssize_t length;

	spin_until_stored(fd, 100);
	CHECK_ERRNO(read(fd, buffer, IBS_MAX_RECORD_SIZE - 1), EINVAL);
	CHECK_ERRNO(read(fd, nowhere, IBS_MAX_RECORD_SIZE), EFAULT);
	OK(ioctl(fd, IBS_DISABLE));
	/* The statistics show whether these are all, and the addresses need not be aligned. */
	while ((length = OK(read(fd, trace->bytes + trace->length + 1, IBS_MAX_RECORD_SIZE + 3)))) {
		memmove(trace->bytes + trace->length, trace->bytes + trace->length + 1, length);
		trace->length += length;
	}
	CHECK_GE(check_trace(trace)->sample_count, 100);
}

static void check_watermark(uint32_t ring_size, uint32_t watermark, unsigned int samples)
{
	int fd = record_spin(ring_size, watermark);

	context("watermark %u", watermark);
	spin_until_stored(fd, samples - 1);
	CHECK_EQ(poll_now(fd), 0);
	spin_until_stored(fd, samples);
	CHECK_EQ(poll_now(fd), POLLIN);
	while (read(fd, buffer, sizeof(buffer)) > 0)
		;
	CHECK_EQ(poll_now(fd), 0);
	OK(close(fd));
}

TEST(poll_is_ready_at_the_watermark)
{
	check_watermark(16384, 0, 16384 / 4 / SAMPLE_SIZE);
	check_watermark(16384, 8192, 8192 / SAMPLE_SIZE);
	check_watermark(0, 20 * SAMPLE_SIZE + 8, 21);
}

static void read_blocking(int fd, ssize_t least, ssize_t most)
{
	ssize_t length;

	set_blocking(fd);
	length = OK(read(fd, buffer, sizeof(buffer)));
	CHECK_GE(length, least);
	CHECK_LE(length, most);
}

static void wait_in_epoll(int fd, uint32_t expected)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = OK(epoll_create1(0));

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
	CHECK_EQ(event.events, expected);
}

#define SLEEPER(...) ({ pid_t sleeper_ = IN_CHILD(pin(1); __VA_ARGS__); sleep_ms(20); wait_until_asleep(sleeper_); sleeper_; })

TEST(sleepers_wake_at_the_watermark_and_no_sooner)
{
	for (int in_epoll = 0; in_epoll < 2; in_epoll++) {
		int fd = record_spin(0, 20 * SAMPLE_SIZE);
		pid_t sleeper = SLEEPER(in_epoll ? wait_in_epoll(fd, EPOLLIN) : read_blocking(fd, 1, sizeof(buffer)));

		spin_until_stored(fd, 19);
		wait_for_periodic_check();
		wait_until_asleep(sleeper);
		CHECK_EQ(recording_stats(fd).samples.wakeups, 0);
		spin_until_stored(fd, 20);
		join_child(sleeper);
		CHECK_EQ(recording_stats(fd).samples.wakeups, 1);
		OK(close(fd));
	}
}

TEST(the_task_ring_wakes_a_reader_too)
{
	int fd = record_engine(OP, (struct ibs_config){ .period = 1 << 26 }, (struct ibs_recording){
		OF_PROCESSES(getpid()), .watermark = 10 * sizeof(struct ibs_task_record) });
	pid_t sleeper = SLEEPER(wait_in_epoll(fd, EPOLLIN));

	for (int i = 0; i < 5; i++)
		join_child(IN_CHILD());
	join_child(sleeper);
}

TEST(disabling_wakes_every_sleeper)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("empty")));
	pid_t reader = SLEEPER(read_blocking(fd, 0, 0)), poller = SLEEPER(wait_in_epoll(fd, EPOLLHUP));

	OK(ioctl(fd, IBS_DISABLE));
	join_child(reader);
	join_child(poller);
}

TEST(records_stay_readable_after_the_end_and_none_is_added)
{
	int fd = record_spin(0, 0);
	uint64_t stored;

	spin_until_stored(fd, 3);
	OK(ioctl(fd, IBS_DISABLE));
	stored = recording_stats(fd).samples.stored;
	spin_periods(10 * SPIN_PERIOD);
	CHECK_EQ(poll_now(fd), POLLIN | POLLHUP);
	CHECK_EQ(await_trace(fd)->sample_count, stored);
	CHECK_EQ(poll_now(fd), POLLHUP);
	CHECK_EQ(read(fd, buffer, sizeof(buffer)), 0);
}

TEST(a_signal_interrupts_a_read)
{
	int fd = RECORD(OF_CHILDREN);

	set_blocking(fd);
	catch_signal(SIGALRM);
	ualarm(20000, 20000);
	CHECK_ERRNO(read(fd, buffer, sizeof(buffer)), EINTR);
}

/* A ring that is read first every time would otherwise keep the others waiting until they overflow. */
TEST(reading_neglects_no_ring)
{
	int fd = RECORD(OF_CHILDREN, .ring_size = 32768);
	struct trace *trace = new_trace(fd);
	pid_t children[2];
	ssize_t length;

	for (int cpu = 0; cpu < 2; cpu++)
		children[cpu] = HELD_CHILD(pin(cpu); for (;;) { hold(); spin_periods(cpu ? 40 : 70); });
	for (int round = 0; round < 8; round++) {
		FOR_EACH(child, children)
			step_child(*child);
		for (int reads = 0; reads < 2; reads++)
			if ((length = read(fd, trace->bytes + trace->length, IBS_MAX_RECORD_SIZE)) > 0)
				trace->length += length;
	}
	OK(ioctl(fd, IBS_DISABLE));
	CHECK_EQ(read_to_the_end(trace)->stats.samples.lost, 0);
}

/* The two sizes of sample do not divide the ring, so padding fills its end. */
static void check_wrapping(bool mapped)
{
	const size_t size = 8192, task_size = 16384;
	int fd = open_recording();
	struct trace *trace = new_trace(fd);
	struct ibs_ring *rings[2];

	pin(1);
	choose_engine(fd, OP, (struct ibs_config){});
	choose_engine(fd, FETCH, (struct ibs_config){ .period = usual_period() / 8 });
	start_recording(fd, (struct ibs_recording){
		OF_THREADS(gettid()), ON_CPU(1), .ring_size = size, .task_ring_size = task_size });
	if (mapped) {
		rings[0] = map_recording_ring(fd, IBS_MAP_TASK_RING, task_size);
		rings[1] = map_recording_ring(fd, IBS_MAP_CPU_RING(1), size);
	}
	for (int round = 0; round <= 30; round++) {
		round < 30 ? spin_periods(10) : (void)OK(ioctl(fd, IBS_DISABLE));
		for (int i = 0; i < 2; i++)
			mapped ? read_mapped(trace, rings[i]) : (void)read_once(trace);
	}
	CHECK_EQ(poll_now(fd), POLLHUP);
	CHECK_EQ(check_trace(trace)->stats.samples.lost, 0);
	CHECK_EQ(stats_on_cpu(fd, FETCH, 1).samples.lost, 0);
	CHECK_GT(trace->length, 4 * size);
}

TEST(a_ring_wraps_under_read)
{
	check_wrapping(false);
}

TEST(a_mapped_ring_wraps)
{
	check_wrapping(true);
}

static long try_map(int fd, size_t length, int protection, int flags, off_t offset)
{
	return (long)mmap(NULL, length, protection, flags, fd, offset);
}

TEST(mappings_that_are_refused)
{
	const size_t length = 4096 + 8192;
	const off_t ring = IBS_MAP_CPU_RING(1);
	int fd = open_recording(), read_only = OK(open(RECORDING_PATH, O_RDONLY));
	void *mapped;

	CHECK_ERRNO(try_map(fd, length, READ_WRITE, MAP_SHARED, ring), EINVAL);
	choose_engine(fd, OP, (struct ibs_config){});
	start_recording(fd, (struct ibs_recording){ OF_CHILDREN, ON_CPU(1), .ring_size = 8192 });
	CHECK_ERRNO(try_map(fd, length - 4096, READ_WRITE, MAP_SHARED, ring), EINVAL);
	CHECK_ERRNO(try_map(fd, length + 4096, READ_WRITE, MAP_SHARED, ring), EINVAL);
	CHECK_ERRNO(try_map(fd, length, READ_WRITE, MAP_PRIVATE, ring), EINVAL);
	CHECK_ERRNO(try_map(fd, length, READ_WRITE, MAP_SHARED, IBS_MAP_CPU_RING(0)), ENXIO);
	CHECK_ERRNO(try_map(fd, length, READ_WRITE, MAP_SHARED, IBS_MAP_CPU_RING(2)), ENXIO);
	CHECK_ERRNO(try_map(fd, length, READ_WRITE, MAP_SHARED, ring + BIT(44)), ENXIO);
	CHECK_EQ(try_map(fd, length, PROT_READ | PROT_EXEC, MAP_SHARED, ring), -1);
	mapped = map_recording_ring(fd, ring, 8192);
	CHECK(mremap(mapped, length, 2 * length, MREMAP_MAYMOVE) == MAP_FAILED);

	choose_engine(read_only, OP, (struct ibs_config){});
	start_recording(read_only, (struct ibs_recording){ OF_CHILDREN, .ring_size = 8192 });
	CHECK_ERRNO(try_map(read_only, length, READ_WRITE, MAP_SHARED, ring), EACCES);
}

TEST(rubbish_in_a_mapping_spoils_only_that_recording)
{
	static const uint32_t tails[] = { 1, 511, 512, 513, 2047, 2048, 1U << 31, -1 };
	pid_t other = HELD_CHILD(pin(0); hold(); spin_periods(40));
	int sound = RECORD(OF_THREADS(other)), fd;
	struct ibs_ring *rings[2];

	pin(0);
	fd = RECORD(OF_PROCESSES(getpid()), .ring_size = 4096, .task_ring_size = 16384);
	rings[0] = map_recording_ring(fd, IBS_MAP_CPU_RING(0), 4096);
	rings[1] = map_recording_ring(fd, IBS_MAP_TASK_RING, 16384);
	FOR_EACH(tail, tails) {
		for (int i = 0; i < 2; i++) {
			memset(rings[i], *tail, i ? 4096 + 16384 : 4096 + 4096);
			rings[i]->tail = *tail;
		}
		join_child(IN_CHILD(spin_periods(3)));
		poll_now(fd);
		CHECK(read(fd, buffer, sizeof(buffer)) >= 0 || errno == EAGAIN);
	}
	OK(ioctl(fd, IBS_DISABLE));
	for (int reads = 0; OK(read(fd, buffer, sizeof(buffer))); reads++)
		CHECK_LT(reads, 100);
	finish_child(other);
	CHECK_ENOUGH(spin_samples(await_trace(sound), other), 40);
}

TEST(a_reader_in_a_page_fault_holds_up_nobody)
{
	void *missing = mmap(NULL, sizeof(buffer), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = record_spin(0, 0), stalled[2];
	pid_t reader;

	spin_until_stored(fd, 10);
	OK(pipe(stalled));
	reader = IN_CHILD({
		struct uffdio_register range = {
			.range = { (uintptr_t)missing, sizeof(buffer) }, .mode = UFFDIO_REGISTER_MODE_MISSING,
		};
		int faults = OK(syscall(SYS_userfaultfd, 0));

		OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
		OK(ioctl(faults, UFFDIO_REGISTER, &range));
		OK(write(stalled[1], "", 1));
		FAIL("the read gave %zd", read(fd, missing, sizeof(buffer)));
	});
	OK(read(stalled[0], buffer, 1));
	wait_until_asleep(reader);

	spin_until_stored(fd, 20);
	set_cpu_online(1, false);
	set_cpu_online(1, true);
	OK(ioctl(fd, IBS_DISABLE));
	CHECK_EQ(poll_now(fd), POLLIN | POLLHUP);
	kill_child(reader);
	CHECK_GE(await_trace(fd)->sample_count, 20);
}
