// SPDX-License-Identifier: MIT OR GPL-2.0
/* The program of subject.rs. It is never run, and the tests know its line numbers. */

struct node {
	struct node *next;
	long key;
};

struct node root = { 0, 1 };

static inline long key_of(const volatile struct node *node)
{
	return node->key;
}

__attribute__((noipa)) long lookup(const struct node *node)
{
	return key_of(node);
}

__attribute__((noipa)) long idle(void) { return 0; }

__attribute__((noipa)) void *make(void) { return 0; }

int main(void) { return 0; }
