// SPDX-License-Identifier: GPL-2.0
/* What a sample may cost on Zen 4, in MSR accesses and wake-ups. perf's own handler is included. */
#include "filtering.h"

#define SAMPLES 600
/* For starting and stopping, and for the calls and returns among the samples. */
#define SLACK (SAMPLES / 10)

static uint64_t words[4];
static void *line;

asm(".text\n.p2align 6\n"
    "branches:\n.rept 8\n jmp 1f\n1:\n.endr\n dec %rdi\n jnz branches\n ret");
void branches(unsigned long rounds);

static void plain_ops(void) { spin(SAMPLES * QUICK_PERIOD / SPIN_OPS); }
static void branch_ops(void) { branches(SAMPLES * QUICK_PERIOD / 10); }
static void hits(void) { mix(SAMPLES * QUICK_PERIOD / MIX_OPS, words); }
static void misses(void) { line = chase(SAMPLES * QUICK_PERIOD / CHASE_OPS, line); }

static uint64_t accesses_for(enum engine engine, struct ibs_config config, void (*work)(void),
			     struct ibs_stats *stats)
{
	struct session session = open_session(0, engine, config);
	uint64_t before = msr_accesses(0), accesses;

	pin(0);
	for (uint32_t kind = MODEL_OP_PLAIN; kind <= MODEL_OP_MISS; kind++)
		model_write(0, kind, 0);
	control_session(&session, IBS_ENABLE);
	work();
	*stats = stop_session(&session);
	accesses = msr_accesses(0) - before;
	close(session.fd);
	note("%.2f accesses a sample", (double)accesses / stats->taken);
	CHECK_GT(stats->taken, SAMPLES / 2);
	CHECK_GE(accesses, 2 * stats->taken);
	return accesses;
}

TEST(op_samples_by_kind)
{
	void (*const works[])(void) = { plain_ops, branch_ops, hits, misses };

	line = make_even_chain(L3_CHAIN);
	for (uint32_t kind = 0; kind < ARRAY_SIZE(works); kind++) {
		struct ibs_stats stats;
		uint64_t accesses = accesses_for(OP, (struct ibs_config){}, works[kind], &stats);

		context("kind %u", kind);
		/* One more access for this kind would be more than the slack. */
		CHECK_GT(model_read(0, MODEL_OP_PLAIN + kind), 2 * SLACK);
		CHECK_LE(accesses, 6 * model_read(0, MODEL_OP_PLAIN) + 7 * model_read(0, MODEL_OP_BRANCH) +
				   8 * model_read(0, MODEL_OP_HIT) + 9 * model_read(0, MODEL_OP_MISS) + SLACK);
	}
}

TEST(samples_that_a_mode_or_kind_filter_drops)
{
	static const struct ibs_config configs[] = {
		{ .require = IBS_REQUIRE_KERNEL },
		{ .kinds = IBS_KIND_STORE },
	};

	line = make_even_chain(L3_CHAIN);
	FOR_EACH(config, configs) {
		struct ibs_stats stats;
		uint64_t accesses = accesses_for(OP, *config, misses, &stats);

		CHECK_GT(total_filtered(&stats), SAMPLES / 2);
		CHECK_LE(accesses, 6 * total_filtered(&stats) + 9 * stats.stored + SLACK);
	}
}

static void fetches(void)
{
	for (int i = 0; i < SAMPLES * QUICK_PERIOD / FAR_CODE_FETCHES; i++)
		far_code();
}

TEST(fetch_samples)
{
	struct ibs_stats stats;
	uint64_t accesses = accesses_for(FETCH, (struct ibs_config){}, fetches, &stats);

	CHECK_LE(accesses, 6 * stats.taken + SLACK);
}

/* The kernel asks other CPUs for a backtrace with an NMI of its own. */
static uint64_t accesses_for_a_foreign_nmi(void)
{
	uint64_t before = msr_accesses(1);
	long nmis = interrupt_count("NMI:", 1);

	write_file("/proc/sysrq-trigger", "l");
	CHECK_GT(interrupt_count("NMI:", 1), nmis);
	return msr_accesses(1) - before;
}

TEST(a_foreign_nmi_while_nothing_is_enabled)
{
	struct session session;

	pin(0);
	context("open");
	session = open_session(1, OP, (struct ibs_config){ .period = 1 << 24 });
	/* The driver looks for a late sample for a while after an earlier case's stop. */
	WAIT_UNTIL(!accesses_for_a_foreign_nmi());
	control_session(&session, IBS_ENABLE);
	CHECK_GT(accesses_for_a_foreign_nmi(), 0);
	stop_session(&session);
	accesses_for_a_foreign_nmi();
	context("disabled");
	CHECK_EQ(accesses_for_a_foreign_nmi(), 0);
	close(session.fd);
	context("closed");
	CHECK_EQ(accesses_for_a_foreign_nmi(), 0);
}

#define THRESHOLD 20
#define CROSSINGS 10

static struct session start_with_threshold(void)
{
	struct session session = open_session(1, OP, (struct ibs_config){});

	pin(1);
	OK(ioctl(session.fd, SET_POLL_SIZE, THRESHOLD));
	control_session(&session, IBS_ENABLE);
	return session;
}

TEST(no_irq_work_without_a_waiter)
{
	struct session session = start_with_threshold();
	long before = interrupt_count("IWI:", 1);

	for (int i = 0; i < CROSSINGS; i++) {
		spin_until_queued(session.fd, 2 * THRESHOLD);
		discard_records(session.fd);
	}
	/* The kernel has uses of its own for this interrupt. */
	CHECK_LT(interrupt_count("IWI:", 1) - before, CROSSINGS / 2);
	CHECK_EQ(stop_session(&session).wakeups, 0);
}

TEST(one_wakeup_for_each_crossing)
{
	struct session session = start_with_threshold();
	struct pollfd request = { .fd = session.fd, .events = POLLIN };
	long deferred = 0, before;

	for (int i = 0; i < CROSSINGS; i++) {
		pid_t waiter;

		control_session(&session, IBS_PAUSE);
		discard_records(session.fd);
		waiter = IN_CHILD(CHECK_EQ(poll(&request, 1, -1), 1));
		wait_until_asleep(waiter);
		before = interrupt_count("IWI:", 1);
		control_session(&session, IBS_RESUME);
		spin_until_queued(session.fd, 3 * THRESHOLD);
		deferred += interrupt_count("IWI:", 1) - before;
		join_child(waiter);
	}
	CHECK_EQ(stop_session(&session).wakeups, CROSSINGS);
	CHECK_GE(deferred, CROSSINGS);
	CHECK_LT(deferred, 3 * CROSSINGS);
}
