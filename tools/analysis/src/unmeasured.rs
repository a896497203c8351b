// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a CPU's samples cannot tell, so that no reader takes a missing figure for a zero.

use crate::counts::is_load;
use crate::settings::unit;
use ibs_trace::{Engine, Header, Sample};

/// The fields that some sample has had. With PEBS they depend on the model, the event and the kernel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fields {
    any: bool,
    ibs_registers: bool,
    load: bool,
    data_address: bool,
    latency: bool,
    source: bool,
    cache_miss: bool,
    tlb: bool,
}

impl Fields {
    #[inline(always)]
    pub fn add(&mut self, sample: &Sample) {
        self.any = true;
        self.ibs_registers |= sample.completion_to_retire.is_some();
        self.load |= is_load(sample);
        self.data_address |= sample.data_address.is_some();
        self.latency |= is_load(sample) && sample.latency.is_some();
        self.source |= sample.source.is_some();
        self.cache_miss |= sample.cache_miss.is_some();
        self.tlb |= sample.tlb.is_some();
    }

    pub fn merge(&mut self, other: Self) {
        self.any |= other.any;
        self.ibs_registers |= other.ibs_registers;
        self.load |= other.load;
        self.data_address |= other.data_address;
        self.latency |= other.latency;
        self.source |= other.source;
        self.cache_miss |= other.cache_miss;
        self.tlb |= other.tlb;
    }
}

/// The figures of a report that `engine` does not measure, in words.
pub(crate) fn unmeasured(engine: Engine, header: &Header, seen: Fields) -> Vec<&'static str> {
    let cpu = header.processor.cpu();
    let (has, quirks) = (cpu.capabilities, cpu.quirks);
    let lacks = |field: bool| seen.any && !field;
    let stream = header.stream(engine);
    let only_loads = stream.is_some_and(|stream| unit(stream) == "loads" && !stream.with_stores);
    let figures: &[_] = match engine {
        Engine::Op => &[
            (true, "the latency of stores and of L1 hits"),
            (quirks.short_op_data3(), "L2 hits and misses"),
            // `perf mem record` saves only what Linux makes of the registers.
            (lacks(seen.ibs_registers), "branches"),
            (
                lacks(seen.ibs_registers) || quirks.short_op_data3(),
                "TLB refill cycles",
            ),
            (quirks.no_cache_state(), "modified lines in other caches"),
            (quirks.no_remote_node(), "remote memory"),
            (!has.zen4(), "CXL memory"),
        ],
        Engine::Fetch => &[
            (quirks.erratum_1238(), "L1 misses"),
            (quirks.no_fetch_l2_miss(), "L2 misses"),
            (!has.zen4(), "L3 and op-cache misses"),
            (!has.fetch_ctl_extd(), "iTLB refill cycles"),
        ],
        _ => &[
            (lacks(seen.load), "loads"),
            (only_loads, "stores"),
            (lacks(seen.data_address), "data addresses"),
            (seen.load && !seen.latency, "load latency"),
            (seen.load && !seen.source, "memory levels"),
            (lacks(seen.cache_miss), "cache misses"),
            (lacks(seen.tlb), "TLB misses"),
            (seen.tlb, "TLB refill cycles"),
            (true, "branches"),
        ],
    };
    let missing = figures.iter().filter(|(is_missing, _)| *is_missing);
    missing.map(|&(_, figure)| figure).collect()
}
