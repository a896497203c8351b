/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes translated code record each block and each memory access, while the
 * model is tracing. Included by translate.c, ahead of its first guest access.
 */
#include "model-hooks.h"

static bool model_traces(void)
{
    return tcg_ctx->gen_tb->flags & HF_MODEL_TRACE_MASK;
}

static void gen_model_block(DisasContextBase *db, CPUState *cpu)
{
    ModelAddress start;

    if (!model_traces()) {
        return;
    }
    if (db->tb->flags & HF_MODEL_STEP_MASK) {
        db->max_insns = 1;
    }
    /* A translation belongs to one physical address, so this holds whenever it runs. */
    model_translate(cpu_env(cpu), &start, db->pc_first, cpu_mmu_index(cpu, true), MMU_INST_FETCH);
    gen_helper_model_block(tcg_env, tcg_constant_i64(start.physical),
                           tcg_constant_i32(start.page_shift));
}

/* A load may overwrite its own address. */
static TCGv gen_model_keep(TCGv address)
{
    TCGv copy = address;

    if (model_traces()) {
        copy = tcg_temp_new();
        tcg_gen_mov_tl(copy, address);
    }
    return copy;
}

static void gen_model_access(TCGv address, int kind, int mmu_idx, MemOp memop)
{
    if (model_traces()) {
        gen_helper_model_access(tcg_env, address, tcg_constant_i32(
            MODEL_ACCESS_INFO(kind, memop_size(memop), mmu_idx)));
    }
}

/* The record follows the access, so that one which faults leaves none. */
#define TRACED(kind, address, mmu_idx, memop, access) do { \
        TCGv kept_ = gen_model_keep(address);              \
        access;                                            \
        gen_model_access(kept_, kind, mmu_idx, memop);     \
    } while (0)

#define TRACED_LOAD(op, v, a, i, m) TRACED(MODEL_ACCESS_LOAD, a, i, m, op(v, a, i, m))
#define TRACED_STORE(op, v, a, i, m) TRACED(MODEL_ACCESS_STORE, a, i, m, op(v, a, i, m))
#define TRACED_UPDATE(op, r, a, v, i, m) \
    TRACED(MODEL_ACCESS_LOAD | MODEL_ACCESS_STORE, a, i, m, op(r, a, v, i, m))
#define TRACED_EXCHANGE(op, r, a, c, n, i, m) \
    TRACED(MODEL_ACCESS_LOAD | MODEL_ACCESS_STORE, a, i, m, op(r, a, c, n, i, m))

/* Every guest access that the translator generates goes through one of these names. */
#define tcg_gen_qemu_ld_i32(...) TRACED_LOAD(tcg_gen_qemu_ld_i32, __VA_ARGS__)
#define tcg_gen_qemu_ld_i64(...) TRACED_LOAD(tcg_gen_qemu_ld_i64, __VA_ARGS__)
#define tcg_gen_qemu_ld_i128(...) TRACED_LOAD(tcg_gen_qemu_ld_i128, __VA_ARGS__)
#define tcg_gen_qemu_st_i32(...) TRACED_STORE(tcg_gen_qemu_st_i32, __VA_ARGS__)
#define tcg_gen_qemu_st_i64(...) TRACED_STORE(tcg_gen_qemu_st_i64, __VA_ARGS__)
#define tcg_gen_qemu_st_i128(...) TRACED_STORE(tcg_gen_qemu_st_i128, __VA_ARGS__)
#define tcg_gen_atomic_add_fetch_i64(...) TRACED_UPDATE(tcg_gen_atomic_add_fetch_i64, __VA_ARGS__)
#define tcg_gen_atomic_and_fetch_i64(...) TRACED_UPDATE(tcg_gen_atomic_and_fetch_i64, __VA_ARGS__)
#define tcg_gen_atomic_or_fetch_i64(...) TRACED_UPDATE(tcg_gen_atomic_or_fetch_i64, __VA_ARGS__)
#define tcg_gen_atomic_xor_fetch_i64(...) TRACED_UPDATE(tcg_gen_atomic_xor_fetch_i64, __VA_ARGS__)
#define tcg_gen_atomic_fetch_add_i64(...) TRACED_UPDATE(tcg_gen_atomic_fetch_add_i64, __VA_ARGS__)
#define tcg_gen_atomic_fetch_and_i64(...) TRACED_UPDATE(tcg_gen_atomic_fetch_and_i64, __VA_ARGS__)
#define tcg_gen_atomic_fetch_or_i64(...) TRACED_UPDATE(tcg_gen_atomic_fetch_or_i64, __VA_ARGS__)
#define tcg_gen_atomic_fetch_xor_i64(...) TRACED_UPDATE(tcg_gen_atomic_fetch_xor_i64, __VA_ARGS__)
#define tcg_gen_atomic_xchg_i64(...) TRACED_UPDATE(tcg_gen_atomic_xchg_i64, __VA_ARGS__)
#define tcg_gen_atomic_cmpxchg_i64(...) \
    TRACED_EXCHANGE(tcg_gen_atomic_cmpxchg_i64, __VA_ARGS__)
#define tcg_gen_atomic_cmpxchg_i128(...) \
    TRACED_EXCHANGE(tcg_gen_atomic_cmpxchg_i128, __VA_ARGS__)
#define tcg_gen_nonatomic_cmpxchg_i64(...) \
    TRACED_EXCHANGE(tcg_gen_nonatomic_cmpxchg_i64, __VA_ARGS__)
#define tcg_gen_nonatomic_cmpxchg_i128(...) \
    TRACED_EXCHANGE(tcg_gen_nonatomic_cmpxchg_i128, __VA_ARGS__)
