// SPDX-License-Identifier: MIT OR GPL-2.0
/* Finds the recorder's memory, and writes records into it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tracker.h"

/* A thread waits so long for a recorder that makes no room, and looks so often. */
#define PATIENCE_NS 3000000000
#define WAIT_NS 20000000
#define PREFETCH_WORDS 64

struct process *process;
struct header *shared;

static struct ring *rings;
static uint64_t *ring_data, ring_count, ring_words, clock_id;
/* The process is in another pid namespace, so the recorder knows it by another number. */
static bool is_foreign;
static __thread uint64_t fork_parent, fork_token;

static uint64_t nanoseconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

uint64_t now(void)
{
	return likely(clock_id == CLOCK_TSC) ? __builtin_ia32_rdtsc() : nanoseconds(clock_id);
}

static COLD uint64_t learn_pid(void)
{
	/* Only the first process in a namespace has no parent there. */
	is_foreign |= !raw_syscall(SYS_getppid, 0, 0, 0, 0);
	if (!is_foreign)
		WRITE_ONCE(process->pid, raw_syscall(SYS_getpid, 0, 0, 0, 0));
	return READ_ONCE(process->pid);
}

static COLD void wake_recorder(void)
{
	if (!__atomic_exchange_n(&shared->doorbell, 1, __ATOMIC_SEQ_CST))
		raw_syscall(SYS_futex, (long)&shared->doorbell, FUTEX_WAKE, 1, 0);
}

