// SPDX-License-Identifier: GPL-2.0
/* Which tasks each IBS_FOLLOW_* samples, and when its stream ends. */
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "program_copy.h"
#include "trace.h"

#define WORK 40

static sem_t go;

/* Stores the thread's id, waits for `go`, and works. */
static void *wait_and_work(void *tid)
{
	*(volatile pid_t *)tid = gettid();
	OK(sem_wait(&go));
	spin_periods(WORK);
	return NULL;
}

static pthread_t start_waiting_thread(volatile pid_t *tid)
{
	pthread_t thread;

	*tid = 0;
	thread = start_thread(wait_and_work, (void *)tid);
	WAIT_UNTIL(*tid);
	return thread;
}

static pid_t work_in_thread(void)
{
	pid_t tid;

	OK(sem_post(&go));
	join_thread(start_thread(wait_and_work, &tid));
	return tid;
}

static pid_t work_in_child(void)
{
	pid_t child = IN_CHILD(spin_periods(WORK));

	join_child(child);
	return child;
}

static pid_t held_worker(void)
{
	return HELD_CHILD(hold(); spin_periods(WORK));
}

static void check_goes_on(int fd)
{
	wait_for_periodic_check();
	CHECK(!(poll_now(fd) & POLLHUP));
}

TEST(threads_and_not_their_siblings)
{
	volatile pid_t tids[3];
	pthread_t threads[3];
	struct trace *trace;
	int fd;

	for (int i = 0; i < 3; i++)
		threads[i] = start_waiting_thread(&tids[i]);
	fd = RECORD(OF_THREADS(tids[0], tids[2]));
	CHECK_EQ(recording_stats(fd).threads, 2);
	check_goes_on(fd);
	for (int i = 0; i < 3; i++)
		OK(sem_post(&go));
	spin_periods(WORK);
	FOR_EACH(thread, threads)
		join_thread(*thread);

	trace = await_trace(fd);
	CHECK_ENOUGH(spin_samples(trace, tids[0]), WORK);
	CHECK_ENOUGH(spin_samples(trace, tids[2]), WORK);
	CHECK(!mentions(trace, tids[1]) && !mentions(trace, gettid()));
	CHECK_EQ(trace->stats.threads, 0);
}

TEST(threads_and_nothing_that_they_start)
{
	int fd = RECORD(OF_THREADS(gettid()));
	pid_t thread = work_in_thread(), child = work_in_child();
	struct trace *trace;

	spin_periods(WORK);
	trace = stop_recording(fd);
	CHECK_ENOUGH(spin_samples(trace, gettid()), WORK);
	CHECK_EQ(COUNT_SAMPLES(trace, sample->tid == thread || sample->tid == child), 0);
}

TEST(processes_with_present_and_future_threads_and_children)
{
	pid_t parent = getpid(), stranger = held_worker();

	join_child(IN_CHILD({
		pid_t old_child = held_worker(), new_child, new_thread;
		volatile pid_t old_thread;
		pthread_t thread = start_waiting_thread(&old_thread);
		int fd = RECORD(OF_PROCESSES(getpid()));
		struct trace *trace;

		CHECK_EQ(recording_stats(fd).threads, 3);
		release_child(stranger);
		OK(sem_post(&go));
		join_thread(thread);
		finish_child(old_child);
		new_thread = work_in_thread();
		new_child = work_in_child();
		spin_periods(WORK);

		trace = stop_recording(fd);
		CHECK_ENOUGH(spin_samples(trace, gettid()), WORK);
		CHECK_ENOUGH(spin_samples(trace, old_thread), WORK);
		CHECK_ENOUGH(spin_samples(trace, old_child), WORK);
		CHECK_ENOUGH(spin_samples(trace, new_thread), WORK);
		CHECK_ENOUGH(spin_samples(trace, new_child), WORK);
		CHECK(!mentions(trace, parent) && !mentions(trace, stranger));
		CHECK_EQ(trace->stats.missed_threads, 0);
	}));
	join_child(stranger);
}

TEST(processes_end_with_the_last_of_them)
{
	pid_t first = held_worker(), second = held_worker();
	int fd = RECORD(OF_PROCESSES(first, second));
	struct trace *trace;

	finish_child(first);
	check_goes_on(fd);
	/* A zombie has exited too. */
	release_child(second);
	trace = await_trace(fd);
	join_child(second);
	CHECK_ENOUGH(spin_samples(trace, first), WORK);
	CHECK_ENOUGH(spin_samples(trace, second), WORK);
}

