// SPDX-License-Identifier: GPL-2.0
// Walks data through downcasts, smart pointers and algorithms. Usage: idioms-c++ ROUNDS
#include <algorithm>
#include <forward_list>
#include <memory>
#include <queue>
#include <set>
#include <unordered_map>
#include <vector>

#include "truth.hh"

constexpr int COUNT = 2048;

struct Node { int kind; };
struct Number : Node { long spare[4]; double value; };
struct Product : Node { Node *left, *right; };
struct Sample { long time; char unit[40]; double value; };
struct Session { char token[48]; long requests; };
struct Edge { int to; float weight; long spare; };
struct Word { long spare[3]; long uses; };
struct Message { char text[56]; int length; };
struct Body { double position[3], velocity[3], mass; };

struct Task {
	long due, id, spare[2];
	bool operator<(const Task &other) const { return due > other.due; }
};

struct Range {
	long start, spare[4], end;
	bool operator<(const Range &other) const { return start < other.start; }
};

class Series {
public:
	explicit Series(size_t count) : count(count), samples(new Sample[count]()) {}

	APART double mean() const
	{
		double sum = 0;

		for (size_t i = 0; i < count; i++)
			sum += samples[i].value;
		return sum / count;
	}

	size_t count;
	std::unique_ptr<Sample[]> samples;
};

static unsigned long seed = 1;

APART double evaluate(const Node *node)
{
	if (node->kind == 0)
		return static_cast<const Number *>(node)->value;
	return evaluate(static_cast<const Product *>(node)->left) * evaluate(static_cast<const Product *>(node)->right);
}

APART long requests(const std::vector<std::shared_ptr<Session>> &sessions)
{
	long sum = 0;

	for (std::shared_ptr<Session> session : sessions)
		sum += session->requests++;
	return sum;
}

APART double spread(const std::vector<std::vector<Edge>> &graph, const std::vector<double> &rank)
{
	double sum = 0;

	for (size_t v = 0; v < graph.size(); v++)
		for (const Edge &edge : graph[v])
			sum += rank[edge.to] * edge.weight;
	return sum;
}

APART void schedule(std::priority_queue<Task> &tasks)
{
	for (int i = 0; i < COUNT / 8; i++) {
		Task task = tasks.top();

		tasks.pop();
		task.due += next_random(&seed) % COUNT;
		tasks.push(task);
	}
}

APART long covered(const std::set<Range> &ranges)
{
	long sum = 0;

	for (int i = 0; i < COUNT / 4; i++)
		sum += ranges.lower_bound({ long(next_random(&seed) % COUNT), {}, 0 })->end;
	return sum;
}

APART void count_words(std::unordered_map<std::string, Word> &words, const std::vector<std::string> &text)
{
	for (size_t i = 0; i < text.size(); i += 4)
		words[text[i]].uses++;
}

APART long longest(const std::forward_list<Message> &messages)
{
	auto is_shorter = [](const Message &a, const Message &b) { return a.length < b.length; };

	return std::max_element(messages.begin(), messages.end(), is_shorter)->length;
}

static Node *parse(int depth)
{
	Node *node = depth ? static_cast<Node *>(new Product{ { 1 }, parse(depth - 1), parse(depth - 1) }) : new Number();

	objects(depth ? "Product" : "Number", node, depth ? sizeof(Product) : sizeof(Number), 1);
	return node;
}

static void tell_fields()
{
	tell_library_fields();
	puts("field Node|Number|Product kind 0 4");
	FIELD(Number, value), FIELD(Product, left), FIELD(Product, right), FIELD(Sample, value), FIELD(Session, requests);
	FIELD(Edge, to), FIELD(Edge, weight), FIELD(Word, uses), FIELD(Message, length), FIELD(Body, mass);
	FIELD(Task, due), FIELD(Task, id), NAMED_FIELD("Task", Task, spare, "spare[]|spare");
	FIELD(Range, start), FIELD(Range, end), NAMED_FIELD("Body", Body, velocity, "velocity[]|velocity");
	NAMED_FIELD("Body", Body, position, "position[]|position");
}

int main(int argc, char **argv)
{
	Node *tree = parse(10);
	Series series(COUNT);
	auto bodies = std::make_unique<Body[]>(COUNT);
	std::vector<std::shared_ptr<Session>> sessions;
	std::vector<std::vector<Edge>> graph(COUNT);
	std::vector<double> rank(COUNT);
	std::vector<std::string> text;
	std::priority_queue<Task> tasks;
	std::set<Range> ranges;
	std::unordered_map<std::string, Word> words;
	std::forward_list<Message> messages(COUNT);
	double sum = 0;

	for (long i = 0; i < COUNT; i++) {
		sessions.push_back(std::make_shared<Session>());
		for (int k = 0; k < 3; k++)
			graph[i].push_back({ int(next_random(&seed) % COUNT), 1, 0 });
		text.push_back("word" + std::to_string(next_random(&seed)));
		words[text.back()], tasks.push({ i, i, {} }), ranges.insert({ i, {}, i + 1 });
		OBJECTS("Session", sessions[i].get(), 1), OBJECTS("_Sp_counted_base", sessions[i]._M_refcount._M_pi, 1);
		OBJECTS("Edge", graph[i].data(), 3);
	}
	tell_fields(), tell_tree_links(ranges), tell_hash_links(words);
	for (const Range &range : ranges)
		OBJECTS("Range", &range, 1);
	for (auto &[word, uses] : words)
		tell_key(word), OBJECTS("Word", &uses, 1);
	for (auto at = messages.begin(); at != messages.end(); ++at)
		OBJECTS("Message", &*at, 1), OBJECTS("_Fwd_list_node_base", at._M_node, 1);
	OBJECTS("Sample", series.samples.get(), COUNT), OBJECTS("Body", bodies.get(), COUNT);
	OBJECTS("shared_ptr", sessions.data(), COUNT), OBJECTS("vector", graph.data(), COUNT), SCALARS(rank.data(), COUNT);
	OBJECTS("basic_string", text.data(), COUNT), OBJECTS("Task", tasks.c.data(), COUNT), SCALARS(&seed, 1);
	tell_containers(bodies, sessions, graph, rank, text, tasks, ranges, words, messages);
	FIELD(Series, count), FIELD(Series, samples), OBJECTS("Series", &series, 1);

	mark_time();
	for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
		sum += evaluate(tree) + series.mean() + requests(sessions) + spread(graph, rank);
		sum += covered(ranges) + longest(messages);
		schedule(tasks), count_words(words, text);
		for (int i = 0; i < COUNT; i++)
			sum += bodies[i].mass * bodies[i].velocity[round % 3];
	}
	mark_time();
	return sum == 42;
}
