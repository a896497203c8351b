// SPDX-License-Identifier: MIT OR GPL-2.0

//! Decodes each data source of a batch of [`PerfRecord`]s only once, as there are just a few.

use crate::{PerfRecord, Sample};
use ibs_core::cpu::Cpu;

const SLOT_BITS: u32 = 6;

/// By a hash of `data_src`: that word, the flags, and what follows from the two.
#[derive(Default)]
pub(crate) struct SampleCache(Vec<Option<((u64, u32), Sample)>>);

impl SampleCache {
    /// As [`Sample::new`]. `cpu` must be the same in each call.
    #[inline(always)]
    pub(crate) fn decode(&mut self, cpu: &Cpu, raw: &PerfRecord) -> &Sample {
        if self.0.is_empty() {
            self.0.resize_with(1 << SLOT_BITS, || None);
        }
        let hash = raw.data_src.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
        let (slot, key) = (&mut self.0[hash as usize], (raw.data_src, raw.flags));
        if slot.as_ref().is_some_and(|(other, _)| *other != key) {
            *slot = None;
        }
        let (_, known) = slot.get_or_insert_with(|| (key, Sample::of_data_src(cpu, raw)));
        // Each record sets the same fields, so the last one's need not be cleared.
        known.set_fields(raw);
        known
    }
}
