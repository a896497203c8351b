// SPDX-License-Identifier: GPL-2.0
/*
 * The inner loops of a router, a solver, a ray tracer and a compiler. Usage: unseen-c ROUNDS
 * The unseen programs show how the report does on new code. Once it is tuned to them, write others.
 */
#include <stdlib.h>
#include <sys/queue.h>

#include "truth.h"

#define FIELD(type, member) NAMED_FIELD(#type, struct type, member, #member)
#define ARRAY(type, member) NAMED_FIELD(#type, struct type, member, #member "[]|" #member)
#define COUNT 2048

struct route { struct route *branch[2]; unsigned int gateway; };
struct flow { unsigned int source, target; unsigned long packets, bytes; LIST_ENTRY(flow) chain; };
struct term { int column; double factor; };
struct row { struct term *terms; int length; double bound; };
struct box { float low[3], high[3]; int left, right; };
struct symbol { int id; short level; struct symbol *forward[4]; };
struct operand { struct value *value; struct operand *next_use; };
struct value { int opcode, count; long constant; struct operand operands[]; };
struct vector { void **items; int length; };
struct order { char owner[32]; long price; int quantity; };

LIST_HEAD(bucket, flow);
static struct bucket flows[COUNT / 2];
static unsigned long seed = 11;

APART unsigned int route(const struct route *node, unsigned long address)
{
	unsigned int best = 0;

	do {
		if (node->gateway)
			best = node->gateway;
		node = node->branch[address & 1];
		address >>= 1;
	} while (node);
	return best;
}

APART void account(unsigned int source, unsigned int target, int bytes)
{
	struct flow *flow;

	LIST_FOREACH(flow, &flows[(source ^ target) % (COUNT / 2)], chain)
		if (flow->source == source && flow->target == target) {
			flow->packets++;
			flow->bytes += bytes;
			return;
		}
}

APART int violated(const struct row *rows, int count, const double *x)
{
	int found = 0;

	while (count--) {
		double sum = 0;

		for (int k = 0; k < rows[count].length; k++)
			sum += rows[count].terms[k].factor * x[rows[count].terms[k].column];
		found += sum > rows[count].bound;
	}
	return found;
}

APART int boxes_hit(const struct box *boxes, float point)
{
	int stack[64] = { 0 }, depth = 1, hits = 0;

	while (depth) {
		const struct box *box = &boxes[stack[--depth]];

		if (point < box->low[depth % 3] || point > box->high[depth % 3])
			continue;
		hits++;
		if (box->left)
			stack[depth++] = box->left, stack[depth++] = box->right;
	}
	return hits;
}

APART int look_up(const struct symbol *symbol, int id)
{
	for (int level = 3; level >= 0; level--)
		while (symbol->forward[level] && symbol->forward[level]->id <= id)
			symbol = symbol->forward[level];
	return symbol->level;
}

APART long fold(struct value **program, int count)
{
	long sum = 0;

	for (struct value **at = program; at < program + count; at++)
		for (int k = 0; k < (*at)->count; k++)
			if ((*at)->operands[k].value->opcode == 0)
				sum += (*at)->operands[k].value->constant;
	return sum;
}

APART long exposure(const struct vector *orders)
{
	long sum = 0;

	for (int i = 0; i < orders->length; i++) {
		const struct order *order = orders->items[i];

		sum += order->price * order->quantity;
	}
	return sum;
}

#define NEW(type, count) ((struct type *)allocate(#type, sizeof(struct type), count))

static void *allocate(const char *type, size_t size, size_t count)
{
	void *block = calloc(count + 4, size);

	objects(type, block, size, count);
	return block;
}

static void tell_fields(void)
{
	ARRAY(route, branch), FIELD(route, gateway), FIELD(flow, source), FIELD(flow, target), FIELD(flow, packets);
	FIELD(flow, bytes), FIELD(flow, chain.le_next), FIELD(bucket, lh_first), FIELD(term, column), FIELD(term, factor);
	FIELD(row, terms), FIELD(row, length), FIELD(row, bound), ARRAY(box, low), ARRAY(box, high), FIELD(box, left);
	FIELD(box, right), FIELD(symbol, id), FIELD(symbol, level), ARRAY(symbol, forward), FIELD(value, opcode);
	FIELD(value, count), FIELD(value, constant), FIELD(vector, items), FIELD(vector, length), FIELD(order, price);
	FIELD(order, quantity), NAMED_FIELD("operand|value.operands[]", struct operand, value, "value");
}

int main(int argc, char **argv)
{
	struct vector orders = { allocate("-", sizeof(void *), COUNT), COUNT };
	struct value **program = allocate("-", sizeof(void *), COUNT);
	struct symbol *symbols = NEW(symbol, 1), *last[4] = { symbols, symbols, symbols, symbols };
	struct route *routes = NEW(route, 1);
	struct row *rows = NEW(row, COUNT);
	struct box *boxes = NEW(box, COUNT);
	double *x = allocate("-", sizeof(double), COUNT), total = 0;

	boxes[0] = (struct box){ { 0 }, { COUNT, COUNT, COUNT }, 0, 0 };
	for (int i = 0; i < COUNT; i++) {
		struct symbol *symbol = NEW(symbol, 1);
		struct flow *flow = NEW(flow, 1);
		struct route **link = &routes;

		for (unsigned long address = next_random(&seed); *link; address >>= 1)
			link = &(*link)->branch[address & 1];
		(*link = NEW(route, 1))->gateway = i;
		flow->source = i, flow->target = 80;
		LIST_INSERT_HEAD(&flows[(i ^ 80) % (COUNT / 2)], flow, chain);
		rows[i] = (struct row){ NEW(term, 3), 3, 0 };
		for (int k = 0; k < 3 && 2 * i + 2 < COUNT; k++) {
			boxes[i].left = 2 * i + 1, boxes[i].right = 2 * i + 2;
			boxes[2 * i + 1].low[k] = boxes[i].low[k], boxes[2 * i + 2].high[k] = boxes[i].high[k];
			boxes[2 * i + 1].high[k] = boxes[2 * i + 2].low[k] = (boxes[i].low[k] + boxes[i].high[k]) / 2;
		}
		symbol->id = i;
		for (int level = 0; level < 4 && i % (1 << 3 * level) == 0; level++)
			last[level] = last[level]->forward[level] = symbol;
		program[i] = NEW(value, 1), program[i]->count = 2;
		OBJECTS("operand", program[i]->operands, 2);
		for (int k = 0; k < 2; k++) {
			rows[i].terms[k].column = next_random(&seed) % COUNT;
			program[i]->operands[k].value = program[next_random(&seed) % (i + 1)];
		}
		orders.items[i] = NEW(order, 1);
	}
	tell_fields();
	OBJECTS("bucket", flows, COUNT / 2), OBJECTS("vector", &orders, 1), SCALARS(&seed, 1);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		total += violated(rows, COUNT, x) + fold(program, COUNT) + exposure(&orders);
		for (int i = 0; i < COUNT / 4; i++) {
			account(next_random(&seed) % COUNT, 80, round);
			total += route(routes, next_random(&seed)) + look_up(symbols, next_random(&seed) % COUNT);
			total += boxes_hit(boxes, next_random(&seed) % COUNT + 0.5);
		}
	}
	mark_time();
	return total == 42;
}
