// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a [`Sampler`] does in an interrupt.

use super::engine::Engine;
use super::{fetch, may_program, op, pebs, Sampler};
use crate::abi::pebs_record;
use crate::accounts::{Discarded, Filtered};
use crate::device::Unit;
use crate::host::{Claim, Event, Host};

impl Sampler {
    /// Serves the engine, which is `unit`, and says whether the NMI may be its.
    #[inline(always)]
    pub fn interrupt(&mut self, unit: Unit, host: impl Host) -> bool {
        if host.claim() != Claim::Held {
            return self.interrupt_without_claim(host);
        }
        let ctl = host.read(unit.ctl());
        let ready = unit.enable_bit() | unit.valid_bit();
        if let (Some(next), true) = (self.shortcut, ctl & ready == ready) {
            let next = next.after(ctl);
            if let Some(queued) = self.copy(unit, ctl, host) {
                if self.throttle.count() || self.stream.is_threshold(queued) {
                    return self.finish_copy(unit, (queued, next), host);
                }
                host.write(unit.ctl(), next);
                return true;
            }
        }
        self.serve(unit, ctl, host)
    }

    /// Copies a sample straight into the ring, unless that is full, and says how many it holds.
    #[inline(always)]
    fn copy(&mut self, unit: Unit, ctl: u64, host: impl Host) -> Option<u32> {
        let pushed = match unit {
            Unit::Op => {
                let (slot, cpu) = (self.stream.reserve(&host)?, op::as_zen(&self.cpu));
                op::copy(&cpu, &mut self.counts, (ctl, now(host)), &slot, host);
                slot.publish()
            }
            Unit::Fetch => {
                let slot = self.stream.reserve(&host)?;
                fetch::copy(&self.cpu, (ctl, now(host)), &slot, host);
                slot.publish()
            }
        };
        host.accounts().stored.add(1);
        Some(pushed.queued)
    }

    /// For a copied sample that may wake someone, or that ends a burst.
    #[cold]
    #[inline(never)]
    fn finish_copy(&mut self, unit: Unit, (queued, next): (u32, u64), host: impl Host) -> bool {
        self.stream.wake(queued, host);
        if self.throttle.burst_is_over() && self.must_rest(host) {
            self.stop_after_sample(host);
        } else {
            host.write(unit.ctl(), next);
        }
        true
    }

    /// Serves any sample. Inlined, this would cost the shortcut its registers.
    #[inline(never)]
    fn serve(&mut self, unit: Unit, ctl: u64, host: impl Host) -> bool {
        let has_sample = ctl & unit.valid_bit() != 0;
        if !self.running && (has_sample || ctl & unit.enable_bit() != 0) {
            self.stop_stray_engine(host);
        }
        if !(has_sample && self.running) {
            return has_sample;
        }
        let tsc = now(host);
        let was_counting = |engine: &Engine| engine.was_counting(unit, ctl, &host);
        if self.engine.as_ref().is_some_and(was_counting) {
            self.take(unit, (ctl, tsc), host);
            match &mut self.engine {
                Some(engine) if self.running => engine.rearm(unit, ctl, host),
                _ => self.stop_after_sample(host),
            }
        }
        true
    }

    /// Takes a sample that perf's handler found first. perf re-arms the engine with our period
    /// and no filters, and the next [`Self::interrupt`] puts that right.
    pub fn overflow(&mut self, host: impl Host) {
        let Some(engine) = self.engine else { return };
        let (unit, tsc) = (engine.unit, now(host));
        if self.running {
            let ctl = engine.as_sampled(host.read(unit.ctl()));
            self.take(unit, (ctl, tsc), host);
        } else {
            host.accounts().discard(Discarded::Stopped);
        }
        engine.clear_sticky_bits(&host);
    }

    /// Takes a PEBS sample, which is filled in up to its `tsc`.
    pub fn pebs(&mut self, record: &pebs_record, host: impl Host) {
        if self.running {
            let outcome = pebs::take(&mut self.stream, record, host);
            self.settle(outcome, host);
        } else {
            host.accounts().discard(Discarded::Stopped);
        }
    }

    /// Passes on the sample with this control word and time. That may end `running`.
    #[inline(always)]
    fn take(&mut self, unit: Unit, sample: (u64, u64), host: impl Host) {
        let (cpu, stream) = (&self.cpu, &mut self.stream);
        let outcome = match unit {
            Unit::Op => op::take(cpu, stream, &mut self.counts, sample, host),
            Unit::Fetch => {
                let workarounds = self.engine.as_ref().map(|engine| engine.workarounds);
                fetch::take(cpu, stream, workarounds.unwrap_or_default(), sample, host)
            }
        };
        self.settle(outcome, host);
        if self.throttle.count() {
            self.must_rest(host);
        }
    }

    /// Counts a sample that was filtered out, or stops at a full ring.
    #[inline(always)]
    fn settle(&mut self, outcome: Result<bool, Filtered>, host: impl Host) {
        match outcome {
            Ok(false) => {}
            Ok(true) => {
                self.holds.set_full(true);
                self.follow_holds(host);
                host.notify(Event::Overflow);
            }
            Err(reason) => host.accounts().filter(reason),
        }
    }

    /// Ends a burst of samples, and says whether a rest now begins.
    #[cold]
    #[inline(never)]
    fn must_rest(&mut self, host: impl Host) -> bool {
        let interval = self.engine.as_ref().map_or(u32::MAX, Engine::interval);
        let Some(rest) = self.throttle.end_burst(host.tsc(), interval) else {
            return false;
        };
        self.holds.set_resting(true);
        self.follow_holds(host);
        host.accounts().throttles.add(1);
        host.notify(Event::Rest(rest));
        true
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

    /// For an engine that perf has restarted, or an item that was tagged before a stop.
    ///
    /// This cannot wait for a sample: at some periods perf's handler finds every one of them first,
    /// and re-arms.
    #[cold]
    #[inline(never)]
    fn stop_stray_engine(&mut self, host: impl Host) {
        let engine = self.engine.as_ref().filter(|_| may_program(&host));
        if engine.is_some_and(|engine| engine.stop(&host).had_sample) {
            host.accounts().discard(Discarded::Stopped);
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
            self.follow_holds(host);
            host.notify(Event::Evicted);
        }
        host.expect_late_nmi(host.tsc());
        true
    }
}

/// The time of a sample. Its own NMI may be yet to come, if this one is another's.
#[inline(always)]
fn now(host: impl Host) -> u64 {
    let tsc = host.tsc();
    host.expect_late_nmi(tsc);
    tsc
}
