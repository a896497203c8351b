// SPDX-License-Identifier: MIT OR GPL-2.0
/* One call through each kind of stub. */

void first(void);
void second(void) __asm__("_Z6secondi");
/* GNU ld puts the stub of a function whose address is taken in .plt.got. */
void addressed(void);

static void chosen(void) {}

static void (*choose(void))(void)
{
	return chosen;
}

void indirect(void) __attribute__((ifunc("choose")));

void calls(void)
{
	first();
	second();
	addressed();
	indirect();
}

int main(void)
{
	void (*volatile pointer)(void) = addressed;

	calls();
	return !pointer;
}
