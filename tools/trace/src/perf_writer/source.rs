// SPDX-License-Identifier: MIT OR GPL-2.0

//! A sample's `union perf_mem_data_src`.

use crate::data_src::*;
use crate::{Engine, Record, Sample, Source, Tlb};

/// Linux's own word if the record has one with the older bits, which `perf c2c` goes by.
/// Otherwise it is much as Linux would have made it for IBS.
#[inline]
pub(super) fn data_src(record: &Record, sample: &Sample) -> u64 {
    match record {
        Record::Perf(raw) if raw.data_src != 0 => return raw.data_src,
        Record::Pebs(raw) if sample.load.is_some() && raw.data_source & LVL_ANY != 0 => {
            return raw.data_source
        }
        _ => {}
    }
    let operation = match (sample.load, sample.store) {
        _ if sample.prefetch == Some(true) => OP_PFETCH,
        (Some(true), _) => OP_LOAD,
        (_, Some(true)) => OP_STORE,
        _ => return OP_NA | LVL_NA | LVLNUM_NA | SNOOP_NA | LOCK_NA | TLB_NA,
    };
    let snoop = match (sample.hit_modified, sample.source) {
        (Some(true), _) => SNOOP_HITM,
        // This is for `perf c2c report --display peer`, on CPUs that do not give a line's state.
        (None, Some(Source::PeerCache | Source::RemoteCache)) => SNOOPX_PEER,
        _ => SNOOP_NA,
    };
    let lock = match sample.locked {
        Some(true) => LOCKED,
        _ => LOCK_NA,
    };
    let tlb = match sample.tlb {
        Some(Tlb::L1Hit) if sample.engine == Engine::Pebs => TLB_HIT | TLB_L1 | TLB_L2,
        Some(Tlb::L1Hit) => TLB_HIT | TLB_L1,
        Some(Tlb::L2Hit) => TLB_HIT | TLB_L2,
        Some(Tlb::Miss) => TLB_MISS | TLB_L2,
        None => TLB_NA,
    };
    operation | level(sample) | snoop | lock | tlb
}

fn level(sample: &Sample) -> u64 {
    let has_joined = sample.joined_miss == Some(true);
    let hit = match (sample.source, sample.cache_miss, sample.l2_miss) {
        (Some(Source::L1) | None, ..) if has_joined => LVL_LFB | LVLNUM_LFB,
        (Some(Source::L1), ..) | (None, Some(false), _) => LVL_L1 | LVLNUM_L1,
        (Some(Source::L2), ..) | (None, _, Some(false)) => LVL_L2 | LVLNUM_L2,
        (Some(Source::L3), ..) => LVL_L3 | LVLNUM_L3,
        (Some(Source::PeerCache), ..) if sample.may_be_l3 == Some(true) => {
            LVL_L3 | LVL_REM_CCE1 | LVLNUM_ANY_CACHE | HOPS_0
        }
        (Some(Source::PeerCache), ..) => LVL_REM_CCE1 | LVLNUM_ANY_CACHE | REMOTE | HOPS_0,
        (Some(Source::RemoteCache), ..) => LVL_REM_CCE2 | LVLNUM_ANY_CACHE | REMOTE | HOPS_1,
        (Some(Source::LocalDram), ..) => LVL_LOC_RAM | LVLNUM_RAM,
        (Some(Source::RemoteDram), ..) => LVL_REM_RAM1 | LVLNUM_RAM | REMOTE | HOPS_1,
        (Some(Source::Persistent), ..) => LVLNUM_PMEM,
        (Some(Source::Cxl), ..) => LVLNUM_CXL,
        (Some(Source::Io), ..) => LVL_IO | LVLNUM_IO,
        (None, Some(true), _) if sample.load != Some(true) => return LVL_MISS | LVL_L1 | LVLNUM_L1,
        (Some(Source::Other) | None, ..) => return LVL_NA | LVLNUM_NA,
    };
    LVL_HIT | hit
}
