// SPDX-License-Identifier: GPL-2.0
/* docs/access.md, for recordings. Alice may see spin(), and what she may not see runs mix(). */
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "confined.h"
#include "program_copy.h"
#include "trace.h"

#define WORK 30

/* Only the open is Alice's. The rest shows that root cannot widen what the descriptor sees. */
static int open_as_alice(void)
{
	int *fd = shared_memory(sizeof(*fd));
	pid_t opener = OK(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));

	if (!opener) {
		log_in(ALICE);
		*fd = open_recording();
		_exit(0);
	}
	join_child(opener);
	choose_engine(*fd, OP, (struct ibs_config){});
	CHECK(get_info(*fd).state & IBS_STATE_CONFINED);
	return *fd;
}

static int record_as_alice(struct ibs_recording recording)
{
	int fd = open_as_alice();

	start_recording(fd, recording);
	return fd;
}

static pid_t held_task_of(uid_t user)
{
	return HELD_CHILD(become_user(user); hold(); user == ALICE ? spin_periods(WORK) : mix_periods(WORK));
}

static void check_saw_no_secret(const struct trace *trace)
{
	CHECK_EQ(COUNT_SAMPLES(trace, IN_WORKLOAD(sample->code, mix)), 0);
}

TEST(users_are_kept_out_by_default)
{
	reload_module("");
	become_user(ALICE);
	CHECK_ERRNO(open(RECORDING_PATH, O_RDONLY), EACCES);
}

TEST(who_is_confined)
{
	static const struct {
		uint64_t capabilities;
		int namespaces;
		bool confined;
	} openers[] = {
		{ BIT(CAP_PERFMON), 0, false }, { BIT(CAP_SYS_ADMIN), 0, false },
		{ BIT(CAP_SYS_PTRACE), 0, true }, { 0, CLONE_NEWUSER, true },
	};
	pid_t bob = held_task_of(BOB);

	FOR_EACH(opener, openers) {
		join_child(IN_CHILD({
			struct ibs_recording recording = { OF_THREADS(bob) };
			int fd;

			context("row %td", opener - openers);
			keep_capabilities(opener->capabilities);
			OK(unshare(opener->namespaces));
			fd = open_recording();
			CHECK_EQ(!!(get_info(fd).state & IBS_STATE_CONFINED), opener->confined);
			choose_engine(fd, OP, (struct ibs_config){});
			CHECK_EQ(try_start(fd, &recording) ? errno : 0, opener->confined ? EPERM : 0);
		}));
	}
}

TEST(targets_that_she_could_not_ptrace_are_refused)
{
	const pid_t own = held_task_of(ALICE), hidden[] = {
		held_task_of(BOB),
		getpid(),
		/* kthreadd */
		2,
		HELD_CHILD(become_user(ALICE); OK(prctl(PR_SET_DUMPABLE, 0)); hold()),
		HELD_CHILD({
			OK(prctl(PR_SET_KEEPCAPS, 1));
			become_user(ALICE);
			keep_capabilities(BIT(CAP_NET_RAW));
			hold();
		}),
	};
	int fd = open_as_alice();

	for (uint32_t follow = IBS_FOLLOW_THREADS; follow <= IBS_FOLLOW_PROCESSES; follow++) {
		FOR_EACH(target, hidden) {
			struct ibs_refusal refusal;

			context("follow %u, row %td", follow, target - hidden);
			refusal = check_start_fails(fd, (struct ibs_recording){ .follow = follow, TARGETS(own, *target) }, EPERM);
			CHECK_TEXT(refusal.field, "targets");
			CHECK_EQ(refusal.min, 1);
		}
	}
	start_recording(fd, (struct ibs_recording){ OF_THREADS(own) });
	finish_child(own);
	CHECK_ENOUGH(spin_samples(await_trace(fd), own), WORK);
}

