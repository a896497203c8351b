// SPDX-License-Identifier: MIT OR GPL-2.0

//! The way from a sample to the ring: confine, filter, store, and tell the client.
//!
//! Each kind of record has one function, which every sample of that kind goes through.

use super::client::{Client, Event, Interrupted};
use super::op::withhold;
use super::state::RecordWriter;
use super::steps::Steps;
use crate::abi::{ibs_fetch, ibs_op, pebs_record};
use crate::amd::fetch::Fetch;
use crate::amd::msrs::Msrs;
use crate::amd::op::Op;
use crate::amd::sample::{FetchSample, OpSample};
use crate::intel::pebs::Pebs;
use crate::memory::{is_kernel_address, is_user_address};
use crate::subscriber::{Flow, Subscriber};

/// The index of the word that holds a `member` of a `record`.
macro_rules! word {
    ($record:ty, $member:ident) => {
        const { core::mem::offset_of!($record, $member) / size_of::<u64>() }
    };
}

const OP_WORDS: usize = size_of::<ibs_op>() / size_of::<u64>();
const FETCH_WORDS: usize = size_of::<ibs_fetch>() / size_of::<u64>();
const PEBS_WORDS: usize = size_of::<pebs_record>() / size_of::<u64>();

/// Keeps `work` from competing for registers with its caller.
#[inline(never)]
fn out_of_line<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl<T: Client<C>, C: Interrupted> Subscriber<C> for RecordWriter<T> {
    #[inline(always)]
    fn op<const ZEN: bool>(&mut self, sample: OpSample<'_, impl Msrs, ZEN>, context: C) -> Flow {
        // On the rarer CPUs, a second copy of the code is not worth the tests that it saves.
        let flow = if self.needs_all_steps || !ZEN {
            out_of_line(move || Steps::<T, C, true>::new(self, context).op(sample))
        } else {
            Steps::<T, C, false>::new(self, context).op(sample)
        };
        flow.unwrap_or(Flow::Continue)
    }

    #[inline(always)]
    fn fetch(&mut self, sample: FetchSample<'_, impl Msrs>, context: C) -> Flow {
        let flow = if self.needs_all_steps {
            out_of_line(move || Steps::<T, C, true>::new(self, context).fetch(sample))
        } else {
            Steps::<T, C, false>::new(self, context).fetch(sample)
        };
        flow.unwrap_or(Flow::Continue)
    }

    fn pebs(&mut self, record: &pebs_record, context: C) -> Flow {
        let flow = Steps::<T, C, true>::new(self, context).pebs(record);
        flow.unwrap_or(Flow::Continue)
    }

    fn starts(&mut self, context: Option<C>) {
        self.armed_under = context.filter(|_| self.confined).and_then(C::snapshot);
    }

    fn evicted(&mut self, context: C) {
        self.client.notify(Event::Evicted, context);
    }
}

