// SPDX-License-Identifier: GPL-2.0
/* Core counters beside an op or PEBS device. */
#include <linux/perf_event.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "pebs.h"

#define IN_USER BIT(16)
#define IN_KERNEL BIT(17)
#define INSTRUCTIONS 0xc0
#define ROUNDS 100000
#define LOOP_OPS (ROUNDS * SPIN_OPS)

static int open_counting(int cpu, struct ibs_counters counters)
{
	int fd = OK(open(sampler_path(cpu), O_RDWR | O_NONBLOCK));

	counters.size = sizeof(counters);
	set_config(fd, (struct ibs_config){ .period = 16384 });
	OK(ioctl(fd, IBS_SET_COUNTERS, &counters));
	return fd;
}

static struct ibs_counters get_counters(int fd)
{
	struct ibs_counters counters = { .size = sizeof(counters) };

	OK(ioctl(fd, IBS_GET_COUNTERS, &counters));
	return counters;
}

static struct ibs_counters user_instructions(pid_t thread)
{
	return (struct ibs_counters){
		.count = 1, .thread = thread, .counters = { { .event = INSTRUCTIONS | IN_USER } },
	};
}

static uint64_t first_value(int fd)
{
	return get_counters(fd).counters[0].value;
}

TEST(a_counted_loop)
{
	const uint64_t events[] = {
		INSTRUCTIONS | IN_USER, INSTRUCTIONS | IN_KERNEL, (is_intel() ? 0x3c : 0x76) | IN_USER,
	};
	struct ibs_counters counters = { .count = ARRAY_SIZE(events) };
	uint64_t start = now_ns();
	int fd;

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		counters.counters[i].event = events[i];
	pin(1);
	model_write(0, MODEL_CYCLES_PER_OP, 3);
	fd = open_counting(1, counters);
	OK(ioctl(fd, IBS_ENABLE));
	mix(LOOP_OPS / MIX_OPS, (uint64_t[4]){});
	OK(ioctl(fd, IBS_DISABLE));

	counters = get_counters(fd);
	CHECK_EQ(counters.count, ARRAY_SIZE(events));
	CHECK_NEAR(counters.counters[0].value, LOOP_OPS, 1);
	CHECK_NEAR(counters.counters[2].value, 3 * LOOP_OPS, 1);
	/* Each sample costs the kernel hundreds. */
	CHECK_GT(balanced_stats(fd).stored, 20);
	CHECK_GT(counters.counters[1].value, 300 * get_stats(fd).stored);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		CHECK_EQ(counters.counters[i].event, events[i]);
		CHECK_GT(counters.counters[i].running_ns, 0);
		CHECK_EQ(counters.counters[i].running_ns, counters.counters[i].enabled_ns);
		CHECK_LT(counters.counters[i].enabled_ns, now_ns() - start);
	}
}

/* The model retires one instruction in each cycle, so no cycle reaches a counter mask of 2. */
TEST(modifier_bits_reach_the_hardware)
{
	const uint64_t at_least_two = INSTRUCTIONS | IN_USER | 2 << 24, invert = BIT(23);
	const struct { uint64_t event, count; } rows[] = {
		{ at_least_two, 0 },
		{ at_least_two | invert, LOOP_OPS },
		/* Intel's unit mask for stores, and AMD's bit for guest only. */
		{ IN_USER | (is_intel() ? 0x82d0 : INSTRUCTIONS | BIT(40)), is_intel() ? LOOP_OPS / MIX_OPS : 0 },
	};

	pin(0);
	FOR_EACH(row, rows) {
		int fd = open_counting(0, (struct ibs_counters){ .count = 1, .counters = { { .event = row->event } } });

		context("event %#lx", row->event);
		OK(ioctl(fd, IBS_ENABLE));
		mix(LOOP_OPS / MIX_OPS, (uint64_t[4]){});
		CHECK_NEAR(first_value(fd), row->count, 1);
		OK(close(fd));
	}
}

TEST(only_while_enabled)
{
	struct ibs_counters counters = { .size = sizeof(counters) };
	int fd = open_counting(0, user_instructions(0));

	pin(0);
	for (int round = 0; round < 2; round++) {
		spin(ROUNDS);
		CHECK_NEAR(first_value(fd), round * LOOP_OPS, 1);
		OK(ioctl(fd, IBS_ENABLE));
		spin(ROUNDS);
		CHECK_NEAR(first_value(fd), (round + 1) * LOOP_OPS, 1);
		CHECK_ERRNO(ioctl(fd, IBS_SET_COUNTERS, &counters), EBUSY);
		OK(ioctl(fd, IBS_DISABLE));
	}
	OK(ioctl(fd, IBS_SET_COUNTERS, &counters));
	CHECK_EQ(get_counters(fd).count, 0);
}

TEST(a_thread_and_what_it_starts)
{
	pid_t other = start_spinner(0);
	int fds[2];

	for (int cpu = 0; cpu < 2; cpu++) {
		fds[cpu] = open_counting(cpu, user_instructions(gettid()));
		OK(ioctl(fds[cpu], IBS_ENABLE));
	}
	pin(0);
	spin(ROUNDS);
	join_child(IN_CHILD({
		spin(ROUNDS);
		pin(1);
		spin(ROUNDS);
	}));
	kill_child(other);
	CHECK_NEAR(first_value(fds[0]), 2 * LOOP_OPS, 1);
	CHECK_NEAR(first_value(fds[1]), LOOP_OPS, 1);
}

TEST(totals_last_through_hotplug)
{
	int fd = open_counting(1, user_instructions(0));

	for (int round = 1; round <= 2; round++) {
		pin(1);
		OK(ioctl(fd, IBS_ENABLE));
		spin(ROUNDS);
		pin(0);
		set_cpu_online(1, false);
		CHECK_NEAR(first_value(fd), round * LOOP_OPS, 1);
		set_cpu_online(1, true);
	}
}

