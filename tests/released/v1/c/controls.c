// SPDX-License-Identifier: GPL-2.0
/* Pausing, restarting, signals and the mapped ring, on both vendors' devices. */
#include <sys/mman.h>

#include "check.h"

static void work_for_many_periods(void)
{
	for (int round = 0; round < 10; round++)
		work();
}

CASE(pause_and_resume, AMD | INTEL)
{
	int fd = open_with(OP_OR_PEBS, plain_config()), records;

	FAILS(ioctl(fd, IBS_PAUSE), EINVAL);
	OK(ioctl(fd, IBS_ENABLE));
	OK(ioctl(fd, IBS_PAUSE));
	CHECK(info_of(fd).state & IBS_STATE_ENABLED && info_of(fd).state & IBS_STATE_PAUSED);
	records = queued(fd);
	work_for_many_periods();
	EQUAL(queued(fd), records);
	OK(ioctl(fd, IBS_RESUME));
	WORK_UNTIL(queued(fd) > records);
}

CASE(stop_when_full, AMD | INTEL)
{
	struct ibs_message message = { .size = sizeof(message) };
	struct ibs_config config = plain_config();
	char records[4 * sizeof(struct pebs_record)];
	int fd, size;

	config.flags = IBS_STOP_WHEN_FULL;
	fd = open_with(OP_OR_PEBS, config);
	size = info_of(fd).record_size;
	OK(ioctl(fd, SET_BUFFER_SIZE, 4 * size));
	FAILS(ioctl(fd, IBS_GET_MESSAGE, &message), EAGAIN);
	OK(ioctl(fd, IBS_ENABLE));
	WORK_UNTIL(poll_now(fd) & POLLPRI);
	OK(ioctl(fd, IBS_GET_MESSAGE, &message));
	EQUAL(message.type, IBS_MESSAGE_OVERFLOW);
	CHECK(info_of(fd).state & IBS_STATE_FULL);
	EQUAL(read(fd, records, 4 * size), 3 * size);
	work_for_many_periods();
	EQUAL(queued(fd) + stats_of(fd).lost, 0);
	OK(ioctl(fd, IBS_RESTART));
	WORK_UNTIL(queued(fd));
}

static volatile sig_atomic_t signals, code, cookie;

static void note_signal(int number, siginfo_t *info, void *context)
{
	(void)number, (void)context;
	code = info->si_code;
	cookie = info->si_int;
	signals++;
}

static void catch_signal(int number)
{
	struct sigaction action = { .sa_sigaction = note_signal, .sa_flags = SA_SIGINFO };

	OK(sigaction(number, &action, NULL));
}

CASE(signal_to_a_registered_thread, AMD | INTEL)
{
	struct ibs_config config = plain_config();
	int fd;

	catch_signal(SIGUSR1);
	config.signal = SIGUSR1;
	config.cookie = 42;
	fd = open_with(OP_OR_PEBS, config);
	OK(ioctl(fd, IBS_REGISTER_THREAD));
	OK(ioctl(fd, IBS_ENABLE));
	WORK_UNTIL(signals);
	OK(ioctl(fd, IBS_DISABLE, 0));
	CHECK(code == SI_QUEUE && cookie == 42 && queued(fd));
	EQUAL(signals, 1);
	EQUAL(stats_of(fd).signals, 1);

	OK(ioctl(fd, IBS_UNREGISTER_THREAD));
	OK(ioctl(fd, RESET_BUFFER, 0));
	sample(fd, IBS_ENABLE, 10);
	EQUAL(signals, 1);
}

CASE(sigio, AMD | INTEL)
{
	int fd = open_with(OP_OR_PEBS, plain_config());

	catch_signal(SIGIO);
	OK(ioctl(fd, SET_POLL_SIZE, 3));
	OK(fcntl(fd, F_SETOWN, getpid()));
	OK(fcntl(fd, F_SETFL, O_ASYNC));
	OK(ioctl(fd, IBS_ENABLE));
	WORK_UNTIL(signals);
	CHECK(queued(fd) >= 3);
}

CASE(mapped_ring, AMD | INTEL)
{
	int fd = open_with(OP_OR_PEBS, plain_config());
	uint32_t size = info_of(fd).record_size;
	struct ibs_ring *ring;
	uint64_t last_tsc = 0;

	OK(ioctl(fd, SET_BUFFER_SIZE, 8 * size));
	ring = mmap(NULL, info_of(fd).map_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(ring != MAP_FAILED);
	CHECK(ring->record_size == size && ring->slots == 8 && ring->head == ring->tail);
	OK(ioctl(fd, IBS_ENABLE));
	/* This goes round the ring more than once. */
	for (int taken = 0; taken < 20; taken++) {
		const void *slot = (char *)ring + ring->data_offset + ring->tail * size;
		const struct pebs_record *pebs = slot;
		const struct ibs_op *op = slot;
		uint64_t tsc;

		WORK_UNTIL(__atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) != ring->tail);
		tsc = place == AMD ? op->tsc : pebs->tsc;
		CHECK(tsc > last_tsc && ring->head < 8);
		EQUAL(place == AMD ? op->cpu : pebs->cpu, CPU);
		last_tsc = tsc;
		__atomic_store_n(&ring->tail, (ring->tail + 1) % 8, __ATOMIC_RELEASE);
	}
	OK(ioctl(fd, IBS_DISABLE, 0));
	EQUAL(queued(fd), stats_of(fd).stored - 20);
	FAILS(ioctl(fd, SET_BUFFER_SIZE, 4096), EBUSY);
}
