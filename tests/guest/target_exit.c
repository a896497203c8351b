// SPDX-License-Identifier: GPL-2.0
/* When the driver announces that a target has exited, and when it must not. */
#include <sys/syscall.h>

#include "messages.h"

#define SLEEPER "sleeper"

/* The program that a thread execs below. */
__attribute__((constructor)) static void act_as_sleeper(int argc, char **argv)
{
	while (argc == 1 && !strcmp(argv[0], SLEEPER))
		pause();
}

static struct session follow(int type, pid_t target)
{
	return start_session(0, OP, (struct ibs_config){
		CODE_OF(spin), .target_type = type, .target = target });
}

TEST(a_targets_exit_wakes_pollers_and_readers)
{
	for (int type = IBS_TARGET_THREAD; type <= IBS_TARGET_DESCENDANTS; type++) {
		pid_t target = IN_CHILD(pause()), poller, reader;
		struct session session = follow(type, target);
		struct ibs_op op;

		context("target type %d", type);
		set_blocking(session.fd);
		poller = WAITER(await_message(session.fd, IBS_MESSAGE_TARGET_EXIT));
		reader = WAITER(CHECK_EQ(read(session.fd, &op, sizeof(op)), 0));
		/* The message must not wait until the target is reaped. */
		OK(kill(target, SIGKILL));
		join_child(poller);
		join_child(reader);
		kill_child(target);
		CHECK_EQ(poll_now(session.fd), POLLHUP);
		CHECK_EQ(next_message(session.fd), 0);
		end_session(&session);
	}
}

/* The exit and the reaping each wake the driver, here on two CPUs, and the close follows at once. */
TEST(an_exit_is_announced_once)
{
	for (int round = 0; round < 200; round++) {
		pid_t target = start_spinner(1);
		struct session session;

		pin(0);
		session = start_session(0, OP, (struct ibs_config){
			.target_type = IBS_TARGET_PROCESS, .target = target });
		kill_child(target);
		if (round % 2) {
			await_message(session.fd, IBS_MESSAGE_TARGET_EXIT);
			sleep_ms(1);
			CHECK(!(poll_now(session.fd) & POLLPRI));
		}
		OK(close(session.fd));
	}
}

TEST(records_outlive_the_target)
{
	pid_t target = start_spinner(0);
	struct session session = follow(IBS_TARGET_PROCESS, target);
	uint64_t records = 0;

	WAIT_UNTIL(queued_records(session.fd) >= 10);
	kill_child(target);
	await_message(session.fd, IBS_MESSAGE_TARGET_EXIT);
	CHECK_EQ(poll_now(session.fd), POLLIN | POLLHUP);
	FOR_EACH_OP(op, session.fd)
		records += op.pid == target;
	CHECK_EQ(stop_session(&session).stored, records);

	context("with a new target");
	set_config(session.fd, (struct ibs_config){
		CODE_OF(spin), .target_type = IBS_TARGET_THREAD, .target = gettid() });
	control_session(&session, IBS_ENABLE);
	CHECK_EQ(poll_now(session.fd), 0);
}

static volatile struct { pid_t tid; bool first_may_exit, second_may_exit, by_exec; } *pair;

static void *second_thread(void *unused)
{
	(void)unused;
	pair->tid = gettid();
	WAIT_UNTIL(pair->second_may_exit);
	if (pair->by_exec)
		OK(execl("/proc/thread-self/exe", SLEEPER, NULL));
	return NULL;
}

static pid_t start_two_threads(void)
{
	pid_t process;

	pair = shared_memory(sizeof(*pair));
	process = IN_CHILD({
		start_thread(second_thread, NULL);
		WAIT_UNTIL(pair->first_may_exit);
		syscall(SYS_exit, 0);
	});
	WAIT_UNTIL(pair->tid);
	return process;
}

static bool is_zombie(pid_t pid)
{
	char path[32], status[2048];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	OK(try_read_file(path, status, sizeof(status)));
	return strstr(status, "(zombie)");
}

TEST(a_process_ends_with_its_last_thread)
{
	pid_t process = start_two_threads();
	struct session session = follow(IBS_TARGET_PROCESS, process);

	pair->first_may_exit = true;
	WAIT_UNTIL(is_zombie(process));
	sleep_ms(20);
	CHECK_EQ(poll_now(session.fd), 0);
	pair->second_may_exit = true;
	await_message(session.fd, IBS_MESSAGE_TARGET_EXIT);
	end_session(&session);
}

TEST(a_thread_ends_before_its_process)
{
	pid_t process = start_two_threads();
	struct session session = follow(IBS_TARGET_THREAD, pair->tid);

	CHECK_EQ(poll_now(session.fd), 0);
	pair->second_may_exit = true;
	await_message(session.fd, IBS_MESSAGE_TARGET_EXIT);
	CHECK(!is_zombie(process));
	end_session(&session);
}

TEST(an_exec_keeps_the_main_threads_id_alive)
{
	for (int type = IBS_TARGET_THREAD; type <= IBS_TARGET_DESCENDANTS; type++) {
		pid_t process = start_two_threads();
		struct session session;

		context("target type %d", type);
		pair->first_may_exit = true;
		WAIT_UNTIL(is_zombie(process));
		session = follow(type, process);
		CHECK_EQ(poll_now(session.fd), 0);
		pair->by_exec = true;
		pair->second_may_exit = true;
		WAIT_UNTIL(!is_zombie(process));
		sleep_ms(20);
		CHECK_EQ(poll_now(session.fd), 0);
		kill_child(process);
		await_message(session.fd, IBS_MESSAGE_TARGET_EXIT);
		end_session(&session);
	}
}

TEST(an_exec_ends_a_second_threads_id)
{
	pid_t process = start_two_threads();
	struct session session = follow(IBS_TARGET_THREAD, pair->tid);

	pair->by_exec = true;
	pair->second_may_exit = true;
	await_message(session.fd, IBS_MESSAGE_TARGET_EXIT);
	kill_child(process);
	end_session(&session);
}

/* An exec wakes nobody, so only a new configuration can make the driver check in the middle of one. */
TEST(an_exec_is_no_exit_whenever_the_driver_checks)
{
	int fd = open_device(0, OP);

	for (int round = 0; round < 30; round++) {
		pid_t process;

		pin(1);
		process = start_two_threads();
		pin(0);
		pair->by_exec = true;
		pair->second_may_exit = true;
		while (!kill(pair->tid, 0)) {
			set_config(fd, (struct ibs_config){
				.target_type = round % 2 ? IBS_TARGET_THREAD : IBS_TARGET_PROCESS,
				.target = process });
			CHECK_EQ(next_message(fd), 0);
		}
		kill_child(process);
	}
}

TEST(sigio_for_a_targets_exit)
{
	pid_t target = IN_CHILD(pause());
	struct session session = follow(IBS_TARGET_PROCESS, target);

	set_async(session.fd, true);
	kill_child(target);
	WAIT_UNTIL(sigios);
	CHECK_EQ(next_message(session.fd), IBS_MESSAGE_TARGET_EXIT);
	end_session(&session);
}
