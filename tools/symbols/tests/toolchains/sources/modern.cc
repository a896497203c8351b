// SPDX-License-Identifier: MIT OR GPL-2.0
// Makes names with lambdas, packs, folds, constraints and awkward declarators. It is never run.

#include <functional>
#include <ranges>
#include <tuple>

struct A {
	int method(int) const & { return 1; }
	template <class T> operator T *() { return nullptr; }
	int member;
};

template <class T> auto returns_function(T) -> int (*)(T) { return nullptr; }

template <class T, int N>
auto declarators(const T (&)[N][2], int (A::*)(int) const &, int A::*,
		 void (*(*)(int))(char) noexcept) -> T (&)[N]
{
	static T result[N];
	return result;
}

template <class... T>
auto expressions(T... t) -> decltype((t + ... + 1), new int(3), sizeof...(t) > 2 ? 1.0 : -sizeof(int))
{
	return 0;
}

int main()
{
	int grid[2][2] = {}, sum = 0, *converted = A();

	for (int x : grid[0] | std::views::filter([](auto x) { return x > 1; }) |
			     std::views::transform([]<class T>(T x) { return x * 2; }))
		sum += x;
	std::function<int()> bound = std::bind(&A::method, A(), 1);
	std::apply([](auto &&...) {}, std::tuple(1, converted));
	returns_function(1);
	declarators(grid, &A::method, &A::member, nullptr);
	return sum + expressions(1, 2L);
}
