// SPDX-License-Identifier: GPL-2.0
/* Each thread has its own period, and a sample belongs to the thread that it names. */
#include <sched.h>

#include "trace.h"

#define TURN_OPS 20000

static void spin_turn(void)
{
	spin(TURN_OPS / SPIN_OPS);
}

static void mix_turn(void)
{
	mix(TURN_OPS / MIX_OPS, (uint64_t[4]){});
}

static void locked_turn(void)
{
	locked_add(TURN_OPS / LOCKED_OPS, (uint64_t[1]){});
}

/* Processes on CPU 1 that pass a byte round a circle of pipes, so that each turn ends in a switch. */
struct circle {
	int pipes[4][2], size, turns;
};

static struct circle make_circle(int size, int turns)
{
	struct circle circle = { .size = size, .turns = turns };

	for (int i = 0; i < size; i++)
		OK(pipe(circle.pipes[i]));
	return circle;
}

static pid_t join_circle(const struct circle *circle, int place, void (*turn)(void))
{
	return IN_CHILD({
		char byte;

		pin(1);
		for (int left = circle->turns; left > 0; left--) {
			CHECK_EQ(read(circle->pipes[place][0], &byte, 1), 1);
			turn();
			CHECK_EQ(write(circle->pipes[(place + 1) % circle->size][1], &byte, 1), 1);
		}
	});
}

static void start_circle(const struct circle *circle)
{
	CHECK_EQ(write(circle->pipes[0][1], "", 1), 1);
}

static void check_switching(bool inherited)
{
	const struct ibs_config config = { .period = 65536 };
	const struct circle circle = make_circle(2, 1000);
	const double each = (double)circle.turns * TURN_OPS / config.period;
	pid_t first, second;
	struct trace *trace;
	int fd = -1;

	log_in(ALICE);
	if (inherited)
		fd = record_engine(OP, config, (struct ibs_recording){ OF_CHILDREN });
	first = join_circle(&circle, 0, spin_turn);
	second = join_circle(&circle, 1, mix_turn);
	if (!inherited)
		fd = record_engine(OP, config, (struct ibs_recording){ OF_PROCESSES(first, second) });
	start_circle(&circle);
	trace = await_trace(fd);
	note("%d and %d samples of %.0f each", spin_samples(trace, first), mix_samples(trace, second), each);
	CHECK_NEAR(spin_samples(trace, first) + mix_samples(trace, second), 2 * each, 10);
	CHECK_NEAR(spin_samples(trace, first), each, 15);
	CHECK_EQ(mix_samples(trace, first) + spin_samples(trace, second), 0);
}

/* perf swaps the events of two tasks that inherited them, where it would otherwise switch them. */
TEST(confined_children_that_switch_often)
{
	check_switching(true);
}

TEST(confined_processes_that_switch_often)
{
	check_switching(false);
}

/* Two followed processes and a stranger take turns. Each runs a loop of its own. */
static void check_owners(unsigned int device, uid_t user)
{
	const struct ibs_config config = { .period = device == OP ? 8192 : 2048 };
	const struct circle circle = make_circle(3, 60);
	pid_t stranger, first, second;
	struct trace *trace;
	int fd;

	if (user)
		log_in(user);
	stranger = join_circle(&circle, 2, locked_turn);
	fd = record_engine(device, config, (struct ibs_recording){ OF_CHILDREN });
	first = join_circle(&circle, 0, spin_turn);
	second = join_circle(&circle, 1, mix_turn);
	start_circle(&circle);
	trace = await_trace(fd);
	join_child(stranger);
	CHECK_GT(spin_samples(trace, first) + mix_samples(trace, second), 10);
	CHECK_EQ(mix_samples(trace, first) + spin_samples(trace, second), 0);
	CHECK_EQ(COUNT_SAMPLES(trace, IN_WORKLOAD(sample->code, locked_add)), 0);
	CHECK_EQ(COUNT_SAMPLES(trace, sample->tid != first && sample->tid != second), 0);
}

static void check_owners_with_delays(const int delays_ns[2])
{
	FOR_EACH_ENGINE(engine) {
		for (int i = 0; i < 2; i++) {
			uid_t user = (i + engine) % 2 ? ALICE : 0;

			context("%s, user %d, NMI after %d ns", engine_name(engine), user, delays_ns[i]);
			model_write(0, MODEL_NMI_DELAY_NS, delays_ns[i]);
			join_child(IN_CHILD(check_owners(engine, user)));
		}
	}
}

