// SPDX-License-Identifier: MIT OR GPL-2.0

//! One device's side of the interrupt: when its engine runs, and what becomes of each sample.
//!
//! A [`Sampler`] is plain data behind `&mut`: the host keeps its interrupt handler and its other
//! callers apart. Methods without a host only record a wish, and [`Sampler::apply`] makes the
//! hardware follow. Its own state, never the register, decides whether a sample is stored.

mod engine;
mod fetch;
mod filter;
mod interrupt;
mod op;
mod pebs;
mod stream;

pub use engine::{counting_mode, is_busy, uses_hardware_filters, Start};

use crate::accounts::Discarded;
use crate::cpu::Cpu;
use crate::device::{Device, Unit};
use crate::host::{Claim, Hardware, Host};
use crate::ring::Geometry;
use crate::settings::Settings;
use crate::throttle::{Pace, Throttle};
use bitfield_struct::bitfield;
use engine::{Engine, NextPeriod};
use stream::Stream;

/// The reasons for an engine to stand still. It runs when there is none.
#[bitfield(u8)]
#[derive(PartialEq, Eq)]
struct Holds {
    off: bool,
    paused: bool,
    full: bool,
    resting: bool,
    #[bits(4)]
    __: u8,
}

/// The sampling state of one open device.
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    cpu: Cpu,
    /// `None` for PEBS, which perf programs.
    engine: Option<Engine>,
    stream: Stream,
    counts: op::Counts,
    throttle: Throttle,
    holds: Holds,
    /// Whether samples are expected and stored.
    running: bool,
    /// Set while a sample needs nothing but to be stored, and the engine but this one write.
    shortcut: Option<NextPeriod>,
    start: Option<Start>,
    /// Whether a running engine must be set afresh.
    stale: bool,
    /// Where the counter starts next time, if not at the start count.
    next_count: Option<u32>,
    /// The counter when the engine last stopped.
    last_count: u32,
    /// [`Throttle::samples`] at [`Self::prepare`].
    samples_before: u32,
}

fn engine_for(settings: &Settings) -> Option<Engine> {
    match settings.device() {
        Device::Ibs(unit) => Some(Engine::new(unit, settings)),
        Device::Pebs => None,
    }
}

/// What the client decides.
impl Sampler {
    /// A sampler that is off, with a poll size of 1.
    pub fn new(settings: &Settings, geometry: Geometry, pace: Pace) -> Self {
        Self {
            cpu: *settings.cpu(),
            engine: engine_for(settings),
            stream: Stream::new(settings, geometry, 1),
            counts: op::Counts::default(),
            throttle: Throttle::new(pace),
            holds: Holds::new().with_off(true),
            running: false,
            shortcut: None,
            start: None,
            stale: false,
            next_count: None,
            last_count: 0,
            samples_before: 0,
        }
    }

    /// Adopts all of `settings`. The sampler must be off.
    pub fn configure(&mut self, settings: &Settings) {
        self.engine = engine_for(settings);
        self.throttle.forget_slowness();
        self.set_filters(settings);
    }

    /// Adopts those `settings` that hardware does not know of.
    pub fn set_filters(&mut self, settings: &Settings) {
        self.stream.configure(settings);
    }

    /// Adopts another ring, or another threshold.
    pub fn set_ring(&mut self, geometry: Geometry, poll_size: u32) {
        self.stream.set_ring(geometry, poll_size);
    }

    /// Zeroes the running counts of the op record.
    pub fn zero_counts(&mut self) {
        self.counts = op::Counts::default();
    }

    /// Pauses, keeping the count, or resumes.
    pub fn set_paused(&mut self, paused: bool) {
        self.holds.set_paused(paused);
    }

    /// Whether it has stopped at a full ring.
    pub fn is_full(&self) -> bool {
        self.holds.full()
    }

    /// Ends a stop at a full ring, and begins a restart period.
    pub fn restart(&mut self) {
        self.holds.set_full(false);
        if let Some(engine) = &mut self.engine {
            engine.restart_period();
        }
        (self.next_count, self.stale) = (None, true);
    }

    /// Carries on from `count`, now or at the next start.
    pub fn reload(&mut self, count: u32) {
        (self.next_count, self.stale) = (Some(count), true);
    }

    /// Forgets the pause, the full ring and the count of a sampler that is off.
    pub fn forget(&mut self) {
        self.holds = Holds::new().with_off(true);
        self.next_count = None;
    }

