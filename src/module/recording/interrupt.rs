// SPDX-License-Identifier: GPL-2.0

//! The interrupts of a recording's engines: the NMI, perf's callback and the throttle's timer.
//!
//! The first sample after perf has put an event on an engine comes through the callback. Later ones
//! are taken in this driver's own handler, which costs half as much.

use super::events;
use super::host::Host;
use super::sample::Writer;
use super::session::{SessionCpu, Source};
use super::short_way;
use crate::engine::pebs;
use crate::os::context::{InIrq, InNmi, IrqContext};
use crate::os::perf::{self, ActiveEvent, CpuEvents, Overflow};
use crate::os::timer::TimerCallback;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ibs_core::device::{Device, Unit};
use ibs_core::sampler::Sampler;
use ibs_core::stats::Discarded;
use kernel::sync::Arc;

impl Source {
    /// Runs `work` on this CPU's sampler, unless that is in use. Its event must be on the engine.
    fn with_sampler<R>(
        &self,
        context: IrqContext<'_>,
        work: impl for<'w> FnOnce(&mut Sampler, Host<'w>, &mut Writer<'w>) -> R,
    ) -> Option<R> {
        let cpu = self.session.cpu(context.on_cpu().id())?;
        let engine = cpu.engines.get(self.slot)?;
        let result = cpu.samplers.try_with(context.on_cpu(), |samplers| {
            let (sampler, counts) = samplers.get_mut(self.slot)?.as_mut()?;
            if engine.unthrottled_at.load(Relaxed) != 0 {
                sampler
                    .unthrottled_at(engine.unthrottled_at.swap(0, Relaxed), &engine.engine_stats);
            }
            let mut writer = Writer {
                source: self,
                cpu,
                engine,
                counts,
                context,
            };
            Some(work(sampler, Host { context, engine }, &mut writer))
        });
        result.flatten()
    }

    /// Lets `change` ask something of the sampler, and makes the engine follow.
    fn change(
        &self,
        irq: InIrq<'_>,
        change: impl for<'w> FnOnce(&mut Sampler, Host<'w>, &mut Writer<'w>),
    ) {
        let start = self.with_sampler(irq.context(), |sampler, host, writer| {
            change(sampler, host, writer);
            sampler.take_start()
        });
        (start.flatten().into_iter()).for_each(|start| start.run(irq.on_cpu()));
    }
}

/// Takes the sample of the recording that is known to have `unit`, if any, and says whether there
/// was one.
#[inline(always)]
pub(crate) fn nmi(last: &CpuEvents<Source>, unit: Unit, context: IrqContext<'_>) -> Option<bool> {
    let (_, source) = last.active(context.on_cpu(), unit as usize)?;
    let handled = source.session.cpu(context.on_cpu().id()).and_then(
        #[inline(always)]
        |cpu| match unit {
            Unit::Op => try_short_ways::<false>(source, cpu, context),
            Unit::Fetch => try_short_ways::<true>(source, cpu, context),
        },
    );
    Some(handled.unwrap_or_else(|| long_way(source, unit, context)))
}

/// Stacks come second, so that a recording without them pays nothing for them.
#[inline(always)]
fn try_short_ways<const FETCH: bool>(
    source: &Source,
    cpu: &SessionCpu,
    context: IrqContext<'_>,
) -> Option<bool> {
    match short_way::nmi::<FETCH, false>(source, cpu, context) {
        None => short_way::nmi::<FETCH, true>(source, cpu, context),
        handled => handled,
    }
}

#[cold]
#[inline(never)]
fn long_way(source: &Source, unit: Unit, context: IrqContext<'_>) -> bool {
    let handled = source.with_sampler(context, |sampler, host, writer| {
        sampler.interrupt_of_whole_period(unit, host, writer)
    });
    // If the sampler is in use, the code that has it may be wiping this NMI's sample.
    handled.unwrap_or(true)
}

impl perf::Handler for Source {
    fn overflow(&self, nmi: InNmi<'_>, overflow: &Overflow) {
        let (context, on) = (nmi.context(), nmi.context().on_cpu());
        let setup = self.session.template.setup.engines.get(self.slot);
        let (Some(Some(setup)), Some(event)) = (setup, ActiveEvent::of(overflow)) else {
            return;
        };
        self.overflows.add(1);
        let taken = self.with_sampler(context, |sampler, host, writer| {
            if setup.settings.device() == Device::Pebs {
                sampler.pebs(&pebs::record(overflow, on.tsc()), host, writer);
            } else {
                sampler.skip_absence(host.engine.late.latest(), on.tsc());
                // CAST: It was checked against a 32-bit maximum.
                sampler.overflow_of_period(event.period() as u32, host, writer);
            }
        });
        if let Some(engine) = (self.session.cpu(on.id())).and_then(|cpu| cpu.engines.get(self.slot))
        {
            (engine.engine_stats.throttles).add(overflow.is_throttled().into());
            if taken.is_none() {
                engine.engine_stats.discard(Discarded::Collision);
            }
        }
    }
}

impl events::Handler for Source {
    fn callbacks(&self) -> u64 {
        self.overflows.get()
    }
}

/// Where Linux has no IBS driver, this one starts and stops the engine at each switch.
impl perf::MultiplexedHandler for Source {
    fn switched(&self, irq: InIrq<'_>, event: ActiveEvent<'_>, is_on: bool) {
        self.change(irq, |sampler, host, writer| {
            if is_on {
                // CAST: It was checked against a 32-bit maximum.
                sampler.adopt_period(event.period() as u32);
                sampler.skip_absence(host.engine.late.latest(), irq.on_cpu().tsc());
                sampler.reload(self.count.load(Relaxed));
            }
            sampler.set_paused(!is_on);
            sampler.apply(host, writer);
            if !is_on {
                self.count.store(sampler.last_count(), Relaxed);
            }
        });
    }
}

/// Ends the throttling of one engine, for one recording on one CPU.
pub(super) struct Unthrottle {
    pub(super) last_events: Arc<CpuEvents<Source>>,
    pub(super) slot: usize,
    pub(super) unthrottled_at: Arc<AtomicU64>,
}

impl TimerCallback for Unthrottle {
    /// If the event that was stopped has left the engine, perf starts that with the next one. The
    /// same holds if its CPU has gone offline, and this runs on another.
    fn run(&self, irq: InIrq<'_>) {
        let on = irq.on_cpu();
        let is_ours = |source: &Source| {
            let engine = source
                .session
                .cpu(on.id())
                .map(|cpu| &cpu.engines[self.slot]);
            engine.is_some_and(|engine| Arc::ptr_eq(&engine.unthrottled_at, &self.unthrottled_at))
        };
        match self.last_events.active(on, self.slot) {
            Some((_, source)) if is_ours(source) => {
                source.change(irq, |sampler, host, writer| {
                    sampler.unthrottle(host, writer)
                });
            }
            _ => self.unthrottled_at.store(on.tsc(), Relaxed),
        }
    }
}
