// SPDX-License-Identifier: MIT OR GPL-2.0

//! Linux's `union perf_mem_data_src`. Each constant is in its place in the word.

pub(crate) const OP_NA: u64 = 1 << 0;
pub(crate) const OP_LOAD: u64 = 1 << 1;
pub(crate) const OP_STORE: u64 = 1 << 2;
pub(crate) const OP_PFETCH: u64 = 1 << 3;

/// `mem_lvl`, which is all that older kernels give.
pub(crate) const LVL_NA: u64 = 1 << 5;
pub(crate) const LVL_HIT: u64 = 1 << 6;
pub(crate) const LVL_MISS: u64 = 1 << 7;
/// All bits that name a level.
pub(crate) const LVL_ANY: u64 = 0x7ff << 8;
pub(crate) const LVL_L1: u64 = 1 << 8;
pub(crate) const LVL_LFB: u64 = 1 << 9;
pub(crate) const LVL_L2: u64 = 1 << 10;
pub(crate) const LVL_L3: u64 = 1 << 11;
pub(crate) const LVL_LOC_RAM: u64 = 1 << 12;
pub(crate) const LVL_REM_RAM1: u64 = 1 << 13;
pub(crate) const LVL_REM_RAM2: u64 = 1 << 14;
pub(crate) const LVL_REM_CCE1: u64 = 1 << 15;
pub(crate) const LVL_REM_CCE2: u64 = 1 << 16;
pub(crate) const LVL_IO: u64 = 1 << 17;
pub(crate) const LVL_UNC: u64 = 1 << 18;

pub(crate) const SNOOP_NA: u64 = 1 << 19;
pub(crate) const SNOOP_HITM: u64 = 1 << 23;
pub(crate) const SNOOPX_PEER: u64 = 1 << 39;
pub(crate) const LOCK_NA: u64 = 1 << 24;
pub(crate) const LOCKED: u64 = 1 << 25;

pub(crate) const TLB_NA: u64 = 1 << 26;
pub(crate) const TLB_HIT: u64 = 1 << 27;
pub(crate) const TLB_MISS: u64 = 1 << 28;
pub(crate) const TLB_L1: u64 = 1 << 29;
pub(crate) const TLB_L2: u64 = 1 << 30;

/// `mem_lvl_num`.
pub(crate) const LVLNUM: u64 = 0xf << 33;
pub(crate) const LVLNUM_L1: u64 = 0x1 << 33;
pub(crate) const LVLNUM_L2: u64 = 0x2 << 33;
pub(crate) const LVLNUM_L3: u64 = 0x3 << 33;
pub(crate) const LVLNUM_UNC: u64 = 0x8 << 33;
pub(crate) const LVLNUM_CXL: u64 = 0x9 << 33;
pub(crate) const LVLNUM_IO: u64 = 0xa << 33;
pub(crate) const LVLNUM_ANY_CACHE: u64 = 0xb << 33;
pub(crate) const LVLNUM_LFB: u64 = 0xc << 33;
pub(crate) const LVLNUM_RAM: u64 = 0xd << 33;
pub(crate) const LVLNUM_PMEM: u64 = 0xe << 33;
pub(crate) const LVLNUM_NA: u64 = 0xf << 33;

pub(crate) const REMOTE: u64 = 1 << 37;
pub(crate) const HOPS: u64 = 7 << 43;
/// Another core of the same node.
pub(crate) const HOPS_0: u64 = 1 << 43;
/// Another node of the same socket.
pub(crate) const HOPS_1: u64 = 2 << 43;

/// `word`, with the level number that its older bits stand for, and with [`REMOTE`] only for
/// another node. That is the form in which Linux gives PEBS samples today.
pub(crate) fn normalise(word: u64, is_ibs: bool) -> u64 {
    if !matches!(word & LVLNUM, 0 | LVLNUM_NA) {
        return match word & HOPS {
            HOPS_0 => word & !REMOTE,
            _ => word,
        };
    }
    // With IBS, one hop leads to another core complex of the same node.
    let one_hop = if is_ibs { 0 } else { REMOTE };
    let levels = [
        (LVL_REM_CCE1, LVLNUM_ANY_CACHE | one_hop),
        (LVL_REM_CCE2, LVLNUM_ANY_CACHE | REMOTE),
        (LVL_REM_RAM1 | LVL_REM_RAM2, LVLNUM_RAM | REMOTE),
        (LVL_LOC_RAM, LVLNUM_RAM),
        (LVL_L1, LVLNUM_L1),
        (LVL_LFB, LVLNUM_LFB),
        (LVL_L2, LVLNUM_L2),
        (LVL_L3, LVLNUM_L3),
        (LVL_IO, LVLNUM_IO),
        (LVL_UNC, LVLNUM_UNC),
    ];
    let level = levels.iter().find(|(bits, _)| word & bits != 0);
    word & !LVLNUM | level.map_or(LVLNUM_NA, |&(_, number)| number)
}
