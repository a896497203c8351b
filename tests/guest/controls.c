// SPDX-License-Identifier: GPL-2.0
/* Pausing, the full-ring policies, messages and SIGIO. */
#include "messages.h"

#define CAPACITY 8

TEST(controls_need_an_enabled_device)
{
	FOR_EACH_ENGINE(engine) {
		int fd = open_device(0, engine);

		CHECK_ERRNO(ioctl(fd, IBS_PAUSE), EINVAL);
		CHECK_ERRNO(ioctl(fd, IBS_RESUME), EINVAL);
		CHECK_ERRNO(ioctl(fd, IBS_RESTART), EINVAL);
		CHECK(!engine_runs(0, engine));
		CHECK_EQ(next_message(fd), 0);
	}
}

TEST(a_paused_device_is_enabled_but_takes_no_samples)
{
	pin(0);
	FOR_EACH_ENGINE(engine) {
		struct session session = start_session(0, engine, (struct ibs_config){});
		struct ibs_op op;
		uint64_t taken;

		context("%s", engine_name(engine));
		spin_for_samples(session.fd, 5);
		control_session(&session, IBS_PAUSE);
		control_session(&session, IBS_PAUSE);
		taken = hardware_samples(0, engine);
		spin(20 * QUICK_PERIOD);
		CHECK_EQ(hardware_samples(0, engine), taken);
		CHECK_EQ(get_info(session.fd).state & (IBS_STATE_ENABLED | IBS_STATE_PAUSED),
			 IBS_STATE_ENABLED | IBS_STATE_PAUSED);
		CHECK_GE(queued_records(session.fd), 5);
		discard_records(session.fd);
		CHECK_ERRNO(read(session.fd, &op, sizeof(op)), EAGAIN);
		CHECK_EQ(poll_now(session.fd), 0);
		CHECK_ERRNO(ioctl(session.fd, SET_MAX_CNT, 0x200), EBUSY);

		control_session(&session, IBS_RESUME);
		control_session(&session, IBS_RESUME);
		CHECK(!(get_info(session.fd).state & IBS_STATE_PAUSED));
		spin_until_queued(session.fd, 5);

		context("%s, disabled while paused", engine_name(engine));
		control_session(&session, IBS_PAUSE);
		control_session(&session, IBS_DISABLE);
		CHECK_EQ(get_info(session.fd).state & (IBS_STATE_ENABLED | IBS_STATE_PAUSED), 0);
		control_session(&session, IBS_ENABLE);
		spin_for_samples(session.fd, 5);
		end_session(&session);
	}
}

/* No stretch between pauses is as long as a period, so only a kept count ever gets there. */
TEST(a_pause_keeps_the_count)
{
	const int rounds = 4000, stretches = 80;

	pin(0);
	FOR_EACH_ENGINE(engine) {
		uint32_t counter = engine == OP ? MODEL_OPS_COUNTED : MODEL_FETCHES_COUNTED;
		uint64_t period = 8 * rounds * (engine == OP ? SPIN_OPS : 1), before = model_read(0, counter);
		struct session session = start_session(0, engine, (struct ibs_config){ .period = period });
		uint64_t taken, periods;

		context("%s", engine_name(engine));
		for (int i = 0; i < stretches; i++) {
			spin(rounds);
			OK(ioctl(session.fd, IBS_PAUSE));
			spin(4 * rounds);
			OK(ioctl(session.fd, IBS_RESUME));
		}
		session.starts_and_stops += 2 * stretches;
		taken = stop_session(&session).taken;
		periods = (model_read(0, counter) - before) / period;
		CHECK_GE(periods, stretches / 8);
		CHECK_LT(periods, 2 * stretches / 8);
		CHECK(taken + 2 >= periods && taken <= periods + 1);
		close(session.fd);
	}
}

static struct session start_small(enum engine engine, uint32_t flags)
{
	struct session session = open_session(0, engine, (struct ibs_config){
		CODE_OF(spin), .flags = flags });

	pin(0);
	set_capacity(&session, CAPACITY);
	control_session(&session, IBS_ENABLE);
	return session;
}

TEST(by_default_a_full_ring_drops)
{
	FOR_EACH_ENGINE(engine) {
		struct session session = start_small(engine, 0);
		struct ibs_stats stats;

		while (get_stats(session.fd).lost < 10)
			spin(10000);
		CHECK_EQ(poll_now(session.fd), POLLIN);
		CHECK_EQ(next_message(session.fd), 0);
		stats = stop_session(&session);
		CHECK_EQ(stats.stored, CAPACITY);
		CHECK_EQ(ioctl(session.fd, GET_LOST), stats.lost);
		OK(ioctl(session.fd, RESET_BUFFER));
		CHECK_EQ(get_stats(session.fd).lost, stats.lost);
		CHECK_EQ(get_stats(session.fd).stored, CAPACITY);
		close(session.fd);
	}
}

static void check_stopped_as_full(const struct session *session)
{
	uint64_t taken = hardware_samples(0, session->engine);

	spin(10 * QUICK_PERIOD);
	CHECK_EQ(hardware_samples(0, session->engine), taken);
	CHECK(get_info(session->fd).state & IBS_STATE_FULL);
}

