/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Lets a pool or arena tell `ibs record --heap` about the blocks that it hands out:
 *
 *	struct node *node = pool_take(pool);
 *	ibs_heap_alloc(node, sizeof(*node), "struct node");
 *	...
 *	ibs_heap_free(node);
 *	pool_give_back(pool, node);
 *
 * A sample then goes to that block and its caller, not to the memory that the
 * pool was cut from. Without such a recorder a call costs a load and a branch.
 * Nothing needs to be linked, except -ldl before glibc 2.34.
 */
#ifndef IBS_HEAP_H
#define IBS_HEAP_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>

struct ibs_heap_calls {
	void (*alloc)(void *block, size_t size, const char *name);
	void (*release)(void *start, size_t size);
};

/* The tracker's functions, or NULL. A weak symbol would not do: a linker may resolve it to 0. */
static inline const struct ibs_heap_calls *ibs_heap_find_tracker(void)
{
	static const struct ibs_heap_calls none = { 0, 0 };
	static const void *known;
	const void *calls = __atomic_load_n(&known, __ATOMIC_RELAXED);

	if (!calls) {
		/* The null handle is RTLD_DEFAULT, which only _GNU_SOURCE defines. */
		calls = getenv("IBS_HEAP") ? dlsym(NULL, "ibs_heap_tracker") : NULL;
		calls = calls ? calls : &none;
		__atomic_store_n(&known, calls, __ATOMIC_RELAXED);
	}
	return calls == &none ? NULL : (const struct ibs_heap_calls *)calls;
}

/*
 * The block is in use from now on, in place of any of a pool's that it overlaps.
 * The report shows the first 127 bytes of `name`, which may be NULL.
 */
static inline void ibs_heap_alloc(void *block, size_t size, const char *name)
{
	const struct ibs_heap_calls *tracker = ibs_heap_find_tracker();

	if (tracker)
		tracker->alloc(block, size, name);
}

/* Ends each of a pool's blocks that overlaps the range, as when an arena is reset. */
static inline void ibs_heap_free_range(void *start, size_t size)
{
	const struct ibs_heap_calls *tracker = ibs_heap_find_tracker();

	if (tracker)
		tracker->release(start, size);
}

/* Ends one block. A block also ends when the memory around it is freed or unmapped. */
static inline void ibs_heap_free(void *block)
{
	ibs_heap_free_range(block, 1);
}

#endif /* IBS_HEAP_H */
