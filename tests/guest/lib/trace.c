// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>

#include "trace.h"

#define CAPACITY (16 << 20)
#define READ_SIZE (64 << 10)

#define FOR_EACH_RECORD(record, start, length)						\
	for (const struct ibs_header *record = (const void *)(start);			\
	     (const char *)record < (start) + (length);					\
	     record = (const void *)((const char *)record + record->size))

struct trace *new_trace(int fd)
{
	struct trace *trace = calloc(1, sizeof(*trace));

	CHECK(trace);
	trace->fd = fd;
	trace->bytes = malloc(CAPACITY);
	CHECK(trace->bytes);
	return trace;
}

void free_trace(struct trace *trace)
{
	free(trace->bytes);
	free(trace->samples);
	free(trace->tasks);
	free(trace->mappings);
	free(trace);
}

static void check_whole(const struct ibs_header *record, const char *end)
{
	CHECK_GE(record->size, sizeof(*record));
	if (record->type > IBS_RECORD_PEBS || (record->type != IBS_RECORD_PAD && !record->misc))
		CHECK_LE(record->size, IBS_MAX_RECORD_SIZE);
	CHECK_EQ(record->size % 8, 0);
	CHECK_LE(record->size, end - (const char *)record);
}

ssize_t read_once(struct trace *trace)
{
	char *start = trace->bytes + trace->length;
	ssize_t length;

	CHECK_LE(trace->length + READ_SIZE, CAPACITY);
	length = TEMP_FAILURE_RETRY(read(trace->fd, start, READ_SIZE));
	if (length < 0 && errno == EAGAIN)
		return -1;
	trace->length += OK(length);
	FOR_EACH_RECORD(record, start, length)
		check_whole(record, start + length);
	return length;
}

struct ibs_ring *map_recording_ring(int fd, off_t offset, size_t ring_size)
{
	struct ibs_ring *ring = mmap(NULL, 4096 + ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	if (ring == MAP_FAILED)
		FAIL("mmap: %s", strerror(errno));
	CHECK_EQ(ring->record_size, 8);
	CHECK_EQ(ring->slots, ring_size / 8);
	CHECK_EQ(ring->data_offset, 4096);
	return ring;
}

void read_mapped(struct trace *trace, struct ibs_ring *ring)
{
	uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE), tail = ring->tail;

	while (tail != head) {
		const struct ibs_header *record = ring_slot(ring, tail);

		check_whole(record, (char *)ring_slot(ring, ring->slots - 1) + 8);
		CHECK_LE(trace->length + record->size, CAPACITY);
		if (record->type == IBS_RECORD_PAD) {
			CHECK_EQ(tail + record->size / 8, ring->slots);
		} else {
			memcpy(trace->bytes + trace->length, record, record->size);
			trace->length += record->size;
		}
		tail = (tail + record->size / 8) % ring->slots;
	}
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
}

#define COMMON_TO(body) \
	.record = body, .tsc = body->tsc, .tid = body->tid, .pid = body->pid, .cpu = body->cpu, \
	.is_guest = body->kern_mode == IBS_MODE_GUEST, .stack = check_stack(record, sizeof(*body), confined)

static struct sample decode_sample(const struct ibs_header *record, bool confined)
{
	const struct ibs_op *op = (const void *)(record + 1);
	const struct ibs_fetch *fetch = (const void *)(record + 1);
	const struct pebs_record *pebs = (const void *)(record + 1);

	switch (record->type) {
	case IBS_RECORD_OP:
		CHECK_GE(record->size, sizeof(*record) + sizeof(*op));
		if (confined)
			CHECK(!op->cr3 && !op->dc_phys_ad.val && !IS_KERNEL_ADDRESS(op->br_target));
		return (struct sample){
			COMMON_TO(op), .device = IBS_DEVICE_OP, .data = op->dc_lin_ad,
			.code = op->op_data.reg.ibs_rip_invalid ? 0 : op->op_rip,
		};
	case IBS_RECORD_FETCH:
		CHECK_GE(record->size, sizeof(*record) + sizeof(*fetch));
		if (confined)
			CHECK(!fetch->cr3 && !fetch->fetch_phys_ad.val);
		return (struct sample){
			COMMON_TO(fetch), .device = IBS_DEVICE_FETCH, .code = fetch->fetch_lin_ad,
		};
	case IBS_RECORD_PEBS:
		CHECK_GE(record->size, sizeof(*record) + sizeof(*pebs));
		return (struct sample){
			COMMON_TO(pebs), .device = IBS_DEVICE_PEBS, .code = pebs->ip,
			.data = pebs->data_address,
		};
	}
	FAIL("a record has type %u", record->type);
}

