// SPDX-License-Identifier: GPL-2.0
/* Accesses whose fields fields.rs knows. This is only compiled, and never run. */
#include <stddef.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline, used))

struct node { long key; struct node *next; };
struct vec { float x, y, z; };
struct body { int id; struct vec corners[4]; long mass; };
struct link { struct link *next; };
struct task { long priority; long unused; struct link run; long runtime; };
struct timer { struct link wait; long expires; } timer;
struct columns { int first[100]; int second[100]; };
struct header { char magic[4]; int offset; };
struct packet { long length; struct vec points[]; };
struct circle { int kind; long radius; };
struct square { int kind; long colour, side; };
typedef struct { char tag; union { long whole; double real; }; unsigned int low:3, high:9; short last; } cell_t;

struct body bodies[10] __attribute__((used));
cell_t cell;
long table[100];
char pool[4096];
__thread struct node first_local = { 1, NULL };
__thread struct body local;
static __thread struct task hidden[8];

KEPT long chain(struct node *node) { return node->next->next->key; }
KEPT float corner(struct body *all, long i, long j) { return all[i].corners[j].y; }
KEPT float flexible(struct packet *packet, long i) { return packet->points[i].z; }
KEPT float skewed(struct packet *packet, long i) { return packet->points[i + 3].z; }
KEPT long thread_local(long i) { return local.mass + first_local.key + hidden[i].runtime++; }
KEPT long in_pool(long i) { struct node *volatile node = (struct node *)pool + i; return node->key; }

KEPT long on_stack(void)
{
	volatile struct task task;

	task.runtime = 1;
	return task.runtime;
}

/* Each of these has an obvious answer that is wrong. */
KEPT long past_the_member(struct link *link) { return *(long *)((char *)link + 8); }
KEPT int either_array(struct columns *all, int which, long i) { return (which ? all->first : all->second)[i]; }
KEPT int previous(struct columns *all, long i) { return all->second[i - 1]; }
KEPT long by_offset(struct header *header) { return *(long *)((char *)header + header->offset); }
KEPT long page_start(struct node *node) { return *(long *)((size_t)node & ~4095UL); }

KEPT long by_kind(void *shape, int kind)
{
	if (kind) {
		struct circle *circle = shape;

		return circle->radius * 77;
	}
	return ((volatile struct square *)shape)->side;
}

KEPT void *wrapper(size_t size)
{
	void *block = malloc(size);

	if (!block)
		abort();
	return block;
}

KEPT struct task *new_task(void)
{
	struct task *task = wrapper(sizeof(*task));

	task->priority = 1;
	return task;
}

int main(void) { return 0; }
