/* SPDX-License-Identifier: GPL-2.0 */
/* The loops of workloads.h. */

.macro	label name
	.globl	\name
\name:
.endm

.macro	begin name
	.p2align 6
	.type	\name, @function
	label	\name
#ifdef __i386__
	mov	4(%esp), %ecx
	mov	8(%esp), %edx
#endif
	.p2align 6
	label	\name\()_loop
.endm

.macro	end name
	jnz	\name\()_loop
	label	\name\()_end
	ret
	.size	\name, . - \name
.endm

#ifdef __i386__
#define ROUNDS	%ecx
#define DATA	%edx
#define WORD	%eax
#else
#define ROUNDS	%rdi
#define DATA	%rsi
#define WORD	%rax
#endif

	.text
begin	spin
	.rept	14
	add	$1, %eax
	.endr
	dec	ROUNDS
end	spin

begin	mix
	mov	(DATA), WORD
	mov	8(DATA), WORD
	mov	16(DATA), WORD
label	mix_store
	mov	WORD, 24(DATA)
	.rept	4
	add	$1, %eax
	.endr
	dec	ROUNDS
label	mix_branch
end	mix

#ifdef __x86_64__
.irp	name, chase, chase_twin
begin	\name
	mov	(%rsi), %rsi
	dec	%rdi
	jnz	\name\()_loop
label	\name\()_end
	mov	%rsi, %rax
	ret
	.size	\name, . - \name
.endr

begin	locked_add
	lock addq $1, (%rsi)
	dec	%rdi
end	locked_add

begin	stream_store
	movnti	%rdi, (%rsi)
	dec	%rdi
end	stream_store

begin	call_kernel
	mov	$110, %eax
label	call_kernel_syscall
	syscall
	dec	%rdi
end	call_kernel
#endif

	.section .note.GNU-stack, "", @progbits
