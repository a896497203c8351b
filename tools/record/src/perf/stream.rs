// SPDX-License-Identifier: MIT OR GPL-2.0

//! The samples of one perf event, from its rings to the trace.

use std::collections::BTreeMap;

use ibs_client::{abi, Engine, Record};
use ibs_core::decode::is_kernel_address;
use ibs_core::device::Unit;
use ibs_core::registers::PERIOD_STEP;
use ibs_core::stats::{combine, Discarded, EngineStats};
use ibs_trace::perf::{Attr, Decoded, Decoder, PerfSample};
use ibs_trace::{BatchBuffer, Period};
use perf_event_open_sys::bindings::perf_event_attr;

use super::events::{Events, Rings};
use super::filter::{Room, SampleFilter};
use super::plan::Sampler;
use super::stacks;
use super::support::Support;
use super::tasks::Tasks;
use crate::kernel::KernelAddresses;
use crate::output::Output;
use crate::setup::Setup;

/// The records that are worth a write.
const BATCH: usize = 1000;

pub struct Stream {
    pub sampler: Sampler,
    pub events: Events,
    pub rings: Rings,
    cpus: BTreeMap<u32, CpuState>,
    store: Store,
}

struct CpuState {
    decoder: Decoder,
    /// How far the next pass reads its ring.
    end: u64,
    filter: SampleFilter,
    stats: EngineStats,
    throttled_since: Option<u64>,
}

/// Gathers the samples that pass.
struct Store {
    support: Support,
    batch: BatchBuffer,
    room: Room,
    stacks: Option<stacks::Encoder>,
    /// The period that the trace has now.
    period: u64,
    max_period: u64,
    /// The thread of the last sample, and whether that was of user mode.
    last_noted: Option<(i32, bool)>,
    /// If perf steers the period: this pass's first time, its samples, and the sum of their periods.
    steered: Option<(u64, u64, u64)>,
}

/// Where a pass sends what it finds.
pub struct Sinks<'a> {
    pub output: &'a Output,
    pub tasks: &'a mut Tasks,
    pub kernel: &'a mut KernelAddresses,
}

impl Stream {
    pub fn new(sampler: Sampler, setup: &Setup, support: &Support, rings: Rings) -> Self {
        let (config, has_target) = (setup.config.to_abi(), sampler.needs_whole_cpus);
        let state = |&cpu: &u32| {
            let state = CpuState {
                decoder: decoder(&sampler.spec.on(cpu)?.attr, setup.engine),
                end: 0,
                filter: SampleFilter::new(
                    setup.info.decoder(),
                    &config,
                    support.is_confined,
                    has_target,
                ),
                stats: EngineStats::default(),
                throttled_since: None,
            };
            Some((cpu, state))
        };
        let is_steered = sampler.spec.0[0].attr.freq() != 0;
        Self {
            cpus: rings.keys().filter_map(state).collect(),
            store: Store {
                support: *support,
                batch: BatchBuffer::new(setup.engine),
                room: Room::default(),
                stacks: stacks::Encoder::of(&sampler.spec.0[0].attr),
                period: config.period,
                max_period: setup.info.max_period,
                last_noted: None,
                steered: is_steered.then_some((u64::MAX, 0, 0)),
            },
            sampler,
            events: Events::default(),
            rings,
        }
    }

    /// Gives whole CPUs' events a new period.
    pub fn set_period(&mut self, period: u64) -> rustix::io::Result<()> {
        self.store.period = period;
        self.events.set_period(period)
    }

    /// Ends the next pass at what is queued now.
    pub fn mark(&mut self) {
        for (cpu, state) in &mut self.cpus {
            state.end = self.rings[cpu].head();
        }
    }

    pub fn drain(&mut self, sinks: &mut Sinks) {
        let store = &mut self.store;
        for (&cpu, ring) in &mut self.rings {
            let Some(state) = self.cpus.get_mut(&cpu) else {
                continue;
            };
            ring.drain(state.end, |bytes| match &mut state.decoder.decode(bytes) {
                Ok(Decoded::Sample(sample)) => {
                    sample.fields.cpu = cpu as i32;
                    let is_filtered = self.sampler.needs_whole_cpus;
                    store.add(sample, &state.filter, is_filtered, sinks);
                }
                Ok(other) => state.count(other),
                Err(_) => state.stats.discard(Discarded::Collision),
            });
        }
        store.finish_pass(self.sampler.engine, sinks);
    }