/* Each generation waits for the next. The caller goes on as the last. */
static void descend(int generations)
{
	for (; generations > 0; generations--) {
		pid_t child = OK(fork());

		if (child) {
			join_child(child);
			_exit(0);
		}
	}
}

TEST(processes_at_any_depth)
{
	const int depth = IBS_TARGET_MAX_DEPTH + 2;
	volatile pid_t *deepest = shared_memory(sizeof(*deepest));
	sem_t *started = shared_memory(sizeof(*started));
	pid_t top;
	int fd;

	OK(sem_init(started, true, 0));
	top = IN_CHILD({
		descend(depth);
		*deepest = getpid();
		OK(sem_wait(started));
		descend(depth);
		*deepest = getpid();
		spin_periods(WORK);
	});
	WAIT_UNTIL(*deepest);
	fd = RECORD(OF_PROCESSES(top));
	CHECK_EQ(recording_stats(fd).threads, depth + 1);
	OK(sem_post(started));
	join_child(top);
	CHECK_ENOUGH(spin_samples(await_trace(fd), *deepest), WORK);
}

TEST(targets_that_overlap_are_followed_once)
{
	pid_t child = held_worker();
	int fd = RECORD(OF_PROCESSES(child, getpid(), child));
	struct trace *trace;

	CHECK_EQ(recording_stats(fd).threads, 2);
	finish_child(child);
	trace = stop_recording(fd);
	CHECK_ENOUGH(spin_samples(trace, child), WORK);
	CHECK_EQ(trace->stats.running_ns, trace->stats.enabled_ns);
	task_record(trace, IBS_RECORD_NAME, child);
}

#define LATE_THREADS 24

/* Some are started before IBS_START, some during it and some after. */
TEST(processes_that_start_threads_meanwhile)
{
	volatile struct { pid_t tids[LATE_THREADS]; bool recording; } *shared = shared_memory(sizeof(*shared));
	pid_t child = IN_CHILD({
		pthread_t threads[LATE_THREADS];

		pin(1);
		for (int i = 0; i < LATE_THREADS; i++)
			threads[i] = start_thread(wait_and_work, (void *)&shared->tids[i]);
		WAIT_UNTIL(shared->recording);
		for (int i = 0; i < LATE_THREADS; i++)
			OK(sem_post(&go));
		FOR_EACH(thread, threads)
			join_thread(*thread);
	});
	struct trace *trace;
	int fd;

	pin(0);
	WAIT_UNTIL(shared->tids[0]);
	fd = RECORD(OF_PROCESSES(child));
	shared->recording = true;
	trace = await_trace(fd);
	join_child(child);
	FOR_EACH(tid, shared->tids) {
		CHECK_ENOUGH(spin_samples(trace, *tid), WORK);
		task_record(trace, IBS_RECORD_EXIT, *tid);
	}
}

static void *start_a_child(void *child)
{
	*(pid_t *)child = work_in_child();
	return NULL;
}

TEST(children_that_the_caller_starts_later)
{
	pid_t earlier = held_worker(), own_thread, of_other_thread, first, second;
	int fd = RECORD(OF_CHILDREN);
	struct trace *trace;

	finish_child(earlier);
	own_thread = work_in_thread();
	join_thread(start_thread(start_a_child, &of_other_thread));
	spin_periods(WORK);
	check_goes_on(fd);
	CHECK_EQ(recording_stats(fd).samples.stored, 0);

	first = held_worker();
	second = work_in_child();
	check_goes_on(fd);
	finish_child(first);
	trace = await_trace(fd);
	CHECK_ENOUGH(spin_samples(trace, first), WORK);
	CHECK_ENOUGH(spin_samples(trace, second), WORK);
	CHECK_EQ(COUNT_SAMPLES(trace, sample->tid != first && sample->tid != second), 0);
	CHECK(!mentions(trace, earlier) && !mentions(trace, own_thread) && !mentions(trace, of_other_thread));
}

TEST(children_stay_followed_as_orphans)
{
	pid_t *orphan = shared_memory(sizeof(*orphan));
	int fd = RECORD(OF_CHILDREN);

	join_child(IN_CHILD(*orphan = held_worker()));
	check_goes_on(fd);
	release_child(*orphan);
	CHECK_ENOUGH(spin_samples(await_trace(fd), *orphan), WORK);
}

