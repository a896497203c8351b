// SPDX-License-Identifier: MIT OR GPL-2.0

// The known loops. Each takes a count of rounds, not 0, in rdi and its memory in rsi.

.macro ibs_label name
    .globl \name
    .hidden \name
\name:
.endm

.pushsection .text.ibs_loops, "ax", @progbits

// 23 instructions, each of which is one op on every CPU; the last two may fuse. 23 is prime, so
// no period stays in step with it.
.balign 64
ibs_label ibs_steady
.rept 3
    mov rax, [rsi]
    add r8, rax
    mov rcx, [rsi + 8]
    add r9, rcx
    mov rdx, [rsi + 16]
    add r10, rdx
    mov [rsi + {stores}], rdi
.endr
    dec rdi
    jnz ibs_steady
    ret
ibs_label ibs_steady_end

// One op of each kind. The first load visits every line in an order that no prefetcher follows,
// and the flush makes it miss whatever the size of the caches. rdx is the line to start from; the
// one to go on from is returned.
//
// A round has three loads and three stores. An even number could stay in step with PEBS in batches,
// whose samples are one event further apart than the period.
.balign 64
ibs_label ibs_mixed
    lea rdx, [rdx + 4 * rdx + 64]
    and rdx, {size} - 64
    mov rax, [rsi + rdx]
    clflush [rsi + rdx]
ibs_label ibs_mixed_middle
    mov rax, [rsi]
    mov rcx, rax
    mov [rsi + {stores}], rdi
    lock inc qword ptr [rsi + {stores} + 64]
    movnti [rsi + {stores} + 4096], rdi
    dec rdi
    jnz ibs_mixed
    mov rax, rdx
    ret

// Takes the next loop out of every cache before each round of it.
.balign 64
ibs_label ibs_cold_jumps
    mov rsi, rdi
2:  lea rax, [rip + ibs_jumps]
    mov ecx, {lines}
3:  clflush [rax]
    add rax, 64
    dec ecx
    jnz 3b
    mfence
    mov edi, 1
    call ibs_jumps
    dec rsi
    jnz 2b
    ret

// One jump to a line: at least one fetch each, and too many for a loop buffer.
.balign 64
ibs_label ibs_jumps
.rept {lines}
    jmp 2f
    .balign 64, 0xcc
2:
.endr
    dec rdi
    jnz ibs_jumps
    ret
ibs_label ibs_jumps_end

.popsection
