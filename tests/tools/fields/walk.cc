// SPDX-License-Identifier: GPL-2.0
// Walks libstdc++'s containers, and classes of its own. Usage: walk-c++ ROUNDS
// It is built with -fno-access-control, so that it can tell where the containers' own links are.
#include <algorithm>
#include <cstdlib>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "truth.hh"

constexpr int COUNT = 3000;

namespace shop {
struct Order { long id; char note[48]; double price; };
struct Stock { long reserved[5]; int count; };
struct Customer { char name[40]; long visits; };
struct Point { double x, y; };
struct Shelf { int id; Point corners[4]; double load; };
struct Event { long time; long spare[4]; int kind; };

struct Category {
	long key;
	std::unique_ptr<Category> left, right;
	long items = 1;
};

struct Shape {
	virtual ~Shape() = default;
	virtual double area() const = 0;
	long colour[7] = {};
};

struct Circle : Shape {
	double area() const override { return 3 * radius * radius; }
	double radius = 1;
};

struct Square : Shape {
	double area() const override { return side * side; }
	long border = 0;
	double side = 2;
};
}

using namespace shop;
using Stocks = std::map<long, Stock>;
using Customers = std::unordered_map<long, Customer>;

static unsigned long seed = 1;

APART double total(const std::list<Order> &orders)
{
	double sum = 0;

	for (const Order &order : orders)
		sum += order.price * order.id;
	return sum;
}

APART long count_ids(const std::list<Order> &orders)
{
	long sum = 0;

	for (auto at = orders.begin(); at != orders.end(); ++at)
		sum += at->id;
	return sum;
}

APART long in_stock(const Stocks &stocks, int times)
{
	long sum = 0;

	while (times--) {
		auto found = stocks.find(next_random(&seed) % (2 * COUNT));

		if (found != stocks.end())
			sum += found->second.count;
	}
	return sum;
}

APART long visit(Customers &customers, int times)
{
	long sum = 0;

	while (times--)
		sum += customers.at(next_random(&seed) % COUNT).visits++;
	for (auto &[id, customer] : customers)
		sum += id + customer.visits;
	return sum;
}

APART double weigh(const std::vector<Shelf> &shelves, int corner)
{
	double sum = 0;

	for (size_t i = 0; i < shelves.size(); i++)
		sum += shelves[i].load * shelves[i].corners[corner].y;
	return sum;
}

APART long replay(const std::deque<Event> &events)
{
	return std::count_if(events.begin(), events.end(), [](auto &event) { return event.kind > event.time; });
}

APART long items_near(const Category &root, int times)
{
	long sum = 0;

	while (times--) {
		long key = next_random(&seed);

		for (const Category *at = &root; at; at = (key < at->key ? at->left : at->right).get())
			sum += at->items;
	}
	return sum;
}

APART double cover(const std::vector<std::unique_ptr<Shape>> &shapes)
{
	double sum = 0;

	for (const auto &shape : shapes)
		sum += shape->area();
	return sum;
}

static void tell_fields()
{
	tell_library_fields();
	FIELD(Order, id), FIELD(Order, price), FIELD(Stock, count), FIELD(Customer, visits);
	FIELD(Shelf, load), FIELD(Event, time), FIELD(Event, kind), FIELD(Circle, radius), FIELD(Square, side);
	FIELD(Category, key), FIELD(Category, left), FIELD(Category, right), FIELD(Category, items);
	NAMED_FIELD("Shelf.corners[]", Point, y, "y");
	printf("field Shape|Circle|Square _vptr.Shape|_vptr$Shape 0 8\n");
}

int main(int argc, char **argv)
{
	std::list<Order> orders;
	Stocks stocks;
	Customers customers;
	std::vector<Shelf> shelves(COUNT); // site of Shelf
	std::deque<Event> events(COUNT);
	std::vector<std::unique_ptr<Shape>> shapes;
	std::unique_ptr<Category> root;
	double sum = 0;

	for (long i = 0; i < COUNT; i++) {
		std::unique_ptr<Category> *link = &root;
		long key = next_random(&seed);

		orders.push_back({});
		stocks[next_random(&seed) % (2 * COUNT)].count = 1;
		customers[i].visits = 0;
		if (key % 2)
			shapes.push_back(std::make_unique<Circle>());
		else
			shapes.push_back(std::make_unique<Square>());
		objects(key % 2 ? "Circle" : "Square", shapes.back().get(), key % 2 ? sizeof(Circle) : sizeof(Square), 1);
		OBJECTS("Shape", shapes.back().get(), 1);
		while (*link)
			link = key < (*link)->key ? &(*link)->left : &(*link)->right;
		link->reset(new Category{ key, nullptr, nullptr });
		OBJECTS("Category", link->get(), 1), OBJECTS("Event", &events[i], 1);
		OBJECTS("Shelf.corners[]", shelves[i].corners, 4);
	}
	tell_fields();
	for (auto at = orders.begin(); at != orders.end(); ++at)
		OBJECTS("Order", &*at, 1), OBJECTS("_List_node_base", at._M_node, 1);
	for (auto at = stocks.begin(); at != stocks.end(); ++at)
		tell_key(at->first), OBJECTS("Stock", &at->second, 1);
	for (auto at = customers.begin(); at != customers.end(); ++at)
		tell_key(at->first), OBJECTS("Customer", &at->second, 1);
	OBJECTS("Shelf", shelves.data(), COUNT), SCALARS(shapes.data(), COUNT), SCALARS(&seed, 1);
	tell_tree_links(stocks), tell_hash_links(customers);
	tell_containers(orders, stocks, customers, shelves, events, shapes, root);
	SCALARS(events._M_impl._M_map, events._M_impl._M_map_size);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		sum += total(orders) + in_stock(stocks, COUNT / 4) + visit(customers, COUNT / 2);
		sum += weigh(shelves, round % 4) + replay(events) + items_near(*root, COUNT / 4);
		sum += cover(shapes) + count_ids(orders);
	}
	mark_time();
	return sum == 42;
}
