/* SPDX-License-Identifier: GPL-2.0 */
/* The driver's devices, and the hardware behind them. An error fails the case. */
#ifndef GUEST_DEVICE_H
#define GUEST_DEVICE_H

#include "harness.h"

/* The same numbers as IBS_DEVICE_*. */
enum engine { OP, FETCH };
#define FOR_EACH_ENGINE(engine) for (enum engine engine = OP; engine <= FETCH; engine++)

const char *engine_name(enum engine engine);
/* Valid until this thread's next call. */
const char *device_path(int cpu, enum engine engine);
/* Opens with O_RDWR | O_NONBLOCK. */
int open_device(int cpu, enum engine engine);
void set_blocking(int fd);
/* What poll() says now, when asked for POLLIN and POLLPRI. */
int poll_now(int fd);
int queued_records(int fd);
/* Reads at most `limit` records from a non-blocking or disabled device. Gives their number. */
size_t read_records(int fd, void *records, size_t record_size, size_t limit);

/* These ask the model, not the driver. */
bool engine_runs(int cpu, enum engine engine);
uint64_t engine_control(int cpu, enum engine engine);
uint64_t hardware_samples(int cpu, enum engine engine);
uint64_t msr_accesses(int cpu);

/* A test of the bare ABI defines WITHOUT_IBS_H. */
#ifndef WITHOUT_IBS_H
#include <ibs.h>

struct ibs_info get_info(int fd);
struct ibs_stats get_stats(int fd);
uint64_t total_filtered(const struct ibs_stats *stats);
uint64_t total_discarded(const struct ibs_stats *stats);
/* Checks that every sample of a disabled device is in exactly one counter. */
struct ibs_stats balanced_stats(int fd);
/* Opens a device, sets its period (a multiple of 16) and sends IBS_ENABLE. */
int start_sampling(int cpu, enum engine engine, unsigned int period);
/* The size of a record after IBS_ENABLE. */
size_t record_size(enum engine engine);
#endif

#endif
