// SPDX-License-Identifier: MIT OR GPL-2.0

//! Starting and stopping an engine.

use super::amd::control::{Control, NextPeriod, Start, Stopped};
use super::host::Host;
use crate::amd::msrs::Msrs;
use crate::amd::sample::is_like_zen;
use crate::amd::unit::Unit;
use crate::cpu::Cpu;
use crate::device::Device;
use crate::settings::Settings;
use crate::stats::{Discarded, EngineStats};
use crate::subscriber::Subscriber;
use crate::throttle::{RateLimit, Throttle};
use bitfield_struct::bitfield;

/// The reasons for an engine to be stopped. It runs when there is none.
#[bitfield(u8)]
#[derive(PartialEq, Eq)]
pub(super) struct StopReasons {
    pub(super) off: bool,
    paused: bool,
    pub(super) full: bool,
    pub(super) throttled: bool,
    #[bits(4)]
    __: u8,
}

/// The state of one engine.
///
/// It is plain data behind `&mut`: the host keeps its interrupt handler and its other callers
/// apart. Methods without a host only record a request, and [`Sampler::apply`] makes the hardware
/// follow. This state, never the register, decides whether a sample is delivered.
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    pub(super) cpu: Cpu,
    /// `None` for PEBS, which perf programs.
    pub(super) control: Option<Control>,
    pub(super) throttle: Throttle,
    pub(super) stopped: StopReasons,
    /// Whether samples are expected and delivered.
    pub(super) running: bool,
    /// Set while it runs on a CPU like Zen 1 to 5, and one write starts the next period.
    pub(super) simple: Option<NextPeriod>,
    start: Option<Start>,
    /// Whether a running engine must be programmed afresh.
    stale: bool,
    /// Where the counter starts next time, if not at the start count.
    next_count: Option<u32>,
    /// The counter when the engine last stopped.
    pub(super) last_count: u32,
    /// [`Throttle::samples`] at [`Self::switch_on`].
    samples_before: u32,
}

fn control_for(settings: &Settings) -> Option<Control> {
    match settings.device() {
        Device::Ibs(unit) => Some(Control::new(unit, settings)),
        Device::Pebs => None,
    }
}

/// Requests, which may be made on any CPU.
impl Sampler {
    /// A sampler that is off.
    pub fn new(settings: &Settings, limit: RateLimit) -> Self {
        Self {
            cpu: *settings.cpu(),
            control: control_for(settings),
            throttle: Throttle::new(limit),
            stopped: StopReasons::new().with_off(true),
            running: false,
            simple: None,
            start: None,
            stale: false,
            next_count: None,
            last_count: 0,
            samples_before: 0,
        }
    }

    /// A sampler that expects samples from `now` on, since perf starts the engine.
    pub fn started_by_perf(settings: &Settings, limit: RateLimit, now: u64) -> Self {
        let mut sampler = Self::new(settings, limit);
        sampler.stopped.set_off(false);
        sampler.throttle.lap(now);
        sampler.update_running();
        sampler
    }

    /// Keeps the throttle from counting the time since the `last` sample, if the sampled threads
    /// cannot have run for all of it.
    pub fn skip_absence(&mut self, last: u64, now: u64) {
        if !self.stopped.throttled() {
            self.throttle.skip_absence(last, now);
        }
    }

    /// Adopts `settings`. The sampler must be off.
    pub fn configure(&mut self, settings: &Settings) {
        self.control = control_for(settings);
        self.throttle.limit_elapsed();
    }

    /// Follows the engine's perf event to another `period`, from the next one on.
    pub fn adopt_period(&mut self, period: u32) {
        if (self.control.as_mut()).is_some_and(|control| control.adopt_period(period)) {
            self.update_running();
        }
    }

    /// Pauses, keeping the count, or resumes.
    pub fn set_paused(&mut self, paused: bool) {
        self.stopped.set_paused(paused);
    }

    /// Whether it has stopped because the subscriber's ring is full.
    pub fn is_full(&self) -> bool {
        self.stopped.full()
    }

    /// Ends a stop at a full ring, and begins a restart period.
    pub fn restart(&mut self) {
        self.stopped.set_full(false);
        if let Some(control) = &mut self.control {
            control.restart_period();
        }
        (self.next_count, self.stale) = (None, true);
    }

    /// Carries on from `count`, now or at the next start.
    pub fn reload(&mut self, count: u32) {
        (self.next_count, self.stale) = (Some(count), true);
    }

    /// Forgets the pause, the full ring and the count of a sampler that is off.
    pub fn reset(&mut self) {
        self.stopped = StopReasons::new().with_off(true);
        self.next_count = None;
    }

    /// The counter when the engine last stopped.
    pub fn last_count(&self) -> u32 {
        self.last_count
    }
}

