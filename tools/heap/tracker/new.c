// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * The hooks of C++'s operator new and operator delete, by their mangled names. Those of the standard
 * library call malloc and free, and need none. jemalloc's and tcmalloc's do not.
 */
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tracker.h"

/* After the size or the block, an operator takes up to two integers or references, which are passed on. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

#define NEWS(X, name) \
	X(name) X(name##RKSt9nothrow_t) X(name##St11align_val_t) X(name##St11align_val_tRKSt9nothrow_t)
#define DELETES(X, name) NEWS(X, name) X(name##m) X(name##mSt11align_val_t)
#define OPERATORS(NEW, DELETE) NEWS(NEW, _Znwm) NEWS(NEW, _Znam) DELETES(DELETE, _ZdlPv) DELETES(DELETE, _ZdaPv)

#define DEFINE_NEW(name) \
	static void *next##name; \
	EXPORT void *name(size_t size, uintptr_t second, uintptr_t third) \
	{ \
		start_once(); \
		if (!is_in_allocator((uintptr_t)next##name)) \
			return ((new_function *)next##name)(size, second, third); \
		return note_malloc(((new_function *)next##name)(size, second, third), size, &CALLER); \
	}

#define DEFINE_DELETE(name) \
	static void *next##name; \
	EXPORT void name(void *block, uintptr_t second, uintptr_t third) \
	{ \
		start_once(); \
		if (is_in_allocator((uintptr_t)next##name)) \
			note_free(block); \
		((delete_function *)next##name)(block, second, third); \
	}

OPERATORS(DEFINE_NEW, DEFINE_DELETE)

/*
 * Takes a hook out of this library's table of symbols. If a C program later opens a C++ library, that
 * must get the operator that it came with, which RTLD_NEXT cannot find. The loader passes over a symbol
 * whose value is 0.
 */
static void withdraw(void *hook)
{
	ElfW(Sym) *symbol;
	Dl_info info;
	long page;

	if (!dladdr1(hook, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
		return;
	page = (long)&symbol->st_value & -PAGE_SIZE;
	if (raw_syscall(SYS_mprotect, page, PAGE_SIZE, PROT_READ | PROT_WRITE, 0))
		return;
	symbol->st_value = 0;
	raw_syscall(SYS_mprotect, page, PAGE_SIZE, PROT_READ, 0);
}

void hook_operators(void)
{
#define HOOK(name) \
	if (!(next##name = dlsym(RTLD_NEXT, #name))) \
		withdraw(name);
	OPERATORS(HOOK, HOOK)
	/* The first call takes the last failure's message, and the second frees it. */
	dlerror();
	dlerror();
}
