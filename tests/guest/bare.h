/* SPDX-License-Identifier: GPL-2.0 */
/* For tests that know the ABI only by its numbers and offsets, as a built program does. */
#define WITHOUT_IBS_H
#include "guest.h"

/* What a client that omits the third argument leaves there. */
#define RUBBISH 0xdeadbeefUL

static inline uint64_t u64_at(const void *bytes, size_t offset)
{
	uint64_t value;

	memcpy(&value, (const char *)bytes + offset, sizeof(value));
	return value;
}

static inline uint32_t u32_at(const void *bytes, size_t offset)
{
	uint32_t value;

	memcpy(&value, (const char *)bytes + offset, sizeof(value));
	return value;
}

/* The toolkit's records. */
static const struct bare_layout {
	size_t size, address, tsc, cr3, tid, pid, cpu, kern_mode;
	uint64_t enabled_and_valid;
} bare_layouts[] = {
	[OP] = { 104, 8, 72, 80, 88, 92, 96, 100, 3ULL << 17 },
	[FETCH] = { 64, 16, 32, 40, 48, 52, 56, 60, 3ULL << 48 },
};

/* Checks that the bytes are whole records of one CPU. Counts those of `pid` in spin(). */
static inline int count_spin_records(enum engine engine, int cpu, pid_t pid, const char *bytes,
				     size_t length)
{
	const struct bare_layout *layout = &bare_layouts[engine];
	int count = 0;

	CHECK_EQ(length % layout->size, 0);
	for (const char *record = bytes; record < bytes + length; record += layout->size) {
		CHECK_EQ(u64_at(record, 0) & layout->enabled_and_valid, layout->enabled_and_valid);
		CHECK_EQ(u32_at(record, layout->cpu), cpu);
		CHECK_LE(u32_at(record, layout->kern_mode), 1);
		count += IN_WORKLOAD(u64_at(record, layout->address), spin) &&
			 u32_at(record, layout->pid) == (uint32_t)pid;
	}
	return count;
}
