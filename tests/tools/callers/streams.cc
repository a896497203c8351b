// SPDX-License-Identifier: GPL-2.0
// Spends its time in a function that libstdc++ calls, on a thread that libstdc++ has started.
#include <ostream>
#include <thread>

static volatile long sink;

struct Slow : std::streambuf {
	int overflow(int character) override
	{
		for (int i = 0; i < 5000; i++)
			sink = i;
		return character;
	}
};

__attribute__((noipa)) void print(std::ostream &out, int count)
{
	while (count--)
		out << count;
}

int main()
{
	Slow buffer;
	std::ostream out(&buffer);

	std::thread(print, std::ref(out), 30).join();
}
