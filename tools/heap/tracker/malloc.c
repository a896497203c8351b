// SPDX-License-Identifier: MIT OR GPL-2.0
/* The hooks of the C library's functions. Each calls the definition that the program would have got. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ibs_heap.h"
#include "tracker.h"

#define HOOKED(X) \
	X(malloc) X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) \
	X(pvalloc) X(mmap) X(mremap) X(munmap) X(dlclose)

static struct { HOOKED(DECLARE_NEXT) } next;

/* The library that has the next malloc, unless that is the C library. */
static struct object allocator;
static bool is_resolved, is_started;

/* The C library has all of these, and dlsym allocates only when it fails. */
static COLD void resolve(void)
{
	is_resolved = true;
	HOOKED(RESOLVE_NEXT)
}

bool is_in_allocator(uintptr_t address)
{
	return address - allocator.start < allocator.end - allocator.start;
}

/*
 * Other libraries' constructors can allocate before this one's runs, so the first allocation calls this.
 * There is only one thread then, since making another allocates. It calls malloc itself, so mmap's hook
 * must not: the allocator may be holding its lock.
 */
static COLD void start(void)
{
	int saved_errno = errno;
	struct object libc;

	if (!is_resolved)
		resolve();
	/* The loader allocates before the C library has its environment. */
	if (!environ)
		return;
	is_started = true;
	if (find_object && !find_object((uintptr_t)next.dlclose, &libc) &&
	    !find_object((uintptr_t)next.malloc, &allocator) && allocator.map == libc.map)
		allocator.end = allocator.start;
	hook_exec();
	hook_operators();
	attach();
	errno = saved_errno;
}

void start_once(void)
{
	if (unlikely(!is_started))
		start();
}

static __attribute__((constructor)) void construct(void)
{
	start_once();
	follow_forks();
}

/* AddressSanitizer refuses to run behind another library, though this one passes every call on. */
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

/* The allocator's calls to itself, and the mappings that it cuts blocks from, are not the program's. */
static inline bool is_wanted(const struct frame *caller)
{
	return is_tracking() && !is_in_allocator(caller->ip);
}

void *note_malloc(void *block, size_t size, const struct frame *caller)
{
	if (block && is_wanted(caller))
		send_block(MALLOC, block, size, caller, NULL);
	return block;
}

void note_free(void *block)
{
	if (block && is_tracking())
		send_free((uintptr_t)block);
}

#define ALLOCATOR(name, parameters, arguments, size) \
	EXPORT void *name parameters \
	{ \
		start_once(); \
		return note_malloc(next.name arguments, size, &CALLER); \
	}

ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), (size + PAGE_SIZE - 1) & -PAGE_SIZE)

EXPORT void *calloc(size_t count, size_t size)
{
	start_once();
	/* Before glibc 2.34, the first dlsym calls this, and does without the memory. */
	return next.calloc ? note_malloc(next.calloc(count, size), count * size, &CALLER) : NULL;
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	int error;

	start_once();
	error = next.posix_memalign(block, alignment, size);
	if (!error)
		note_malloc(*block, size, &CALLER);
	return error;
}

EXPORT void free(void *block)
{
	start_once();
	note_free(block);
	next.free(block);
}

/*
 * Whether the old block ends is known only afterwards, when another thread may already have been given
 * its address. The time in the record tells the two blocks apart. reallocarray calls this too.
 */
EXPORT void *realloc(void *old, size_t size)
{
	uintptr_t address = (uintptr_t)old;
	uint64_t before;
	void *block;

	start_once();
	before = old && is_tracking() ? now() : 0;
	block = next.realloc(old, size);
	if (before && (block || !size))
		SEND(FREE, address, before);
	return note_malloc(block, size, &CALLER);
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	struct frame caller = CALLER;
	void *start;

	if (!is_resolved)
		resolve();
	start = next.mmap(hint, size, protection, flags, fd, offset);
	if (start != MAP_FAILED && is_wanted(&caller))
		send_block(MMAP, start, size, &caller, NULL);
	return start;
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
	uint64_t before = is_tracking() ? now() : 0;
	int result;

	if (!is_resolved)
		resolve();
	forget_readable((uintptr_t)start, size);
	result = next.munmap(start, size);
	if (before && !result)
		SEND(MUNMAP, (uintptr_t)start, size, before);
	return result;
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	uint64_t before = is_tracking() ? now() : 0;
	struct frame caller = CALLER;
	void *start, *wanted = NULL;
	va_list rest;

	if (!is_resolved)
		resolve();
	va_start(rest, flags);
	if (flags & ~MREMAP_MAYMOVE)
		wanted = va_arg(rest, void *);
	va_end(rest);
	start = next.mremap(old, old_size, size, flags, wanted);
	if (start != MAP_FAILED && before && is_wanted(&caller)) {
		SEND(MUNMAP, (uintptr_t)old, old_size, before);
		send_block(MMAP, start, size, &caller, NULL);
	}
	return start;
}

EXPORT int dlclose(void *handle)
{
	int result;

	start_once();
	result = next.dlclose(handle);
	__atomic_fetch_add(&generation, 1, __ATOMIC_RELAXED);
	return result;
}

static void pool_alloc(void *block, size_t size, const char *name)
{
	if (block && is_tracking())
		send_block(POOL_ALLOC, block, size, &CALLER, name);
}

static void pool_release(void *start, size_t size)
{
	if (start && is_tracking())
		SEND(POOL_FREE, (uintptr_t)start, size);
}

EXPORT const struct ibs_heap_calls ibs_heap_tracker = { pool_alloc, pool_release };
