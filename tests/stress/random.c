// SPDX-License-Identifier: GPL-2.0
/*
 * Workers act at random and are killed at random, against loops of hotplug, perf and module
 * loading. SEED fixes what each thread chooses, but not how the threads interleave.
 */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "perf_ibs.h"
#include "stress.h"

#define WORKERS 3
#define THREADS 3

struct run *run;
static __thread uint64_t random_state;

void seed_random(uint64_t seed)
{
	random_state = seed;
}

/* The high half of a 128-bit product mixes a plain counter well enough. */
uint64_t random_word(void)
{
	unsigned __int128 product;

	random_state += 0x9e3779b97f4a7c15;
	product = (unsigned __int128)random_state * (random_state ^ 0xd1342543de82ef95);
	return product >> 64 ^ product;
}

bool succeeds(long result, const char *call, const int *allowed)
{
	if (result >= 0)
		return true;
	for (; *allowed; allowed++)
		if (errno == *allowed)
			return false;
	FAIL("%s: %s", call, strerror(errno));
}

static void on_signal(int signal, siginfo_t *info, void *unused)
{
	(void)signal, (void)unused;
	COUNT(signals, info->si_code == SI_QUEUE);
}

static void *act_for_a_while(void *seed)
{
	seed_random((uintptr_t)seed);
	for (int left = BELOW(2000); left > 0; left--)
		do_random_action();
	return NULL;
}

/* Threads end with their registrations and targets still in place, and others follow. */
static void *start_threads_for_ever(void *seed)
{
	sigset_t alarm_only;

	sigemptyset(&alarm_only);
	sigaddset(&alarm_only, SIGALRM);
	seed_random((uintptr_t)seed);
	for (;;) {
		pthread_t thread;

		pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
		thread = start_thread(act_for_a_while, (void *)random_word());
		pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
		join_thread(thread);
	}
	return NULL;
}

static void be_worker(uint64_t seed)
{
	static const int signals[] = { SIGALRM, SIGIO, SIGUSR1, IBS_FORK_SIGNAL };
	const struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	/* It gets a thread out of a blocking read. */
	const struct itimerval tick = { { 0, 100000 }, { 0, 100000 } };

	seed_random(seed);
	OK(setpgid(0, 0));
	/* Root of a user namespace is confined. */
	if (ONE_IN(4))
		OK(unshare(CLONE_NEWUSER));
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	FOR_EACH(signal, signals)
		OK(sigaction(*signal, &action, NULL));
	OK(setitimer(ITIMER_REAL, &tick, NULL));
	for (int i = 1; i < THREADS; i++)
		start_thread(start_threads_for_ever, (void *)random_word());
	start_threads_for_ever((void *)random_word());
}

/* Runs `loop` in a child, with a seed that does not depend on timing. */
static pid_t start(void (*loop)(uint64_t seed))
{
	uint64_t seed = random_word();

	return IN_CHILD(loop(seed));
}

static void kill_worker(pid_t worker)
{
	int status;

	OK(kill(worker, SIGKILL));
	OK(waitpid(worker, &status, 0));
	CHECK_EQ(status, SIGKILL);
	kill(-worker, SIGKILL);
	while (waitpid(-worker, NULL, 0) > 0)
		;
	COUNT(kills, 1);
}

static uint64_t actions_done(void)
{
	uint64_t total = 0;

	for (size_t i = 0; i < MAX_ACTIONS; i++)
		total += PEEK(successes[i]) + PEEK(recording_successes[i]);
	return total;
}

/*
 * Disturbances go by the workers' progress. By the clock, a slow kernel would spend the whole run
 * on them. The limit is for workers that are all stuck.
 */
static void let_workers_do(uint64_t count)
{
	uint64_t goal = actions_done() + count, limit = now_ns() + 10000000000;

	do
		sleep_ms(20);
	while (actions_done() < goal && now_ns() < limit && !PEEK(ending));
}

static void hotplug_loop(uint64_t seed)
{
	seed_random(seed);
	do {
		int cpu = 1 + BELOW(CPUS - 1);

		let_workers_do(BELOW(300));
		COUNT(unplugged[cpu], 1);
		set_cpu_online(cpu, false);
		sleep_ms(BELOW(50));
		set_cpu_online(cpu, true);
		COUNT(unplugged[cpu], 1);
		COUNT(hotplugs, 1);
	} while (!PEEK(ending));
}

