// SPDX-License-Identifier: MIT OR GPL-2.0
/* What calls.c calls. */

void second(void) __asm__("_Z6secondi");

void first(void) {}
void second(void) {}
void addressed(void) {}
