// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a [`Sampler`] does in an interrupt.

use super::amd::control::Control;
use super::host::{EventState, Host};
use super::state::{stop, Sampler};
use crate::abi::pebs_record;
use crate::amd::msrs::Msrs;
use crate::amd::registers::Msr;
use crate::amd::sample::{FetchSample, OpSample};
use crate::amd::unit::Unit;
use crate::stats::Discarded;
use crate::subscriber::{Flow, Subscriber};
use crate::throttle::Timing;

/// A sample that is further than this from the interrupted instruction is not of the same loop.
const LOOP_BYTES: u64 = 4096;

impl Sampler {
    /// Handles an NMI for the engine, which is `unit`, and says whether the NMI may be its.
    #[inline(always)]
    pub fn interrupt<H: Host>(
        &mut self,
        unit: Unit,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) -> bool {
        if host.event_state() != EventState::Active {
            return self.interrupt_while_inactive(host, subscriber);
        }
        let (ctl, ready) = (
            host.msrs().read(unit.ctl()),
            unit.enable_bit() | unit.valid_bit(),
        );
        if ctl & ready != ready || self.simple.is_none() {
            return self.interrupt_in_any_state(ctl, host, subscriber);
        }
        self.deliver_and_rearm(unit, ctl, host, subscriber);
        true
    }

    /// As [`Self::interrupt`], for an event that is active and that perf switches with a task.
    ///
    /// After a switch perf programs what is left of the period. That sample is left to perf's
    /// handler, which sets its count back to a whole period, and then calls
    /// [`Self::overflow_of_period`]. Taking any other sample here leaves perf's count true.
    pub fn interrupt_of_whole_period<H: Host>(
        &mut self,
        unit: Unit,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) -> bool {
        let ctl = host.msrs().read(unit.ctl());
        let Some(control) = &self.control else {
            return false;
        };
        // perf is stopping the event. Its handler would re-arm the engine, which would then stay on.
        if ctl & unit.valid_bit() != 0 && !control.was_counting(ctl, host.msrs()) {
            stop_stray_engine(control, host);
            return true;
        }
        (!self.running || control.is_whole(ctl))
            && self.interrupt_in_any_state(ctl, host, subscriber)
    }

    /// The usual case of [`Self::interrupt_of_whole_period`]. It gives `None` in any other.
    #[inline(always)]
    pub fn interrupt_simply<H: Host>(
        &mut self,
        unit: Unit,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) -> Option<bool> {
        let (next, ctl) = (self.simple?, host.msrs().read(unit.ctl()));
        let ready = unit.enable_bit() | unit.valid_bit();
        if ctl & ready != ready || !next.has_period_of(unit, ctl) {
            return (ctl & ready != unit.valid_bit()).then_some(false);
        }
        self.deliver_and_rearm(unit, ctl, host, subscriber);
        Some(true)
    }

    #[inline(always)]
    fn deliver_and_rearm<H: Host>(
        &mut self,
        unit: Unit,
        ctl: u64,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) {
        self.deliver::<H, true>(unit, ctl, host, subscriber);
        match self.simple {
            Some(next) => host.msrs().write(unit.ctl(), next.after(ctl)),
            None => self.stop_after_sample(host),
        }
    }

    /// The rest of [`Self::interrupt`], for an engine that is stopped, has no sample, or needs
    /// more than one write.
    #[inline(never)]
    fn interrupt_in_any_state<H: Host>(
        &mut self,
        ctl: u64,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) -> bool {
        let Some(control) = &self.control else {
            return false;
        };
        let unit = control.unit;
        let has_sample = ctl & unit.valid_bit() != 0;
        if !self.running {
            if has_sample || ctl & unit.enable_bit() != 0 {
                stop_stray_engine(control, host);
            }
        } else if has_sample && !control.was_counting(ctl, host.msrs()) {
            host.expect_late_nmi(host.tsc());
        } else if has_sample {
            let sampled = control.without_offset(ctl);
            self.deliver::<H, false>(unit, sampled, host, subscriber);
            match &mut self.control {
                Some(control) if self.running => control.rearm(ctl, host.msrs()),
                _ => self.stop_after_sample(host),
            }
        }
        has_sample
    }

    /// Takes an IBS sample that perf's handler found first. perf then re-arms the engine with its
    /// event's period and no filters, and the next [`Self::interrupt`] puts that right.
    pub fn overflow<H: Host>(&mut self, host: H, subscriber: &mut impl Subscriber<H::Context>) {
        self.overflow_with(Control::without_offset, host, subscriber);
    }

    /// As [`Self::overflow`], for an event whose `period` perf may have changed, or have counted
    /// in several parts.
    pub fn overflow_of_period<H: Host>(
        &mut self,
        period: u32,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) {
        self.adopt_period(period);
        let whole = |control: &Control, ctl| control.unit.with_period(ctl, period);
        self.overflow_with(whole, host, subscriber);
    }

