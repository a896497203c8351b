// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the kernel failed to record of an event in a `perf.data`.

use crate::perf::abi::misc;
use crate::perf::Decoded;
use crate::{Engine, Gap, GapCause};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Losses {
    /// Those of `PERF_RECORD_LOST`, which can be of any kind and of any event that shares the ring.
    pub(super) records: u64,
    /// Those of `PERF_RECORD_LOST_SAMPLES`. Since Linux 6.0, perf ends by counting each event's own
    /// lost records once more in these.
    pub(super) own: u64,
    pub(super) filtered: u64,
    pub(super) throttles: u64,
    pub(super) throttled_ns: u64,
    /// By CPU.
    throttled_since: BTreeMap<Option<u32>, u64>,
    /// The first and the last time of each cause on each CPU.
    times: BTreeMap<(GapCause, Option<u32>), (u64, u64)>,
}

impl Losses {
    /// Takes in a record of `time`, and says whether it is about a loss.
    pub(super) fn add(&mut self, record: &Decoded, misc: u16, time: u64) -> bool {
        let add = |sum: &mut u64, count| *sum = sum.saturating_add(count);
        match *record {
            Decoded::Lost { count, cpu } => {
                add(&mut self.records, count);
                self.note(GapCause::Lost, cpu, time);
            }
            Decoded::LostSamples { count, .. } if misc & misc::LOST_SAMPLES_BPF != 0 => {
                add(&mut self.filtered, count);
            }
            Decoded::LostSamples { count, .. } => add(&mut self.own, count),
            Decoded::Throttle { time, cpu } => {
                self.throttles += 1;
                self.throttled_since.insert(cpu, time);
                self.note(GapCause::Throttled, cpu, time);
            }
            Decoded::Unthrottle { time, cpu } => {
                let since = self.throttled_since.remove(&cpu).unwrap_or(time);
                add(&mut self.throttled_ns, time.saturating_sub(since));
                self.note(GapCause::Throttled, cpu, time);
            }
            _ => return false,
        }
        true
    }

    fn note(&mut self, cause: GapCause, cpu: Option<u32>, time: u64) {
        let (first, last) = self.times.entry((cause, cpu)).or_insert((time, time));
        (*first, *last) = (time.min(*first), time.max(*last));
    }

    /// Where and when they happened. The statistics have the amounts.
    pub(super) fn gaps(&self, engine: Engine) -> impl Iterator<Item = Gap> + '_ {
        (self.times.iter()).map(move |(&(cause, cpu), &(first, last))| Gap {
            cause,
            engine: Some(engine),
            cpu,
            // perf tells of lost records once there is room again, and not when they began.
            start: if cause == GapCause::Lost { 0 } else { first },
            end: last,
            ..Gap::default()
        })
    }
}
