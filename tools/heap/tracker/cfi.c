// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Reads one rule from a loaded object's .eh_frame (DWARF 5, 6.4; the Linux Standard Base, "Exception
 * Frames"). libgcc's unwinder cannot give a rule to cache, and takes a lock.
 */
#include <string.h>

#include "tracker.h"

/* x86-64's DWARF numbers. */
enum { BP = 6, SP = 7, RETURN_ADDRESS = 16, NO_REGISTER = 255 };

/* The bytes with which linkers start .eh_frame_hdr: version 1, and a table of 32-bit offsets. */
static const uint8_t usual_header[] = { 1, 0x1b, 0x03, 0x3b };

/* Where a register has been saved, if not at an offset from the CFA. */
enum { UNCHANGED = 0, ELSEWHERE = 1 };

struct row {
	int64_t cfa_register, cfa_offset, bp, return_address;
};

struct machine {
	uintptr_t location;
	int64_t code_factor, data_factor;
	struct row row, initial, remembered[4];
	size_t depth;
};

static uint64_t fixed(const uint8_t **at, size_t size)
{
	uint64_t value = 0;

	for (size_t index = 0; index < size; index++)
		value |= (uint64_t)*(*at)++ << 8 * index;
	return value;
}

static int64_t leb128(const uint8_t **at, bool is_signed)
{
	uint64_t value = 0, shift = 0, byte;

	do {
		byte = *(*at)++;
		value |= (byte & 0x7f) << (shift & 63);
		shift += 7;
	} while (byte & 0x80);
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

/* The size of a pointer in a DW_EH_PE_* encoding. No compiler uses the others. */
static size_t pointer_size(uint8_t encoding)
{
	return (encoding & 7) == 3 ? 4 : 8;
}

static void save(struct row *row, int64_t number, int64_t place)
{
	if (number == BP)
		row->bp = place;
	if (number == RETURN_ADDRESS)
		row->return_address = place;
}

static void restore(struct machine *machine, int64_t number)
{
	save(&machine->row, number, number == BP ? machine->initial.bp : machine->initial.return_address);
}

static void skip_expression(const uint8_t **at)
{
	int64_t length = leb128(at, false);

	*at += length;
}

/* Runs an instruction whose opcode has no operand in it. Returns false if it is not known. */
static bool run_extended(struct machine *machine, uint8_t opcode, const uint8_t **at)
{
	struct row *row = &machine->row;
	int64_t number;

	switch (opcode) {
	case 0x00: /* nop */
		return true;
	case 0x02 ... 0x04: /* advance_loc1, 2 and 4 */
		machine->location += fixed(at, 1 << (opcode - 2)) * machine->code_factor;
		return true;
	case 0x05: /* offset_extended */
	case 0x11: /* offset_extended_sf */
		number = leb128(at, false);
		save(row, number, leb128(at, opcode == 0x11) * machine->data_factor);
		return true;
	case 0x06: /* restore_extended */
		restore(machine, leb128(at, false));
		return true;
	case 0x07: /* undefined */
	case 0x08: /* same_value */
		save(row, leb128(at, false), opcode == 0x07 ? ELSEWHERE : UNCHANGED);
		return true;
	case 0x09: /* register */
	case 0x14: /* val_offset */
	case 0x15: /* val_offset_sf */
		save(row, leb128(at, false), ELSEWHERE);
		leb128(at, false);
		return true;
	case 0x0a: /* remember_state */
		if (machine->depth == ARRAY_SIZE(machine->remembered))
			return false;
		machine->remembered[machine->depth++] = *row;
		return true;
	case 0x0b: /* restore_state */
		if (!machine->depth)
			return false;
		*row = machine->remembered[--machine->depth];
		return true;
	case 0x0c: /* def_cfa */
	case 0x12: /* def_cfa_sf */
		row->cfa_register = leb128(at, false);
		/* fallthrough */
	case 0x0e: /* def_cfa_offset */
	case 0x13: /* def_cfa_offset_sf */
		row->cfa_offset = opcode < 0x12 ? leb128(at, false) : leb128(at, true) * machine->data_factor;
		return true;
	case 0x0d: /* def_cfa_register */
		row->cfa_register = leb128(at, false);
		return true;
	case 0x0f: /* def_cfa_expression */
		row->cfa_register = NO_REGISTER;
		skip_expression(at);
		return true;
	case 0x10: /* expression */
	case 0x16: /* val_expression */
		save(row, leb128(at, false), ELSEWHERE);
		skip_expression(at);
		return true;
	case 0x2e: /* GNU_args_size */
		leb128(at, false);
		return true;
	default:
		return false;
	}
}

/* Runs instructions until the row is that of `ip`. */
static bool run(struct machine *machine, const uint8_t *at, const uint8_t *end, uintptr_t ip)
{
	while (at < end && machine->location <= ip) {
		uint8_t opcode = *at++, operand = opcode & 0x3f;

		if (opcode >> 6 == 1) /* advance_loc */
			machine->location += operand * machine->code_factor;
		else if (opcode >> 6 == 2) /* offset */
			save(&machine->row, operand, leb128(&at, false) * machine->data_factor);
		else if (opcode >> 6 == 3) /* restore */
			restore(machine, operand);
		else if (!run_extended(machine, opcode, &at))
			return false;
	}
	return true;
}

/* Runs a CIE. Returns the size of its FDEs' pointers, or 0 if it is of no known form. */
static size_t run_cie(struct machine *machine, const uint8_t *at)
{
	uint64_t length = fixed(&at, 4);
	const uint8_t *end = at + length, *instructions;
	const char *augmentation = (const char *)at + 5;
	size_t size = 8;

	if (*augmentation != 'z')
		return 0;
	at = (const uint8_t *)augmentation + strlen(augmentation) + 1;
	machine->code_factor = leb128(&at, false);
	machine->data_factor = leb128(&at, true);
	if (*at++ != RETURN_ADDRESS)
		return 0;
	length = leb128(&at, false);
	instructions = at + length;
	while (*++augmentation) {
		if (*augmentation == 'R')
			size = pointer_size(*at++);
		else if (*augmentation == 'P')
			at += 1 + pointer_size(*at);
		else if (*augmentation == 'L')
			at++;
		else /* 'S' is the frame of a signal. */
			return 0;
	}
	if (!run(machine, instructions, end, UINTPTR_MAX))
		return 0;
	machine->initial = machine->row;
	return size;
}

/* The last FDE that starts at or before `ip`, with that address in `start`. */
static const uint8_t *find_fde(const uint8_t *header, uintptr_t ip, uintptr_t *start)
{
	const struct { int32_t start, fde; } *table = (const void *)(header + 12);
	const uint8_t *count = header + 8;
	size_t low = 0, high;

	if (memcmp(header, usual_header, sizeof(usual_header)))
		return NULL;
	for (high = fixed(&count, 4); low < high;) {
		size_t middle = (low + high) / 2;

		if ((uintptr_t)header + table[middle].start <= ip)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	*start = (uintptr_t)header + table[low - 1].start;
	return header + table[low - 1].fde;
}

/* The rule has no caller if there is none, or if only an expression or another register leads to it. */
struct rule find_rule(const uint8_t *eh_frame_hdr, uintptr_t ip)
{
	struct machine machine = { .row.return_address = ELSEWHERE };
	const struct row *row = &machine.row;
	const uint8_t *at, *end, *cie;
	struct rule rule = { 0 };
	uintptr_t start;
	uint64_t length;
	size_t size;

	at = eh_frame_hdr ? find_fde(eh_frame_hdr, ip, &start) : NULL;
	if (!at || (length = fixed(&at, 4)) == UINT32_MAX)
		return rule;
	end = at + length;
	cie = at;
	cie -= fixed(&at, 4);
	size = run_cie(&machine, cie);
	at += size;
	if (ip - start >= fixed(&at, size))
		return rule;
	/* The augmentation's data has the form of an expression: a length, and so many bytes. */
	skip_expression(&at);
	rule.function = start;
	machine.location = start;
	if (!run(&machine, at, end, ip))
		return rule;

	rule.cfa_offset = row->cfa_offset;
	rule.is_from_bp = row->cfa_register == BP;
	rule.bp_slot = -row->bp / 8;
	rule.has_caller = (row->cfa_register == BP || row->cfa_register == SP) && row->return_address == -8 &&
			  row->cfa_offset == (int64_t)rule.cfa_offset && row->bp == -8 * (int64_t)rule.bp_slot;
	return rule;
}