TEST(stop_when_full_loses_nothing)
{
	FOR_EACH_ENGINE(engine) {
		struct session session = start_small(engine, IBS_STOP_WHEN_FULL);
		struct ibs_stats stats;

		for (int round = 0; round < 3; round++) {
			context("%s, round %d", engine_name(engine), round);
			spin_until_queued(session.fd, CAPACITY);
			check_stopped_as_full(&session);
			CHECK_EQ(poll_now(session.fd), POLLIN | POLLPRI);
			CHECK_EQ(next_message(session.fd), IBS_MESSAGE_OVERFLOW);
			CHECK_EQ(next_message(session.fd), 0);
			discard_records(session.fd);
			check_stopped_as_full(&session);
			CHECK_EQ(poll_now(session.fd), 0);
			control_session(&session, IBS_RESTART);
			CHECK(!(get_info(session.fd).state & IBS_STATE_FULL));
		}
		stats = stop_session(&session);
		CHECK_EQ(stats.stored, 3 * CAPACITY);
		CHECK_EQ(stats.lost, 0);
		close(session.fd);
	}
}

TEST(a_restart_keeps_what_is_queued)
{
	struct session session = start_small(OP, IBS_STOP_WHEN_FULL);
	struct ibs_op op;

	spin_until_queued(session.fd, CAPACITY);
	context("with room for one");
	CHECK(next_op(session.fd, &op));
	control_session(&session, IBS_RESTART);
	CHECK_EQ(queued_records(session.fd), CAPACITY - 1);
	spin_until_queued(session.fd, CAPACITY);
	check_stopped_as_full(&session);

	context("with no room");
	control_session(&session, IBS_RESTART);
	while (!(get_info(session.fd).state & IBS_STATE_FULL))
		spin(10000);
	check_stopped_as_full(&session);
	CHECK_EQ(next_message(session.fd), IBS_MESSAGE_OVERFLOW);
	CHECK_EQ(next_message(session.fd), 0);
	CHECK_EQ(stop_session(&session).stored, CAPACITY + 1);
}

TEST(pause_and_full_are_separate_reasons_to_stop)
{
	struct session session = start_small(OP, IBS_STOP_WHEN_FULL);

	spin_until_queued(session.fd, CAPACITY);
	discard_records(session.fd);
	control_session(&session, IBS_PAUSE);
	control_session(&session, IBS_RESUME);
	check_stopped_as_full(&session);
	control_session(&session, IBS_DISABLE);
	control_session(&session, IBS_ENABLE);
	spin_until_queued(session.fd, CAPACITY);
	end_session(&session);
}

TEST(an_overflow_wakes_a_poller)
{
	struct session session = start_small(OP, IBS_STOP_WHEN_FULL);
	pid_t waiter = WAITER(await_message(session.fd, IBS_MESSAGE_OVERFLOW));

	spin_until_queued(session.fd, CAPACITY);
	join_child(waiter);
	end_session(&session);
}

/* On PREEMPT_RT a thread sends the signal, and may have to wait for a CPU. */
static int await_sigios(int count)
{
	WAIT_UNTIL(sigios >= count);
	return sigios;
}

TEST(sigio_once_at_the_poll_size)
{
	struct session session = open_session(0, OP, (struct ibs_config){ CODE_OF(spin) });

	pin(0);
	OK(ioctl(session.fd, SET_POLL_SIZE, 40));
	set_async(session.fd, true);
	control_session(&session, IBS_ENABLE);
	for (int round = 0; round < 3; round++) {
		spin_until_queued(session.fd, 10);
		CHECK_EQ(sigios, round);
		spin_until_queued(session.fd, 80);
		CHECK_EQ(await_sigios(round + 1), round + 1);
		discard_records(session.fd);
	}
	set_async(session.fd, false);
	spin_until_queued(session.fd, 80);
	CHECK_EQ(sigios, 3);
	end_session(&session);
}

TEST(sigio_for_an_overflow)
{
	struct session session = open_session(0, OP, (struct ibs_config){
		CODE_OF(spin), .flags = IBS_STOP_WHEN_FULL });

	pin(0);
	set_capacity(&session, 80);
	set_async(session.fd, true);
	control_session(&session, IBS_ENABLE);
	spin_until_queued(session.fd, 10);
	CHECK_EQ(await_sigios(1), 1);
	spin_until_queued(session.fd, 80);
	CHECK_EQ(await_sigios(2), 2);
	CHECK_EQ(next_message(session.fd), IBS_MESSAGE_OVERFLOW);
	end_session(&session);
}

/* Short runs of every length put samples at each point of a start and of a stop. */
TEST(no_sample_is_counted_twice)
{
	static const unsigned int pairs[][2] = { { IBS_DISABLE, IBS_ENABLE }, { IBS_PAUSE, IBS_RESUME } };

	pin(0);
	FOR_EACH_ENGINE(engine) FOR_EACH(pair, pairs) {
		struct session session = start_session(0, engine, (struct ibs_config){
			.period = engine == OP ? 1024 : 128, .require = IBS_REQUIRE_USER });
		int64_t unseen = 0;

		for (int rounds = 1; rounds <= 400; rounds++) {
			int64_t before = unseen;

			context("%s, ioctl %#x, %d rounds", engine_name(engine), (*pair)[0], rounds);
			spin(rounds % 130 + 1);
			control_session(&session, (*pair)[0]);
			unseen = hardware_samples(0, engine) - session.hardware_before - get_stats(session.fd).taken;
			CHECK_GE(unseen, before);
			control_session(&session, (*pair)[1]);
		}
		end_session(&session);
	}
}
