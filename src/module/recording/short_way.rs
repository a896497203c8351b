// SPDX-License-Identifier: GPL-2.0

//! The way of the usual IBS sample to a recording's ring, in about 250 instructions.
//!
//! It has the filters that take a few instructions each, and confinement. It calls nothing until the
//! record is written, so that the compiler keeps the sample in registers. Any other sample, and the
//! one that wraps round the ring or wakes the reader, takes the long way in [`super::sample`].

use super::host::Host;
use super::sample::note_mappings;
use super::session::{CpuEngine, SessionCpu, Source, Thread};
use crate::os::atomics::Lkmm;
use crate::os::context::IrqContext;
use crate::os::{rcu, task::TaskRef};
use core::sync::atomic::Ordering::Relaxed;
use ibs_core::abi::{ibs_op, pebs_record};
use ibs_core::amd::msrs::Msrs;
use ibs_core::amd::sample::{FetchSample, OpSample};
use ibs_core::device::Unit;
use ibs_core::recording::ring::Room;
use ibs_core::stats::SubscriberStats;
use ibs_core::subscriber::{Flow, Subscriber};
use ibs_core::writer::{write_fetch, write_op, write_pebs};
use ibs_core::writer::{Counts, Filter, Interrupted, Registered, Steps, TaskTests, Touched};

/// Those of the longer kind of IBS record, with its header.
const MAX_WORDS: u32 = 1 + (size_of::<ibs_op>() / size_of::<u64>()) as u32;

/// An enum cannot be a const parameter.
const fn unit(is_fetch: bool) -> Unit {
    if is_fetch {
        Unit::Fetch
    } else {
        Unit::Op
    }
}

#[inline(always)]
fn stack_words<const STACKS: bool>(cpu: &SessionCpu) -> usize {
    if STACKS {
        cpu.stack_words.into()
    } else {
        0
    }
}

/// Handles an NMI for the event of `source`, and says whether there was a sample. Gives `None` if that
/// must take the long way, or if `STACKS` is not as the recording has it.
#[inline(always)]
pub(super) fn nmi<const FETCH: bool, const STACKS: bool>(
    source: &Source,
    cpu: &SessionCpu,
    context: IrqContext<'_>,
) -> Option<bool> {
    let words = MAX_WORDS.wrapping_add(stack_words::<STACKS>(cpu) as u32);
    if cpu.budgets[usize::from(STACKS)].load(Relaxed) < words || context.in_vcpu() {
        return None;
    }
    match &source.thread {
        Some(thread) if !cpu.is_confined => take::<FETCH, false, STACKS>(cpu, thread, context),
        Some(thread) if thread.visibility.holds(context.on_cpu()) => {
            take::<FETCH, true, STACKS>(cpu, thread, context)
        }
        Some(_) => None,
        None => take_for_cpu::<FETCH, STACKS>(source, cpu, context),
    }
}

/// Only an opener who is not confined has events for whole CPUs.
#[inline(never)]
fn take_for_cpu<const FETCH: bool, const STACKS: bool>(
    source: &Source,
    cpu: &SessionCpu,
    context: IrqContext<'_>,
) -> Option<bool> {
    let guard = rcu::read_lock();
    let thread = (source.session).thread(TaskRef::interrupted(context.on_cpu()), &guard)?;
    take::<FETCH, false, STACKS>(cpu, &thread, context)
}

#[inline(always)]
fn take<const FETCH: bool, const CONFINED: bool, const STACKS: bool>(
    cpu: &SessionCpu,
    thread: &Thread,
    context: IrqContext<'_>,
) -> Option<bool> {
    let (unit, engine) = (unit(FETCH), &cpu.engines[usize::from(FETCH)]);
    cpu.samplers.try_with(
        context.on_cpu(),
        #[inline(always)]
        |samplers| {
            let (sampler, counts) = samplers[usize::from(FETCH)].as_mut()?;
            let mut writer = Writer::<CONFINED, STACKS> {
                cpu,
                engine,
                counts,
                thread,
                context,
            };
            sampler.interrupt_simply(unit, Host { context, engine }, &mut writer)
        },
    )?
}

#[derive(Clone, Copy)]
struct Writer<'a, const CONFINED: bool, const STACKS: bool> {
    cpu: &'a SessionCpu,
    engine: &'a CpuEngine,
    counts: &'a Counts,
    thread: &'a Thread,
    context: IrqContext<'a>,
}

impl<C, const CONFINED: bool, const STACKS: bool> Subscriber<C> for Writer<'_, CONFINED, STACKS> {
    #[inline(always)]
    fn op<const ZEN: bool>(&mut self, sample: OpSample<'_, impl Msrs, ZEN>, _: C) -> Flow {
        write_op(*self, sample).unwrap_or(Flow::Continue)
    }

    #[inline(always)]
    fn fetch(&mut self, sample: FetchSample<'_, impl Msrs>, _: C) -> Flow {
        write_fetch(*self, sample).unwrap_or(Flow::Continue)
    }

    fn pebs(&mut self, record: &pebs_record, _: C) -> Flow {
        write_pebs(*self, record).unwrap_or(Flow::Continue)
    }
}

/// No filter on this way asks.
impl<const CONFINED: bool, const STACKS: bool> TaskTests for Writer<'_, CONFINED, STACKS> {
    fn is_target(&self) -> bool {
        true
    }

    fn is_idle(&self) -> bool {
        self.context.is_idle()
    }

    fn registered(&self) -> Registered {
        Registered::Nobody
    }
}

impl<'a, const CONFINED: bool, const STACKS: bool> Steps for Writer<'a, CONFINED, STACKS> {
    type Context = IrqContext<'a>;
    type Slot<'s, const N: usize>
        = Room<'s, Lkmm>
    where
        Self: 's;

    const ALL_STEPS: bool = false;

    #[inline]
    fn context(&self) -> IrqContext<'a> {
        self.context
    }

    #[inline]
    fn filter(&self) -> &Filter {
        &self.engine.filter
    }

    #[inline]
    fn stats(&self) -> &SubscriberStats {
        &self.engine.stats
    }

    #[inline]
    fn counts(&self) -> &Counts {
        self.counts
    }

    #[inline]
    fn is_confined(&self) -> bool {
        CONFINED
    }

    /// [`nmi`] has tested that.
    #[inline]
    fn may_see(&mut self) -> bool {
        true
    }

    #[inline]
    fn ids(&self) -> u64 {
        self.context.global_ids()
    }

    #[inline(always)]
    fn reserve<const N: usize>(&self, kind: u32) -> Option<Room<'_, Lkmm>> {
        let words = N.wrapping_add(stack_words::<STACKS>(self.cpu));
        self.cpu.ring.as_ref()?.records().append(kind, words)
    }

    #[inline(always)]
    fn publish<'s, const N: usize>(&'s self, mut room: Room<'s, Lkmm>, touched: Touched) -> Flow {
        let mut words = 1 + N as u32;
        let mut stack = None;
        if STACKS {
            let taken = (self.cpu).add_stack(&mut room, N, touched.code, self.context);
            words = words.wrapping_add(taken.words as u32);
            stack = Some(taken);
        }
        room.publish();
        self.engine.stats.stored.add(1);
        let budget = &self.cpu.budgets[usize::from(STACKS)];
        budget.store(budget.load(Relaxed).wrapping_sub(words), Relaxed);
        note_mappings(self.thread, touched, stack, self.context.on_cpu());
        Flow::Continue
    }

    #[inline]
    fn lose(&self) -> Flow {
        self.engine.stats.lost.add(1);
        Flow::Continue
    }
}