TEST(cgroup_and_those_below_it)
{
	int cgroup = make_cgroup("followed"), fd;
	pid_t *started = shared_memory(sizeof(*started));
	pid_t inside = HELD_CHILD(hold(); spin_periods(WORK); *started = work_in_child());
	pid_t below = held_worker(), outside = held_worker();
	struct trace *trace;

	make_cgroup("followed/below");
	move_to_cgroup("followed", inside);
	move_to_cgroup("followed/below", below);
	fd = RECORD(OF_CGROUP(cgroup));
	OK(close(cgroup));
	finish_child(inside);
	finish_child(below);
	finish_child(outside);
	check_goes_on(fd);

	trace = stop_recording(fd);
	CHECK_ENOUGH(spin_samples(trace, inside), WORK);
	CHECK_ENOUGH(spin_samples(trace, *started), WORK);
	CHECK_ENOUGH(spin_samples(trace, below), WORK);
	CHECK(!mentions(trace, outside) && !mentions(trace, gettid()));
	CHECK(!gap_record(trace, inside) && !gap_record(trace, *started));
	CHECK_EQ(trace->stats.missed_threads, 0);
}

TEST(cgroup_that_a_task_enters_and_leaves)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("visited")));
	pid_t child = HELD_CHILD({
		for (;;) {
			hold();
			spin_periods(WORK);
			hold();
			mix_periods(WORK);
		}
	});
	struct trace *trace;

	for (int visit = 0; visit < 2; visit++) {
		move_to_cgroup("visited", child);
		WAIT_UNTIL(recording_stats(fd).threads == 1);
		step_child(child);
		move_to_cgroup("", child);
		step_child(child);
		WAIT_UNTIL(recording_stats(fd).threads == 0);
	}
	trace = stop_recording(fd);
	CHECK_ENOUGH(spin_samples(trace, child), 2 * WORK);
	CHECK_EQ(mix_samples(trace, child), 0);
	CHECK_EQ(count_task_records(trace, IBS_RECORD_EXIT, child), 2);
	CHECK_EQ(trace->tasks[trace->task_count - 1]->header.misc, IBS_MISC_DETACHED);
}

static bool is_late(const struct trace *trace, pid_t tid)
{
	const struct ibs_gap_record *gap = gap_record(trace, tid);

	return gap && gap->cause == IBS_GAP_LATE;
}

TEST(cgroup_child_that_comes_back_is_late)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("home")));
	pid_t child;

	move_to_cgroup("home", getpid());
	WAIT_UNTIL(recording_stats(fd).threads == 1);
	child = HELD_CHILD(hold());
	WAIT_UNTIL(recording_stats(fd).threads == 2);
	move_to_cgroup("", child);
	WAIT_UNTIL(recording_stats(fd).threads == 1);
	move_to_cgroup("home", child);
	WAIT_UNTIL(recording_stats(fd).threads == 2);
	CHECK(is_late(stop_recording(fd), child));
}

/* The program is far too short to wait for a search. */
TEST(cgroup_newcomer_is_followed_from_its_exec)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("entered")));
	pid_t children[3];
	struct trace *trace;

	install_copy("/run/newcomer", 0, 0755);
	FOR_EACH(child, children) {
		*child = IN_CHILD(move_to_cgroup("entered", getpid()); exec_copy("/run/newcomer", WORK, 0));
		join_child(*child);
	}
	trace = stop_recording(fd);
	FOR_EACH(child, children) {
		CHECK_ENOUGH(mix_samples(trace, *child), WORK);
		CHECK(is_late(trace, *child));
	}
	CHECK_EQ(trace->stats.missed_threads, 0);
}

TEST(cgroup_newcomer_is_late_with_all_its_threads)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("joined")));
	pid_t *tids = shared_memory(2 * sizeof(*tids));
	pid_t child = HELD_CHILD({
		start_waiting_thread(&tids[0]);
		hold();
		OK(sem_post(&go));
		tids[1] = work_in_thread();
	});
	struct trace *trace;

	move_to_cgroup("joined", child);
	WAIT_UNTIL(recording_stats(fd).threads == 2);
	finish_child(child);
	trace = stop_recording(fd);
	CHECK(is_late(trace, child) && is_late(trace, tids[0]) && !is_late(trace, tids[1]));
	CHECK_EQ(trace->stats.missed_threads, 0);
}

