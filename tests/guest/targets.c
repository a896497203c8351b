// SPDX-License-Identifier: GPL-2.0
/* Which tasks a target lets through. One task spins at a time, and checks whether it was sampled. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "session.h"

static struct session sessions[2];

static void start_with_target(int type, pid_t target)
{
	for (int cpu = 0; cpu < 2; cpu++)
		sessions[cpu] = start_session(cpu, cpu ? FETCH : OP, (struct ibs_config){
			CODE_OF(spin), .target_type = type, .target = target });
}

static void end_sessions(void)
{
	FOR_EACH(session, sessions)
		end_session(session);
}

/* Every sample of the caller must fare alike, on both CPUs and so with both engines. */
static bool is_sampled(void)
{
	uint64_t stored = 0, refused = 0;

	FOR_EACH(session, sessions) {
		struct ibs_stats before = get_stats(session->fd), after;

		pin(session->cpu);
		do {
			spin(10000);
			after = get_stats(session->fd);
		} while (after.stored + after.filtered[IBS_FILTERED_TASK] <
			 before.stored + before.filtered[IBS_FILTERED_TASK] + 5);
		stored += after.stored - before.stored;
		refused += after.filtered[IBS_FILTERED_TASK] - before.filtered[IBS_FILTERED_TASK];
	}
	CHECK(!stored || !refused);
	return stored;
}

static void *ask(void *unused)
{
	(void)unused;
	return (void *)is_sampled();
}

static bool new_thread_is_sampled(void)
{
	return join_thread(start_thread(ask, NULL));
}

static void wait_for_child_to_stop(pid_t child)
{
	int status;

	OK(waitpid(child, &status, WUNTRACED));
	CHECK(WIFSTOPPED(status));
}

/* Runs the statements in a child, which first waits for finish(). */
#define HELD_CHILD(...) ({					\
	pid_t held_ = IN_CHILD({ raise(SIGSTOP); __VA_ARGS__; });	\
	wait_for_child_to_stop(held_);				\
	held_;							\
})

static void finish(pid_t child)
{
	OK(kill(child, SIGCONT));
	join_child(child);
}

TEST(a_thread_alone)
{
	start_with_target(IBS_TARGET_THREAD, gettid());
	CHECK(is_sampled());
	CHECK(!new_thread_is_sampled());
	join_child(IN_CHILD(CHECK(!is_sampled())));
	end_sessions();
}

static void *target_self(void *turns)
{
	start_with_target(IBS_TARGET_THREAD, gettid());
	CHECK(is_sampled());
	pthread_barrier_wait(turns);
	pthread_barrier_wait(turns);
	return NULL;
}

TEST(a_thread_that_is_not_the_first)
{
	pthread_barrier_t turns;
	pthread_t thread;

	pthread_barrier_init(&turns, NULL, 2);
	thread = start_thread(target_self, &turns);
	pthread_barrier_wait(&turns);
	CHECK(!is_sampled());
	pthread_barrier_wait(&turns);
	join_thread(thread);
	end_sessions();
}

static void *fork_from_a_thread(void *unused)
{
	(void)unused;
	join_child(IN_CHILD(CHECK(is_sampled())));
	return NULL;
}

TEST(a_process_with_its_later_threads_and_children)
{
	start_with_target(IBS_TARGET_PROCESS, getpid());
	CHECK(is_sampled());
	CHECK(new_thread_is_sampled());
	join_thread(start_thread(fork_from_a_thread, NULL));
	join_child(IN_CHILD({
		CHECK(new_thread_is_sampled());
		join_child(IN_CHILD(CHECK(is_sampled())));
	}));
	end_sessions();
}

TEST(not_the_parent_or_a_sibling)
{
	pid_t target = HELD_CHILD();

	start_with_target(IBS_TARGET_PROCESS, target);
	CHECK(!is_sampled());
	join_child(IN_CHILD(CHECK(!is_sampled())));
	end_sessions();
	finish(target);
}

TEST(a_child_from_before_the_target_was_set)
{
	pid_t child;

	for (int cpu = 0; cpu < 2; cpu++)
		sessions[cpu] = open_session(cpu, OP, (struct ibs_config){});
	child = HELD_CHILD(CHECK(is_sampled()));
	FOR_EACH(session, sessions) {
		set_config(session->fd, (struct ibs_config){
			CODE_OF(spin), .target_type = IBS_TARGET_PROCESS, .target = getpid() });
		control_session(session, IBS_ENABLE);
	}
	finish(child);
	FOR_EACH_OP(op, sessions[1].fd)
		CHECK_EQ(op.pid, child);
	end_sessions();
}

