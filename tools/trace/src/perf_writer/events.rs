// SPDX-License-Identifier: MIT OR GPL-2.0

//! The perf events that the samples are presented as.

use super::sample::{cpu, Encoder, Kind};
use crate::perf::abi::pmu;
use crate::perf::Attr;
use crate::{Engine, Header, Sample};
use ibs_core::abi;
use ibs_core::pebs_events::MemoryEvents;
use ibs_core::registers::OpCtl;
use std::collections::BTreeSet;

pub(super) struct PerfEvent {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) attr: Attr,
}

/// What the first reading finds among the samples.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) samples: u64,
    kinds: BTreeSet<Kind>,
    pub(super) has_kernel: bool,
    pub(super) last_cpu: u32,
    /// The first and the last `tsc`.
    pub(super) times: Option<(u64, u64)>,
}

impl Contents {
    #[inline]
    pub(super) fn add(&mut self, kind: Kind, sample: &Sample) {
        self.samples += 1;
        self.kinds.insert(kind);
        self.has_kernel |= sample.kernel;
        self.last_cpu = self.last_cpu.max(cpu(sample));
        if let Some(tsc) = sample.tsc {
            let (first, last) = self.times.unwrap_or((tsc, tsc));
            self.times = Some((first.min(tsc), last.max(tsc)));
        }
    }

    /// The kinds of sample. A file needs an event even if there are no samples.
    pub(super) fn kinds(&self) -> impl Iterator<Item = Kind> + '_ {
        let stand_in = self.kinds.is_empty().then(Kind::default);
        self.kinds.iter().copied().chain(stand_in)
    }

    pub(super) fn events(&self, header: &Header, encoder: &Encoder) -> Vec<PerfEvent> {
        let events = self.kinds().map(|kind| {
            let (pmu_type, config, name) = describe(kind, header);
            let attr = Attr {
                pmu_type,
                config,
                sample_period: encoder.period(kind, 0),
                exclude_kernel: !self.has_kernel,
                // The reader tells the two forms of record that have no PMU of their own by this.
                precise_ip: if kind.form == Engine::Pebs { 2 } else { 0 },
                ..encoder.attr()
            };
            PerfEvent {
                id: kind.id(),
                name,
                attr,
            }
        });
        events.collect()
    }
}

/// The PMU, the `config` and the name with which perf would have taken such samples.
fn describe(kind: Kind, header: &Header) -> (u32, u64, String) {
    let stream = header.stream(kind.engine).cloned().unwrap_or_default();
    let memory = MemoryEvents::of(&header.processor.cpu());
    let pebs = |config: Option<u64>, name: &str| (pmu::RAW, config.unwrap_or(0), name.into());
    let (pmu_type, config, name) = match (kind.form, stream.event_type) {
        (Engine::Op, _) if stream.flags & abi::IBS_COUNT_CYCLES != 0 => {
            (pmu::EXPORTED_OP, 0, "ibs_op//".into())
        }
        (Engine::Op, _) => {
            let config = OpCtl::new().with_cnt_ctl(true).into();
            (pmu::EXPORTED_OP, config, "ibs_op/cnt_ctl=1/".into())
        }
        (Engine::Fetch, _) => (pmu::EXPORTED_FETCH, 0, "ibs_fetch//".into()),
        (Engine::Pebs, _) if kind.is_store_event => return pebs(memory.stores, "cpu/mem-stores/P"),
        (Engine::Pebs, abi::PEBS_EVENT_STORES) => pebs(memory.stores, "cpu/mem-stores/P"),
        (Engine::Pebs, abi::PEBS_EVENT_LOADS) => return pebs(memory.loads, "cpu/mem-loads/P"),
        (Engine::Pebs, _) => pebs(Some(stream.event), &format!("r{:x}:P", stream.event)),
        (Engine::Perf, _) => (pmu::RAW, 0, "unknown".into()),
    };
    let given = Some(stream.name).filter(|name| !name.is_empty());
    (pmu_type, config, given.unwrap_or(name))
}
