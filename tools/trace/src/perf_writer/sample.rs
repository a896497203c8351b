// SPDX-License-Identifier: MIT OR GPL-2.0

//! Samples as `PERF_RECORD_SAMPLE`.

use super::bytes::{time, Put};
use super::source::data_src;
use crate::perf::abi::{context, misc, record, register, sample_type::*};
use crate::perf::{original, Attr};
use crate::{Batch, CallGraph, Clock, Engine, Event, Header, Record, Sample, Stack};
use ibs_core::intel::event::store_period;
use std::collections::BTreeMap;

/// The most CPUs that Linux can be built for.
const MAX_CPUS: u32 = 8192;
/// With this many frames of each kind, a record still has room for 30 KiB of the stack.
const MAX_FRAMES: usize = 1024;
/// The largest record, less the fields that follow the copy of the stack.
const MAX_UP_TO_COPY: usize = 0xfff8 - 6 * 8;
/// AX to IP, and R8 to R15.
const USER_REGISTERS: u64 = 0xff_01ff;

/// Which of the file's events a sample belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub(super) engine: Engine,
    /// [`Record::engine`].
    pub(super) form: Engine,
    /// PEBS samples the stores beside the loads with an event and a period of their own.
    pub(super) is_store_event: bool,
}

impl Kind {
    pub(super) fn id(self) -> u64 {
        1 + 8 * self.engine as u64 + 2 * self.form as u64 + u64::from(self.is_store_event)
    }
}

pub(super) struct Encoder {
    clock: Clock,
    capabilities: u32,
    call_graph: Option<CallGraph>,
    has_store_event: bool,
    /// Each engine's period from a time on, for the records that lack theirs.
    periods: BTreeMap<(Engine, u64), u64>,
}

impl Encoder {
    /// Good enough to tell the size and kind of each sample.
    pub(super) fn new(header: &Header) -> Self {
        let pebs = header.stream(Engine::Pebs);
        Self {
            clock: header.clock,
            capabilities: 0,
            call_graph: header.call_graph,
            has_store_event: pebs.is_some_and(|stream| stream.with_stores),
            periods: BTreeMap::new(),
        }
    }

    /// Takes in what is known only once the source has been read.
    pub(super) fn complete(&mut self, header: &Header, events: &[Event]) {
        self.capabilities = header.processor.cpu().capabilities.into();
        let first = header.streams.iter().map(|s| ((s.engine, 0), s.period));
        let later = events.iter().filter_map(|event| match event {
            Event::Period(change) => Some(((change.engine, change.tsc), change.period)),
            _ => None,
        });
        self.periods = first.chain(later).collect();
    }

    /// perf weighs each sample by its period, so an unknown one is 1.
    pub(super) fn period(&self, kind: Kind, tsc: u64) -> u64 {
        let latest = self
            .periods
            .range((kind.engine, 0)..=(kind.engine, tsc))
            .next_back();
        match latest.map_or(0, |(_, &period)| period) {
            0 => 1,
            period if kind.is_store_event => store_period(period),
            period => period,
        }
    }

    /// The size of the copies of the stack, if perf is to unwind them.
    fn copy_size(&self) -> Option<u32> {
        let call_graph = self.call_graph.filter(|how| !how.frame_pointers)?;
        Some(call_graph.copy_size)
    }

    /// The layout of the records.
    pub(super) fn attr(&self) -> Attr {
        let mut attr = Attr {
            sample_type: IDENTIFIER | IP | TID | TIME | ADDR | CPU | PERIOD | RAW,
            sample_id_all: true,
            ..Attr::default()
        };
        attr.sample_type |= WEIGHT | DATA_SRC | PHYS_ADDR | DATA_PAGE_SIZE;
        if self.call_graph.is_some() {
            attr.sample_type |= CALLCHAIN;
        }
        if let Some(size) = self.copy_size() {
            attr.sample_type |= REGS_USER | STACK_USER;
            (attr.sample_regs_user, attr.sample_stack_user) = (USER_REGISTERS, size);
        }
        attr
    }

    /// Appends the first samples of `batch`, `most` at most, and shows each to `visit`.
    pub(super) fn encode(
        &self,
        batch: &Batch,
        most: u64,
        out: &mut Vec<u8>,
        mut visit: impl FnMut(Kind, &Sample),
    ) {
        let all = batch.records().zip(batch.samples()).zip(batch.stacks());
        for ((record, sample), stack) in all.take(most.try_into().unwrap_or(usize::MAX)) {
            let kind = Kind {
                engine: sample.engine,
                form: record.engine(),
                is_store_event: self.has_store_event
                    && matches!(record, Record::Pebs(_))
                    && sample.store == Some(true),
            };
            self.sample(kind, &record, &sample, stack, out);
            visit(kind, &sample);
        }
    }