TEST(system_calls_show_nothing_of_the_kernel)
{
	struct ibs_counters counters = { .size = sizeof(counters), .count = 1, .counters = { { .event = 0x300c0 } } };
	struct trace *trace;
	int fd;

	model_write(0, MODEL_NMI_DELAY_NS, 20000);
	model_write(0, MODEL_RIP_INVALID_PERCENT, 20);
	log_in(ALICE);
	fd = open_recording();
	CHECK_ERRNO(ioctl(fd, IBS_SET_COUNTERS, &counters), EINVAL);
	FOR_EACH_ENGINE(engine)
		choose_engine(fd, engine, (struct ibs_config){ .period = engine == OP ? 8192 : 2048 });
	start_recording(fd, MYSELF);
	for (int round = 0; round < 200; round++) {
		call_kernel(50);
		spin(2000);
	}
	/* check_trace() looks for kernel and physical addresses. */
	trace = stop_recording(fd);
	FOR_EACH_SAMPLE(sample, trace)
		if (sample->device == OP)
			check_invalid_fields_are_zero(sample->record);
	FOR_EACH_ENGINE(engine) {
		struct ibs_stats stats = stats_on_cpu(fd, engine, IBS_ALL_CPUS).samples;

		CHECK_GT(stats.stored, 10);
		CHECK_GT(stats.filtered[IBS_FILTERED_CONFINED], 10);
	}
}

static void check_sees_only_her_own(int fd, pid_t alice, pid_t bob)
{
	struct trace *trace;
	long nmis;

	wait_for_periodic_check();
	nmis = interrupt_count("NMI:", 0) + interrupt_count("NMI:", 1);
	finish_child(bob);
	mix_periods(WORK);
	CHECK_EQ(interrupt_count("NMI:", 0) + interrupt_count("NMI:", 1), nmis);
	finish_child(alice);
	trace = stop_recording(fd);
	CHECK_ENOUGH(spin_samples(trace, alice), WORK);
	CHECK(!mentions(trace, bob) && !mentions(trace, gettid()));
}

TEST(whole_cpus_are_her_own_tasks)
{
	pid_t bob = held_task_of(BOB);
	int fd = record_as_alice((struct ibs_recording){ OF_CPUS });

	check_sees_only_her_own(fd, held_task_of(ALICE), bob);
}

TEST(a_cgroup_is_her_own_tasks_in_it)
{
	pid_t alice = held_task_of(ALICE), bob = held_task_of(BOB);
	int cgroup = make_cgroup("mixed");

	move_to_cgroup("mixed", alice);
	move_to_cgroup("mixed", bob);
	check_sees_only_her_own(record_as_alice((struct ibs_recording){ OF_CGROUP(cgroup) }), alice, bob);
}

TEST(a_descendant_of_another_user_is_not_followed)
{
	pid_t *bob = shared_memory(sizeof(*bob));
	pid_t alice = HELD_CHILD({
		*bob = held_task_of(BOB);
		become_user(ALICE);
		hold();
		spin_periods(WORK);
		join_child(*bob);
	});
	int fd = record_as_alice((struct ibs_recording){ OF_PROCESSES(alice) });
	struct trace *trace;

	release_child(*bob);
	finish_child(alice);
	trace = await_trace(fd);
	CHECK_ENOUGH(spin_samples(trace, alice), WORK);
	CHECK(!mentions(trace, *bob));
}

/* In a set-id program the C library looks in /etc, so the copy runs where there is no host file. */
static pid_t held_before_exec(mode_t mode)
{
	install_copy("/run/privileged", BOB, mode);
	return HELD_CHILD({
		OK(chroot("/run"));
		become_user(ALICE);
		hold();
		spin_periods(WORK);
		exec_copy("/privileged", WORK, WORK);
	});
}

TEST(following_ends_at_exec_of_a_set_id_or_unreadable_program)
{
	static const mode_t modes[] = { 04755, 02755, 0711 };

	FOR_EACH(mode, modes) {
		struct ibs_counters counters = { .size = sizeof(counters), .count = 1, .counters = { { .event = 0x100c0 } } };
		pid_t child = held_before_exec(*mode);
		int fd = open_as_alice();
		struct trace *trace;

		context("mode %o", *mode);
		OK(ioctl(fd, IBS_SET_COUNTERS, &counters));
		start_recording(fd, (struct ibs_recording){ OF_PROCESSES(child) });
		finish_child(child);
		trace = await_trace(fd);
		CHECK_ENOUGH(spin_samples(trace, child), WORK);
		check_saw_no_secret(trace);
		for (size_t i = 0; i < trace->mapping_count; i++)
			CHECK(!strstr(mapping_name(trace->mappings[i]), "privileged"));
		for (size_t i = 0; i < trace->task_count; i++)
			CHECK_EQ(trace->tasks[i]->tid, child);
		CHECK_EQ(task_record(trace, IBS_RECORD_EXIT, child)->header.misc, IBS_MISC_DETACHED);
		CHECK_EQ(trace->stats.missed_threads, 1);
		CHECK(gap_record(trace, child));
		CHECK_EQ(gap_record(trace, child)->cause, IBS_GAP_UNFOLLOWED);
		OK(ioctl(fd, IBS_GET_COUNTERS, &counters));
		CHECK_NEAR(counters.counters[0].value, WORK * usual_period(), 5);
	}
}