TEST(a_late_nmi_never_names_the_wrong_task)
{
	check_owners_with_delays((int[]){ 2000, 20000 });
}

/* The longer delay is more than half of a turn. Both are more than perf waits for on Zen 6. */
TEST(a_very_late_nmi_never_names_the_wrong_task)
{
	check_owners_with_delays((int[]){ 100000, 200000 });
}

TEST(a_sample_that_ends_after_the_switch_never_names_the_wrong_task)
{
	static const int ops[] = { 16, 1000 };

	model_write(0, MODEL_LATE_VAL_PERCENT, 50);
	FOR_EACH(late, ops) {
		context("Val after %d ops", *late);
		model_write(0, MODEL_LATE_VAL_OPS, *late);
		join_child(IN_CHILD(check_owners(OP, ALICE)));
	}
}

static void empty_turn(void)
{
}

static int *turns_with_engine;

static void look_at_engine(void)
{
	*turns_with_engine += engine_runs(1, OP);
}

/*
 * A thread's first sample on a CPU goes to perf's handler. The debug kernel's perf takes so long to
 * stop an engine that some of those NMIs arrive meanwhile.
 */
TEST(an_nmi_in_the_middle_of_a_switch_leaves_the_engine_off)
{
	const struct circle circle = make_circle(4, 1500);
	int fd;

	turns_with_engine = shared_memory(sizeof(*turns_with_engine));
	join_circle(&circle, 1, look_at_engine);
	join_circle(&circle, 3, look_at_engine);
	fd = record_engine(OP, (struct ibs_config){ CODE_OF(mix) }, (struct ibs_recording){ OF_CHILDREN });
	model_write(0, MODEL_NMI_DELAY_NS, 20000);
	join_circle(&circle, 0, empty_turn);
	join_circle(&circle, 2, empty_turn);
	start_circle(&circle);
	CHECK_GT(await_trace(fd)->stats.samples.taken, 100);
	CHECK_EQ(*turns_with_engine, 0);
}

#define LONG_PERIOD (1 << 20)
#define MSR_IBS_OP_CTL 0xc0011033

static int record_children_slowly(void)
{
	/* An earlier case can leave a sample that ended after its stop. It would count as discarded. */
	for (int cpu = 0; cpu < 2; cpu++)
		model_write(cpu, MSR_IBS_OP_CTL, 0);
	return record_engine(OP, (struct ibs_config){ .period = LONG_PERIOD },
			     (struct ibs_recording){ OF_CHILDREN });
}

/* With one period for the CPU, or for all of them, they would have five samples together. */
TEST(threads_that_run_for_less_than_a_period_get_no_sample)
{
	int fd = record_children_slowly();
	pid_t children[10];

	pin(1);
	FOR_EACH(child, children) {
		*child = HELD_CHILD({
			hold();
			for (int turn = 0; turn < 4; turn++) {
				spin(LONG_PERIOD / 8 / SPIN_OPS);
				sched_yield();
			}
		});
	}
	FOR_EACH(child, children)
		release_child(*child);
	CHECK_EQ(await_trace(fd)->stats.samples.taken, 0);
}

TEST(a_period_lasts_through_sleep_and_migration)
{
	int fd = record_children_slowly();
	pid_t child = IN_CHILD({
		for (int part = 0; part < 26; part++) {
			pin(part % 2);
			spin(LONG_PERIOD / 5 / SPIN_OPS);
			sleep_ms(1);
		}
	});

	join_child(child);
	/* 5.2 periods, and what the kernel adds. */
	CHECK_EQ(await_trace(fd)->stats.samples.taken, 5);
}

TEST(a_new_period_reaches_present_and_future_threads)
{
	int fd = RECORD(OF_CHILDREN);
	pid_t *later = shared_memory(sizeof(*later));
	pid_t child = HELD_CHILD({
		mix_periods(100);
		hold();
		spin_periods(400);
		join_child(*later = IN_CHILD(spin_periods(400)));
	});
	pid_t sibling;
	struct trace *trace;

	set_period(fd, OP, 4 * usual_period());
	sibling = IN_CHILD(spin_periods(400));
	finish_child(child);
	trace = await_trace(fd);
	CHECK_NEAR(mix_samples(trace, child), 100, 15);
	CHECK_NEAR(spin_samples(trace, child), 100, 15);
	CHECK_NEAR(spin_samples(trace, *later), 100, 15);
	CHECK_NEAR(spin_samples(trace, sibling), 100, 15);
}

