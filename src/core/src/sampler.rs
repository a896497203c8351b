// SPDX-License-Identifier: MIT OR GPL-2.0

//! One device's side of the interrupt: when its engine runs, and what becomes of each sample.
//!
//! A [`Sampler`] is plain data behind `&mut`: the host keeps its interrupt handler and its other
//! callers apart. Methods without a host only record a wish, and [`Sampler::apply`] makes the
//! hardware follow. Its own state, never the register, decides whether a sample is stored.

mod engine;
mod fetch;
mod filter;
mod op;
mod pebs;
mod stream;

pub use engine::{counting_mode, is_busy, uses_hardware_filters};

use crate::abi::pebs_record;
use crate::accounts::{Discarded, Filtered};
use crate::cpu::Cpu;
use crate::device::{Device, Unit};
use crate::host::{Claim, Event, Hardware, Host};
use crate::ring::Geometry;
use crate::settings::Settings;
use crate::throttle::{Pace, Throttle};
use bitfield_struct::bitfield;
use engine::Engine;
use stream::{Outcome, Stream};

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
            stale: false,
            next_count: None,
            last_count: 0,
            samples_before: 0,
        }
    }

    /// Adopts all of `settings`. The sampler must be off.
    pub fn configure(&mut self, settings: &Settings) {
        self.engine = engine_for(settings);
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
        self.running = self.holds == Holds::new();
        self.samples_before = self.throttle.samples();
        self.throttle.lap(host.tsc());
        self.stream.note_armed(host);
        if let Some(engine) = &self.engine {
            engine.clear_sticky_bits(&host);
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
    }

    /// Ends the rest that [`Event::Rest`] announced.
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
        let wanted = self.holds == Holds::new();
        let stale = core::mem::take(&mut self.stale);
        let was_running = core::mem::replace(&mut self.running, wanted);
        let Some(engine) = self.engine.as_ref().filter(|_| may_program(&host)) else {
            return;
        };
        let starts = wanted && (stale || !was_running);
        // perf may have started an engine that we had stopped, so stop before every start.
        if starts || was_running && !wanted {
            let stopped = engine.stop(&host);
            if stopped.had_sample {
                host.accounts().discard(Discarded::Stopped);
            }
            if was_running && !stale {
                self.last_count = stopped.count;
                self.next_count = Some(stopped.count);
            }
        }
        if starts {
            self.stream.note_armed(host);
            engine.start(self.next_count.take(), &host);
        }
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

/// The interrupt.
impl Sampler {
    /// Serves the engine, which is `unit`, and says whether the NMI may be its.
    #[inline(always)]
    pub fn interrupt(&mut self, unit: Unit, host: impl Host) -> bool {
        if host.claim() != Claim::Held {
            return self.interrupt_without_claim(host);
        }
        let ctl = host.read(unit.ctl());
        if ctl & unit.valid_bit() == 0 {
            return false;
        }
        let tsc = host.tsc();
        host.expect_late_nmi(tsc);
        let Some(engine) = &self.engine else {
            return true;
        };
        if !self.running {
            self.discard_and_stop(host);
        } else if engine.was_counting(unit, ctl, &host) {
            let goes_on = self.take(unit, (ctl, tsc), host);
            match &mut self.engine {
                Some(engine) if goes_on => engine.rearm(unit, ctl, host),
                _ => self.stop_after_sample(host),
            }
        }
        true
    }

    /// Takes a sample that perf's handler found first. perf re-arms the engine with our period
    /// and no filters, and the next [`Self::interrupt`] puts that right.
    pub fn overflow(&mut self, host: impl Host) {
        let Some(engine) = self.engine else { return };
        let (unit, tsc) = (engine.unit, host.tsc());
        host.expect_late_nmi(tsc);
        if self.running {
            // If perf is throttling, it has already cleared these.
            let ctl = host.read(unit.ctl()) | unit.enable_bit() | unit.valid_bit();
            self.take(unit, (ctl, tsc), host);
        } else {
            host.accounts().discard(Discarded::Stopped);
        }
        engine.clear_sticky_bits(&host);
    }

    /// Takes a PEBS sample, which is filled in up to its `tsc`.
    pub fn pebs(&mut self, record: pebs_record, host: impl Host) {
        if !self.running {
            return host.accounts().discard(Discarded::Stopped);
        }
        if settle(pebs::take(&mut self.stream, record, host), host) {
            self.hold_full(host);
        }
    }

    /// Passes a sample on, and says whether the engine is to go on.
    #[inline(always)]
    fn take(&mut self, unit: Unit, sample: (u64, u64), host: impl Host) -> bool {
        let stop = if self.stream.selective {
            self.capture_selectively(unit, sample, host)
        } else {
            self.capture::<false>(unit, sample, host)
        };
        if stop {
            self.hold_full(host);
        }
        if self.throttle.count() {
            self.end_burst(host);
        }
        self.running
    }

    #[inline(never)]
    fn capture_selectively(&mut self, unit: Unit, sample: (u64, u64), host: impl Host) -> bool {
        self.capture::<true>(unit, sample, host)
    }

    #[inline(always)]
    fn capture<const SELECTIVE: bool>(
        &mut self,
        unit: Unit,
        sample: (u64, u64),
        host: impl Host,
    ) -> bool {
        let (cpu, stream) = (&self.cpu, &mut self.stream);
        let result = match unit {
            Unit::Op => op::take::<SELECTIVE>(cpu, stream, &mut self.counts, sample, host),
            Unit::Fetch => {
                let workarounds = self.engine.as_ref().map(|engine| engine.workarounds);
                let workarounds = workarounds.unwrap_or_default();
                fetch::take::<SELECTIVE>(cpu, stream, workarounds, sample, host)
            }
        };
        settle(result, host)
    }

    #[cold]
    fn hold_full(&mut self, host: impl Host) {
        self.holds.set_full(true);
        self.running = false;
        host.notify(Event::Overflow);
    }

    #[cold]
    #[inline(never)]
    fn end_burst(&mut self, host: impl Host) {
        let interval = self.engine.as_ref().map_or(u32::MAX, Engine::interval);
        if let Some(rest) = self.throttle.end_burst(host.tsc(), interval) {
            self.holds.set_resting(true);
            self.running = false;
            host.accounts().throttles.add(1);
            host.notify(Event::Rest(rest));
        }
    }

    /// Val must go, or perf's handler would take the sample again.
    #[cold]
    #[inline(never)]
    fn stop_after_sample(&mut self, host: impl Host) {
        if let Some(engine) = &mut self.engine {
            engine.stop(&host);
            if !self.holds.full() {
                engine.next_period();
            }
            self.last_count = 0;
        }
    }

    /// For a sample that was tagged before a stop, or that came because perf restarted the engine.
    #[cold]
    #[inline(never)]
    fn discard_and_stop(&mut self, host: impl Host) {
        if let Some(engine) = self.engine.as_ref().filter(|_| may_program(&host)) {
            host.accounts().discard(Discarded::Stopped);
            engine.stop(&host);
        }
    }

    /// The registers may be another event's, so a sample of ours in flight is given up.
    #[cold]
    #[inline(never)]
    fn interrupt_without_claim(&mut self, host: impl Host) -> bool {
        if self.holds.off() {
            return false;
        }
        if host.claim() == Claim::Lost {
            self.holds.set_off(true);
            self.running = false;
            host.notify(Event::Evicted);
        }
        host.expect_late_nmi(host.tsc());
        true
    }
}

/// Counts a sample that was filtered out, and says whether a full ring stops the engine.
#[inline(always)]
fn settle(result: Result<Outcome, Filtered>, host: impl Host) -> bool {
    match result {
        Ok(outcome) => outcome.stop,
        Err(reason) => {
            host.accounts().filter(reason);
            false
        }
    }
}
