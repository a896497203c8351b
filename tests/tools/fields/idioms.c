// SPDX-License-Identifier: GPL-2.0
/* Walks data through casts, macros and untyped containers. Usage: idioms-c ROUNDS */
#include <stdlib.h>
#include <sys/queue.h>

#include "truth.h"

#define FIELD(type, member) NAMED_FIELD(#type, struct type, member, #member)
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define COUNT 2048

struct list_head { struct list_head *next, *prev; };
struct timer { long expires; char name[40]; struct list_head link; long fired; };
struct request { int status; char url[60]; long bytes; TAILQ_ENTRY(request) queue; };
struct cell { void *data; struct cell *next; };
struct user { char name[48]; long logins; };
struct slot { unsigned long hash; long key; long value; };
struct table { struct slot *slots; size_t mask; };
struct job { double due; int id; char spare[20]; };
struct trie { long count; struct trie *child[8]; };
struct edge { int to; float weight; };
struct graph { int *first; struct edge *edges; int vertices; };
struct expr { int kind; };
struct literal { struct expr base; int spare[9]; long value; };
struct sum { struct expr base; struct expr *left, *right; };

TAILQ_HEAD(requests, request);
static unsigned long seed = 1;

APART long expire(struct list_head *head, long now)
{
	long count = 0;

	for (struct list_head *at = head->next; at != head; at = at->next)
		if (container_of(at, struct timer, link)->expires < now)
			count += container_of(at, struct timer, link)->fired++;
	return count;
}

APART long served(struct requests *all)
{
	struct request *request;
	long sum = 0;

	TAILQ_FOREACH(request, all, queue)
		if (request->status != 404)
			sum += request->bytes;
	return sum;
}

APART long logins(struct cell *list)
{
	long sum = 0;

	for (; list; list = list->next) {
		struct user *user = list->data;

		sum += user->logins;
	}
	return sum;
}

static inline struct slot *probe(struct table *table, long key)
{
	unsigned long hash = key * 0x9e3779b97f4a7c15UL | 1;
	size_t i = hash >> 40 & table->mask;

	while (table->slots[i].hash && (table->slots[i].hash != hash || table->slots[i].key != key))
		i = (i + 1) & table->mask;
	table->slots[i].hash = hash;
	return &table->slots[i];
}

APART long look_up(struct table *table)
{
	long sum = 0;

	for (int i = 0; i < COUNT; i++)
		sum += probe(table, next_random(&seed) % COUNT)->value;
	return sum;
}

APART void replace_top(struct job *heap, size_t count, double due)
{
	size_t at = 0, child;

	while ((child = 2 * at + 1) < count) {
		if (child + 1 < count && heap[child + 1].due < heap[child].due)
			child++;
		if (heap[child].due >= due)
			break;
		heap[at].due = heap[child].due;
		heap[at].id = heap[child].id;
		at = child;
	}
	heap[at].due = due;
}

static int by_due(const void *a, const void *b)
{
	return (((const struct job *)a)->due > ((const struct job *)b)->due) -
	       (((const struct job *)a)->due < ((const struct job *)b)->due);
}

APART long prefixes(const struct trie *node, unsigned long word)
{
	long sum = 0;

	for (; node; node = node->child[word & 7], word >>= 3)
		sum += node->count;
	return sum;
}

APART double relax(const struct graph *graph, const double *rank)
{
	double sum = 0;

	for (int v = 0; v < graph->vertices; v++)
		for (int e = graph->first[v]; e < graph->first[v + 1]; e++)
			sum += rank[graph->edges[e].to] * graph->edges[e].weight;
	return sum;
}

APART long evaluate(const struct expr *expr)
{
	if (expr->kind == 0)
		return ((const struct literal *)expr)->value;
	return evaluate(((const struct sum *)expr)->left) + evaluate(((const struct sum *)expr)->right);
}

