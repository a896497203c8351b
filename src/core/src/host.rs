// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a [`Sampler`](crate::sampler::Sampler) needs from the system that it runs on.
//!
//! Every method may be called in an NMI, and so must not lock, allocate or panic.

use crate::accounts::Accounts;
use crate::registers::Msr;
use crate::ring::{Geometry, Ring};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The state of the perf event that keeps others off an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The engine is ours.
    Held,
    /// perf is putting the event on the engine, or taking it off for a moment.
    Moving,
    /// An older pinned event has the engine.
    Lost,
}

/// This CPU's hardware.
pub trait Hardware {
    /// Reads an IBS register.
    fn read(&self, msr: Msr) -> u64;
    /// Reads an IBS register that `is_valid`, and else gives zero.
    #[inline(always)]
    fn read_if(&self, is_valid: bool, msr: Msr) -> u64 {
        if is_valid {
            self.read(msr)
        } else {
            0
        }
    }
    /// Writes an IBS register.
    fn write(&self, msr: Msr, value: u64);
    /// The time-stamp counter.
    fn tsc(&self) -> u64;
    /// Whose the engine is. Always [`Claim::Held`] where perf does not know IBS.
    fn claim(&self) -> Claim;
    /// Whether perf has throttled the claim. It then restarts the engine itself, and expects to
    /// find it stopped.
    fn stopped_by_perf(&self) -> bool;
    /// Tells perf the length of the period that is about to begin. If its handler finds the sample
    /// and has expected another length, it drops that or programs a period too short to be valid.
    fn announce_period(&self, period: u32);
    /// Notes that an NMI may still be on its way.
    fn expect_late_nmi(&self, now: u64);
}

/// Equal at two moments only if one program ran, with the same rights, all the time between.
pub type Stamp = [u64; 6];

/// Whether a thread wants signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    /// No thread has registered.
    Nobody,
    /// Some have, but not this one.
    Others,
    /// This one has.
    Registered,
}

/// The task that the interrupt found running.
pub trait Task {
    /// Its thread and process ids in the initial pid namespace, as the word of a record.
    fn global_ids(&self) -> u64;
    /// The same in the opener's namespace.
    fn ids(&self) -> u64;
    /// Whether the opener's namespace is the initial one.
    fn ids_are_global(&self) -> bool;
    /// The CPU that it is on.
    fn cpu(&self) -> u32;
    /// The root of its page tables.
    fn cr3(&self) -> u64;
    /// Whether it was in the kernel.
    fn in_kernel(&self) -> bool;
    /// Its stamp, unless it may be in the middle of being switched out.
    fn stamp(&self) -> Option<Stamp>;
    /// Whether a confined opener may look at it.
    fn is_visible(&self) -> bool;
    /// Whether it is the idle task.
    fn is_idle(&self) -> bool;
    /// Whether it belongs to the device's target.
    fn is_target(&self) -> bool;
    /// Whether it wants signals.
    fn registration(&self) -> Registration;
}

/// Something that must be dealt with after the interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The ring was empty and no longer is.
    Readable,
    /// The ring has reached the poll size.
    Threshold,
    /// The running task is due a signal.
    Signal,
    /// The ring is full and sampling has stopped.
    Overflow,
    /// The engine rests, and wants `end_rest` called in this many nanoseconds.
    Rest(u64),
    /// The engine has gone to another perf event.
    Evicted,
}

/// Allows one signal at a time: the next may follow once the reader has moved.
pub struct SignalGate(AtomicU32);

impl Default for SignalGate {
    fn default() -> Self {
        Self(AtomicU32::new(Self::OPEN))
    }
}

impl SignalGate {
    /// Otherwise the gate holds the ring's tail at the time of the signal.
    const OPEN: u32 = u32::MAX;

    /// Allows the next signal.
    #[inline]
    pub fn open(&self) {
        self.0.store(Self::OPEN, Relaxed);
    }

    /// Whether to signal for a record stored with the reader at `tail`.
    ///
    /// This must see every record, `wanted` or not, so that the tail cannot come full circle
    /// unnoticed.
    #[inline]
    pub fn pass(&self, tail: u32, wanted: impl FnOnce() -> bool) -> bool {
        if self.0.load(Relaxed) == tail {
            return false;
        }
        let wanted = wanted();
        self.0
            .store(if wanted { tail } else { Self::OPEN }, Relaxed);
        wanted
    }
}

/// Where samples go.
pub trait Reader {
    /// The ring, divided by `geometry`.
    fn ring<'a>(&'a self, geometry: &'a Geometry) -> Ring<'a>;
    /// The device's totals.
    fn accounts(&self) -> &Accounts;
    /// The device's outstanding signal.
    fn signal_gate(&self) -> &SignalGate;
    /// Arranges for `event` to be dealt with, if anyone cares.
    fn notify(&self, event: Event);
}

/// All three.
pub trait Host: Hardware + Task + Reader + Copy {}

impl<T: Hardware + Task + Reader + Copy> Host for T {}
