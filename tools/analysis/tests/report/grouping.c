// SPDX-License-Identifier: GPL-2.0
/* Code that reads distant fields, for grouping.rs. This is only compiled, and never run. */

struct wide { long a, near; char gap[112]; long b; char name[56]; struct wide *next; long rare; };

long together(struct wide *p) { return p->a * p->b; }
long adjacent(struct wide *p) { return p->a * p->near; }
long two_objects(struct wide *p, struct wide *q) { return p->a * q->b; }
long two_elements(struct wide *p) { return p[0].a * p[1].b; }
long rare(struct wide *p) { return p->rare; }
char name(struct wide *p) { return p->name[3]; }

struct wide *search(struct wide *p, long key)
{
	while (p && p->a != key)
		p = p->next;
	return p;
}

int main(void) { return 0; }
