// SPDX-License-Identifier: GPL-2.0

//! Ties a recording's sampler to this kernel.

use super::session::CpuEngine;
use crate::os::context::{IrqContext, OnCpu};
use crate::os::timer::Timer;
use ibs_core::sampler::{self, EventState};
use ibs_core::stats::EngineStats;
use ibs_core::writer::Interrupted;

/// This CPU, while one of the recording's events is on `engine`. Its two words travel in registers.
#[derive(Clone, Copy)]
pub(super) struct Host<'a> {
    pub(super) context: IrqContext<'a>,
    pub(super) engine: &'a CpuEngine,
}

impl<'a> sampler::Host for Host<'a> {
    type Context = IrqContext<'a>;
    type Msrs = OnCpu<'a>;

    #[inline]
    fn context(self) -> IrqContext<'a> {
        self.context
    }

    #[inline]
    fn msrs(self) -> OnCpu<'a> {
        self.context.on_cpu()
    }

    #[inline]
    fn tsc(self) -> u64 {
        self.context.on_cpu().tsc()
    }

    fn event_state(self) -> EventState {
        EventState::Active
    }

    fn stopped_by_perf(self) -> bool {
        let active = (self.engine.last_events).active(self.context.on_cpu(), self.engine.slot);
        active.is_some_and(|(event, _)| event.is_stopped())
    }

    #[inline]
    fn expect_late_nmi(self, now: u64) {
        self.engine.late.expect(now);
    }

    fn last_sample_tsc(self) -> u64 {
        self.engine.late.latest()
    }

    fn interrupted_ip(self) -> Option<u64> {
        (!self.context.in_vcpu()).then(|| self.context.ip())
    }

    #[inline]
    fn registers_checksum(self) -> u64 {
        self.context.registers_checksum()
    }

    fn queue_irq_work(self) {
        if let Some(timer) = &self.engine.throttle_timer {
            timer.queue_irq_work(self.context.on_cpu());
        }
    }

    fn irq_work_runs(self) -> u64 {
        (self.engine.throttle_timer.as_ref()).map_or(0, Timer::irq_work_runs)
    }

    fn unthrottle_after(self, nanoseconds: u64) {
        if let Some(timer) = &self.engine.throttle_timer {
            timer.start(self.context.on_cpu(), nanoseconds);
        }
    }

    fn stats(&self) -> &EngineStats {
        &self.engine.engine_stats
    }
}