TEST(a_new_period_reaches_a_running_thread_or_cpu)
{
	const struct ibs_recording *recording, recordings[] = { { OF_THREADS(gettid()) }, { OF_CPUS } };

	for (recording = recordings; recording < recordings + 2; recording++) {
		int fd = record_engine(OP, (struct ibs_config){ .period = 4 * usual_period() }, *recording);
		struct trace *trace;

		context("follow %u", recording->follow);
		mix_periods(200);
		set_period(fd, OP, usual_period());
		spin_periods(100);
		trace = stop_recording(fd);
		CHECK_NEAR(mix_samples(trace, gettid()), 50, 15);
		CHECK_NEAR(spin_samples(trace, gettid()), 100, 15);
		OK(close(fd));
	}
}

static struct trace *record_spin(struct ibs_config config, int periods)
{
	int fd = record_engine(OP, config, (struct ibs_recording){ OF_THREADS(gettid()) });

	spin_periods(periods);
	return stop_recording(fd);
}

TEST(a_period_in_cycles)
{
	model_write(0, MODEL_CYCLES_PER_OP, 2);
	CHECK_NEAR(spin_samples(record_spin((struct ibs_config){}, 100), gettid()), 100, 15);
	CHECK_NEAR(spin_samples(record_spin((struct ibs_config){ .period = 2 * usual_period(),
				.flags = IBS_COUNT_CYCLES }, 100), gettid()), 100, 15);
}

/* The period is a multiple of the loop's length, and so may be the handler's ops within it. */
TEST(jitter_reaches_every_op_of_a_loop)
{
	struct trace *trace = record_spin((struct ibs_config){}, 400);

	for (int op = 0; op < SPIN_OPS; op++)
		CHECK_GT(COUNT_SAMPLES(trace, sample->code == (uintptr_t)spin_loop + 3 * op), 0);
}

TEST(a_random_mask_lengthens_the_periods)
{
	const struct ibs_config config = { .period = 16384, .random_mask = 0x7ff0, .random_seed = 1 };
	struct trace *trace = record_spin(config, 600);
	uint64_t least = UINT64_MAX, most = 0;

	CHECK_NEAR(spin_samples(trace, gettid()), 600 * usual_period() / 32768, 15);
	FOR_EACH_SAMPLE(sample, trace) {
		uint64_t period = ((const struct ibs_op *)sample->record)->op_ctl.reg.ibs_op_max_cnt * 16;

		least = period < least ? period : least;
		most = period > most ? period : most;
	}
	CHECK_GE(least, config.period);
	CHECK_LE(most, config.period + config.random_mask);
	CHECK_GT(most - least, config.random_mask / 2);
}

TEST(the_shortest_period_leaves_the_thread_usable)
{
	struct ibs_info info = { .size = sizeof(info), .device = OP };
	struct trace *trace;

	OK(ioctl(open_recording(), IBS_GET_INFO, &info));
	trace = record_spin((struct ibs_config){ .period = info.min_period }, 50);
	CHECK_GT(trace->stats.samples.throttles, 0);
	CHECK_GT(trace->stats.samples.stored, 0);
}

/* A short period may take a quarter of the time, from the first burst on. */
TEST(the_first_throttling_is_no_longer_than_the_others)
{
	struct trace *trace = record_spin((struct ibs_config){ .period = 2048 }, 200);

	CHECK_GT(spin_samples(trace, gettid()), 200 * usual_period() / 2048 / 8);
}

TEST(the_shortest_period_is_throttled_on_a_cpu_that_is_not_recorded)
{
	uint64_t start, alone;
	int fd;

	pin(1);
	start = now_ns();
	spin_periods(100);
	alone = now_ns() - start;
	fd = record_engine(OP, (struct ibs_config){ .period = 144 },
			   (struct ibs_recording){ OF_THREADS(gettid()), ON_CPU(0) });
	start = now_ns();
	spin_periods(100);
	CHECK_LT(now_ns() - start, 3 * alone);
	CHECK_EQ(stop_recording(fd)->stats.samples.taken, 0);
}
