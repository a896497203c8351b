// SPDX-License-Identifier: MIT OR GPL-2.0
// A library that brings its own operator new.
#include <cstdlib>

static volatile int calls;

void *operator new(std::size_t size)
{
	calls = calls + 1;
	return std::malloc(size);
}

extern "C" int calls_of_own_new()
{
	[[maybe_unused]] int *volatile number = new int;

	return calls;
}
