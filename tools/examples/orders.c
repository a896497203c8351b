// SPDX-License-Identifier: MIT OR GPL-2.0
/* The slow program of docs/tutorial.md. It adds up the value of an order book, many times. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define ORDERS (1 << 16)
#define ROUNDS 100

struct order {
	_Alignas(64) long price;
	char customer[120];
	long quantity;
	char address[120];
};

static __attribute__((noipa)) long book_value(const struct order *orders)
{
	long value = 0;

	for (long i = 0; i < ORDERS; i++)
		value += orders[i].price * orders[i].quantity;
	return value;
}

int main(void)
{
	struct order *orders = aligned_alloc(64, ORDERS * sizeof(*orders));
	long total = 0;

	if (!orders)
		err(1, "aligned_alloc");
	for (long i = 0; i < ORDERS; i++) {
		orders[i].price = 100 + i % 50;
		orders[i].quantity = 1 + i % 9;
	}
	for (int round = 0; round < ROUNDS; round++)
		total += book_value(orders);
	printf("The book is worth %ld\n", total / ROUNDS);
	return 0;
}
