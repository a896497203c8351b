/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The memory that the recorder shares with every tracked process. src/shared.rs and src/record.rs
 * are the other side.
 *
 * It has a header, a struct ring for each ring, and then the rings' words. A thread locks any ring
 * that is free, so it never waits for one that a signal has interrupted or that has been killed.
 *
 *	tracker					recorder
 *	lock, read the clock			read the clock
 *	write the record			read `head` (acquire)
 *	write `head` (release), unlock		take the records that are older than its time
 *						write `tail` (release)
 *
 * A free is published before the allocator sees it, and an allocation before the program does. So
 * when the recorder takes a record, it has taken all that led to it, from whichever ring.
 */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <stdint.h>

#define MAGIC 0x3170616568736269 /* "ibsheap1" */
#define CLOCK_TSC UINT64_MAX
#define MAX_FRAMES 24
#define MAX_NAME 127
#define MAX_BUILD_ID 32

struct header {
	uint64_t magic;
	uint64_t rings, ring_words;	/* Both are powers of two. */
	uint64_t clock;			/* CLOCK_TSC, or a clockid_t. */
	uint64_t pid_namespace;		/* The inode of the recorder's. */
	uint64_t is_closed;
	_Alignas(128) uint32_t doorbell; /* A futex, set to 1 to wake the recorder. */
	_Alignas(8) uint32_t passes;	/* A futex, raised when the recorder has emptied the rings. */
	uint64_t is_stalled;		/* A wait was in vain. The next pass clears this. */
	uint64_t dropped;
	uint64_t first_drop;		/* The time of the first drop since the last pass, or 0. */
};

struct ring {
	_Alignas(128) uint64_t holder;	/* The pid that has locked it, or 0. */
	uint64_t head;			/* The words that have been written. */
	_Alignas(128) uint64_t tail;	/* The words that have been read. */
};

/* A record's first word is pid << 32 | words << 8 | kind, and its second is its time. */
enum kind {
	START = 1,	/* a program has started */
	FORK,		/* token: the process is about to fork */
	CHILD,		/* parent, token: it has come from that fork */
	BINARY,		/* key, bytes of build id, build id in 4 words, path */
	STACK,		/* key, frames, a binary's key and a file offset for each, name */
	MALLOC,		/* address, size, stack's key */
	MMAP,		/* likewise */
	POOL_ALLOC,	/* likewise */
	FREE,		/* address, and perhaps a time: only a block that is no newer than that */
	MUNMAP,		/* address, size, time */
	POOL_FREE,	/* address, size */
};

#endif