    fn sample(
        &self,
        kind: Kind,
        record: &Record,
        sample: &Sample,
        stack: Option<Stack>,
        out: &mut Vec<u8>,
    ) {
        let mode = match (sample.guest, sample.kernel) {
            (false, false) => misc::USER,
            (false, true) => misc::KERNEL,
            (true, false) => misc::GUEST_USER,
            (true, true) => misc::GUEST_KERNEL,
        };
        let is_exact = sample.exact_ip == Some(true) || matches!(record, Record::Fetch(_));
        let tsc = sample.tsc.unwrap_or(0);
        let period = match (record, sample.period) {
            (Record::Perf(raw), _) if raw.period != 0 => raw.period,
            (_, Some(period @ 1..)) => period.into(),
            _ => self.period(kind, tsc),
        };
        let start = out.len();
        out.record(
            record::SAMPLE,
            mode | (u16::from(is_exact) * misc::EXACT_IP),
            |out| {
                out.words(&[kind.id(), sample.ip.unwrap_or(0)]);
                out.halves(&[sample.pid, sample.tid].map(|id| id.unwrap_or(0) as u32));
                out.words(&[time(&self.clock, tsc), sample.data_address.unwrap_or(0)]);
                out.words(&[cpu(sample).into(), period]);
                if self.call_graph.is_some() {
                    self.callchain(sample, stack, out);
                }
                self.raw(record, stack, out);
                if self.copy_size().is_some() {
                    user_registers(stack, out);
                    let room = MAX_UP_TO_COPY - (out.len() - start);
                    user_stack(stack.map_or(&[], Stack::copy), room, out);
                }
                out.words(&[sample.latency.unwrap_or(0), data_src(record, sample)]);
                out.words(
                    &[sample.physical_address, sample.page_size].map(Option::unwrap_or_default),
                );
            },
        );
    }

    /// The interrupt comes a little after the sampled instruction, which takes its place on top.
    fn callchain(&self, sample: &Sample, stack: Option<Stack>, out: &mut Vec<u8>) {
        let start = out.len();
        out.words(&[0]);
        let mut part = |mark, top: Option<u64>, frames: &mut dyn Iterator<Item = u64>| {
            if let Some(top) = top.or(frames.next()) {
                out.words(&[mark, top]);
                frames
                    .take(MAX_FRAMES - 1)
                    .for_each(|frame| out.words(&[frame]));
            }
        };
        let ip = sample.ip.filter(|_| !sample.guest);
        if sample.kernel || ip.is_none() {
            let frames = &mut stack.into_iter().flat_map(Stack::kernel_frames);
            part(context::KERNEL, ip, frames);
        }
        // perf would add the frames that it finds in the copy to any that are given here.
        if self.copy_size().is_none() {
            let frames = &mut stack.into_iter().flat_map(Stack::user_frames);
            part(context::USER, ip.filter(|_| !sample.kernel), frames);
        }
        let count = (out.len() - start) as u64 / 8 - 1;
        out[start..start + 8].copy_from_slice(&count.to_le_bytes());
    }

    fn raw(&self, record: &Record, stack: Option<Stack>, out: &mut Vec<u8>) {
        /// A recording with frame pointers copies just a few words.
        const MAX_COPY: usize = 16 << 10;
        let start = out.len();
        out.halves(&[0]);
        original::put(self.capabilities, record, out);
        if let Some(stack) = stack {
            let limit = self.copy_size().map_or(MAX_COPY, |_| 0);
            let copy = &stack.copy()[..stack.copy().len().min(limit)];
            original::with_copy(stack, copy, MAX_FRAMES, out);
        }
        let size = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&size.to_le_bytes());
    }
}

/// `perf c2c` needs a CPU for each sample, so 0 stands in for one that is unknown or impossible.
pub(super) fn cpu(sample: &Sample) -> u32 {
    sample.cpu.filter(|&cpu| cpu < MAX_CPUS).unwrap_or(0)
}

fn user_registers(stack: Option<Stack>, out: &mut Vec<u8>) {
    /// DWARF's numbers of the registers that come before IP in perf's order.
    const BEFORE_IP: [usize; 8] = [0, 3, 2, 1, 4, 5, 6, 7];
    let stack = stack.filter(|stack| stack.register(Stack::SP).is_some());
    let Some((stack, ip)) = stack.and_then(|stack| Some((stack, stack.user_frames().next()?)))
    else {
        return out.words(&[0]);
    };
    let value = |number| stack.register(number).unwrap_or(0);
    out.words(&[match stack.is_32_bit() {
        true => register::ABI_32,
        false => register::ABI_64,
    }]);
    out.words(&BEFORE_IP.map(value));
    out.words(&[ip]);
    (8..16).for_each(|number| out.words(&[value(number)]));
}

fn user_stack(copy: &[u8], room: usize, out: &mut Vec<u8>) {
    let copy = &copy[..copy.len().min(room)];
    out.words(&[copy.len().next_multiple_of(8) as u64]);
    if !copy.is_empty() {
        out.extend(copy);
        out.pad();
        out.words(&[copy.len() as u64]);
    }
}
