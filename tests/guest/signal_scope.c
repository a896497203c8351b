// SPDX-License-Identifier: GPL-2.0
/* What ends a thread's registration for the signal, and whom a registration does not cover. */
#include <x86intrin.h>

#include "signals.h"

TEST(unregistering_ends_a_registration)
{
	struct session session = start_registered(OP, SPIN_SIGNALS);

	OK(ioctl(session.fd, IBS_REGISTER_THREAD));
	CHECK(is_signalled(session.fd));
	OK(ioctl(session.fd, IBS_UNREGISTER_THREAD));
	CHECK(!is_signalled(session.fd));
	OK(ioctl(session.fd, IBS_REGISTER_THREAD));
	CHECK(is_signalled(session.fd));
	end_session(&session);
}

TEST(closing_its_device_ends_a_registration)
{
	struct session session = start_session(0, OP, SPIN_SIGNALS);
	int through = open_device(1, OP);

	pin(0);
	CHECK(!is_signalled(session.fd));
	OK(ioctl(through, IBS_REGISTER_THREAD));
	CHECK(is_signalled(session.fd));
	close(through);
	CHECK(!is_signalled(session.fd));
	end_session(&session);
}

TEST(a_registration_is_not_for_another_process)
{
	struct session session = start_registered(OP, SPIN_SIGNALS);

	context("a child of a registered thread");
	join_child(IN_CHILD(CHECK(!is_signalled(session.fd))));
	context("a process that registered through a device of its own");
	join_child(IN_CHILD({
		OK(ioctl(open_device(1, OP), IBS_REGISTER_THREAD));
		CHECK(!is_signalled(session.fd));
	}));
	CHECK(is_signalled(session.fd));
	end_session(&session);
}

static void *register_and_exit(void *fd)
{
	OK(ioctl((intptr_t)fd, IBS_REGISTER_THREAD));
	CHECK(is_signalled((intptr_t)fd));
	return (void *)(intptr_t)gettid();
}

TEST(exit_ends_a_registration)
{
	struct session session = start_session(0, OP, SPIN_SIGNALS);
	intptr_t fd = session.fd, tid;

	pin(0);
	tid = (intptr_t)join_thread(start_thread(register_and_exit, (void *)fd));
	if (!fork_with_pid(tid)) {
		CHECK(!is_signalled(fd));
		_exit(0);
	}
	join_child(tid);
	end_session(&session);
}

/* Replaces this program with itself, which runs the function of that name and exits. */
static void exec_into(const char *function, int fd)
{
	char device[16], now[24];

	snprintf(device, sizeof(device), "%d", fd);
	snprintf(now, sizeof(now), "%llu", __rdtsc());
	OK(execl("/proc/self/exe", function, device, now, NULL));
}

static void check_exec_was_sampled(int fd, uint64_t start)
{
	int in_exec = 0;

	FOR_EACH_OP(op, fd)
		in_exec += op.tsc > start && op.tid == gettid() && op.kern_mode;
	CHECK_GE(in_exec, 2);
}

__attribute__((constructor)) static void after_exec(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[0], "is_signalled"))
		_exit(is_signalled(atoi(argv[1])));
	if (argc == 3 && !strcmp(argv[0], "check_exec_was_sampled")) {
		check_exec_was_sampled(atoi(argv[1]), strtoull(argv[2], NULL, 10));
		_exit(0);
	}
}

TEST(exec_ends_a_registration)
{
	struct session session = start_registered(OP, SPIN_SIGNALS);

	CHECK(is_signalled(session.fd));
	exec_into("is_signalled", session.fd);
}

static volatile int handled, handled_fd;

/* Reading lets the device send its next signal. */
static void read_all(int number)
{
	(void)number;
	discard_records(handled_fd);
	handled++;
}

/* A signal for a sample inside exec would find no handler, and kill the new program. */
TEST(a_sample_during_exec_sends_no_signal)
{
	pin(0);
	for (int i = 0; i < 5; i++)
		join_child(IN_CHILD({
			signal(SAMPLE_SIGNAL, read_all);
			handled_fd = open_session(0, OP, (struct ibs_config){
				.period = 65536 >> i, .signal = SAMPLE_SIGNAL }).fd;
			OK(ioctl(handled_fd, IBS_REGISTER_THREAD));
			OK(ioctl(handled_fd, IBS_ENABLE));
			for (int round = 0; handled < 3; round++) {
				CHECK_LT(round, 1000);
				spin(100);
			}
			exec_into("check_exec_was_sampled", handled_fd);
		}));
}
