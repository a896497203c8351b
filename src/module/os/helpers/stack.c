// SPDX-License-Identifier: GPL-2.0
/*
 * Call stacks, as an NMI may take them. They go straight to a ring that user space can change, so
 * nothing here reads back what it has written.
 */

#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#include <asm/cpu_entry_area.h>
#include <asm/unwind.h>

#include "../../../../include/ibs.h"

#define HEADER_WORDS (sizeof(struct ibs_stack) / sizeof(u64))
/* The highest address whose upper bits are those of user space. */
#define USER_BITS (TASK_SIZE_MAX | ~PAGE_MASK)
/* No address is in this page, or near it. */
#define NO_PAGE BIT(63)

/* A stack that is being written. The functions below are inlined, so that it stays in registers. */
struct stack_writer {
	struct ibs_stack header;
	u64 *to;
	unsigned long page;	/* the last one that was found to be ordinary memory */
	u64 pmd;		/* the entry above that page's, or that of its huge page */
	const void *pgd;	/* the current page tables */
};

static __always_inline void put_word(struct stack_writer *stack, u64 word)
{
	WRITE_ONCE(*stack->to++, word);
}

/* Adds from 1 to `max_frames` frames, and says why they end. */
static __always_inline u8 put_kernel_frames(struct stack_writer *stack, struct pt_regs *regs,
					    unsigned int max_frames)
{
	u64 *first = stack->to;
	struct unwind_state state;

	put_word(stack, regs->ip);
	unwind_start(&state, current, regs, NULL);
	for (; !unwind_done(&state); unwind_next_frame(&state)) {
		struct pt_regs *entry = unwind_get_entry_regs(&state, NULL);
		unsigned long address = unwind_get_return_address(&state);

		if (entry && user_mode(entry))
			return IBS_STACK_COMPLETE;
		if (!address)
			return IBS_STACK_BROKEN;
		if (stack->to == first + max_frames)
			return IBS_STACK_TOO_DEEP;
		put_word(stack, address);
	}
	/* An unwinder that finds no stack to start from reports no error. */
	return unwind_error(&state) || stack->to == first + 1 ? IBS_STACK_BROKEN : IBS_STACK_COMPLETE;
}

#define PRESENT (_PAGE_PRESENT | _PAGE_USER)

/* This is READ_ONCE(), for which GCC would work out the address with an instruction of its own. */
static __always_inline u64 table_entry(const u64 *table, unsigned long address, unsigned int shift)
{
	u64 entry;

	asm volatile("mov %1, %0" : "=r"(entry) : "m"(table[(address >> shift) % PTRS_PER_PTE]));
	return entry;
}

/* Whether `entry` is present and has none of `flags`. Subtracting leaves a bit set if it lacks one. */
static __always_inline bool is_present_without(u64 entry, u64 flags)
{
	return !((entry - PRESENT) & (PRESENT | flags));
}

/* The entry for `address` in the table that `above` points to, or `above` if it is absent or a huge page. */
static __always_inline u64 entry_below(u64 above, unsigned long address, unsigned int shift)
{
	if (unlikely(!is_present_without(above, _PAGE_PSE)))
		return above;
	return table_entry(__va(above & PTE_PFN_MASK), address, shift);
}

/* With interrupts off, no page table is freed under this walk, as under that of get_user_pages_fast(). */
static __always_inline u64 find_pmd(const struct stack_writer *stack, unsigned long address)
{
	u64 entry = table_entry(stack->pgd, address, PGDIR_SHIFT);

	if (unlikely(PGDIR_SHIFT != P4D_SHIFT))
		entry = entry_below(entry, address, P4D_SHIFT);
	return entry_below(entry_below(entry, address, PUD_SHIFT), address, PMD_SHIFT);
}

/*
 * Moves to the user page below `pmd` if it is present, and is cached RAM. A read from a device can have
 * effects or never end, and a page fault would let a second NMI in.
 */
static __always_inline bool enter_page_below(struct stack_writer *stack, u64 pmd, unsigned long page)
{
	const u64 unusual = _PAGE_SPECIAL | _PAGE_PCD | _PAGE_PWT;

	if (unlikely(!is_present_without(entry_below(pmd, page, PAGE_SHIFT), unusual)))
		return false;
	stack->pmd = pmd;
	stack->page = page;
	return true;
}

