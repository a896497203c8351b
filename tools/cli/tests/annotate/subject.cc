// SPDX-License-Identifier: GPL-2.0
// Code that the tests put made-up samples in. This is only compiled, and never run.
#define KEPT __attribute__((noipa, used))

struct node { long key; node *next; };
long calls;

extern "C" int puts(const char *);

static inline long key_of(const node *at) { return at->key; }

KEPT long total(const node *at)
{
	long sum = 0;

	for (; at; at = at->next)
		sum += key_of(at); // <img src=x onerror="a('&')"></noscript>
	return sum;
}

KEPT int scale(int value) { return value * 77; }
KEPT double scale(double value) { return value * 3; }

int main()
{
	calls += total(nullptr);
	return puts("") + 1;
}
