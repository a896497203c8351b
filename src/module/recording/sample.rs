// SPDX-License-Identifier: GPL-2.0

//! The long way of a sample to a recording's ring, which any sample can take. An NMI may call
//! everything here.

use super::output::is_half_full;
use super::session::{request, CpuEngine, Session, SessionCpu, Source, Thread};
use super::stack::note_callers;
use crate::os::atomics::Lkmm;
use crate::os::context::{IrqContext, OnCpu};
use crate::os::stack::Taken;
use crate::os::{rcu, ring_buffer::RingBuffer, task::TaskRef, time};
use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, Release};
use ibs_core::abi::{pebs_record, IBS_RECORD_NAME};
use ibs_core::amd::msrs::Msrs;
use ibs_core::amd::sample::{FetchSample, OpSample};
use ibs_core::recording::records::TaskRecord;
use ibs_core::recording::reported::Sampled;
use ibs_core::recording::ring::Room;
use ibs_core::ring::Atomics;
use ibs_core::stats::{Discarded, SubscriberStats};
use ibs_core::subscriber::{Flow, Subscriber};
use ibs_core::writer::{write_fetch, write_op, write_pebs};
use ibs_core::writer::{Counts, Filter, Interrupted, Registered, Steps, TaskTests, Touched};

/// The subscriber that a recording's sampler sees, during one interrupt.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub(super) source: &'a Source,
    pub(super) cpu: &'a SessionCpu,
    pub(super) engine: &'a CpuEngine,
    pub(super) counts: &'a Counts,
    pub(super) context: IrqContext<'a>,
}

impl<'a> Writer<'a> {
    /// The samples of a thread's wait for the reader would only make that longer.
    fn write(self, write: impl FnOnce(Writing<'a>) -> Option<Flow>) -> Flow {
        let thread = self.source.thread.as_ref();
        if thread.is_some_and(|thread| thread.is_waiting.load(Relaxed)) {
            self.engine.engine_stats.discard(Discarded::Stopped);
            return Flow::Continue;
        }
        let steps = Writing {
            writer: self,
            has_overflowed: Cell::new(false),
        };
        write(steps).unwrap_or(Flow::Continue)
    }
}

impl<C> Subscriber<C> for Writer<'_> {
    fn op<const ZEN: bool>(&mut self, sample: OpSample<'_, impl Msrs, ZEN>, _: C) -> Flow {
        self.write(|steps| write_op(steps, sample))
    }

    fn fetch(&mut self, sample: FetchSample<'_, impl Msrs>, _: C) -> Flow {
        self.write(|steps| write_fetch(steps, sample))
    }

    fn pebs(&mut self, record: &pebs_record, _: C) -> Flow {
        self.write(|steps| write_pebs(steps, record))
    }
}

/// A writer during one sample.
struct Writing<'a> {
    writer: Writer<'a>,
    /// Whether the record is in the thread's overflow ring.
    has_overflowed: Cell<bool>,
}

impl Writing<'_> {
    fn session(&self) -> &Session {
        &self.writer.source.session
    }

    fn task(&self) -> TaskRef<'_> {
        TaskRef::interrupted(self.writer.context.on_cpu())
    }

    /// Runs `work` on the interrupted thread, if that is followed.
    fn with_thread<R>(&self, work: impl FnOnce(&Thread) -> R) -> Option<R> {
        match &self.writer.source.thread {
            Some(thread) => Some(work(thread)),
            None => {
                (self.session().thread(self.task(), &rcu::read_lock())).map(|thread| work(&thread))
            }
        }
    }

    /// The interrupted thread, if it waits for the reader where others would lose samples.
    fn lossless_thread(&self) -> Option<&Thread> {
        (self.writer.source.thread.as_deref()).filter(|_| self.session().plan.is_lossless)
    }

    /// Names the task of the sample at `tsc`, which is not followed. The kernel's own threads are
    /// found only by a search, and may end before the next.
    #[cold]
    fn name_new_task(&self, tsc: u64) {
        let (cpu, task) = (self.writer.cpu, self.task());
        let record = TaskRecord {
            tsc,
            ids: self.ids(),
            parent_ids: 0,
            name: task.name(),
        };
        // The reader has heard of a user thread's exit, and would take it for a new one.
        let has_left = task.is_exiting() && !task.is_kernel_thread();
        let named = [record.ids, record.name[0], record.name[1]];
        let pairs = || cpu.last_named.iter().zip(named);
        if record.ids != 0 && !self.writer.context.in_kernel() {
            // Nothing will report this sample's mappings.
            self.session().output.tasks.lost.fetch_add(1, Relaxed);
        }
        if record.ids == 0 || has_left || pairs().all(|(last, word)| last.load(Relaxed) == word) {
            return;
        }
        let push = |ring: &RingBuffer| {
            (ring.records()).push(IBS_RECORD_NAME, 0, record.words().into_iter())
        };
        match cpu.ring.as_deref().and_then(push) {
            Some(_) => pairs().for_each(|(last, word)| last.store(word, Relaxed)),
            None => _ = self.session().output.tasks.lost.fetch_add(1, Relaxed),
        }
    }

    fn signal(&self, tail: u32) {
        let Writer {
            cpu,
            engine,
            context,
            ..
        } = self.writer;
        // A thread that is in the kernel may be about to exec, and the signal would then kill it.
        let is_due = || !context.in_kernel() && self.registered() == Registered::ThisThread;
        if cpu.pending_signal.try_set(tail, is_due) {
            engine.stats.signals.add(1);
            self.with_thread(|thread| {
                ask(thread, request::SIGNAL.wrapping_shl(engine.slot as u32))
            });
        }
    }

    /// What is due when the ring is at or above its watermark.
    fn ring_is_filling(&self) {
        let Writer {
            cpu,
            engine,
            context,
            ..
        } = self.writer;
        if self.session().output.readers.take_wanted() {
            engine.stats.wakeups.add(1);
            cpu.wakeup.queue(context.on_cpu());
        }
        let must_wait =
            || self.has_overflowed.get() || cpu.ring.as_deref().is_some_and(is_half_full);
        if let Some(thread) = self.lossless_thread().filter(|_| must_wait()) {
            thread.waits_for.store(cpu.id.as_u32(), Relaxed);
            ask(thread, request::WAIT);
        }
    }
}

