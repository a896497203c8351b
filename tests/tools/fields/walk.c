// SPDX-License-Identifier: GPL-2.0
/* Walks the data structures that C programs have. Usage: walk-c ROUNDS */
#include <stdlib.h>

#include "truth.h"

#define FIELD(tag, member) NAMED_FIELD(#tag, struct tag, member, #member)
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

enum { COUNT = 3000, BUCKETS = 1024, SLOTS = 4096, LOCAL = 600 };

struct node { long key; struct node *next; char label[24]; int weight; };
struct link { struct link *next, *prev; };
struct task { int priority; char name[60]; struct link run; long runtime; };
struct tree { long key; struct tree *left, *right; long value; };
struct payload { long header[8]; long amount; };
struct entry { struct entry *next; unsigned long hash; struct payload *payload; };
struct table { unsigned long mask; struct entry **buckets; };
struct slot { unsigned int key; unsigned short state; long value; long spare[5]; };
struct vec { float x, y, z; };
struct particle { int id; struct vec position, velocity; double history[7]; double mass; };
struct account { long owner; long balance; char notes[56]; };
struct counter { long misses; long hits; long unused[9]; };
struct frame { long depth; long cost; long unused[9]; };
struct message { unsigned long length; struct part { long kind; long bytes; long unused[3]; } parts[]; };

struct account accounts[COUNT];
static __thread struct counter counters[LOCAL];
static unsigned long seed = 1;

APART long sum_list(const struct node *node)
{
	long sum = 0;

	for (; node; node = node->next)
		sum += node->key * node->weight;
	return sum;
}

APART long run_tasks(struct link *queue)
{
	long sum = 0;

	for (struct link *at = queue->next; at != queue; at = at->next) {
		struct task *task = container_of(at, struct task, run);

		sum += task->priority + task->runtime++;
	}
	return sum;
}

static void insert(struct tree **link, struct tree *new)
{
	while (*link)
		link = new->key < (*link)->key ? &(*link)->left : &(*link)->right;
	*link = new;
}

APART long search(const struct tree *root, int times)
{
	long sum = 0;

	while (times--) {
		long key = next_random(&seed) % (4 * COUNT);
		const struct tree *at = root;

		while (at && at->key != key)
			at = key < at->key ? at->left : at->right;
		sum += at ? at->value : 0;
	}
	return sum;
}

APART long sum_tree(const struct tree *tree)
{
	return tree ? sum_tree(tree->left) + tree->value + sum_tree(tree->right) : 0;
}

APART long look_up(const struct table *table, int times)
{
	long sum = 0;

	while (times--) {
		unsigned long hash = next_random(&seed) % COUNT;

		for (struct entry *entry = table->buckets[hash & table->mask]; entry; entry = entry->next)
			if (entry->hash == hash)
				sum += entry->payload->amount;
	}
	return sum;
}

APART long probe(const struct slot *slots, int times)
{
	long sum = 0;

	while (times--) {
		unsigned int key = next_random(&seed) % SLOTS, at = key;

		while (slots[at].state && slots[at].key != key)
			at = (at + 1) % SLOTS;
		sum += slots[at].value;
	}
	return sum;
}

APART double advance(struct particle *particles, int count)
{
	double mass = 0;

	for (int i = 0; i < count; i++) {
		particles[i].position.y += particles[i].velocity.z;
		mass += particles[i].mass;
	}
	return mass;
}

APART long sum_parts(const struct message *message)
{
	long sum = 0;

	for (unsigned long i = 0; i < message->length; i++)
		sum += message->parts[i].bytes;
	return sum;
}

APART long settle(int times)
{
	long sum = 0;

	while (times--) {
		sum += accounts[next_random(&seed) % COUNT].balance++;
		sum += counters[next_random(&seed) % LOCAL].hits++;
	}
	return sum;
}

static void tell_fields(void)
{
	FIELD(node, key), FIELD(node, next), FIELD(node, weight);
	FIELD(link, next), FIELD(task, priority), FIELD(task, run.next), FIELD(task, runtime);
	FIELD(tree, key), FIELD(tree, left), FIELD(tree, right), FIELD(tree, value);
	FIELD(payload, amount), FIELD(entry, next), FIELD(entry, hash), FIELD(entry, payload);
	FIELD(table, mask), FIELD(table, buckets), FIELD(slot, key), FIELD(slot, state), FIELD(slot, value);
	FIELD(particle, position.y), FIELD(particle, velocity.z), FIELD(particle, mass);
	FIELD(account, balance), FIELD(counter, hits), FIELD(frame, cost);
	FIELD(message, length), FIELD(part, bytes);
	NAMED_FIELD("message.parts[]", struct part, bytes, "bytes");
}

int main(int argc, char **argv)
{
	struct table table = { BUCKETS - 1, calloc(BUCKETS, sizeof(struct entry *)) };
	struct particle *particles = calloc(COUNT, sizeof(*particles));
	struct slot *slots = calloc(SLOTS, sizeof(*slots));
	struct message *message = calloc(1, sizeof(*message) + COUNT * sizeof(struct part));
	struct link queue = { &queue, &queue };
	struct frame frames[LOCAL] = { 0 };
	struct node *list = NULL;
	struct tree *root = NULL;
	long sum = 0;

	for (int i = 0; i < COUNT; i++) {
		struct node *node = calloc(1, sizeof(*node)); /* site of node */
		struct task *task = calloc(1, sizeof(*task));
		struct tree *tree = calloc(1, sizeof(*tree));
		struct entry *entry = malloc(sizeof(*entry));

		node->next = list;
		list = node;
		task->run.next = queue.next;
		queue.next = &task->run;
		tree->key = next_random(&seed) % (4 * COUNT);
		insert(&root, tree);
		*entry = (struct entry){ table.buckets[i % BUCKETS], i, calloc(1, sizeof(struct payload)) };
		table.buckets[i % BUCKETS] = entry;
		slots[next_random(&seed) % SLOTS].state = i % 2;
		OBJECTS("node", node, 1), OBJECTS("task", task, 1), OBJECTS("link", &task->run, 1);
		OBJECTS("tree", tree, 1), OBJECTS("entry", entry, 1), OBJECTS("payload", entry->payload, 1);
	}
	message->length = COUNT;
	tell_fields();
	OBJECTS("table", &table, 1), SCALARS(table.buckets, BUCKETS), OBJECTS("slot", slots, SLOTS);
	OBJECTS("particle", particles, COUNT), OBJECTS("account", accounts, COUNT);
	OBJECTS("counter", counters, LOCAL), OBJECTS("frame", frames, LOCAL), OBJECTS("link", &queue, 1);
	OBJECTS("message", message, 1), OBJECTS("part", message->parts, COUNT);
	OBJECTS("message.parts[]", message->parts, COUNT), SCALARS(&seed, 1);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		sum += sum_list(list) + run_tasks(&queue) + search(root, COUNT / 4) + sum_tree(root);
		sum += look_up(&table, COUNT / 2) + probe(slots, COUNT) + advance(particles, COUNT);
		sum += sum_parts(message) + settle(COUNT);
		for (int i = 0; i < COUNT; i++)
			sum += frames[next_random(&seed) % LOCAL].cost++;
	}
	mark_time();
	return sum == 42;
}
