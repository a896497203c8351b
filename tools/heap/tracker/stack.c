// SPDX-License-Identifier: MIT OR GPL-2.0
/* Sends a block with a key for its stack. The stack itself, and its binaries, are sent when they are new. */
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "tracker.h"

#define WORDS(bytes) (((bytes) + 7) / 8)

/* The loader has no name for the program. */
static char program_path[PATH_MAX];

struct segments {
	const ElfW(Phdr) *first, *end;
};

static struct segments program_segments;

/* The thread's recent walks. While it uses one, a signal handler must leave them alone. */
static __thread struct walk walks[4];
static __thread bool is_walking;

void remember_program(void)
{
	program_segments.first = (const void *)getauxval(AT_PHDR);
	program_segments.end = program_segments.first + getauxval(AT_PHNUM);
	raw_syscall(SYS_readlink, (long)"/proc/self/exe", (long)program_path, sizeof(program_path) - 1, 0);
	/* The loader was run as a command, and has put the program's name here. */
	if (!getauxval(AT_BASE))
		strncpy(program_path, (const char *)getauxval(AT_EXECFN), sizeof(program_path) - 1);
}

/* A key is in either of two neighbouring places. One that has been pushed out is just sent again. */
static inline uint64_t *places_of(uint64_t key)
{
	return &process->sent[key % (ARRAY_SIZE(process->sent) - 1)];
}

static inline bool was_sent(uint64_t key)
{
	uint64_t *places = places_of(key);

	return READ_ONCE(places[0]) == key || READ_ONCE(places[1]) == key;
}

/* The record's first word is its key. */
static bool send_and_remember(enum kind kind, const uint64_t *words, size_t count)
{
	uint64_t *places = places_of(words[0]);

	if (!send_record(kind, words, count))
		return false;
	WRITE_ONCE(places[1], READ_ONCE(places[0]));
	WRITE_ONCE(places[0], words[0]);
	return true;
}

static struct segments segments_of(const struct object *object)
{
	const ElfW(Ehdr) *header = (const void *)object->start;
	const ElfW(Phdr) *first;

	if (!*object->map->l_name)
		return program_segments;
	if (memcmp(header, ELFMAG, SELFMAG) || header->e_phoff + header->e_phnum * sizeof(*first) > PAGE_SIZE)
		return (struct segments){ 0 };
	first = (const void *)(object->start + header->e_phoff);
	return (struct segments){ first, first + header->e_phnum };
}

/* Gives the size of the build id, or 0. */
static size_t copy_build_id(const struct object *object, void *to)
{
	struct segments all = segments_of(object);

	for (const ElfW(Phdr) *segment = all.first; segment < all.end; segment++) {
		uintptr_t at = object->map->l_addr + segment->p_vaddr, end = at + segment->p_filesz;
		uintptr_t padding = segment->p_align == 8 ? 7 : 3;

		while (segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= end) {
			const ElfW(Nhdr) *note = (const void *)at;
			uintptr_t content = (at + sizeof(*note) + note->n_namesz + padding) & ~padding;

			at = (content + note->n_descsz + padding) & ~padding;
			if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && at <= end + padding &&
			    note->n_descsz <= MAX_BUILD_ID && !memcmp(note + 1, "GNU", 4)) {
				memcpy(to, (const void *)content, note->n_descsz);
				return note->n_descsz;
			}
		}
	}
	return 0;
}

static __attribute__((noinline)) bool send_binary(uint64_t key, const struct object *object)
{
	const char *name = *object->map->l_name ? object->map->l_name : program_path;
	size_t length = strnlen(name, PATH_MAX), fixed = 2 + WORDS(MAX_BUILD_ID);
	/* A thread's stack may be small, so only a relative name gets room for a directory. */
	size_t room = *name == '/' ? 0 : PATH_MAX / 4;
	uint64_t words[fixed + WORDS(room + length)];
	char *path = (char *)(words + fixed);
	long start = 0;

	memset(words, 0, sizeof(words));
	words[0] = key;
	words[1] = copy_build_id(object, words + 2);
	if (room && (start = raw_syscall(SYS_getcwd, (long)path, room, 0, 0)) > 0)
		path[start - 1] = '/';
	memcpy(path + (start > 0 ? start : 0), name, length);
	return send_and_remember(BINARY, words, sizeof(words) / 8);
}

/* Stores a binary's key and an offset in it, or 0 and the address. */
static bool describe_frame(uintptr_t ip, uint64_t words[2])
{
	struct object object;
	struct segments all;

	words[0] = 0;
	words[1] = ip;
	if (find_object(ip - 1, &object))
		return true;
	all = segments_of(&object);
	for (const ElfW(Phdr) *segment = all.first; segment < all.end; segment++) {
		uintptr_t offset = ip - object.map->l_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && offset - 1 < segment->p_filesz) {
			words[0] = mix(mix(BINARY, READ_ONCE(generation)), (uintptr_t)object.map) | 1;
			words[1] = segment->p_offset + offset;
			return was_sent(words[0]) || send_binary(words[0], &object);
		}
	}
	return true;
}

static COLD bool send_stack(uint64_t key, const uintptr_t *ips, size_t count, const char *name)
{
	uint64_t words[2 + 2 * MAX_FRAMES + WORDS(MAX_NAME)] = { key, count };
	size_t length = name ? strnlen(name, MAX_NAME) : 0;

	for (size_t index = 0; index < count; index++)
		if (!describe_frame(ips[index], &words[2 + 2 * index]))
			return false;
	if (length)
		memcpy(&words[2 + 2 * count], name, length);
	return send_and_remember(STACK, words, 2 + 2 * count + WORDS(length));
}

static inline uint64_t key_of(uint64_t key, const char *name)
{
	for (size_t index = 0; name && index < MAX_NAME && name[index]; index++)
		key = mix(key, name[index]);
	/* 0 is an empty place in the table. */
	return key | 1ul << 63;
}

/* Gives the key of a stack that the recorder has, or 0. */
static __attribute__((noinline)) uint64_t walk_and_send(const struct frame *caller, const char *name, struct walk *walk)
{
	struct stack stack;
	uint64_t key;

	unwind(caller, &stack, walk);
	key = key_of(walk->key, name);
	return likely(was_sent(key)) || send_stack(key, stack.ips, stack.count, name) ? key : 0;
}

static COLD uint64_t walk_in_handler(const struct frame *caller, const char *name)
{
	struct walk walk;

	return walk_and_send(caller, name, &walk);
}

void send_block(enum kind kind, const void *block, size_t size, const struct frame *caller, const char *name)
{
	uint64_t key;

	if (unlikely(is_walking)) {
		key = walk_in_handler(caller, name);
	} else {
		struct walk *walk = &walks[mix(caller->ip, caller->sp) % ARRAY_SIZE(walks)];

		is_walking = true;
		barrier();
		if (!is_repeated(walk, caller) || !was_sent(key = key_of(walk->key, name)))
			key = walk_and_send(caller, name, walk);
		barrier();
		is_walking = false;
	}
	if (key)
		send_allocation(kind, (uintptr_t)block, size, key);
}
