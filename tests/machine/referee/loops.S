/* SPDX-License-Identifier: GPL-2.0 */
/* Loops whose every instruction is known. Each takes its number of rounds in %rdi. */

.macro label name
	.globl \name
\name:
.endm

.macro function name
	.balign 64
	label \name
.endm

	.text

/* Eight instructions a round, with one load, one store and one branch. */
function mix_loop
label mix_load
	mov	(%rsi), %rax
	add	$1, %eax
	nop
label mix_store
	mov	%eax, (%rdx)
	nop
	nop
	dec	%rdi
label mix_branch
	jnz	mix_load
label mix_end
	ret

/* Three instructions a round. The load overwrites its own address. */
function chase_loop
label chase_load
	mov	(%rsi), %rsi
	dec	%rdi
	jnz	chase_load
	ret

/* Four lines of code a round. */
function straight_loop
label straight_top
	.rept 3 * 16
	lea	1(%rax), %rax
	.endr
	dec	%rdi
	jnz	straight_top
	ret

/* One branch follows a random bit, and the other is always taken. */
function coin_loop
	mov	$1, %eax
1:	imul	$1664525, %eax, %eax
	add	$1013904223, %eax
label coin_toss
	js	2f
	nop
2:	dec	%rdi
label coin_repeat
	jnz	1b
	ret

/* One of each instruction that has a flag of its own. */
function special_loop
label special_locked
	lock incq (%rsi)
label special_streaming
	movnti	%rax, 64(%rsi)
label special_wide
	vmovdqu	128(%rsi), %ymm0
label special_prefetch
	prefetcht0 (%rsi)
	test	$63, %edi
	jnz	1f
	mov	$39, %eax	/* getpid */
	syscall
1:	dec	%rdi
	jnz	special_loop
	vzeroupper
	ret

/* One system call a round. */
function syscall_loop
	mov	$39, %eax	/* getpid */
label syscall_instruction
	syscall
	dec	%rdi
	jnz	syscall_loop
	ret

	.section .note.GNU-stack, "", @progbits
