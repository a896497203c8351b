// SPDX-License-Identifier: GPL-2.0
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "session.h"

void set_config(int fd, struct ibs_config config)
{
	config.size = sizeof(config);
	config.period = config.period ?: QUICK_PERIOD;
	if (ioctl(fd, IBS_SET_CONFIG, &config))
		FAIL("IBS_SET_CONFIG: %s (field '%s')", strerror(errno), config.refusal.field);
}

struct session open_session(int cpu, enum engine engine, struct ibs_config config)
{
	struct session session = {
		.fd = open_device(cpu, engine), .cpu = cpu, .engine = engine,
		.hardware_before = hardware_samples(cpu, engine),
	};

	set_config(session.fd, config);
	return session;
}

struct session start_session(int cpu, enum engine engine, struct ibs_config config)
{
	struct session session = open_session(cpu, engine, config);

	control_session(&session, IBS_ENABLE);
	return session;
}

void control_session(struct session *session, unsigned int request)
{
	OK(ioctl(session->fd, request));
	session->starts_and_stops++;
}

struct ibs_stats stop_session(struct session *session)
{
	struct ibs_stats stats;
	uint64_t by_hardware;

	control_session(session, IBS_DISABLE);
	stats = balanced_stats(session->fd);
	by_hardware = hardware_samples(session->cpu, session->engine) - session->hardware_before;
	CHECK_LE(stats.taken, by_hardware);
	CHECK_LE(by_hardware - stats.taken, session->starts_and_stops);
	return stats;
}

void end_session(struct session *session)
{
	stop_session(session);
	OK(close(session->fd));
}

int next_message(int fd)
{
	struct ibs_message message = { .size = sizeof(message) };

	if (!ioctl(fd, IBS_GET_MESSAGE, &message))
		return message.type;
	CHECK_EQ(errno, EAGAIN);
	return 0;
}

void set_capacity(const struct session *session, int records)
{
	OK(ioctl(session->fd, SET_BUFFER_SIZE, (records + 1) * record_size(session->engine)));
}

struct ibs_ring *map_ring(int fd)
{
	void *ring = mmap(NULL, get_info(fd).map_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		FAIL("mmap: %s", strerror(errno));
	return ring;
}

void *ring_slot(struct ibs_ring *ring, uint32_t index)
{
	CHECK_LT(index, ring->slots);
	return (char *)ring + ring->data_offset + index * ring->record_size;
}

bool next_op(int fd, struct ibs_op *op)
{
	return read_records(fd, op, sizeof(*op), 1);
}

bool next_fetch(int fd, struct ibs_fetch *fetch)
{
	return read_records(fd, fetch, sizeof(*fetch), 1);
}

void discard_records(int fd)
{
	static char bin[1 << 20];

	read_records(fd, bin, get_info(fd).record_size, sizeof(bin) / sizeof(struct pebs_record));
}

void spin_for_samples(int fd, unsigned int samples)
{
	uint64_t goal = get_stats(fd).taken + samples;

	while (get_stats(fd).taken < goal)
		spin(2000);
}

pid_t fork_with_pid(pid_t pid)
{
	struct clone_args arguments = {
		.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1,
	};
	pid_t child;

	WAIT_UNTIL((child = syscall(SYS_clone3, &arguments, sizeof(arguments))) >= 0 || errno != EEXIST);
	return OK(child);
}
