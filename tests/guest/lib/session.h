/* SPDX-License-Identifier: GPL-2.0 */
/* A configured device whose statistics are held against the model's own count. */
#ifndef GUEST_SESSION_H
#define GUEST_SESSION_H

#include "guest.h"

/* The shortest period that the driver throttles only by its rate. */
#define QUICK_PERIOD 4096

#define CODE_OF(name) .code_start = (uintptr_t)name##_loop, .code_end = (uintptr_t)name##_end
#define DATA_OF(start, bytes) \
	.data_start = (uintptr_t)(start), .data_end = (uintptr_t)(start) + (bytes)

struct session {
	int fd, cpu;
	enum engine engine;
	uint64_t hardware_before;
	/* Each start or stop may leave one sample in flight. */
	unsigned int starts_and_stops;
};

/* These fill in `size`, and QUICK_PERIOD where there is no period. */
void set_config(int fd, struct ibs_config config);
struct session open_session(int cpu, enum engine engine, struct ibs_config config);
/* The same, and enables the device. */
struct session start_session(int cpu, enum engine engine, struct ibs_config config);
/* Sends an ioctl that starts or stops the engine. */
void control_session(struct session *session, unsigned int request);
/* Disables the device, and checks its statistics. The records stay. */
struct ibs_stats stop_session(struct session *session);
void end_session(struct session *session);

/* Gives the device's next message, or 0. */
int next_message(int fd);
/* Makes the ring hold this many records. */
void set_capacity(const struct session *session, int records);
struct ibs_ring *map_ring(int fd);
void *ring_slot(struct ibs_ring *ring, uint32_t index);

/* Each consumes one record of a non-blocking or disabled device, if there is one. */
bool next_op(int fd, struct ibs_op *op);
bool next_fetch(int fd, struct ibs_fetch *fetch);
#define FOR_EACH_OP(op, fd) for (struct ibs_op op; next_op(fd, &op);)
#define FOR_EACH_FETCH(fetch, fd) for (struct ibs_fetch fetch; next_fetch(fd, &fetch);)
void discard_records(int fd);

/* Runs the spin loop until the driver has taken that many more samples. */
void spin_for_samples(int fd, unsigned int samples);
/* As fork(), but waits until this number is free and gives it to the child. */
pid_t fork_with_pid(pid_t pid);

#endif