TEST(descendants_without_the_process)
{
	start_with_target(IBS_TARGET_DESCENDANTS, getpid());
	CHECK(!is_sampled());
	CHECK(!new_thread_is_sampled());
	join_child(IN_CHILD({
		CHECK(is_sampled());
		join_child(IN_CHILD(CHECK(new_thread_is_sampled())));
	}));
	end_sessions();
}

/* The emulator forks much faster while the engines are paused. */
static void control_both(unsigned int request)
{
	FOR_EACH(session, sessions)
		control_session(session, request);
}

static void descend(int generation)
{
	context("generation %d", generation);
	if (generation == 32)
		control_both(IBS_RESUME);
	if (generation >= 32)
		CHECK_EQ(is_sampled(), generation == 32);
	if (generation == 33)
		control_both(IBS_PAUSE);
	if (generation < 33)
		join_child(IN_CHILD(descend(generation + 1)));
}

TEST(thirty_two_generations)
{
	pin(0);
	for (int type = IBS_TARGET_PROCESS; type <= IBS_TARGET_DESCENDANTS; type++) {
		start_with_target(type, getpid());
		control_both(IBS_PAUSE);
		descend(0);
		end_sessions();
	}
}

static bool orphan_is_sampled(void)
{
	volatile int *answer = shared_memory(sizeof(*answer));

	*answer = -1;
	join_child(IN_CHILD({
		pid_t parent = getpid();

		IN_CHILD({
			WAIT_UNTIL(getppid() != parent);
			*answer = is_sampled();
			closefrom(3);
		});
	}));
	WAIT_UNTIL(*answer >= 0);
	return *answer;
}

TEST(an_orphan_needs_a_subreaper)
{
	start_with_target(IBS_TARGET_PROCESS, getpid());
	CHECK(!orphan_is_sampled());
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	CHECK(orphan_is_sampled());
	end_sessions();
}

TEST(a_reused_pid_does_not_match)
{
	for (int type = IBS_TARGET_THREAD; type <= IBS_TARGET_DESCENDANTS; type++) {
		pid_t pid = HELD_CHILD();

		context("target type %d", type);
		start_with_target(type, pid);
		finish(pid);
		if (!fork_with_pid(pid)) {
			CHECK(!is_sampled());
			join_child(IN_CHILD(CHECK(!is_sampled())));
			_exit(0);
		}
		join_child(pid);
		end_sessions();
	}
}

TEST(a_target_is_named_in_the_openers_namespace)
{
	pid_t outside = getpid();

	OK(unshare(CLONE_NEWPID));
	join_child(IN_CHILD({
		struct ibs_config config = {
			.size = sizeof(config), .period = QUICK_PERIOD,
			.target_type = IBS_TARGET_PROCESS, .target = outside,
		};
		int fd = open_device(0, OP);

		CHECK_ERRNO(ioctl(fd, IBS_SET_CONFIG, &config), ESRCH);
		close(fd);
		CHECK_EQ(getpid(), 1);
		start_with_target(IBS_TARGET_THREAD, 1);
		CHECK(is_sampled());
		join_child(IN_CHILD(CHECK(!is_sampled())));
		FOR_EACH_OP(op, sessions[0].fd)
			CHECK(op.pid == 1 && op.tid == 1);
		end_sessions();
	}));
}

TEST(the_same_number_in_another_namespace_does_not_match)
{
	pid_t target = HELD_CHILD();

	start_with_target(IBS_TARGET_PROCESS, target);
	OK(unshare(CLONE_NEWPID));
	join_child(IN_CHILD({
		if (!fork_with_pid(target)) {
			CHECK_EQ(getpid(), target);
			CHECK(!is_sampled());
			_exit(0);
		}
		join_child(target);
	}));
	end_sessions();
	finish(target);
}

TEST(a_child_in_a_new_namespace_matches)
{
	pid_t child;

	start_with_target(IBS_TARGET_DESCENDANTS, getpid());
	OK(unshare(CLONE_NEWPID));
	child = IN_CHILD(CHECK(is_sampled()));
	join_child(child);
	FOR_EACH_OP(op, sessions[0].fd)
		CHECK_EQ(op.pid, child);
	end_sessions();
}

TEST(registered_threads_once_there_is_one)
{
	for (int cpu = 0; cpu < 2; cpu++)
		sessions[cpu] = start_session(cpu, OP, (struct ibs_config){
			CODE_OF(spin), .require = IBS_REQUIRE_REGISTERED });
	CHECK(new_thread_is_sampled());
	OK(ioctl(sessions[0].fd, IBS_REGISTER_THREAD));
	CHECK(is_sampled());
	CHECK(!new_thread_is_sampled());
	end_sessions();
}
