/* SPDX-License-Identifier: GPL-2.0 */
/* The reader's side of a mapped ring. */
#include <sys/mman.h>

#include "session.h"

#define PAGE 4096
#define READ_WRITE (PROT_READ | PROT_WRITE)

static inline uint32_t head_of(struct ibs_ring *ring)
{
	return __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
}

static inline void set_tail(struct ibs_ring *ring, uint32_t tail)
{
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
}

static inline struct session open_spin(int cpu, enum engine engine, int capacity)
{
	struct session session = open_session(cpu, engine, (struct ibs_config){ CODE_OF(spin) });

	set_capacity(&session, capacity);
	return session;
}