    /// The counter when the engine last stopped.
    pub fn last_count(&self) -> u32 {
        self.last_count
    }
}

/// Starting and stopping, on the device's CPU.
impl Sampler {
    /// Gets ready for samples. Those come as soon as perf has placed the claim, because it also
    /// starts the engine. [`Self::take_over`] must follow.
    pub fn prepare(&mut self, host: impl Host) {
        self.holds.set_off(false);
        self.follow_holds(host);
        self.samples_before = self.throttle.samples();
        self.throttle.resume(host.tsc());
        if let Some(engine) = &self.engine {
            self.stream.note_armed(host);
            engine.clear_sticky_bits(&host);
        } else {
            // A PEBS record whose interrupt perf missed may be left from before the start.
            self.stream.forget_armed();
        }
    }

    /// Replaces perf's programming with ours, unless a sample has done so or is about to.
    pub fn take_over(&mut self, host: impl Host) {
        let Some(engine) = self.engine.as_ref().filter(|_| may_program(&host)) else {
            return;
        };
        let armed_with_sample = engine.unit.enable_bit() | engine.unit.valid_bit();
        let has_sample = host.read(engine.unit.ctl()) & armed_with_sample == armed_with_sample;
        if has_sample || self.throttle.samples() != self.samples_before {
            self.stale = false;
            self.next_count = self.next_count.filter(|_| !self.running);
        } else {
            self.stale = true;
            self.apply(host);
        }
    }

    /// Stops the engine until the next [`Self::prepare`].
    pub fn switch_off(&mut self, host: impl Host) {
        self.holds.set_off(true);
        self.end_rest(host);
        self.throttle.suspend(host.tsc());
    }

    /// Ends the rest that [`Event::Rest`](crate::host::Event::Rest) announced.
    pub fn end_rest(&mut self, host: impl Host) {
        if self.holds.resting() {
            self.holds.set_resting(false);
            let rested = self.throttle.lap(host.tsc());
            host.accounts().throttled_ns.add(rested);
        }
        self.apply(host);
    }

    /// Starts, stops or sets the engine, as the calls since the last one have asked.
    pub fn apply(&mut self, host: impl Host) {
        let (stale, was_running) = (core::mem::take(&mut self.stale), self.running);
        self.follow_holds(host);
        let wanted = self.running;
        let Some(engine) = self.engine.as_ref().filter(|_| may_program(&host)) else {
            return;
        };
        let starts = wanted && (stale || !was_running);
        // perf may have started an engine that we had stopped, so stop before every start, and
        // when taking over for a device that is paused.
        if starts || stale || was_running && !wanted {
            // An NMI may give the sample that the stop finds to perf, which leaves Val set if it
            // then throttles the claim.
            let collisions = || host.accounts().discarded(Discarded::Collision);
            let (before, stopped) = (collisions(), engine.stop(&host));
            if stopped.had_sample && collisions() == before && !host.stopped_by_perf() {
                host.accounts().discard(Discarded::Stopped);
            }
            if was_running && !stale {
                self.last_count = stopped.count;
                self.next_count = Some(stopped.count);
            }
        }
        // Until that stop, perf's handler could still throttle the claim in an NMI.
        if starts && !host.stopped_by_perf() {
            self.stream.note_armed(host);
            engine.announce_period(&host);
            self.start = Some(engine.start(self.next_count.take()));
        }
    }

    /// The writes that [`Self::apply`] has left undone, if it is to start the engine.
    ///
    /// The host makes them once its interrupt handler can reach the sampler again, because a short
    /// period ends at once.
    pub fn take_start(&mut self) -> Option<Start> {
        self.start.take()
    }

    fn follow_holds(&mut self, host: impl Host) {
        self.running = self.holds == Holds::new();
        let is_plain = self.running && self.stream.is_plain() && host.ids_are_global();
        let suits =
            |engine: &&Engine| engine.unit == Unit::Fetch || op::as_zen(&self.cpu) == self.cpu;
        let engine = self.engine.as_ref().filter(suits).filter(|_| is_plain);
        self.shortcut = engine.and_then(Engine::shortcut);
    }

    /// How far the engine has counted.
    pub fn count(&self, hardware: &impl Hardware) -> u32 {
        match &self.engine {
            Some(engine) if self.running && may_program(hardware) => engine.count(hardware),
            _ => self.last_count,
        }
    }
}

fn may_program(hardware: &impl Hardware) -> bool {
    hardware.claim() == Claim::Held && !hardware.stopped_by_perf()
}