/* A search finds each child, or it ends before the next. One that ends during a search can be both. */
TEST(cgroup_newcomer_is_late_or_missed)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("passed")));
	pid_t brief[5];
	struct trace *trace;
	unsigned int late = 0;

	FOR_EACH(child, brief) {
		*child = IN_CHILD(move_to_cgroup("passed", getpid()));
		join_child(*child);
	}
	trace = stop_recording(fd);
	FOR_EACH(child, brief)
		late += is_late(trace, *child);
	CHECK_GE(late + trace->stats.missed_threads, ARRAY_SIZE(brief));
	CHECK_LE(trace->stats.missed_threads, ARRAY_SIZE(brief));
}

/* As after a login: the child is root's, and so hidden, until it runs a program as the opener. */
TEST(cpus_with_a_newcomer_that_drops_its_privileges)
{
	struct trace *trace;
	pid_t alice, bob, hidden;
	int fd;

	install_copy("/run/newcomer", 0, 0755);
	alice = HELD_CHILD(hold(); become_user(ALICE); exec_copy("/run/newcomer", WORK, 0));
	bob = HELD_CHILD(hold(); become_user(BOB); exec_copy("/run/newcomer", WORK, 0));
	hidden = HELD_CHILD(become_user(ALICE); prctl(PR_SET_DUMPABLE, 0); hold());
	log_in(ALICE);
	fd = RECORD(OF_CPUS);
	finish_child(hidden);
	finish_child(alice);
	finish_child(bob);
	trace = stop_recording(fd);
	CHECK_ENOUGH(mix_samples(trace, alice), WORK);
	CHECK(is_late(trace, alice) && !mentions(trace, bob) && !mentions(trace, hidden));
	CHECK_EQ(trace->stats.missed_threads, 0);
}

TEST(cgroup_that_is_removed)
{
	int fd = RECORD(OF_CGROUP(make_cgroup("removed")));

	OK(rmdir("/sys/fs/cgroup/removed"));
	check_goes_on(fd);
	CHECK_EQ(stop_recording(fd)->sample_count, 0);
}

TEST(cpus_with_every_task_and_the_kernel)
{
	pid_t bob = HELD_CHILD(become_user(BOB); pin(1); prctl(PR_SET_NAME, "bob"); hold(); spin_periods(WORK));
	struct trace *trace;
	int fd;

	pin(0);
	fd = RECORD(OF_CPUS);
	finish_child(bob);
	mix_periods(WORK);
	/* The idle loop runs little, so it takes many wake-ups. */
	for (int i = 0; i < 200; i++)
		sleep_ms(1);
	check_goes_on(fd);

	trace = stop_recording(fd);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, sample->tid == bob && sample->cpu == 1 &&
					  !strcmp(sample->name, "bob")), WORK);
	CHECK_ENOUGH(mix_samples(trace, gettid()), WORK);
	CHECK_GT(COUNT_SAMPLES(trace, !sample->tid && IS_KERNEL_ADDRESS(sample->code)), 0);
}

/* Each change of the workqueues' CPUs starts workers, and ends others before the driver's next search. */
TEST(cpus_with_kernel_threads_that_live_for_a_moment)
{
	int fd = record_engine(OP, (struct ibs_config){ .period = usual_period() / 4 },
			       (struct ibs_recording){ OF_CPUS });

	for (int round = 0; round < 50; round++) {
		write_file("/sys/devices/virtual/workqueue/cpumask", round % 2 ? "3" : "1");
		sleep_ms(1);
	}
	/* check_trace() wants a name for every sample. */
	CHECK_GT(COUNT_SAMPLES(stop_recording(fd), sample->tid > getpid()), 10);
}

TEST(only_on_the_chosen_cpus)
{
	static const uint32_t modes[] = { IBS_FOLLOW_CHILDREN, IBS_FOLLOW_CPUS };

	FOR_EACH(mode, modes) {
		int fd = RECORD(.follow = *mode, ON_CPU(1));
		pid_t child = IN_CHILD({
			for (int round = 0; round < 2; round++) {
				pin(0);
				mix_periods(WORK);
				pin(1);
				spin_periods(WORK);
			}
		});
		struct trace *trace;

		context("follow %u", *mode);
		join_child(child);
		trace = stop_recording(fd);
		CHECK_ENOUGH(spin_samples(trace, child), 2 * WORK);
		CHECK_EQ(COUNT_SAMPLES(trace, sample->cpu != 1 || IN_WORKLOAD(sample->code, mix)), 0);
		CHECK_EQ(trace->stats.samples.taken, stats_on_cpu(fd, OP, 1).samples.taken);
		CHECK_EQ(trace->stats.samples.lost + total_filtered(&trace->stats.samples), 0);
		OK(close(fd));
	}
}