/// Has `thread`, which must be the caller, do some `requests` before it returns to user mode.
fn ask(thread: &Thread, requests: u32) {
    thread.requests.fetch_or(requests, Release);
    thread.queue();
}

impl TaskTests for Writing<'_> {
    fn is_target(&self) -> bool {
        let cgroup = self.session().cgroup.as_ref();
        cgroup.is_none_or(|cgroup| cgroup.contains(self.task()))
    }

    fn is_idle(&self) -> bool {
        self.writer.context.is_idle()
    }

    fn registered(&self) -> Registered {
        let this_program = self.task().exec_id().wrapping_add(1);
        match self.with_thread(|thread| thread.registered.load(Relaxed) == this_program) {
            Some(true) => Registered::ThisThread,
            _ if self.session().census.registered.load(Relaxed) == 0 => Registered::Nobody,
            _ => Registered::Others,
        }
    }
}

impl<'a> Steps for Writing<'a> {
    type Context = IrqContext<'a>;
    type Slot<'s, const N: usize>
        = Room<'s, Lkmm>
    where
        Self: 's;

    const ALL_STEPS: bool = true;

    fn context(&self) -> IrqContext<'a> {
        self.writer.context
    }

    fn filter(&self) -> &Filter {
        &self.writer.engine.filter
    }

    fn stats(&self) -> &SubscriberStats {
        &self.writer.engine.stats
    }

    fn counts(&self) -> &Counts {
        self.writer.counts
    }

    fn is_confined(&self) -> bool {
        self.writer.cpu.is_confined
    }

    /// perf wipes the engine at a context switch, so the sampled op was this thread's.
    fn may_see(&mut self) -> bool {
        self.session().creds.may_see(self.writer.context.on_cpu())
    }

    fn ids(&self) -> u64 {
        self.session().creds.ids(self.task())
    }

    fn time(&self, tsc: u64) -> u64 {
        self.session().clock.at(tsc)
    }

    fn reserve<const N: usize>(&self, kind: u32) -> Option<Room<'_, Lkmm>> {
        let cpu = self.writer.cpu;
        let words = N.wrapping_add(cpu.stack_words.into());
        let room = cpu.ring.as_ref()?.records().reserve(kind, 0, words);
        room.or_else(|| {
            let thread = self.lossless_thread()?;
            self.has_overflowed.set(true);
            thread
                .overflow_ring
                .as_ref()?
                .records()
                .reserve(kind, 0, words)
        })
    }

    fn publish<'s, const N: usize>(&'s self, mut room: Room<'s, Lkmm>, touched: Touched) -> Flow {
        let Writer {
            cpu,
            engine,
            context,
            ..
        } = self.writer;
        let stack =
            (cpu.stacks.is_some()).then(|| cpu.add_stack(&mut room, N, touched.code, context));
        let is_filling = room.used >= cpu.watermark || self.has_overflowed.get();
        room.publish();
        engine.stats.stored.add(1);
        let noted = self.with_thread(|thread| {
            note_mappings(thread, touched, stack, context.on_cpu());
        });
        if noted.is_none() {
            self.name_new_task(touched.tsc);
        }
        if let Some(ring) = cpu.ring.as_ref().map(|ring| ring.records()) {
            if cpu.may_go_short {
                // The short way knows no clock but the time-stamp counter.
                let budget = (!time::is_tsc_unstable()).then(|| ring.budget(cpu.watermark));
                cpu.budgets[usize::from(stack.is_some())].store(budget.unwrap_or(0), Relaxed);
            }
            if engine.signals {
                self.signal(Lkmm::read_once(ring.tail));
            }
        }
        if is_filling {
            self.ring_is_filling();
        }
        Flow::Continue
    }

    fn lose(&self) -> Flow {
        self.writer.engine.stats.lost.add(1);
        self.ring_is_filling();
        Flow::Continue
    }
}

/// Has `thread`, which is on this CPU, report what the reader lacks to name a sample of it.
#[inline(always)]
pub(super) fn note_mappings(
    thread: &Thread,
    touched: Touched,
    stack: Option<Taken>,
    on: OnCpu<'_>,
) {
    #[inline(always)]
    fn sampled(touched: Touched, on: OnCpu<'_>) -> Sampled {
        Sampled {
            touched,
            version: TaskRef::interrupted_version(on),
            name: TaskRef::interrupted(on).name(),
        }
    }

    // Its arguments travel in registers.
    #[inline(never)]
    fn note(thread: &Thread, tsc: u64, code: u64, data: u64, on: OnCpu<'_>) {
        if thread
            .reported
            .note(&sampled(Touched { tsc, code, data }, on))
        {
            thread.queue();
        }
    }

    let now = sampled(touched, on);
    if let Some(stack) = stack {
        note_callers(thread, stack, touched.tsc, now.version);
    }
    if !thread.reported.is_like_last(&now) {
        note(thread, touched.tsc, touched.code, touched.data, on);
    }
}
