/* SPDX-License-Identifier: GPL-2.0 */
/* spin_on() of stacks.h. */

#ifdef __i386__
#define R(name)	%e##name
#else
#define R(name)	%r##name
#endif

	.text
	.globl	spin_on, spin_on_loop, spin_on_end
	.type	spin_on, @function
spin_on:
	push	R(bp)
	push	R(bx)
	push	R(si)
	push	R(di)
#ifdef __i386__
	mov	20(%esp), %edi
	mov	24(%esp), %esi
	mov	28(%esp), %edx
#else
	.irp	number, 8, 9, 10, 11, 12, 13, 14, 15
	push	%r\number
	mov	$0x100 + \number, %r\number
	.endr
	mov	$0x100, %eax
	mov	$0x102, %ecx
#endif
	mov	R(sp), R(bx)
	mov	R(si), R(bp)
	test	R(dx), R(dx)
	cmovnz	R(dx), R(sp)
	.p2align 6
spin_on_loop:
	.rept	14
	test	R(dx), R(dx)
	.endr
	dec	R(di)
	jnz	spin_on_loop
spin_on_end:
	mov	R(bx), R(sp)
#ifndef __i386__
	.irp	number, 15, 14, 13, 12, 11, 10, 9, 8
	pop	%r\number
	.endr
#endif
	pop	R(di)
	pop	R(si)
	pop	R(bx)
	pop	R(bp)
	ret
	.size	spin_on, . - spin_on

	.section .note.GNU-stack, "", @progbits
