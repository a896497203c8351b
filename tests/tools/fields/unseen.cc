// SPDX-License-Identifier: GPL-2.0
// The inner loops of a search engine, a timetable, a join and a mesh. Usage: unseen-c++ ROUNDS
#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "truth.hh"

constexpr int COUNT = 2048;

struct Posting { int document; float score; };
struct Term { std::vector<Posting> postings; double weight; };
struct Lesson { char room[32]; int pupils; };
struct Sale { long product; char shop[24]; double amount; };
struct Vertex { float x, y, z; int spare[5]; };
struct Face { Vertex *corners[3]; float area; };
struct Job { long spare[5]; long remaining; };
struct Part { std::shared_ptr<Part> first, second; long cost = 1; };
struct Player { char name[40]; long rating; };

struct ByRating {
	bool operator()(const Player *a, const Player *b) const { return a->rating < b->rating; }
};

static unsigned long seed = 11;

APART void rank(const std::unordered_map<long, Term> &index, std::vector<double> &scores)
{
	for (int i = 0; i < COUNT / 4; i++)
		if (auto found = index.find(next_random(&seed) % COUNT); found != index.end())
			for (auto [document, score] : found->second.postings)
				scores[document] += score * found->second.weight;
}

APART long attendance(const std::multimap<long, Lesson> &timetable)
{
	long sum = 0;

	for (const auto &[hour, lesson] : timetable)
		if (hour % 24 < 18)
			sum += lesson.pupils;
	return sum;
}

APART double join(const std::vector<Sale> &sales, const std::unordered_set<long> &wanted)
{
	double sum = 0;

	std::for_each(sales.rbegin(), sales.rend(), [&](const Sale &sale) {
		if (wanted.count(sale.product))
			sum += sale.amount;
	});
	return sum;
}

APART void update_areas(std::vector<Face> &faces)
{
	for (Face &face : faces) {
		const Vertex &a = *face.corners[0], &b = *face.corners[1], &c = *face.corners[2];

		face.area = (b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y) + a.z;
	}
}

APART void run_jobs(std::list<Job> &jobs)
{
	jobs.remove_if([](Job &job) { return --job.remaining == 0; });
}

APART long cost(const std::shared_ptr<Part> &part)
{
	return part ? part->cost + cost(part->first) + cost(part->second) : 0;
}

APART long match(const std::set<Player *, ByRating> &ladder, Player &player)
{
	auto rival = ladder.upper_bound(&player);

	return rival == ladder.end() ? 0 : (*rival)->rating - player.rating;
}

static std::shared_ptr<Part> assemble(int depth)
{
	auto part = std::make_shared<Part>();

	if (depth)
		part->first = assemble(depth - 1), part->second = assemble(depth - 1);
	OBJECTS("Part", part.get(), 1), OBJECTS("shared_ptr", &part->first, 2);
	return part;
}

static void tell_fields()
{
	tell_library_fields();
	FIELD(Posting, document), FIELD(Posting, score), FIELD(Term, postings), FIELD(Term, weight), FIELD(Lesson, pupils);
	FIELD(Sale, product), FIELD(Sale, amount), FIELD(Vertex, x), FIELD(Vertex, y), FIELD(Vertex, z), FIELD(Face, area);
	FIELD(Job, remaining), FIELD(Part, first), FIELD(Part, second), FIELD(Part, cost), FIELD(Player, rating);
	NAMED_FIELD("Face", Face, corners, "corners[]|corners");
	puts("field set_key|_Hash_node|_Hash_node_value|_Hash_node_value_base|_Rb_tree_node _M_storage|_M_storage.* 0 8");
}

int main(int argc, char **argv)
{
	std::unordered_map<long, Term> index;
	std::vector<double> scores(COUNT);
	std::multimap<long, Lesson> timetable;
	std::vector<Sale> sales(COUNT);
	std::unordered_set<long> wanted;
	std::vector<Vertex> vertices(COUNT);
	std::vector<Face> faces(COUNT);
	std::list<Job> jobs(COUNT);
	std::vector<Player> players(COUNT);
	std::set<Player *, ByRating> ladder;
	auto product = assemble(10);
	auto any = [] { return next_random(&seed) % COUNT; };
	double sum = 0;

	for (long i = 0; i < COUNT; i++) {
		index[i].postings = { { int(any()), 1 }, { int(any()), 1 }, { int(any()), 1 } };
		timetable.emplace(any(), Lesson()), wanted.insert(any()), sales[i].product = any();
		for (Vertex *&corner : faces[i].corners)
			corner = &vertices[any()];
		players[i].rating = next_random(&seed), ladder.insert(&players[i]);
	}
	tell_fields(), tell_hash_links(index), tell_hash_links(wanted), tell_tree_links(timetable), tell_tree_links(ladder);
	for (auto &[id, term] : index) {
		tell_key(id), OBJECTS("Term", &term, 1);
		OBJECTS("vector", &term.postings, 1), OBJECTS("Posting", term.postings.data(), 3);
	}
	for (auto &[hour, lesson] : timetable)
		tell_key(hour), OBJECTS("Lesson", &lesson, 1);
	for (auto at = jobs.begin(); at != jobs.end(); ++at)
		OBJECTS("Job", &*at, 1), OBJECTS("_List_node_base", at._M_node, 1);
	for (auto &key : wanted)
		OBJECTS("set_key", &key, 1);
	for (auto &key : ladder)
		OBJECTS("set_key", &key, 1);
	OBJECTS("Sale", sales.data(), COUNT), OBJECTS("Vertex", vertices.data(), COUNT), OBJECTS("Face", faces.data(), COUNT);
	OBJECTS("Player", players.data(), COUNT), SCALARS(scores.data(), COUNT), SCALARS(&seed, 1);
	tell_containers(index, scores, timetable, sales, wanted, faces, jobs, players, ladder, product);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		rank(index, scores), update_areas(faces), run_jobs(jobs);
		sum += attendance(timetable) + join(sales, wanted) + cost(product);
		for (int i = 0; i < COUNT / 8; i++)
			sum += match(ladder, players[any()]);
	}
	mark_time();
	return sum == 42;
}
