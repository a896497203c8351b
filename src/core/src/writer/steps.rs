// SPDX-License-Identifier: MIT OR GPL-2.0

//! The steps that every kind of sample takes on its way to the ring.

use super::client::{Client, Event, Interrupted, Registered};
use super::sample::Sample;
use super::state::RecordWriter;
use crate::ring::{pair, Pushed};
use crate::stats::Filtered;
use crate::subscriber::Flow;

/// A writer during one interrupt.
///
/// `ALL_STEPS` is clear for the usual device, whose filters are a few instructions each: mode, code,
/// kind, target, miss and latency. The compiler then drops the other steps, whose calls would make
/// it keep a sample on the stack. Those are confinement, pid namespaces, signals, stopping at a
/// full ring, and the filters on threads and on data.
pub(super) struct Steps<'a, T, C, const ALL_STEPS: bool> {
    pub(super) writer: &'a mut RecordWriter<T>,
    pub(super) context: C,
}

impl<'a, T: Client<C>, C: Interrupted, const ALL_STEPS: bool> Steps<'a, T, C, ALL_STEPS> {
    #[inline]
    pub(super) fn new(writer: &'a mut RecordWriter<T>, context: C) -> Self {
        Self { writer, context }
    }

    /// Counts a sample that has failed a test, and gives `None` for it.
    #[inline]
    fn count_failure(&self, test: Result<(), Filtered>) -> Option<()> {
        test.map_err(|reason| self.writer.client.stats().filter(reason))
            .ok()
    }

    /// Drops what a confined opener may not see. This comes before the client's own filters,
    /// whose counts would otherwise reveal where the kernel or another user is.
    #[inline]
    pub(super) fn confine(&mut self, in_user_space: bool) -> Option<()> {
        let may_see = is_same_task(self.writer, self.context)
            && in_user_space
            && self.writer.client.may_see(self.context);
        self.count_failure(may_see.then_some(()).ok_or(Filtered::Confined))
    }

    /// Applies the filters that need only the first registers.
    #[inline(always)]
    pub(super) fn first_stage(&self, sample: impl Sample) -> Option<()> {
        let RecordWriter { filter, client, .. } = &*self.writer;
        self.count_failure(filter.first_stage::<C, ALL_STEPS>(sample, client, self.context))
    }

    /// Applies the filters on data addresses and sources.
    #[inline(always)]
    pub(super) fn second_stage(&self, sample: impl Sample) -> Option<()> {
        self.count_failure(match ALL_STEPS {
            true => self.writer.filter.second_stage(sample),
            false => Ok(()),
        })
    }

    /// The words of a record that hold `tid`, `pid`, `cpu` and `kern_mode`.
    #[inline]
    pub(super) fn task_words(&self) -> [u64; 2] {
        let context = self.context;
        let ids = match !ALL_STEPS || self.writer.has_global_ids {
            true => context.global_ids(),
            false => self.writer.client.ids(context),
        };
        [ids, pair(context.cpu(), context.in_kernel().into())]
    }

    /// Counts a record that has been published, and tells whoever wants to know.
    #[inline(always)]
    pub(super) fn stored(&self, pushed: Pushed) -> Flow {
        let (writer, context) = (&*self.writer, self.context);
        writer.client.stats().stored.add(1);
        if ALL_STEPS && writer.signals {
            signal(&writer.client, pushed.tail, context);
        }
        if pushed.queued == 1 || pushed.queued == writer.poll_size {
            wake(writer, pushed.queued, context);
        }
        self.stop_if(pushed.queued == writer.geometry.capacity())
    }

    /// Counts a sample that has found the ring full.
    #[inline]
    pub(super) fn lose(&self) -> Flow {
        self.writer.client.stats().lost.add(1);
        self.stop_if(true)
    }

    #[inline]
    fn stop_if(&self, is_full: bool) -> Flow {
        if ALL_STEPS && self.writer.stops_when_full && is_full {
            self.writer.client.notify(Event::Overflow, self.context);
            return Flow::Stop;
        }
        Flow::Continue
    }
}

/// Whether the interrupted task has run ever since the last sample or start.
///
/// The interrupt comes later than the op, so only then is the op known to be this task's.
#[inline(never)]
fn is_same_task<T, C: Interrupted>(writer: &mut RecordWriter<T>, context: C) -> bool {
    let before = core::mem::replace(&mut writer.armed_under, context.snapshot());
    before.is_some() && before == writer.armed_under
}

#[cold]
#[inline(never)]
fn wake<T: Client<C>, C: Interrupted>(writer: &RecordWriter<T>, queued: u32, context: C) {
    if queued == 1 {
        writer.client.notify(Event::Readable, context);
    }
    if queued == writer.poll_size {
        writer.client.notify(Event::Threshold, context);
    }
}

#[inline(never)]
fn signal<C: Interrupted>(client: &impl Client<C>, tail: u32, context: C) {
    // A thread that is in the kernel may be about to exec, and the signal would then kill it.
    let is_due = || !context.in_kernel() && client.registered(context) == Registered::ThisThread;
    if client.pending_signal().try_set(tail, is_due) {
        client.notify(Event::Signal, context);
    }
}