/// The three kinds of record. Each function gives `None` for a sample that a filter has dropped.
///
/// Nothing reaches the ring before it has passed every filter, because
/// user space can see even the free slots.
impl<T: Client<C>, C: Interrupted, const ALL_STEPS: bool> Steps<'_, T, C, ALL_STEPS> {
    #[inline(always)]
    fn op<const ZEN: bool>(&mut self, sample: OpSample<'_, impl Msrs, ZEN>) -> Option<Flow> {
        let (cpu, first) = (&sample.cpu(), sample.begin_record());
        let (op, mut record) = (Op::new(cpu, &first), first);
        let (confined, context) = (ALL_STEPS && self.writer.confined, self.context);
        self.writer.counts.add_sample();
        if confined {
            // The flags of a user's prefetch of a kernel address would say whether that is mapped.
            record.dc_lin_ad = sample.dc_lin_ad(op);
            let in_user_space = is_user_address(op.ip()) && !is_kernel_address(record.dc_lin_ad);
            self.confine(in_user_space)?;
        }
        if op.accesses_memory() {
            self.writer.counts.add_access(op, || context.in_kernel());
        }
        let kind_needs_data2 =
            ALL_STEPS && self.writer.filter.needs_streaming_flag(cpu) && op.is_store();
        if kind_needs_data2 {
            record.op_data2 = sample.op_data2(op);
        }
        self.first_stage(Op::new(cpu, &record))?;
        if ALL_STEPS {
            if !kind_needs_data2 {
                record.op_data2 = sample.op_data2(op);
            }
            if !confined {
                record.dc_lin_ad = sample.dc_lin_ad(op);
            }
            self.second_stage(Op::new(cpu, &record))?;
        }

        let ring = self.writer.client.ring(&self.writer.geometry);
        let Some(slot) = ring.reserve::<OP_WORDS>() else {
            return Some(self.lose());
        };
        // Each member is written as soon as it is known, which keeps it off the stack.
        slot.write(word!(ibs_op, op_ctl), [record.op_ctl, record.op_rip]);
        slot.write(
            word!(ibs_op, tsc),
            [record.tsc, if confined { 0 } else { context.cr3() }],
        );
        slot.write(word!(ibs_op, tid), self.task_words());
        record.br_target = sample.br_target(op);
        if confined {
            withhold(cpu, &mut record);
        }
        slot.write(word!(ibs_op, op_data), [record.op_data]);
        slot.write(
            word!(ibs_op, op_data3),
            [record.op_data3, sample.op_data4()],
        );
        slot.write(word!(ibs_op, br_target), [record.br_target]);
        if op.accesses_memory() {
            self.writer.counts.add_stored(op);
            let virtual_address = if ALL_STEPS {
                record.dc_lin_ad
            } else {
                sample.dc_lin_ad(op)
            };
            slot.write(word!(ibs_op, dc_lin_ad), [virtual_address]);
            let physical_address = if confined { 0 } else { sample.dc_phys_ad(op) };
            slot.write(word!(ibs_op, dc_phys_ad), [physical_address]);
            let source = if ALL_STEPS {
                record.op_data2
            } else {
                sample.op_data2(op)
            };
            slot.write(word!(ibs_op, op_data2), [source]);
        } else {
            slot.write(word!(ibs_op, dc_lin_ad), [0, 0]);
            slot.write(word!(ibs_op, op_data2), [0]);
        }
        if slot.is_full_size() {
            slot.write(word!(ibs_op, micro_op_sample), self.writer.counts.words());
        }
        Some(self.stored(slot.publish()))
    }

    #[inline(always)]
    fn fetch(&mut self, sample: FetchSample<'_, impl Msrs>) -> Option<Flow> {
        let record = sample.begin_record();
        let fetch = Fetch::new(sample.cpu, &record);
        let (confined, context) = (ALL_STEPS && self.writer.confined, self.context);
        if confined {
            self.confine(is_user_address(fetch.ip()))?;
        }
        self.first_stage(fetch)?;
        self.second_stage(fetch)?;

        let ring = self.writer.client.ring(&self.writer.geometry);
        let Some(slot) = ring.reserve::<FETCH_WORDS>() else {
            return Some(self.lose());
        };
        let extended = sample.fetch_ctl_extd(fetch);
        slot.write(0, [record.fetch_ctl, extended, record.fetch_lin_ad]);
        let (physical, cr3) = match confined {
            true => (0, 0),
            false => (sample.fetch_phys_ad(), context.cr3()),
        };
        slot.write(word!(ibs_fetch, fetch_phys_ad), [physical, record.tsc, cr3]);
        slot.write(word!(ibs_fetch, tid), self.task_words());
        Some(self.stored(slot.publish()))
    }

    fn pebs(&mut self, record: &pebs_record) -> Option<Flow> {
        let sample = Pebs::new(record);
        if self.writer.confined {
            self.confine(sample.is_all_in_user_space())?;
        }
        self.first_stage(sample)?;
        self.second_stage(sample)?;

        let ring = self.writer.client.ring(&self.writer.geometry);
        let Some(slot) = ring.reserve::<PEBS_WORDS>() else {
            return Some(self.lose());
        };
        slot.write(0, [record.flags, record.ip]);
        slot.write(word!(pebs_record, registers), record.registers);
        let access = [record.valid, record.data_address, record.data_source];
        slot.write(word!(pebs_record, valid), access);
        slot.write(
            word!(pebs_record, latency),
            [record.latency, record.tsx, record.tsc],
        );
        slot.write(word!(pebs_record, tid), self.task_words());
        Some(self.stored(slot.publish()))
    }
}