TEST(following_goes_on_at_exec_of_an_ordinary_program)
{
	pid_t child = held_before_exec(0755);
	int fd = record_as_alice((struct ibs_recording){ OF_PROCESSES(child) });

	finish_child(child);
	CHECK_ENOUGH(COUNT_SAMPLES(await_trace(fd), IN_WORKLOAD(sample->code, mix)), 2 * WORK);
}

/* Linux takes every perf event from such a task, whoever owns it. */
TEST(root_follows_a_set_id_program)
{
	pid_t child = held_before_exec(04755);
	int fd = RECORD(OF_PROCESSES(child));
	struct trace *trace;

	finish_child(child);
	trace = await_trace(fd);
	CHECK_ENOUGH(mix_samples(trace, child), WORK);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, IN_WORKLOAD(sample->code, mix)), 2 * WORK);
	CHECK_EQ(trace->stats.missed_threads, 0);
	CHECK_EQ(task_record(trace, IBS_RECORD_EXIT, child)->header.misc, 0);
	CHECK(!gap_record(trace, child));
}

TEST(a_task_that_stops_being_dumpable_is_hidden_at_once)
{
	pid_t *grandchild = shared_memory(sizeof(*grandchild)), child;
	struct trace *trace;
	int fd;

	log_in(ALICE);
	fd = RECORD(OF_CHILDREN);
	child = IN_CHILD({
		spin_periods(WORK);
		OK(prctl(PR_SET_DUMPABLE, 0));
		OK(prctl(PR_SET_NAME, "secret"));
		mix_periods(WORK);
		join_child(*grandchild = IN_CHILD(mix_periods(WORK)));
	});
	trace = await_trace(fd);
	join_child(child);
	CHECK_ENOUGH(spin_samples(trace, child), WORK);
	check_saw_no_secret(trace);
	CHECK(!mentions(trace, *grandchild));
}

TEST(counters_stop_in_a_task_that_stops_being_dumpable)
{
	struct ibs_counters counters = { .size = sizeof(counters), .count = 1, .counters = { { .event = 0x100c0 } } };
	pid_t child = HELD_CHILD({
		become_user(ALICE);
		hold();
		spin_periods(WORK);
		OK(prctl(PR_SET_DUMPABLE, 0));
		wait_for_periodic_check();
		mix_periods(WORK);
	});
	int fd = open_as_alice();

	OK(ioctl(fd, IBS_SET_COUNTERS, &counters));
	start_recording(fd, (struct ibs_recording){ OF_THREADS(child) });
	finish_child(child);
	CHECK_EQ(task_record(await_trace(fd), IBS_RECORD_EXIT, child)->header.misc, IBS_MISC_DETACHED);
	OK(ioctl(fd, IBS_GET_COUNTERS, &counters));
	CHECK_NEAR(counters.counters[0].value, WORK * usual_period(), 5);
}

static void *sleep_for_ever(void *unused)
{
	pause();
	return unused;
}

/* Newer kernels make every task undumpable for a moment of each exec. */
TEST(an_ordinary_exec_hides_nothing)
{
	int fd = open_as_alice(), refused = open_as_alice();
	pid_t child;

	install_copy("/run/endless", ALICE, 0755);
	child = HELD_CHILD(become_user(ALICE); pin(1); hold(); exec_for_ever("/run/endless"));
	start_recording(fd, (struct ibs_recording){ OF_PROCESSES(child) });
	release_child(child);
	pin(0);
	/* A refused start is much quicker than a recording. It must be for the second target. */
	for (int i = 0; i < 2000; i++) {
		CHECK_EQ(check_start_fails(refused, (struct ibs_recording){ OF_PROCESSES(child, 1) }, EPERM).min, 1);
		usleep(100);
	}
	CHECK_EQ(recording_stats(fd).missed_threads, 0);
	OK(kill(child, SIGKILL));
}