    /// What has become of the samples of `cpu`. Its events have counted `lost` records.
    pub fn stats(&self, cpu: u32, lost: u64) -> abi::ibs_stats {
        let Some(state) = self.cpus.get(&cpu) else {
            return abi::ibs_stats::default();
        };
        let mut stats = combine(&state.stats, &state.filter.stats);
        // The ring tells of a loss only once it has room again.
        let untold = lost.saturating_sub(stats.lost);
        stats.lost += untold;
        stats.taken += untold;
        stats
    }
}

fn decoder(event: &perf_event_attr, engine: Engine) -> Decoder {
    let mut attr = Attr::default();
    attr.config = event.config;
    attr.sample_type = event.sample_type;
    attr.sample_regs_intr = event.sample_regs_intr;
    attr.sample_regs_user = event.sample_regs_user;
    Decoder::new(attr, engine)
}

impl CpuState {
    /// Counts a record that is not a sample.
    fn count(&mut self, record: &Decoded) {
        match *record {
            Decoded::Lost { count, .. } => self.filter.stats.lost.add(count),
            // Two PEBS events wrote one record, and perf cannot tell whose it is.
            Decoded::LostSamples { count, .. } => {
                (0..count).for_each(|_| self.stats.discard(Discarded::Collision))
            }
            Decoded::Throttle { time, .. } => {
                self.stats.throttles.add(1);
                self.throttled_since = Some(time);
            }
            Decoded::Unthrottle { time, .. } => {
                let since = self.throttled_since.take().unwrap_or(time);
                self.stats.throttled_ns.add(time.saturating_sub(since));
            }
            _ => {}
        }
    }
}

impl Store {
    #[inline]
    fn add(
        &mut self,
        sample: &mut PerfSample,
        filter: &SampleFilter,
        is_filtered: bool,
        sinks: &mut Sinks,
    ) {
        let fields = &mut sample.fields;
        fields.tsc = self.support.clock.convert(fields.tsc);
        if self.steered.is_none() {
            fields.period = self.period;
        }
        let (mut record, fields) = (sample.record(), &sample.fields);
        // After a context switch, the register has only what was left of the period.
        let period = fields.period.clamp(PERIOD_STEP.into(), self.max_period) as u32;
        match &mut record {
            Record::Op(op) => op.op_ctl = Unit::Op.with_period(op.op_ctl, period),
            Record::Fetch(fetch) => {
                fetch.fetch_ctl = Unit::Fetch.with_period(fetch.fetch_ctl, period)
            }
            _ => {}
        }
        let is_target = !is_filtered || sinks.tasks.followed.contains(fields.tid, fields.tsc);
        let Some(stored) = filter.apply(&record, fields, is_target, &mut self.room) else {
            return;
        };

        let addresses @ [code, ..] = match &record {
            Record::Op(op) => [op.op_rip, op.dc_lin_ad, op.br_target],
            Record::Fetch(fetch) => [fetch.fetch_lin_ad, 0, 0],
            _ => [fields.ip, fields.addr, 0],
        };
        sinks.kernel.note(addresses);
        let is_user = code != 0 && !is_kernel_address(code);
        if self.last_noted.replace((fields.tid, is_user)) != Some((fields.tid, is_user)) {
            sinks.tasks.note_sample(fields.pid, fields.tid, is_user);
        }
        if let Some((first, samples, periods)) = &mut self.steered {
            (*first, *samples, *periods) = (
                fields.tsc.min(*first),
                *samples + 1,
                *periods + fields.period,
            );
        }
        match self
            .stacks
            .as_mut()
            .and_then(|stacks| stacks.encode(sample))
        {
            Some(stack) => {
                stack
                    .kernel_frames()
                    .for_each(|frame| sinks.kernel.note([frame]));
                self.batch.push_with_stack(stored, stack);
            }
            None => self.batch.push(stored),
        }
        if self.batch.len() >= BATCH || self.batch.is_full() {
            self.write(sinks);
        }
    }

    fn write(&mut self, sinks: &mut Sinks) {
        sinks.output.batch(&mut self.batch, sinks.kernel);
        self.batch.clear();
    }

    fn finish_pass(&mut self, engine: Engine, sinks: &mut Sinks) {
        self.last_noted = None;
        if !self.batch.is_empty() {
            self.write(sinks);
        }
        // Each thread has its own period. A trace has one, so it gets their mean.
        if let Some((tsc, samples @ 1.., periods)) = self.steered {
            let mut change = Period::default();
            (change.tsc, change.engine, change.period) = (tsc, engine, periods / samples);
            sinks.output.event(change);
            self.steered = Some((u64::MAX, 0, 0));
        }
    }
}