static void check_mapping_record(const struct ibs_mapping_record *mapping)
{
	const struct ibs_header *header = &mapping->header;

	CHECK_GE(header->size, sizeof(*mapping));
	CHECK(mapping->start < mapping->end);
	CHECK_LE(mapping->build_id_size, sizeof(mapping->build_id));
	CHECK_GE(mapping->name_offset, sizeof(*mapping));
	CHECK_LT(mapping->name_offset, header->size);
	CHECK(memchr(mapping_name(mapping), 0, header->size - mapping->name_offset));
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_samples(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return COMPARE(a->tsc, b->tsc);
}

/* Task and mapping records have `tsc` in the same place. At equal times the stream's order holds. */
static int compare_records(const void *left, const void *right)
{
	const struct ibs_task_record *const *a = left, *const *b = right;

	return COMPARE((*a)->tsc, (*b)->tsc) ?: COMPARE(*a, *b);
}

static void sort_records(struct trace *trace, bool confined)
{
	size_t most = trace->length / sizeof(struct ibs_task_record) + 1;

	trace->samples = malloc(most * sizeof(*trace->samples));
	trace->tasks = malloc(most * sizeof(*trace->tasks));
	trace->mappings = malloc(most * sizeof(*trace->mappings));
	CHECK(trace->samples && trace->tasks && trace->mappings);
	FOR_EACH_RECORD(record, trace->bytes, trace->length) {
		switch (record->type) {
		case IBS_RECORD_NAME ... IBS_RECORD_EXIT:
			CHECK_GE(record->size, sizeof(struct ibs_task_record));
			trace->tasks[trace->task_count++] = (const void *)record;
			break;
		case IBS_RECORD_MAPPING ... IBS_RECORD_UNMAP:
			check_mapping_record((const void *)record);
			trace->mappings[trace->mapping_count++] = (const void *)record;
			break;
		case IBS_RECORD_GAP:
			CHECK_GE(record->size, sizeof(struct ibs_gap_record));
			break;
		default:
			trace->samples[trace->sample_count++] = decode_sample(record, confined);
		}
	}
	qsort(trace->samples, trace->sample_count, sizeof(*trace->samples), compare_samples);
	qsort(trace->tasks, trace->task_count, sizeof(*trace->tasks), compare_records);
	qsort(trace->mappings, trace->mapping_count, sizeof(*trace->mappings), compare_records);
}

/* Gives whether the opener is confined. */
static bool get_first_stats(struct trace *trace)
{
	struct ibs_info info = { .size = sizeof(info) };

	trace->stats = (struct ibs_recording_stats){ .size = sizeof(trace->stats), .cpu = IBS_ALL_CPUS };
	while (TEMP_FAILURE_RETRY(ioctl(trace->fd, IBS_GET_RECORDING_STATS, &trace->stats))) {
		CHECK_EQ(errno, ENODEV);
		trace->stats.device++;
	}
	info.device = trace->stats.device;
	OK(TEMP_FAILURE_RETRY(ioctl(trace->fd, IBS_GET_INFO, &info)));
	return info.state & IBS_STATE_CONFINED;
}

static void check_stats(const struct trace *trace, unsigned int device)
{
	struct ibs_recording_stats all = { .size = sizeof(all), .device = device, .cpu = IBS_ALL_CPUS };
	const struct ibs_stats *stats = &all.samples;

	if (TEMP_FAILURE_RETRY(ioctl(trace->fd, IBS_GET_RECORDING_STATS, &all)))
		CHECK_EQ(errno, ENODEV);
	CHECK_EQ(stats->stored, COUNT_SAMPLES(trace, sample->device == device));
	CHECK_EQ(stats->taken, stats->stored + stats->lost + total_filtered(stats) + total_discarded(stats));
	CHECK_LE(all.running_ns, all.enabled_ns);
}

/* Looks through the first `count` mapping records, back to the time at which the program began. */
static const struct ibs_mapping_record *find_mapping(const struct trace *trace, size_t count,
						     uint64_t since, pid_t pid, uint64_t address)
{
	while (count && trace->mappings[count - 1]->tsc >= since) {
		const struct ibs_mapping_record *mapping = trace->mappings[--count];

		if (mapping->pid == pid && address >= mapping->start && address < mapping->end)
			return mapping;
	}
	return NULL;
}

static bool begins_program(const struct ibs_task_record *task)
{
	return task->header.type == IBS_RECORD_EXEC ||
	       (task->header.type == IBS_RECORD_FORK && task->pid != task->parent_pid);
}

/* `tasks` and `mappings` say how many records of each kind are not later than the sample. */
static void name_sample(const struct trace *trace, struct sample *sample, size_t tasks, size_t mappings)
{
	uint64_t since = 0;

	while (tasks && !(since && sample->name)) {
		const struct ibs_task_record *task = trace->tasks[--tasks];

		if (!sample->name && task->tid == sample->tid && task->header.type != IBS_RECORD_EXIT)
			sample->name = task->name;
		if (!since && task->pid == sample->pid && begins_program(task))
			since = task->tsc;
	}
	sample->since = since;
	sample->mappings = mappings;
	if ((int64_t)sample->code > 0)
		sample->code_mapping = find_mapping(trace, mappings, since, sample->pid, sample->code);
	if ((int64_t)sample->data > 0)
		sample->data_mapping = find_mapping(trace, mappings, since, sample->pid, sample->data);
}

static const char *what_is_unknown(const struct sample *sample)
{
	if (!sample->name)
		return "thread";
	if (sample->is_guest)
		return NULL;
	if ((int64_t)sample->code > 0 && !sample->code_mapping)
		return "code";
	return (int64_t)sample->data > 0 && !sample->data_mapping ? "data" : NULL;
}

struct trace *check_trace(struct trace *trace)
{
	bool confined = get_first_stats(trace);
	size_t tasks = 0, mappings = 0;

	sort_records(trace, confined);
	for (unsigned int device = IBS_DEVICE_OP; device <= IBS_DEVICE_PEBS; device++)
		check_stats(trace, device);
	for (struct sample *sample = trace->samples; sample < trace->samples + trace->sample_count; sample++) {
		while (tasks < trace->task_count && trace->tasks[tasks]->tsc <= sample->tsc)
			tasks++;
		while (mappings < trace->mapping_count && trace->mappings[mappings]->tsc <= sample->tsc)
			mappings++;
		name_sample(trace, sample, tasks, mappings);
		if (confined)
			CHECK(sample->tid && (int64_t)sample->code > 0 && !IS_KERNEL_ADDRESS(sample->data));
		if (sample->tid && !trace->stats.lost_task_records && what_is_unknown(sample))
			FAIL("no record names the %s of the sample of thread %d at %#llx, with data at %#llx",
			     what_is_unknown(sample), sample->tid, (unsigned long long)sample->code,
			     (unsigned long long)sample->data);
	}
	return trace;
}

struct trace *read_to_the_end(struct trace *trace)
{
	set_blocking(trace->fd);
	while (OK(read_once(trace)))
		;
	return check_trace(trace);
}

struct trace *await_trace(int fd)
{
	return read_to_the_end(new_trace(fd));
}

struct trace *stop_recording(int fd)
{
	OK(TEMP_FAILURE_RETRY(ioctl(fd, IBS_DISABLE)));
	return await_trace(fd);
}

void check_starts(int fd)
{
	start_recording(fd, MYSELF);
	spin_periods(20);
	CHECK_ENOUGH(spin_samples(stop_recording(fd), gettid()), 20);
}

int spin_samples(const struct trace *trace, pid_t tid)
{
	return COUNT_SAMPLES(trace, sample->tid == tid && IN_WORKLOAD(sample->code, spin));
}

int mix_samples(const struct trace *trace, pid_t tid)
{
	return COUNT_SAMPLES(trace, sample->tid == tid && IN_WORKLOAD(sample->code, mix));
}

bool mentions(const struct trace *trace, pid_t tid)
{
	for (size_t i = 0; i < trace->task_count; i++)
		if (trace->tasks[i]->tid == tid)
			return true;
	for (size_t i = 0; i < trace->mapping_count; i++)
		if (trace->mappings[i]->tid == tid)
			return true;
	return gap_record(trace, tid) || COUNT_SAMPLES(trace, sample->tid == tid);
}

int count_task_records(const struct trace *trace, uint32_t type, pid_t tid)
{
	int count = 0;

	for (size_t i = 0; i < trace->task_count; i++)
		count += trace->tasks[i]->header.type == type && trace->tasks[i]->tid == tid;
	return count;
}

const struct ibs_task_record *task_record(const struct trace *trace, uint32_t type, pid_t tid)
{
	const struct ibs_task_record **task = trace->tasks;
	int count = count_task_records(trace, type, tid);

	if (count != 1)
		FAIL("thread %d has %d records of type %u, not one", tid, count, type);
	while ((*task)->header.type != type || (*task)->tid != tid)
		task++;
	return *task;
}

const struct ibs_mapping_record *mapping_at(const struct trace *trace, const struct sample *sample,
					    uint64_t address)
{
	const struct ibs_mapping_record *mapping =
		find_mapping(trace, sample->mappings, sample->since, sample->pid, address);

	if (!mapping)
		FAIL("no record names %#llx", (unsigned long long)address);
	return mapping;
}

const char *mapping_name(const struct ibs_mapping_record *mapping)
{
	return (const char *)mapping + mapping->name_offset;
}

const struct ibs_gap_record *gap_record(const struct trace *trace, pid_t tid)
{
	const struct ibs_gap_record *found = NULL;

	FOR_EACH_RECORD(record, trace->bytes, trace->length) {
		const struct ibs_gap_record *gap = (const void *)record;

		if (record->type == IBS_RECORD_GAP && gap->tid == tid) {
			CHECK(!found);
			found = gap;
		}
	}
	return found;
}
