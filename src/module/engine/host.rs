// SPDX-License-Identifier: GPL-2.0

//! Ties the core's sampler to this kernel.

use crate::os::context::{IrqContext, OnCpu};
use crate::os::{perf::EventStateRef, timer::Timer};
use ibs_core::late::LateNmis;
use ibs_core::sampler::{self, EventState, Sampler};
use ibs_core::stats::EngineStats;
use ibs_core::subscriber;
use ibs_core::writer::Interrupted;
use kernel::sync::Arc;

/// Takes an engine's samples, in this kernel's interrupts.
pub(crate) trait Subscriber:
    for<'a> subscriber::Subscriber<IrqContext<'a>> + Send + Unpin + 'static
{
}

impl<S: for<'a> subscriber::Subscriber<IrqContext<'a>> + Send + Unpin + 'static> Subscriber for S {}

/// What a sampler uses while it is on its CPU. None of it may be dropped in an interrupt.
pub(super) struct Resources {
    pub(super) event: EventStateRef,
    pub(super) throttle_timer: Arc<Timer>,
    pub(super) late: Arc<LateNmis>,
    pub(super) stats: Arc<EngineStats>,
}

/// A sampler that is on its CPU, where interrupts can reach it.
pub(super) struct Installed<S> {
    pub(super) sampler: Sampler,
    pub(super) subscriber: S,
    pub(super) resources: Resources,
}

impl<S> Installed<S> {
    /// The sampler, and the two arguments of its methods.
    #[inline]
    pub(super) fn parts<'a>(
        &'a mut self,
        context: IrqContext<'a>,
    ) -> (&'a mut Sampler, Host<'a>, &'a mut S) {
        let resources = &self.resources;
        let host = Host { context, resources };
        (&mut self.sampler, host, &mut self.subscriber)
    }
}

/// This CPU, as the sampler sees it. Its two words travel in registers.
#[derive(Clone, Copy)]
pub(super) struct Host<'a> {
    context: IrqContext<'a>,
    resources: &'a Resources,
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

    #[inline]
    fn event_state(self) -> EventState {
        self.resources.event.get()
    }

    fn stopped_by_perf(self) -> bool {
        self.resources.event.is_stopped()
    }

    #[inline]
    fn expect_late_nmi(self, now: u64) {
        self.resources.late.expect(now);
    }

    fn last_sample_tsc(self) -> u64 {
        self.resources.late.latest()
    }

    fn interrupted_ip(self) -> Option<u64> {
        (!self.context.in_vcpu()).then(|| self.context.ip())
    }

    #[inline]
    fn registers_checksum(self) -> u64 {
        self.context.registers_checksum()
    }

    fn queue_irq_work(self) {
        (self.resources.throttle_timer).queue_irq_work(self.context.on_cpu());
    }

    fn irq_work_runs(self) -> u64 {
        self.resources.throttle_timer.irq_work_runs()
    }

    fn unthrottle_after(self, nanoseconds: u64) {
        (self.resources.throttle_timer).start(self.context.on_cpu(), nanoseconds);
    }

    fn stats(&self) -> &EngineStats {
        &self.resources.stats
    }
}