/* The same, without a walk from the top if the page shares the last one's table. */
static __always_inline bool enter_page(struct stack_writer *stack, unsigned long page)
{
	bool is_near = (page ^ stack->page) < PMD_SIZE;

	return enter_page_below(stack, is_near ? stack->pmd : find_pmd(stack, page), page);
}

/* How many of the `size` bytes at `address`, which are all in user space, may be read. */
static __always_inline unsigned long readable(struct stack_writer *stack, unsigned long address,
					      unsigned long size)
{
	unsigned long page = address & PAGE_MASK;

	if (unlikely(!size || !enter_page_below(stack, find_pmd(stack, page), page)))
		return 0;
	while (unlikely((page += PAGE_SIZE) < address + size)) {
		if (!enter_page(stack, page))
			return page - address;
	}
	return size;
}

/*
 * Adds the return address of `frame`, and of each further frame that is aligned, above the one before
 * and at most `highest`. Each has two members of a `word`. This leaves `frame` at the first that is not
 * so, and `last` at the one before it.
 *
 * It stops early, with `has_ended` set, if `to` is at `limit` or `address` is not one of user space. After
 * a fault that is -EFAULT. The program chooses the frames, so `user_bits` keep even speculation out of
 * the kernel. In C, GCC makes this loop a quarter longer.
 */
#define PUT_RUN(load, word)									\
	asm volatile("0:	mov %[frame], %[last]\n"					\
		     "	and %[bits], %[last]\n"							\
		     "1:	mov (%[last]), %" load "[frame]\n"				\
		     "2:	mov %c[size](%[last]), %" load "[address]\n"			\
		     "3:	lea -1(%[address]), %[scratch]\n"				\
		     "	cmp %[bits], %[scratch]\n"						\
		     "	jae 5f\n"								\
		     "	cmp %[limit], %[to]\n"							\
		     "	je 5f\n"								\
		     "	mov %[address], (%[to])\n"						\
		     "	add $8, %[to]\n"							\
		     "	cmp %[last], %[frame]\n"						\
		     "	jbe 4f\n"								\
		     "	cmp %[highest], %[frame]\n"						\
		     "	ja 4f\n"								\
		     "	test %[size] - 1, %b[frame]\n"						\
		     "	jz 0b\n"								\
		     "4:	stc\n"								\
		     "5:\n"									\
		     _ASM_EXTABLE_TYPE_REG(1b, 3b, EX_TYPE_EFAULT_REG, %[address])		\
		     _ASM_EXTABLE_TYPE_REG(2b, 3b, EX_TYPE_EFAULT_REG, %[address])		\
		     : [frame] "+&r"(frame), [to] "+&r"(stack->to), [last] "=&r"(last),		\
		       [address] "=&r"(address), [scratch] "=&r"(scratch), "=@ccnc"(has_ended)	\
		     : [bits] "r"(user_bits), [limit] "rm"(limit), [highest] "r"(highest),	\
		       [size] "i"(word) : "memory")

/* Why a walk ends at a frame with this return address. */
static __always_inline u8 reason_to_end(unsigned long address, unsigned long user_bits)
{
	if (address == -EFAULT)
		return IBS_STACK_UNREADABLE;
	if (address > user_bits)
		return IBS_STACK_BROKEN;
	return address ? IBS_STACK_TOO_DEEP : IBS_STACK_COMPLETE;
}

/*
 * Adds up to `count` frames from `first` outwards, and says why they end. The caller has begun user
 * access.
 *
 * Frames lead up the stack, except where a signal handler or a coroutine has a stack of its own. So a
 * step down is taken, but none into the addresses that earlier frames span, which would be a loop.
 */