static void perf_loop(uint64_t seed)
{
	seed_random(seed);
	do {
		struct perf_event_attr attributes = perf_ibs_attributes(BELOW(2), 65536);
		int cpu = BELOW(CPUS), fd;

		attributes.pinned = ONE_IN(2);
		attributes.disabled = ONE_IN(2);
		COUNT(perf_active[cpu], 1);
		fd = syscall(SYS_perf_event_open, &attributes, ONE_IN(3) ? 0 : -1, cpu, -1, 0);
		if (SUCCEEDS(fd, ENODEV)) {
			try_pin(cpu);
			sleep_ms(BELOW(30));
			OK(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
			do_some_work();
			OK(close(fd));
			COUNT(perf_events, 1);
		}
		COUNT(perf_active[cpu], 1);
		sleep_ms(BELOW(50));
	} while (!PEEK(ending));
}

static void load_loop(uint64_t seed)
{
	seed_random(seed);
	do {
		sleep_ms(BELOW(100));
		if (SUCCEEDS(try_unload_module(), EWOULDBLOCK)) {
			OK(try_load_module(ONE_IN(2) ? "" : "op_record_size=120 max_sample_rate=5000"));
			COUNT(loads, 1);
			let_workers_do(100);
		}
	} while (!PEEK(ending));
}

/* With late NMIs perf can cause an unknown one by itself, so a round has one or the other. */
static void run_round(bool with_perf)
{
	pid_t workers[WORKERS], loops[3];
	int count = 0;

	model_write(0, MODEL_NMI_DELAY_NS, with_perf ? 0 : ONE_OF(1000, 10000, 100000));
	model_write(0, MODEL_RIP_INVALID_PERCENT, 5);
	run->ending = false;
	loops[count++] = start(load_loop);
	loops[count++] = start(hotplug_loop);
	if (with_perf)
		loops[count++] = start(perf_loop);
	FOR_EACH(worker, workers)
		*worker = start(be_worker);
	for (int kills = 0; kills < 5; kills++) {
		pid_t *worker = &workers[BELOW(WORKERS)];

		let_workers_do(BELOW(300));
		kill_worker(*worker);
		*worker = start(be_worker);
	}
	FOR_EACH(worker, workers)
		kill_worker(*worker);
	__atomic_store_n(&run->ending, true, __ATOMIC_SEQ_CST);
	while (count)
		join_child(loops[--count]);
	/* It unloads only if every reference has been dropped. */
	WAIT_UNTIL(!read_number("/sys/module/ibs/refcnt"));
	reload_module("");
}

static bool all_succeeded(const uint64_t *successes, size_t count)
{
	while (count && successes[count - 1])
		count--;
	return !count;
}

static bool all_has_happened(void)
{
	if (!run->signals || !run->records || !run->perf_events || !run->loads)
		return false;
	if (run->with_recordings)
		return all_succeeded(run->recording_successes, recording_action_count);
	return all_succeeded(run->successes, action_count) && run->exact_audits;
}

static void print_successes(const char *kind, const struct action *list, const uint64_t *successes, size_t count)
{
	char line[512];
	int length = 0;

	for (size_t i = 0; i < count; i++)
		length += snprintf(line + length, sizeof(line) - length, " %s %lu", list[i].name, successes[i]);
	note("successful actions on %s:%s", kind, line);
}

static void print_totals(void)
{
	print_successes("devices", actions, run->successes, action_count);
	if (run->with_recordings)
		print_successes("recordings", recording_actions, run->recording_successes, recording_action_count);
	note("%lu signals, %lu records audited, %lu audits held against the hardware's count",
	     run->signals, run->records, run->exact_audits);
	note("%lu kills, %lu hotplugs, %lu perf events, %lu loads under way", run->kills,
	     run->hotplugs, run->perf_events, run->loads);
}

static void run_rounds(bool with_recordings)
{
	uint64_t seed = setting("SEED", 1), seconds = setting("STRESS_SECONDS", 0);
	uint64_t end = now_ns() + seconds * 1000000000;

	CHECK_EQ(cpu_count(), CPUS);
	note("seed %lu, %lu s", seed, seconds);
	run = shared_memory(sizeof(*run));
	run->with_recordings = with_recordings;
	seed_random(seed);
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	/* Both kinds of round must run, and the run goes on until it has tried everything. */
	for (int round = 0; round < 2 || now_ns() < end || (!all_has_happened() && round < 100); round++) {
		alarm(300);
		run_round(round % 2 == 0);
		if (round % 10 == 1)
			note("%d rounds, %lu actions", round + 1, actions_done());
	}
	print_totals();
	CHECK(all_has_happened());
}

/* These two have their own time limit, for each round. */
TEST_WITH_LIMIT(random, 0)
{
	/* Its perf events are restarted at context switches, with whatever is left of their period. */
	allow_short_periods_of_old_perf();
	run_rounds(false);
}

TEST_WITH_LIMIT(random_recordings, 0)
{
	prepare_recorded_tasks();
	run_rounds(true);
}