/// Starting and stopping, on the engine's CPU.
impl Sampler {
    /// Gets ready for samples. They can come as soon as the perf event is enabled, because perf
    /// then starts the engine. [`Self::take_over`] must follow.
    pub fn switch_on<H: Host>(&mut self, host: H, subscriber: &mut impl Subscriber<H::Context>) {
        self.stopped.set_off(false);
        self.update_running();
        self.samples_before = self.throttle.samples();
        self.throttle.resume(host.tsc());
        if let Some(control) = &self.control {
            subscriber.starts(Some(host.context()));
            control.clear_sticky_bits(host.msrs());
        } else {
            // A PEBS record whose interrupt perf missed may be left from before the start.
            subscriber.starts(None);
        }
    }

    /// Replaces perf's programming with ours, unless a sample has done so or is about to.
    pub fn take_over<H: Host>(&mut self, host: H, subscriber: &mut impl Subscriber<H::Context>) {
        let Some(Control { unit, .. }) = self.control.filter(|_| host.may_program()) else {
            return;
        };
        let armed_with_sample = unit.enable_bit() | unit.valid_bit();
        let has_sample = host.msrs().read(unit.ctl()) & armed_with_sample == armed_with_sample;
        if has_sample || self.throttle.samples() != self.samples_before {
            self.stale = false;
            self.next_count = self.next_count.filter(|_| !self.running);
        } else {
            self.stale = true;
            self.apply(host, subscriber);
        }
    }

    /// Stops the engine until the next [`Self::switch_on`].
    pub fn switch_off<H: Host>(&mut self, host: H, subscriber: &mut impl Subscriber<H::Context>) {
        self.stopped.set_off(true);
        self.unthrottle(host, subscriber);
        self.throttle.suspend(host.tsc());
    }

    /// Ends the throttling for which [`Host::unthrottle_after`] was called.
    pub fn unthrottle<H: Host>(&mut self, host: H, subscriber: &mut impl Subscriber<H::Context>) {
        self.end_throttle(host.tsc(), host.stats());
        self.apply(host, subscriber);
    }

    /// As [`Self::unthrottle`], at the time `then`, for an engine that perf has since started anew.
    pub fn unthrottled_at(&mut self, then: u64, stats: &EngineStats) {
        self.end_throttle(then, stats);
        self.update_running();
    }

    fn end_throttle(&mut self, now: u64, stats: &EngineStats) {
        if self.stopped.throttled() {
            self.stopped.set_throttled(false);
            stats.throttled_ns.add(self.throttle.lap(now));
        }
    }

    /// Starts, stops or reprograms the engine, as the requests since the last call have asked.
    pub fn apply<H: Host>(&mut self, host: H, subscriber: &mut impl Subscriber<H::Context>) {
        let (stale, was_running) = (core::mem::take(&mut self.stale), self.running);
        self.update_running();
        let Some(control) = self.control.as_ref().filter(|_| host.may_program()) else {
            return;
        };
        let starts = self.running && (stale || !was_running);
        // perf may have started an engine that we had stopped, so stop before every start, and
        // when taking over for a device that is paused.
        if starts || stale || was_running && !self.running {
            // An NMI may give the sample that the stop finds to perf, which leaves Val set if it
            // then throttles the event.
            let collisions = || host.stats().discarded(Discarded::Collision);
            let (before, stopped) = (collisions(), stop(control, host));
            if stopped.had_sample && collisions() == before && !host.stopped_by_perf() {
                host.stats().discard(Discarded::Stopped);
            }
            if was_running && !stale {
                self.last_count = stopped.count;
                self.next_count = Some(stopped.count);
            }
        }
        // Until that stop, perf's handler could still throttle the event in an NMI.
        if starts && !host.stopped_by_perf() {
            subscriber.starts(Some(host.context()));
            self.start = Some(control.start(self.next_count.take()));
        }
    }

    /// The writes that [`Self::apply`] has left undone, if it is to start the engine.
    ///
    /// The host makes them once its interrupt handler can reach the sampler again, because a short
    /// period ends at once.
    pub fn take_start(&mut self) -> Option<Start> {
        self.start.take()
    }

    /// How far the engine has counted.
    pub fn count(&self, host: impl Host) -> u32 {
        match &self.control {
            Some(control) if self.running && host.may_program() => control.count(host.msrs()),
            _ => self.last_count,
        }
    }

    /// Must follow every change of `stopped`.
    pub(super) fn update_running(&mut self) {
        self.running = self.stopped == StopReasons::new();
        let suits = |control: &&Control| control.unit == Unit::Fetch || is_like_zen(&self.cpu);
        let control = self.control.as_ref().filter(suits).filter(|_| self.running);
        self.simple = control.and_then(Control::simple_rearm);
    }
}

/// Stops the engine. The NMI of a sample that this wipes can still arrive.
pub(super) fn stop(control: &Control, host: impl Host) -> Stopped {
    let stopped = control.stop(host.msrs());
    host.expect_late_nmi(host.tsc());
    stopped
}