static struct {
	volatile pid_t counted, caller;
	volatile bool go;
	void *missing_page;
	int fd, faults;
	pthread_t thread;
} stall;

/* perf holds the lock of the thread's events while it copies a count out. */
static void *read_own_event_into_missing_page(void *unused)
{
	struct perf_event_attr clock = { .size = sizeof(clock), .type = PERF_TYPE_SOFTWARE };
	int event = OK(syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0));

	stall.counted = gettid();
	WAIT_UNTIL(stall.go);
	OK(read(event, stall.missing_page, sizeof(uint64_t)));
	return unused;
}

/* Enables CPU 1's device to count a thread, and then stalls that thread in perf. */
static void start_stall(void)
{
	struct uffdio_register missing = { .range.len = 4096, .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffd_msg fault;

	pin(0);
	stall.faults = OK(syscall(SYS_userfaultfd, 0));
	stall.missing_page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	missing.range.start = (uintptr_t)stall.missing_page;
	OK(ioctl(stall.faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(stall.faults, UFFDIO_REGISTER, &missing));
	stall.thread = start_thread(read_own_event_into_missing_page, NULL);
	WAIT_UNTIL(stall.counted);
	stall.fd = open_counting(1, user_instructions(stall.counted));
	OK(ioctl(stall.fd, IBS_ENABLE));
	stall.go = true;
	OK(read(stall.faults, &fault, sizeof(fault)));
}

static void hotplug_and_end_stall(void)
{
	set_cpu_online(1, false);
	set_cpu_online(1, true);
	OK(close(stall.faults));
	join_thread(stall.thread);
}

/* An IBS_SET_COUNTERS from here is for the whole CPU. */
static void *send_request(void *request)
{
	struct ibs_counters counters = user_instructions(0);

	counters.size = sizeof(counters);
	stall.caller = gettid();
	OK(ioctl(stall.fd, (uintptr_t)request, &counters));
	return NULL;
}

/* Starts a thread that sends the ioctl, and waits until the stall holds it up. */
static pthread_t block_in_ioctl(uintptr_t request)
{
	pthread_t thread;

	stall.caller = 0;
	thread = start_thread(send_request, (void *)request);
	WAIT_UNTIL(stall.caller);
	wait_until_asleep(stall.caller);
	return thread;
}

TEST(a_stalled_thread_does_not_hold_up_hotplug)
{
	pthread_t getter;

	start_stall();
	getter = block_in_ioctl(IBS_GET_COUNTERS);
	hotplug_and_end_stall();
	join_thread(getter);
	CHECK(poll_now(stall.fd) & POLLHUP);
}

/* Going offline ends a CPU's perf events, so one made before the wait would never count. */
TEST(counters_that_are_set_during_hotplug_count)
{
	pthread_t disabler, setter;

	start_stall();
	disabler = block_in_ioctl(IBS_DISABLE);
	setter = block_in_ioctl(IBS_SET_COUNTERS);
	hotplug_and_end_stall();
	join_thread(disabler);
	join_thread(setter);
	pin(1);
	OK(ioctl(stall.fd, IBS_ENABLE));
	spin(ROUNDS);
	CHECK_NEAR(first_value(stall.fd), LOOP_OPS, 1);
}

static void check_counters_refused(int fd, struct ibs_counters counters, int error, const char *field)
{
	struct ibs_counters before = get_counters(fd), after;

	context("%s", field);
	counters.size = sizeof(counters);
	CHECK_ERRNO(ioctl(fd, IBS_SET_COUNTERS, &counters), error);
	if (strcmp(counters.refusal.field, field))
		FAIL("'%s' was refused", counters.refusal.field);
	after = get_counters(fd);
	CHECK(!memcmp(&before, &after, sizeof(before)));
}

TEST(refusals_name_the_field)
{
	const uint64_t bad_events[] = {
		INSTRUCTIONS, INSTRUCTIONS | IN_USER | BIT(19), INSTRUCTIONS | IN_USER | BIT(is_intel() ? 32 : 36),
	};
	int fd = open_counting(0, user_instructions(0));

	check_counters_refused(fd, (struct ibs_counters){ .count = IBS_MAX_COUNTERS + 1 }, EINVAL, "count");
	check_counters_refused(fd, (struct ibs_counters){ .reserved = 1 }, EINVAL, "reserved");
	check_counters_refused(fd, user_instructions(INT32_MAX), ESRCH, "thread");
	FOR_EACH(event, bad_events) {
		struct ibs_counters counters = user_instructions(0);

		counters.counters[counters.count++].event = *event;
		check_counters_refused(fd, counters, EINVAL, "counters[1].event");
	}
}

TEST(a_confined_user_counts_only_its_own_user_mode)
{
	pid_t root = getpid();

	pin(0);
	OK(chmod(sampler_path(0), 0666));
	join_child(IN_CHILD({
		struct ibs_counters counters = user_instructions(gettid());
		int fd;

		become_user(1000);
		fd = open_counting(0, counters);
		counters.counters[0].event |= IN_KERNEL;
		check_counters_refused(fd, counters, EINVAL, "counters[0].event");
		check_counters_refused(fd, user_instructions(0), EINVAL, "thread");
		check_counters_refused(fd, user_instructions(root), EPERM, "thread");
		OK(ioctl(fd, IBS_ENABLE));
		spin(ROUNDS);
		CHECK_NEAR(first_value(fd), LOOP_OPS, 1);
	}));
	OK(chmod(sampler_path(0), 0600));
}
