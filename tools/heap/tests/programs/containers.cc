// SPDX-License-Identifier: MIT OR GPL-2.0
// Allocates through C++'s operators and containers.
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "probe.h"

struct alignas(256) Aligned {
	char bytes[256];
};

struct Tree {
	Tree *left, *right;
};

static int tree_line;

__attribute__((noipa)) static Tree *build(int depth)
{
	tree_line = __LINE__ + 1;
	Tree *tree = new Tree;

	tree->left = depth ? build(depth - 1) : nullptr;
	tree->right = depth ? build(depth - 1) : nullptr;
	inside(block_at(tree, tree_line), 8);
	return tree;
}

__attribute__((noipa)) static void operators()
{
	volatile size_t too_much = size_t(1) << 62;
	block one = BLOCK(new Tree);
	block array = BLOCK(new char[100]);
	block aligned = BLOCK(new Aligned);
	block quiet = BLOCK(new (std::nothrow) Tree);

	for (block each : { one, array, aligned, quiet })
		inside(each, 15);
	delete (Tree *)one.start;
	delete[] array.start;
	delete (Aligned *)aligned.start;
	delete (Tree *)quiet.start;
	for (block each : { one, array, aligned, quiet })
		outside(each, 15);
	try {
		outside(BLOCK(new char[too_much]), 0);
		CHECK(false);
	} catch (const std::bad_alloc &) {
	}
}

int main()
{
	std::unordered_map<int, std::vector<int>> table;
	std::map<int, int> sorted;
	std::vector<long> numbers;
	std::shared_ptr<Tree> shared;
	std::string text;

	for (int number = 0; number < 100; number++) {
		inside(BLOCK((numbers.push_back(number), &numbers.back())), 0);
		inside(BLOCK(&sorted[number]), 0);
		inside(BLOCK(&table[number]), 0);
	}
	inside(BLOCK(text.append(100, 'x').data()), 50);
	inside(BLOCK((shared = std::make_shared<Tree>()).get()), 0);
	build(6);
	operators();
}