static __always_inline u8 put_callers(struct stack_writer *stack, unsigned long first,
				      unsigned long sp, unsigned int count, bool is_32_bit)
{
	const unsigned long word = is_32_bit ? sizeof(u32) : sizeof(u64), user_bits = USER_BITS;
	const unsigned long last_frame = TASK_SIZE_MAX - 2 * word;
	/* The lowest and the last frame on this stack, and the span of the stacks before it. */
	unsigned long lowest = first, last = sp - 1, earlier = ULONG_MAX, earlier_end = 0;
	const u64 *limit = stack->to + count;

	for (unsigned long frame = first; frame;) {
		unsigned long address, page, highest, scratch;
		bool has_ended;

		if (unlikely(frame <= last)) {
			if (frame >= lowest)
				return IBS_STACK_BROKEN;
			earlier = min(earlier, lowest);
			earlier_end = max(earlier_end, last);
			lowest = frame;
		}
		if (unlikely(frame % word || frame > last_frame))
			return IBS_STACK_BROKEN;

		/* The frames that follow in the page where this one ends need only the loop's tests. */
		page = (frame + word) & PAGE_MASK;
		highest = page + PAGE_SIZE - 2 * word;
		if (unlikely(highest >= earlier)) {
			if (frame < earlier)
				highest = earlier - 1;
			else if (frame <= earlier_end)
				return IBS_STACK_BROKEN;
		}
		if (unlikely(frame < page) && !enter_page(stack, page - PAGE_SIZE))
			return IBS_STACK_UNREADABLE;
		if (page != stack->page && !enter_page(stack, page))
			return IBS_STACK_UNREADABLE;

		if (is_32_bit)
			PUT_RUN("k", sizeof(u32));
		else
			PUT_RUN("q", sizeof(u64));
		if (has_ended)
			return reason_to_end(address, user_bits);
	}
	return IBS_STACK_COMPLETE;
}

/* Adds BP and SP, or all 16 in DWARF's order, and gives their mask. */
static __always_inline u16 put_registers(struct stack_writer *stack, const struct pt_regs *regs, bool all)
{
#define AT(name) offsetof(struct pt_regs, name)
	static const u8 offsets[] = {
		AT(ax), AT(dx), AT(cx), AT(bx), AT(si), AT(di), AT(bp), AT(sp),
		AT(r8), AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
	};
#undef AT

	if (!all) {
		put_word(stack, regs->bp);
		put_word(stack, regs->sp);
		return BIT(IBS_REGISTER_BP) | BIT(IBS_REGISTER_SP);
	}
	/* UBSAN would check an index with a call, which objtool forbids during user access. */
	for (const u8 *offset = offsets; offset < offsets + ARRAY_SIZE(offsets); offset++)
		put_word(stack, *(const u64 *)((const u8 *)regs + *offset));
	return U16_MAX;
}

/* Adds so many words from `sp` on, or those before a fault. The caller has begun user access. */
static __always_inline void put_copy(struct stack_writer *stack, unsigned long sp, unsigned long count)
{
	u64 *first = stack->to;

	asm volatile("1:	rep movsq\n2:\n" _ASM_EXTABLE_UA(1b, 2b)
		     : "+D"(stack->to), "+S"(sp), "+c"(count) : : "memory");
	stack->header.copy_size = (stack->to - first) * sizeof(u64);
}

/* Whether the current task's page tables are loaded, and `sp` is in user space. Notes the tables. */
static __always_inline bool may_read_stack(struct stack_writer *stack, unsigned long sp)
{
	struct mm_struct *mm = current->mm;

	stack->pgd = __va(__native_read_cr3() & PTE_PFN_MASK);
	/* A switch may have loaded other tables. nmi_uaccess_okay() would tell, but is not exported. */
	return mm && mm->pgd == stack->pgd && sp < TASK_SIZE_MAX;
}

/*
 * Adds the frames, the registers and the copy. `regs` are those of the current task's user mode, and
 * `may_read` is from may_read_stack().
 */
static __always_inline void put_user_part(struct stack_writer *stack, const struct pt_regs *regs,
					  const struct ibs_stack_limits *limits, bool walks,
					  bool is_32_bit, bool may_read)
{
	unsigned long sp = is_32_bit ? (u32)regs->sp : regs->sp;
	unsigned long bp = is_32_bit ? (u32)regs->bp : regs->bp, size = 0;
	u64 *first = stack->to;

	if (likely(may_read)) {
		size = limits->copy_words * sizeof(u64);
		/* The return addresses that frame pointers skip are all below the first frame. */
		if (walks && bp - sp < size)
			size = ALIGN(bp - sp, sizeof(u64));
		size = readable(stack, sp, min(size, TASK_SIZE_MAX - sp));
	}
	stack->header.flags = is_32_bit ? IBS_STACK_32_BIT : 0;
	stack->header.user_end = walks ? IBS_STACK_UNREADABLE : IBS_STACK_NOT_WALKED;
	put_word(stack, regs->ip);
	/* A protection key, or another thread's munmap(), can still make a read fault. */
	pagefault_disable();
	/* This is user_access_begin() of all user space. Its barrier also covers the test of `sp`. */
	__uaccess_begin_nospec();
	if (walks && likely(may_read))
		stack->header.user_end = put_callers(stack, bp, sp, limits->max_frames - 1, is_32_bit);
	stack->header.user_frames = stack->to - first;
	stack->header.register_mask = put_registers(stack, regs, !walks);
	put_copy(stack, sp, size / sizeof(u64));
	__uaccess_end();
	pagefault_enable();
}

