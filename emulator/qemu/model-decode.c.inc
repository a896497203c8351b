/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes translated code record each instruction and its kind, while the model
 * is tracing. Included by translate.c, between the emitters and the decoder.
 */

static int model_branch_kind(X86GenFunc gen)
{
    if (gen == gen_Jcc || gen == gen_JCXZ ||
        gen == gen_LOOP || gen == gen_LOOPE || gen == gen_LOOPNE) {
        return MODEL_INSN_CONDITIONAL;
    }
    if (gen == gen_JMP || gen == gen_CALL) {
        return MODEL_INSN_DIRECT;
    }
    if (gen == gen_JMP_m || gen == gen_CALL_m) {
        return MODEL_INSN_INDIRECT;
    }
    if (gen == gen_RET) {
        return MODEL_INSN_RETURN;
    }
    if (gen == gen_SYSCALL || gen == gen_SYSRET || gen == gen_SYSENTER || gen == gen_SYSEXIT ||
        gen == gen_INT || gen == gen_INT3 || gen == gen_IRET || gen == gen_RETF ||
        gen == gen_JMPF || gen == gen_JMPF_m || gen == gen_CALLF || gen == gen_CALLF_m) {
        return MODEL_INSN_DIRECT | MODEL_INSN_MICROCODE;
    }
    return 0;
}

static bool model_is_string(X86GenFunc gen)
{
    return gen == gen_MOVS || gen == gen_STOS || gen == gen_LODS || gen == gen_CMPS ||
           gen == gen_SCAS || gen == gen_INS || gen == gen_OUTS;
}

/* MOVNTPS, MOVNTPD, MOVNTDQ and MOVNTI; the opcode's last byte is all that is kept. */
static bool model_is_streaming(X86DecodedInsn *decode)
{
    if (decode->e.gen == gen_MOVDQ) {
        return decode->op[0].has_ea && (decode->b == 0x2b || decode->b == 0xe7);
    }
    return decode->e.gen == gen_MOV && decode->b == 0xc3;
}

static bool model_is_prefetch(X86DecodedInsn *decode)
{
    return decode->e.gen == gen_NOP && decode->op[0].has_ea &&
           (decode->b == 0x0d || decode->b == 0x18);
}

/* Call this with the instruction decoded and its effective address in A0. */
static void gen_model_insn(DisasContext *s, X86DecodedInsn *decode)
{
    int index = s->base.num_insns - 1;
    int offset = s->base.pc_next - s->base.pc_first;
    int kind;

    if (!model_traces()) {
        return;
    }
    kind = model_branch_kind(decode->e.gen);
    if (s->prefix & PREFIX_LOCK) {
        kind |= MODEL_INSN_LOCKED;
    }
    if (model_is_streaming(decode)) {
        kind |= MODEL_INSN_STREAMING;
    }
    if (model_is_string(decode->e.gen) && (s->prefix & (PREFIX_REPZ | PREFIX_REPNZ))) {
        kind |= MODEL_INSN_REPEATED | MODEL_INSN_MICROCODE;
    }

    QEMU_BUILD_BUG_ON(sizeof_field(CPUX86State, model_insns) < TCG_MAX_INSNS * sizeof(uint32_t));
    tcg_gen_st_i32(tcg_constant_i32(MODEL_INSN(kind, cur_insn_len(s), offset)), tcg_env,
                   offsetof(CPUX86State, model_insns[index]));
    tcg_gen_st_i32(tcg_constant_i32(index + 1), tcg_env, offsetof(CPUX86State, model_insn_count));

    if (model_is_prefetch(decode)) {
        gen_model_access(s->A0, MODEL_ACCESS_LOAD | MODEL_ACCESS_PREFETCH, s->mem_index, MO_8);
    }
}
