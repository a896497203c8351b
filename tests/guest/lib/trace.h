/* SPDX-License-Identifier: GPL-2.0 */
/* A reader of recordings that checks whatever holds for all of them. An error fails the case. */
#ifndef GUEST_TRACE_H
#define GUEST_TRACE_H

#include "stacks.h"

struct sample {
	/* A struct ibs_op, ibs_fetch or pebs_record, by the IBS_DEVICE_* in `device`. */
	const void *record;
	unsigned int device;
	/* An address that is not valid is 0. */
	uint64_t tsc, code, data;
	pid_t tid, pid;
	int cpu;
	bool is_guest;
	const struct ibs_stack *stack;
	/* What the other records say of the thread and of its user addresses at that time. */
	const char *name;
	const struct ibs_mapping_record *code_mapping, *data_mapping;
	/* When its program began, and how many mapping records are not later than it. */
	uint64_t since;
	size_t mappings;
};

struct trace {
	int fd;
	char *bytes;
	size_t length;

	/* check_trace() fills in the rest. Each list is in order of time. */
	struct sample *samples;
	const struct ibs_task_record **tasks;
	const struct ibs_mapping_record **mappings;
	size_t sample_count, task_count, mapping_count;
	/* Of the recording's first engine. */
	struct ibs_recording_stats stats;
};

struct trace *new_trace(int fd);
void free_trace(struct trace *trace);
/* One read(). Gives its result, which may be -1 for EAGAIN. */
ssize_t read_once(struct trace *trace);
struct ibs_ring *map_recording_ring(int fd, off_t offset, size_t ring_size);
/* Consumes what a mapped ring holds. */
void read_mapped(struct trace *trace, struct ibs_ring *ring);
/*
 * For a recording that has ended and been read. Its statistics must count each sample once, and
 * the other records must name each sample's thread and user addresses. A confined opener's samples
 * must hold no kernel or physical address.
 */
struct trace *check_trace(struct trace *trace);
/* Waits for the end of the stream, reads all and checks it. */
struct trace *read_to_the_end(struct trace *trace);
/* These do so with a new trace, the second after IBS_DISABLE. The descriptor stays open. */
struct trace *await_trace(int fd);
struct trace *stop_recording(int fd);
/* A descriptor from open_with_engine() must start, and sample this thread. */
void check_starts(int fd);

#define FOR_EACH_SAMPLE(sample, trace) \
	for (const struct sample *sample = (trace)->samples; \
	     sample < (trace)->samples + (trace)->sample_count; sample++)
/* Each `stack`, and its `sample`, whose interrupt came in user mode and in the loop of a workload. */
#define FOR_EACH_STACK_IN(workload, stack_, trace)						\
	FOR_EACH_SAMPLE(sample, trace)								\
		for (const struct ibs_stack *stack_ = sample->stack;				\
		     stack_ && !stack_->kernel_frames && stack_->user_frames &&			\
		     IN_WORKLOAD(user_frames(stack_)[0], workload); stack_ = NULL)
/* The number of samples that meet a condition on `sample`. */
#define COUNT_SAMPLES(among, condition) ({		\
	const struct trace *counted_ = (among);		\
	int count_ = 0;					\
	FOR_EACH_SAMPLE(sample, counted_)		\
		count_ += !!(condition);		\
	count_;						\
})
/* A thread's samples in spin() and in mix(). */
int spin_samples(const struct trace *trace, pid_t tid);
int mix_samples(const struct trace *trace, pid_t tid);
/* Whether any record at all is of that thread. */
bool mentions(const struct trace *trace, pid_t tid);

int count_task_records(const struct trace *trace, uint32_t type, pid_t tid);
/* The thread must have exactly one record of that type. */
const struct ibs_task_record *task_record(const struct trace *trace, uint32_t type, pid_t tid);
/* NULL if the thread has none. It must not have several. */
const struct ibs_gap_record *gap_record(const struct trace *trace, pid_t tid);
/* What the records say of any address at the time of a sample. There must be one. */
const struct ibs_mapping_record *mapping_at(const struct trace *trace, const struct sample *sample,
					    uint64_t address);
const char *mapping_name(const struct ibs_mapping_record *mapping);

#define CHECK_TEXT(text, expected) ({						\
	const char *text_ = (text), *wanted_ = (expected);			\
	if (strcmp(text_, wanted_))						\
		FAIL("%s is '%.200s', not '%.200s'", #text, text_, wanted_);	\
})

#endif