/* Writes the header to `words`, and gives the length of the whole stack. */
static __always_inline unsigned long finish_stack(struct stack_writer *stack, u64 *words)
{
	const struct ibs_stack *header = &stack->header;
	unsigned long length = stack->to - words;

	WRITE_ONCE(words[0], length * sizeof(u64) | (u64)header->kernel_frames << 32 |
			     (u64)header->user_frames << 48);
	WRITE_ONCE(words[1], header->register_mask | (u64)header->copy_size << 16 |
			     (u64)header->flags << 32 | (u64)header->kernel_end << 48 |
			     (u64)header->user_end << 56);
	return length;
}

/* The registers with which the current task left user mode, or NULL and the reason. `sp` is the kernel's. */
static struct pt_regs *saved_user_regs(unsigned long sp, u8 *end)
{
	struct pt_regs *user = task_pt_regs(current);
	struct mm_struct *mm = current->mm;
	/* Entry code starts on the user's stack or on a CPU's own, and then fills `user` from the top. */
	bool is_entering = sp < TASK_SIZE_MAX || sp - CPU_ENTRY_AREA_BASE < CPU_ENTRY_AREA_MAP_SIZE ||
			   (sp > (unsigned long)user && sp <= (unsigned long)(user + 1));

	if (current->flags & (PF_KTHREAD | PF_USER_WORKER))
		*end = IBS_STACK_COMPLETE;
	/* A switch leaves this mask before it loads other tables, and then holds off no flush of these. */
	else if (!mm || !cpumask_test_cpu(raw_smp_processor_id(), mm_cpumask(mm)))
		*end = IBS_STACK_UNREADABLE;
	/* During exec, the registers can be the old program's and the memory the new one's. */
	else if (is_entering || current->in_execve || !user_mode(user))
		*end = IBS_STACK_NO_REGISTERS;
	else
		return user;
	return NULL;
}

static noinline struct ibs_taken_stack take_any_stack(struct pt_regs *regs, u64 *words,
						      const struct ibs_stack_limits *limits)
{
	struct stack_writer stack = { .to = words + HEADER_WORDS, .page = NO_PAGE };

	if (!user_mode(regs)) {
		if (limits->kernel_frames)
			stack.header.kernel_end = put_kernel_frames(&stack, regs, limits->max_frames);
		stack.header.kernel_frames = stack.to - words - HEADER_WORDS;
		regs = saved_user_regs(regs->sp, &stack.header.user_end);
	}
	if (regs) {
		bool is_32_bit = !user_64bit_mode(regs);

		put_user_part(&stack, regs, limits, limits->frame_pointers, is_32_bit,
			      may_read_stack(&stack, is_32_bit ? (u32)regs->sp : regs->sp));
	}
	return (struct ibs_taken_stack){ finish_stack(&stack, words), regs ? regs->ip : 0 };
}

/*
 * Writes a struct ibs_stack of the interrupted code to `words`. Interrupts must be off, and
 * `max_frames` above 0. After the header there must be room for `max_frames` kernel frames and for
 * `copy_words`; with frame pointers also for `max_frames` and 2 registers, and without for 1 and 16.
 */
struct ibs_taken_stack ibs_take_stack(const struct pt_regs *regs, u64 *words,
				      const struct ibs_stack_limits *limits)
{
	struct stack_writer stack = { .to = words + HEADER_WORDS, .page = NO_PAGE };

	/* The usual case has a copy of the code to itself, without the others' tests. */
	if (unlikely(regs->cs != __USER_CS || !limits->frame_pointers || !may_read_stack(&stack, regs->sp)))
		return take_any_stack((struct pt_regs *)regs, words, limits);
	put_user_part(&stack, regs, limits, true, false, true);
	return (struct ibs_taken_stack){ finish_stack(&stack, words), regs->ip };
}

/* The same for the user mode of the caller, which may have interrupts on. Says whether that is 32-bit. */
bool ibs_take_own_stack(u64 *words, const struct ibs_stack_limits *limits)
{
	struct pt_regs *regs;
	u8 end;

	guard(irqsave)();
	regs = saved_user_regs((unsigned long)task_pt_regs(current), &end);
	if (regs)
		take_any_stack(regs, words, limits);
	return regs && !user_64bit_mode(regs);
}
