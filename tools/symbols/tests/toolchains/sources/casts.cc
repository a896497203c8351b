// SPDX-License-Identifier: MIT OR GPL-2.0
// Accesses through pointers that DWARF has no variable for. This is only compiled, and never run.
#include <array>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>

#define KEPT extern "C" __attribute__((noinline, used))
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct Node { int kind; };
struct Number : Node { double value; };
struct Name : Node { long id; };
struct Binary : Node { Node *left, *right; };
struct Checked : Binary { long spare, line; };
struct Call : Node { int spare[9]; Node *arguments[8]; };

struct Link { Link *next; };
struct Timer { short level, spare[3]; Link link; } timer;
struct Header { char tag; };
struct Packet { Header header; int length; } packet;
struct Point { float x, y; };
struct Mass { Point at; float mass; } mass;
struct Body { long spare[6], mass; };
struct Page { int count; long keys[8]; };
struct Array { void *data; long length; };
struct Order { long id; };
struct Stock { long count; };

KEPT void define(Node **all)
{
	all[0] = new Number(), all[1] = new Name(), all[2] = new Checked(), all[3] = new Call();
}

KEPT double by_float(Node *node, double by) { return static_cast<Number *>(node)->value * by; }
KEPT bool by_neighbour(Node *node) { return static_cast<Binary *>(node)->left == static_cast<Binary *>(node)->right; }
KEPT Node *in_array(Node *node, long i) { return static_cast<Call *>(node)->arguments[i]; }
KEPT int from_link(Link *link) { return container_of(link, Timer, link)->level; }
KEPT int from_header(Header *header) { return reinterpret_cast<Packet *>(header)->length; }

KEPT long before(Page *page, long i) { return page->keys[i - 1]; }

KEPT long by_column(std::array<std::array<Body, 64>, 32> &grid)
{
	long sum = 0;

	for (size_t x = 0; x < 64; x++)
		for (size_t y = 0; y < 32; y++)
			if (grid[y][x].mass & 1)
				sum = sum * 3 + grid[y][x].mass;
	return sum;
}

KEPT long untyped_array(void **data, long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++) {
		const Body *body = static_cast<Body *>(*data) + i;

		sum = sum * 3 + body->mass;
	}
	return sum;
}

// Each of these has several answers.
KEPT long any_word(Node *node) { return static_cast<Name *>(node)->id; }
KEPT float next_point(Point *points) { return points[1].x; }

extern "C" long opaque(void *);

// No variable has the type of the elements, and their size is a multiple of the owner's.
KEPT long no_variable(Array *array, long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++)
		sum = sum * 3 + static_cast<Body *>(array->data)[2 * i].spare[1];
	return sum;
}

// So many values are live that the pointer is kept on the stack.
KEPT long owned(long count)
{
	auto bodies = std::make_unique<Body[]>(count);
	long sum = 0;

	asm volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15");
	opaque(bodies.get());
	for (long i = 0; i < count; i++)
		sum += bodies[i].mass * bodies[i].mass;
	return sum;
}

// Nodes of the same shape are told apart by their containers.
#define WALK(name, Container, value)              \
	KEPT long name(const Container &all)      \
	{                                         \
		long sum = 0;                     \
		for (auto at = all.begin(); at != all.end(); ++at) \
			sum += at->value;         \
		return sum;                       \
	}

using OrderTable = std::unordered_map<long, Order>;
using StockTable = std::unordered_map<long, Stock>;
using OrderMap = std::map<long, Order>;
using StockMap = std::map<long, Stock>;

WALK(order_list, std::list<Order>, id)
WALK(stock_list, std::list<Stock>, count)
WALK(order_table, OrderTable, second.id)
WALK(stock_table, StockTable, second.count)
KEPT long order_map(OrderMap &all, long key) { return all.lower_bound(key)->second.id; }
KEPT long stock_map(StockMap &all, long key) { return all.lower_bound(key)->second.count; }

KEPT void step(OrderMap::iterator &at) { ++at; }

// clang describes a class only where it is constructed.
KEPT long construct()
{
	std::list<Order> orders(1);
	std::list<Stock> stocks(1);

	return opaque(&orders) + opaque(&stocks) + opaque(new OrderTable{ {} }) + opaque(new StockTable{ {} }) +
	       opaque(new OrderMap{ {} }) + opaque(new StockMap{ {} });
}
