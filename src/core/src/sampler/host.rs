// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a sampler needs from the system that it runs on.

use crate::amd::msrs::Msrs;
use crate::stats::EngineStats;

/// The state of the engine's perf event, as in `enum perf_event_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventState {
    /// The engine is ours.
    Active,
    /// perf has yet to put the event on the engine, or has taken it off for a moment.
    Inactive,
    /// An older pinned event has the engine.
    Error,
}

/// One CPU, with interrupts off.
///
/// Every method may be called in an NMI, and so must not lock, allocate or panic.
pub trait Host: Copy {
    /// What a subscriber learns about the interrupted code.
    type Context: Copy;
    /// Its IBS registers.
    type Msrs: Msrs;

    /// The interrupted code.
    fn context(self) -> Self::Context;
    /// The IBS registers.
    fn msrs(self) -> Self::Msrs;
    /// The time-stamp counter.
    fn tsc(self) -> u64;
    /// The state of the engine's perf event.
    fn event_state(self) -> EventState;
    /// Whether perf has throttled the event. It then restarts the engine itself, and expects to
    /// find it stopped.
    fn stopped_by_perf(self) -> bool;
    /// Notes that an NMI may still be on its way.
    fn expect_late_nmi(self, now: u64);
    /// The time that was last given to [`Self::expect_late_nmi`].
    fn last_sample_tsc(self) -> u64;
    /// The address of the interrupted instruction, unless a KVM guest may have been running.
    fn interrupted_ip(self) -> Option<u64>;
    /// A checksum of the interrupted code's registers.
    fn registers_checksum(self) -> u64;
    /// Asks for an ordinary interrupt, which this CPU takes only when no NMI is pending.
    fn queue_irq_work(self);
    /// A count that rises when the CPU takes that interrupt.
    fn irq_work_runs(self) -> u64;
    /// Arranges for `Sampler::unthrottle` to be called after a delay.
    fn unthrottle_after(self, nanoseconds: u64);
    /// The engine's totals.
    fn stats(&self) -> &EngineStats;

    /// Whether the engine's registers are ours to write.
    #[inline]
    fn may_program(self) -> bool {
        self.event_state() == EventState::Active && !self.stopped_by_perf()
    }
}