static inline bool try_lock(struct ring *ring, uint64_t pid)
{
	uint64_t nobody = 0;

	return __atomic_compare_exchange_n(&ring->holder, &nobody, pid, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static inline void unlock(struct ring *ring)
{
	__atomic_store_n(&ring->holder, 0, __ATOMIC_RELEASE);
}

static inline uint64_t used(struct ring *ring)
{
	return READ_ONCE(ring->head) - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);
}

/* Locks this CPU's ring, or else the next that is free. */
static inline __attribute__((always_inline)) struct ring *lock_any(uint64_t pid)
{
	uint64_t first = sched_getcpu();

	for (uint64_t step = 0; step < ring_count; step++) {
		struct ring *ring = &rings[(first + step) & (ring_count - 1)];

		if (likely(!READ_ONCE(ring->holder) && try_lock(ring, pid)))
			return ring;
	}
	return NULL;
}

/* This changes whenever the recorder takes a record. */
static uint64_t progress(void)
{
	uint64_t sum = 0;

	for (uint64_t index = 0; index < ring_count; index++)
		sum += READ_ONCE(rings[index].tail);
	return sum;
}

/* Locks a ring that has room, or counts the record as dropped. `full` is locked, or NULL. */
static COLD struct ring *wait_for_room(struct ring *full, uint64_t pid, uint64_t words)
{
	const struct timespec timeout = { .tv_nsec = WAIT_NS };
	uint64_t never = 0, waited = 0;
	struct ring *ring;

	if (full)
		unlock(full);
	while (is_tracking() && !READ_ONCE(shared->is_stalled)) {
		uint32_t passes = __atomic_load_n(&shared->passes, __ATOMIC_ACQUIRE);
		uint64_t before = progress(), start = nanoseconds(CLOCK_MONOTONIC), time;

		ring = lock_any(pid);
		if (ring && used(ring) <= ring_words - words)
			return ring;
		if (ring)
			unlock(ring);
		wake_recorder();
		raw_syscall(SYS_futex, (long)&shared->passes, FUTEX_WAIT, passes, (long)&timeout);
		/* After a longer time it has been stopped, and the recorder perhaps with it. */
		time = MIN(nanoseconds(CLOCK_MONOTONIC) - start, WAIT_NS);
		waited = progress() == before ? waited + time : 0;
		if (waited >= PATIENCE_NS)
			WRITE_ONCE(shared->is_stalled, 1);
	}
	__atomic_compare_exchange_n(&shared->first_drop, &never, now(), false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
	__atomic_fetch_add(&shared->dropped, 1, __ATOMIC_RELAXED);
	return NULL;
}

static inline __attribute__((always_inline)) bool send(enum kind kind, const uint64_t *words, size_t count)
{
	uint64_t pid = READ_ONCE(process->pid), total = count + 2, mask = ring_words - 1;
	uint64_t *data, head, before;
	struct ring *ring;

	if (unlikely(!pid) && (is_foreign || !(pid = learn_pid())))
		return false;
	ring = lock_any(pid);
	if (unlikely(!ring || used(ring) > ring_words - total) && !(ring = wait_for_room(ring, pid, total)))
		return false;

	data = ring_data + (ring - rings) * ring_words;
	head = READ_ONCE(ring->head);
	before = used(ring);
	/* The recorder's core has these lines, and the next lock would wait until a store had fetched one. */
	__asm__("prefetchw %0" : : "m"(data[(head + PREFETCH_WORDS) & mask]));
	data[head & mask] = pid << 32 | total << 8 | kind;
	data[(head + 1) & mask] = now();
#pragma GCC unroll 3
	for (size_t index = 0; index < count; index++)
		data[(head + 2 + index) & mask] = words[index];
	/* If a signal handler has forked meanwhile, the lock and the record are the parent's. */
	if (unlikely(READ_ONCE(process->pid) != pid))
		return false;
	__atomic_store_n(&ring->head, head + total, __ATOMIC_RELEASE);
	unlock(ring);
	if (unlikely(before + total >= ring_words / 2) && !READ_ONCE(shared->doorbell))
		wake_recorder();
	return true;
}

bool send_record(enum kind kind, const uint64_t *words, size_t count)
{
	return send(kind, words, count);
}

void send_allocation(enum kind kind, uintptr_t block, size_t size, uint64_t key)
{
	send(kind, (uint64_t[]){ block, size, key }, 3);
}

void send_free(uintptr_t block)
{
	send(FREE, (uint64_t[]){ block }, 1);
}

static void before_fork(void)
{
	fork_token = now();
	if (is_tracking())
		SEND(FORK, fork_token);
	fork_parent = READ_ONCE(process->pid);
}

/* Learning the pid now also keeps a later vfork child from leaving its own in this memory. */
static void in_child(void)
{
	if (is_tracking())
		SEND(CHILD, fork_parent, fork_token);
}

/* The kernel's record of a fork can come too late to show which blocks the child has. */
void follow_forks(void)
{
	if (shared)
		pthread_atfork(before_fork, NULL, in_child);
}

static bool is_valid(const struct header *header, uint64_t size)
{
	uint64_t count = header->rings, words = header->ring_words;
	struct stat space;

	return header->magic == MAGIC && __builtin_popcountl(count) == 1 && __builtin_popcountl(words) == 1 &&
	       count <= size && words <= size && words >= PAGE_SIZE &&
	       size == sizeof(*header) + count * (sizeof(struct ring) + words * sizeof(uint64_t)) &&
	       !raw_syscall(SYS_stat, (long)"/proc/self/ns/pid", (long)&space, 0, 0) &&
	       space.st_ino == header->pid_namespace;
}

/* `path` is a descriptor of the recorder. If that has ended, its pid may now be another's. */
static struct header *map_shared(const char *path)
{
	static const char expected[] = "/memfd:ibs-heap (deleted)";
	struct header *header = MAP_FAILED;
	char target[sizeof(expected)] = "";
	struct stat status;
	long fd;

	if (raw_syscall(SYS_readlink, (long)path, (long)target, sizeof(target), 0) != sizeof(expected) - 1 ||
	    strcmp(target, expected))
		return NULL;
	fd = raw_syscall(SYS_openat, AT_FDCWD, (long)path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0);
	if (fd < 0)
		return NULL;
	if (!raw_syscall(SYS_fstat, fd, (long)&status, 0, 0) && status.st_uid == geteuid() &&
	    (size_t)status.st_size >= sizeof(*header))
		header = (void *)syscall(SYS_mmap, NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
	raw_syscall(SYS_close, fd, 0, 0, 0);
	if (header == MAP_FAILED)
		return NULL;
	if (!is_valid(header, status.st_size)) {
		raw_syscall(SYS_munmap, (long)header, status.st_size, 0, 0);
		return NULL;
	}
	raw_syscall(SYS_madvise, (long)header, status.st_size, MADV_DONTDUMP, 0);
	return header;
}

/* On any failure the program runs untracked, which the recorder notices. This may change errno. */
void attach(void)
{
	const char *path = getenv("IBS_HEAP");
	struct header *header = path && find_object ? map_shared(path) : NULL;
	uint64_t pid = raw_syscall(SYS_getpid, 0, 0, 0, 0);

	if (!header)
		return;
	process = (void *)syscall(SYS_mmap, NULL, sizeof(*process), PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
	if (process == MAP_FAILED || raw_syscall(SYS_madvise, (long)process, sizeof(*process), MADV_WIPEONFORK, 0))
		return;
	process->pid = pid;
	ring_count = header->rings;
	ring_words = header->ring_words;
	clock_id = header->clock;
	rings = (struct ring *)(header + 1);
	ring_data = (uint64_t *)(rings + ring_count);
	/* The exec has killed this process's other threads, wherever they were. */
	for (uint64_t index = 0; index < ring_count; index++)
		if (READ_ONCE(rings[index].holder) == pid)
			unlock(&rings[index]);
	remember_program();
	shared = header;
	send_record(START, NULL, 0);
}