/* Such a main thread has no address space that could say whether it is dumpable. */
TEST(targets_whose_main_thread_has_exited)
{
	for (uid_t user = ALICE; user <= BOB; user++) {
		struct ibs_recording recording;
		pid_t child = HELD_CHILD({
			become_user(user);
			hold();
			start_thread(sleep_for_ever, NULL);
			syscall(SYS_exit, 0);
		});
		int fd = open_as_alice();

		release_child(child);
		wait_for_periodic_check();
		recording = (struct ibs_recording){ OF_PROCESSES(child) };
		CHECK_EQ(try_start(fd, &recording) ? errno : 0, user == ALICE ? 0 : EPERM);
		if (user == ALICE)
			CHECK_EQ(recording_stats(fd).threads, 1);
	}
}

TEST(a_reused_pid_is_not_followed)
{
	for (uint32_t follow = IBS_FOLLOW_THREADS; follow <= IBS_FOLLOW_PROCESSES; follow++) {
		pid_t first = held_task_of(ALICE), stays = held_task_of(ALICE), second;
		int fd = RECORD(.follow = follow, TARGETS(first, stays));
		struct trace *trace;

		finish_child(first);
		second = fork_with_pid(first);
		if (!second) {
			mix_periods(WORK);
			wait_for_periodic_check();
			mix_periods(WORK);
			_exit(0);
		}
		join_child(second);
		kill_child(stays);
		trace = await_trace(fd);
		CHECK_ENOUGH(spin_samples(trace, first), WORK);
		check_saw_no_secret(trace);
		task_record(trace, IBS_RECORD_EXIT, first);
	}
}

TEST(a_reused_pid_among_followed_tasks_starts_afresh)
{
	int fd = RECORD(OF_PROCESSES(getpid()));
	pid_t pid = IN_CHILD(OK(prctl(PR_SET_NAME, "first")); spin_periods(WORK));
	struct trace *trace;

	join_child(pid);
	OK(prctl(PR_SET_NAME, "second"));
	if (!fork_with_pid(pid)) {
		mix_periods(WORK);
		_exit(0);
	}
	join_child(pid);
	WAIT_UNTIL(recording_stats(fd).threads == 1);
	trace = stop_recording(fd);
	CHECK_EQ(count_task_records(trace, IBS_RECORD_FORK, pid), 2);
	CHECK_EQ(count_task_records(trace, IBS_RECORD_EXIT, pid), 2);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, IN_WORKLOAD(sample->code, spin) && !strcmp(sample->name, "first")), WORK);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, IN_WORKLOAD(sample->code, mix) && !strcmp(sample->name, "second")), WORK);
}

static void record_in_pid_namespace(pid_t outside)
{
	struct trace *trace;
	pid_t child;
	int fd;

	log_in(ALICE);
	fd = open_with_engine();
	check_start_fails(fd, (struct ibs_recording){ OF_THREADS(outside) }, ESRCH);
	start_recording(fd, (struct ibs_recording){ OF_CPUS });
	join_child(child = IN_CHILD(spin_periods(WORK)));
	wait_for_periodic_check();
	trace = stop_recording(fd);
	CHECK_EQ(child, 2);
	CHECK_ENOUGH(spin_samples(trace, child), WORK);
	CHECK_EQ(task_record(trace, IBS_RECORD_FORK, child)->parent_pid, 1);
	check_saw_no_secret(trace);
	for (size_t i = 0; i < trace->task_count; i++)
		CHECK(trace->tasks[i]->tid == 1 || trace->tasks[i]->tid == 2);
}

TEST(ids_and_tasks_are_those_of_her_pid_namespace)
{
	pid_t outside = HELD_CHILD(become_user(ALICE); hold(); for (;;) { mix_periods(2); sleep_ms(10); });

	release_child(outside);
	OK(unshare(CLONE_NEWPID));
	join_child(IN_CHILD(record_in_pid_namespace(outside)));
}

TEST(her_own_container_is_followed_under_her_ids)
{
	pid_t *init = shared_memory(sizeof(*init));
	struct trace *trace;
	int fd;

	log_in(ALICE);
	fd = RECORD(OF_CHILDREN);
	join_child(IN_CHILD({
		OK(unshare(CLONE_NEWUSER | CLONE_NEWPID));
		join_child(*init = IN_CHILD(CHECK_EQ(getpid(), 1); spin_periods(WORK)));
	}));
	trace = await_trace(fd);
	CHECK_ENOUGH(spin_samples(trace, *init), WORK);
	CHECK_EQ(task_record(trace, IBS_RECORD_EXIT, *init)->pid, *init);
}