    fn overflow_with<H: Host>(
        &mut self,
        with_true_period: impl FnOnce(&Control, u64) -> u64,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) {
        let Some(control) = &mut self.control else {
            return;
        };
        let unit = control.unit;
        let ctl = with_true_period(control, control.as_sampled(host.msrs().read(unit.ctl())));
        control.rearmed_by_perf();
        if self.running {
            self.deliver::<H, false>(unit, ctl, host, subscriber);
        } else {
            host.expect_late_nmi(host.tsc());
            host.stats().discard(Discarded::Stopped);
        }
        if let Some(control) = &self.control {
            control.clear_sticky_bits(host.msrs());
        }
    }

    /// Takes a PEBS sample, whose record is filled in up to and including its `tsc`.
    pub fn pebs<H: Host>(
        &mut self,
        record: &pebs_record,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) {
        if !self.running {
            host.stats().discard(Discarded::Stopped);
        } else if subscriber.pebs(record, host.context()) == Flow::Stop {
            self.stop_when_full();
        }
    }

    /// Passes on the IBS sample whose control word is `ctl`. That may end `running`.
    ///
    /// Every IBS sample comes this way. `SIMPLE` says that `simple` is set, and so that the CPU is
    /// like a Zen and has no workaround.
    #[inline(always)]
    fn deliver<H: Host, const SIMPLE: bool>(
        &mut self,
        unit: Unit,
        ctl: u64,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) {
        let (cpu, msrs, tsc) = (&self.cpu, host.msrs(), host.tsc());
        // This may be another source's NMI, in which case the sample's own is yet to come.
        host.expect_late_nmi(tsc);
        let flow = match unit {
            Unit::Op => {
                let sample = OpSample::<_, SIMPLE> {
                    cpu,
                    msrs,
                    ctl,
                    tsc,
                };
                subscriber.op(sample, host.context())
            }
            Unit::Fetch => {
                let address = msrs.read(Msr::FetchLinAd);
                let has_1197 = |control: &Control| control.workarounds.erratum_1197();
                if !SIMPLE && address == 0 && self.control.as_ref().is_some_and(has_1197) {
                    host.stats().discard(Discarded::Erratum);
                    Flow::Continue
                } else {
                    let sample = FetchSample {
                        cpu,
                        msrs,
                        ctl,
                        tsc,
                        address,
                    };
                    subscriber.fetch(sample, host.context())
                }
            }
        };
        if flow == Flow::Stop {
            self.stop_when_full();
        }
        if self.throttle.count() {
            self.throttle_if_too_fast(host);
        }
    }

    #[cold]
    #[inline(never)]
    fn stop_when_full(&mut self) {
        self.stopped.set_full(true);
        self.update_running();
    }

    /// Times one of the last samples of a burst.
    #[cold]
    #[inline(never)]
    fn throttle_if_too_fast(&mut self, host: impl Host) {
        let Some(control) = &self.control else {
            return;
        };
        let timing = Timing {
            start: host.last_sample_tsc(),
            now: host.tsc(),
            registers: host.registers_checksum(),
            irq_work_runs: host.irq_work_runs(),
        };
        let is_elsewhere = || {
            let address = host.msrs().read(match control.unit {
                Unit::Op => Msr::OpRip,
                Unit::Fetch => Msr::FetchLinAd,
            });
            // Every NMI that ends a guest's run arrives at one place, though the guest has worked.
            let ip = host.interrupted_ip();
            address >> 63 != 0 && ip.is_some_and(|ip| address.abs_diff(ip) > LOOP_BYTES)
        };
        let delay = (self.throttle).time_sample(timing, is_elsewhere, control.interval());
        if self.throttle.seems_stuck() {
            host.queue_irq_work();
        }
        let Some(nanoseconds) = delay else {
            return;
        };
        self.stopped.set_throttled(true);
        self.update_running();
        host.stats().throttles.add(1);
        host.unthrottle_after(nanoseconds);
    }

    /// Val must be cleared, or perf's handler would take the sample again.
    #[cold]
    #[inline(never)]
    fn stop_after_sample(&mut self, host: impl Host) {
        if let Some(control) = &mut self.control {
            stop(control, host);
            if !self.stopped.full() {
                control.next_period();
            }
            self.last_count = 0;
        }
    }

    /// The registers may be another event's, so a sample of ours in flight is given up.
    #[cold]
    #[inline(never)]
    fn interrupt_while_inactive<H: Host>(
        &mut self,
        host: H,
        subscriber: &mut impl Subscriber<H::Context>,
    ) -> bool {
        if self.stopped.off() {
            return false;
        }
        if host.event_state() == EventState::Error {
            self.stopped.set_off(true);
            self.update_running();
            subscriber.evicted(host.context());
        }
        host.expect_late_nmi(host.tsc());
        true
    }
}

/// For an engine that perf has restarted, or an item that was tagged before a stop.
///
/// This cannot wait for a sample: at some periods perf's handler finds every one of them first,
/// and re-arms.
#[cold]
#[inline(never)]
fn stop_stray_engine(control: &Control, host: impl Host) {
    if host.may_program() && stop(control, host).had_sample {
        host.stats().discard(Discarded::Stopped);
    }
}
