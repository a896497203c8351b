// SPDX-License-Identifier: GPL-2.0
/* The inner loops of a cache, an index, a simulation and an interpreter. Usage: apps-c ROUNDS */
#include <stdlib.h>
#include <sys/queue.h>

#include "truth.h"

#define FIELD(type, member) NAMED_FIELD(#type, struct type, member, #member)
#define ARRAY(type, member) NAMED_FIELD(#type, struct type, member, #member "[]|" #member)
#define COUNT 2048
#define ORDER 8

struct item { unsigned int key; char value[44]; struct item *chain, *newer, *older; };
struct cache { struct item **buckets; struct item *newest; unsigned int size; };
struct page { int count; long keys[ORDER]; struct page *below[ORDER]; };
struct atom { float x, y, z, charge; char name[16]; SLIST_ENTRY(atom) in_cell; };
struct array { void *data; size_t length; };
struct trade { long time; int price, volume; char venue[32]; };
struct group { int parent, rank; long weight; char label[16]; };
struct object { unsigned char tag, mark; struct object *next; };
struct couple { struct object header; struct object *first, *second; };
struct blob { struct object header; size_t length; char bytes[24]; };

SLIST_HEAD(cell, atom);
#define array_index(array, type, i) (((type *)(array)->data)[i])

static unsigned long seed = 7;

APART int cache_get(struct cache *cache, unsigned int key)
{
	struct item *item = cache->buckets[key * 2654435761U % cache->size];

	while (item && item->key != key)
		item = item->chain;
	if (!item || item == cache->newest)
		return 0;
	item->newer->older = item->older;
	if (item->older)
		item->older->newer = item->newer;
	item->older = cache->newest;
	cache->newest = cache->newest->newer = item;
	return item->value[0];
}

APART long index_find(const struct page *page, long key)
{
	for (;;) {
		int i = page->count - 1;

		while (i > 0 && page->keys[i] > key)
			i--;
		if (!page->below[i])
			return page->keys[i];
		page = page->below[i];
	}
}

APART float energy(struct cell *cells, int count)
{
	struct atom *a, *b;
	float sum = 0;

	for (int i = 0; i < count; i++)
		SLIST_FOREACH(a, &cells[i], in_cell)
			for (b = SLIST_NEXT(a, in_cell); b; b = SLIST_NEXT(b, in_cell))
				sum += a->charge * b->charge * (a->x - b->x + a->y - b->y + a->z - b->z);
	return sum;
}

APART long turnover(const struct array *trades, long since)
{
	long sum = 0;

	for (size_t i = 0; i < trades->length; i++) {
		const struct trade *trade = &array_index(trades, struct trade, i);

		if (trade->time >= since)
			sum += trade->price * trade->volume;
	}
	return sum;
}

APART long group_weight(struct group *groups, int i)
{
	while (groups[i].parent != i)
		i = groups[i].parent;
	return groups[i].weight;
}

APART size_t mark(struct object *object, unsigned char colour)
{
	object->mark = colour;
	switch (object->tag) {
	case 1: {
		struct couple *couple = (struct couple *)object;

		return mark(couple->first, colour) + mark(couple->second, colour);
	}
	case 2:
		return ((struct blob *)object)->length;
	}
	return 0;
}

APART long sweep(const struct object *object, unsigned char colour)
{
	long dead = 0;

	for (; object; object = object->next)
		dead += object->mark != colour;
	return dead;
}

static void *told(const char *type, size_t size, size_t count)
{
	void *first = calloc(count, size);

	objects(type, first, size, count);
	return first;
}

#define NEW(type, count) ((struct type *)told(#type, sizeof(struct type), count))

static struct page *build_index(long first, long span)
{
	struct page *page = NEW(page, 1);

	for (; page->count < ORDER; page->count++, first += span / ORDER) {
		page->keys[page->count] = first;
		page->below[page->count] = span > ORDER ? build_index(first, span / ORDER) : NULL;
	}
	return page;
}

static struct object *build_objects(int depth, struct object **all)
{
	struct object *object = depth ? &NEW(couple, 1)->header : &NEW(blob, 1)->header;

	OBJECTS("object", object, 1);
	*object = (struct object){ depth ? 1 : 2, 0, *all }, *all = object;
	if (depth) {
		((struct couple *)object)->first = build_objects(depth - 1, all);
		((struct couple *)object)->second = build_objects(depth - 1, all);
	}
	return object;
}

static void tell_fields(void)
{
	FIELD(item, key), ARRAY(item, value), FIELD(item, chain), FIELD(item, newer), FIELD(item, older);
	FIELD(page, count), ARRAY(page, keys), ARRAY(page, below), FIELD(cell, slh_first);
	FIELD(atom, x), FIELD(atom, y), FIELD(atom, z), FIELD(atom, charge), FIELD(atom, in_cell.sle_next);
	FIELD(trade, time), FIELD(trade, price), FIELD(trade, volume), FIELD(group, parent), FIELD(group, weight);
	FIELD(couple, first), FIELD(couple, second), FIELD(blob, length);
	FIELD(object, tag), FIELD(couple, header.tag), FIELD(blob, header.tag);
	FIELD(object, mark), FIELD(couple, header.mark), FIELD(blob, header.mark);
	FIELD(object, next), FIELD(couple, header.next), FIELD(blob, header.next);
}

int main(int argc, char **argv)
{
	struct cache cache = { told("-", sizeof(void *), COUNT), NULL, COUNT };
	struct array trades = { NEW(trade, COUNT), COUNT };
	struct cell *cells = NEW(cell, COUNT / 4);
	struct group *groups = NEW(group, COUNT);
	struct page *index = build_index(0, 2 * COUNT);
	struct object *all = NULL, *root = build_objects(10, &all);
	double total = 0;

	for (unsigned int i = 0; i < COUNT; i++) {
		struct item *item = NEW(item, 1), **bucket = &cache.buckets[i * 2654435761U % COUNT];
		struct cell *cell = &cells[next_random(&seed) % (COUNT / 4)];
		struct atom *atom = NEW(atom, 1);

		item->key = i, item->chain = *bucket, item->older = cache.newest;
		if (cache.newest)
			cache.newest->newer = item;
		cache.newest = *bucket = item;
		SLIST_INSERT_HEAD(cell, atom, in_cell);
		groups[i].parent = next_random(&seed) % (i + 1);
	}
	tell_fields();
	FIELD(cache, buckets), FIELD(cache, newest), FIELD(cache, size), FIELD(array, data), FIELD(array, length);
	OBJECTS("cache", &cache, 1), OBJECTS("array", &trades, 1), SCALARS(&seed, 1);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		total += energy(cells, COUNT / 4) + turnover(&trades, -round) + mark(root, round) + sweep(all, round);
		for (int i = 0; i < COUNT / 2; i++) {
			total += cache_get(&cache, next_random(&seed) % COUNT);
			total += index_find(index, next_random(&seed) % (2 * COUNT));
			total += group_weight(groups, next_random(&seed) % COUNT);
		}
	}
	mark_time();
	return total == 42;
}
