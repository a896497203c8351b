// SPDX-License-Identifier: GPL-2.0
// The inner loops of a cache, an order book, a game and a query. Usage: apps-c++ ROUNDS
#include <algorithm>
#include <array>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <vector>

#include "truth.hh"

constexpr int COUNT = 2048;

struct Entry { long key; char value[40]; long hits; };
struct Handle { std::list<Entry>::iterator entry; };
struct Level { long spare[3]; long volume; };
struct Vec { float x, y; };
struct Tile { int terrain, spare[6]; float cost; };
struct Row { long id; std::string name; std::optional<double> score; };
struct Tick { long time; char venue[24]; double price; };
struct Widget { long spare[4]; int width; std::vector<std::unique_ptr<Widget>> children; };

struct Entity {
	virtual ~Entity() = default;
	virtual void update(float step) { position.x += step; }
	Vec position{};
};

struct Missile : Entity {
	void update(float step) override { position.y += step * fuel; }
	long spare[6] = {};
	float fuel = 1;
};

class Cache {
public:
	APART long get(long key)
	{
		auto found = index.find(key);

		if (found == index.end())
			return 0;
		entries.splice(entries.begin(), entries, found->second.entry);
		return found->second.entry->hits++;
	}

	std::list<Entry> entries;
	std::unordered_map<long, Handle> index;
};

using Grid = std::array<std::array<Tile, 64>, 32>;
static unsigned long seed = 7;

APART long depth(const std::map<long, Level> &book, long price)
{
	long sum = 0;

	for (auto at = book.upper_bound(price); at != book.end() && at->first < price + 4; ++at)
		sum += at->second.volume;
	return sum;
}

APART float path_cost(const Grid &grid)
{
	float sum = 0;

	for (size_t x = 0; x < grid[0].size(); x++)
		for (size_t y = 0; y < grid.size(); y++)
			if (grid[y][x].terrain == 0)
				sum += grid[y][x].cost;
	return sum;
}

APART double query(std::vector<const Row *> &view, long salt)
{
	auto first = view.begin() + salt % 8 * (COUNT / 8);

	std::sort(first, first + COUNT / 8, [=](auto a, auto b) { return (a->id ^ salt) < (b->id ^ salt); });
	return std::accumulate(view.begin(), view.end(), 0.0, [](double sum, const Row *row) {
		return row->name.empty() ? sum : sum + row->score.value_or(0);
	});
}

APART double average(const std::deque<Tick> &ticks)
{
	double sum = 0;

	for (size_t i = 0; i < ticks.size(); i++)
		sum += ticks[i].price;
	return sum / ticks.size();
}

APART int measure(const Widget &widget)
{
	int width = widget.width;

	for (const auto &child : widget.children)
		width += measure(*child);
	return width;
}

static std::unique_ptr<Widget> build(int depth)
{
	auto widget = std::make_unique<Widget>();

	for (int i = 0; depth && i < 4; i++)
		widget->children.push_back(build(depth - 1));
	OBJECTS("Widget", widget.get(), 1), OBJECTS("vector", &widget->children, 1);
	SCALARS(widget->children.data(), widget->children.size());
	return widget;
}

static void tell_fields()
{
	tell_library_fields();
	FIELD(Entry, hits), FIELD(Handle, entry), FIELD(Level, volume), FIELD(Tile, terrain), FIELD(Tile, cost);
	FIELD(Row, id), FIELD(Row, name), FIELD(Row, score), FIELD(Tick, price), FIELD(Widget, width);
	FIELD(Widget, children), FIELD(Missile, fuel);
	NAMED_FIELD("Entity|Missile", Entity, position.x, "position.x");
	NAMED_FIELD("Entity|Missile", Entity, position.y, "position.y");
	puts("field Entity|Missile _vptr.Entity|_vptr$Entity 0 8");
}

int main(int argc, char **argv)
{
	Cache cache;
	std::map<long, Level> book;
	auto grid = std::make_unique<Grid>();
	std::vector<Row> rows(COUNT, { 0, "name", 1.0 });
	std::vector<const Row *> view;
	std::deque<Tick> ticks(COUNT);
	std::vector<std::unique_ptr<Entity>> entities;
	auto window = build(5);
	double sum = 0;

	for (long i = 0; i < COUNT; i++) {
		bool is_missile = next_random(&seed) % 2;

		cache.index[i].entry = cache.entries.insert(cache.entries.end(), Entry());
		book[next_random(&seed) % (2 * COUNT)].volume = i;
		rows[i].id = next_random(&seed), view.push_back(&rows[i]);
		entities.emplace_back(is_missile ? new Missile : new Entity);
		objects(is_missile ? "Missile" : "Entity", entities[i].get(), is_missile ? sizeof(Missile) : sizeof(Entity), 1);
		OBJECTS("Tick", &ticks[i], 1), OBJECTS("basic_string", &rows[i].name, 1);
	}
	tell_fields(), tell_tree_links(book), tell_hash_links(cache.index);
	for (auto &[key, handle] : cache.index) {
		tell_key(key), OBJECTS("Handle", &handle, 1);
		OBJECTS("Entry", &*handle.entry, 1), OBJECTS("_List_node_base", handle.entry._M_node, 1);
	}
	for (auto &[price, level] : book)
		tell_key(price), OBJECTS("Level", &level, 1);
	OBJECTS("Tile", &(*grid)[0][0], COUNT), OBJECTS("Row", rows.data(), COUNT), SCALARS(view.data(), COUNT);
	SCALARS(entities.data(), COUNT), SCALARS(ticks._M_impl._M_map, ticks._M_impl._M_map_size), SCALARS(&seed, 1);
	tell_containers(cache, book, grid, view, ticks, entities, window);
	FIELD(Cache, entries), FIELD(Cache, index), OBJECTS("Cache", &cache, 1);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		sum += path_cost(*grid) + query(view, next_random(&seed)) + average(ticks) + measure(*window);
		for (auto &entity : entities)
			entity->update(round);
		for (int i = 0; i < COUNT / 4; i++)
			sum += cache.get(next_random(&seed) % COUNT) + depth(book, next_random(&seed) % (2 * COUNT));
	}
	mark_time();
	return sum == 42;
}