static void *told(const char *type, size_t size, size_t count)
{
	void *first = calloc(count, size);

	objects(type, first, size, count);
	return first;
}

#define NEW(type, count) ((struct type *)told(#type, sizeof(struct type), count))

static struct expr *parse(int depth)
{
	struct expr *expr = depth ? &NEW(sum, 1)->base : &NEW(literal, 1)->base;

	OBJECTS("expr", expr, 1);
	expr->kind = depth;
	if (depth) {
		((struct sum *)expr)->left = parse(depth - 1);
		((struct sum *)expr)->right = parse(depth - 1);
	}
	return expr;
}

static void tell_fields(void)
{
	FIELD(list_head, next), FIELD(timer, expires), FIELD(timer, fired), FIELD(timer, link.next);
	FIELD(request, status), FIELD(request, bytes), FIELD(request, queue.tqe_next);
	FIELD(cell, data), FIELD(cell, next), FIELD(user, logins);
	FIELD(slot, hash), FIELD(slot, key), FIELD(slot, value), FIELD(job, due), FIELD(job, id);
	FIELD(trie, count), NAMED_FIELD("trie", struct trie, child, "child[]|child");
	FIELD(edge, to), FIELD(edge, weight), FIELD(expr, kind), FIELD(sum, base.kind), FIELD(literal, base.kind);
	FIELD(literal, value), FIELD(sum, left), FIELD(sum, right);
}

int main(int argc, char **argv)
{
	struct list_head timers = { &timers, &timers };
	struct requests requests = TAILQ_HEAD_INITIALIZER(requests);
	struct table table = { NEW(slot, 2 * COUNT), 2 * COUNT - 1 };
	struct graph graph = { told("-", sizeof(int), COUNT + 1), NEW(edge, 4 * COUNT), COUNT };
	struct job *heap = NEW(job, COUNT), *sorted = NEW(job, COUNT);
	double *rank = told("-", sizeof(double), COUNT), total = 0;
	struct trie *words = NEW(trie, 1);
	struct expr *tree = parse(10);
	struct cell *users = NULL;

	for (int i = 0; i < COUNT; i++) {
		struct timer *timer = NEW(timer, 1);
		struct request *request = NEW(request, 1);
		struct cell *cell = NEW(cell, 1);
		struct trie **link = &words;

		OBJECTS("list_head", &timer->link, 1);
		timer->link.next = timers.next, timers.next = &timer->link;
		TAILQ_INSERT_TAIL(&requests, request, queue);
		*cell = (struct cell){ NEW(user, 1), users }, users = cell;
		probe(&table, i)->key = i;
		sorted[i].due = i;
		for (unsigned long word = next_random(&seed); *link; word >>= 3)
			link = &(*link)->child[word & 7];
		*link = NEW(trie, 1);
		graph.first[i + 1] = 4 * (i + 1);
		for (int e = 4 * i; e < 4 * i + 4; e++)
			graph.edges[e].to = next_random(&seed) % COUNT;
	}
	tell_fields();
	FIELD(table, slots), FIELD(table, mask), FIELD(graph, first), FIELD(graph, edges), FIELD(graph, vertices);
	FIELD(requests, tqh_first), OBJECTS("requests", &requests, 1), OBJECTS("list_head", &timers, 1);
	OBJECTS("table", &table, 1), OBJECTS("graph", &graph, 1), SCALARS(&seed, 1);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		total += expire(&timers, round) + served(&requests) + logins(users) + look_up(&table);
		total += relax(&graph, rank) + evaluate(tree);
		for (int i = 0; i < COUNT / 4; i++) {
			struct job wanted = { .due = next_random(&seed) % COUNT };

			replace_top(heap, COUNT, heap[0].due + wanted.due);
			total += prefixes(words, next_random(&seed));
			total += !bsearch(&wanted, sorted, COUNT, sizeof(*sorted), by_due);
		}
	}
	mark_time();
	return total == 42;
}
