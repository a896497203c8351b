// SPDX-License-Identifier: GPL-2.0

//! The perf event that samples with PEBS.

use super::record::record;
use super::stall::StallDetector;
use crate::engine::handle::SamplerHandle;
use crate::engine::host::Subscriber;
use crate::os::context::InNmi;
use crate::os::perf::{self, Attr, Overflow, SamplingEvent};
use crate::platform::Platform;
use ibs_core::intel::{drops::DropCounter, event};
use ibs_core::refusal::Refusal;
use ibs_core::settings::Settings;
use ibs_core::stats::{EngineStats, Stat};
use kernel::{prelude::*, sync::Arc};

/// What perf is asked for, to sample with `settings`.
pub(crate) fn attr(platform: &Platform, settings: &Settings) -> Result<Attr, Refusal> {
    Ok(Attr {
        // For older formats perf would get the exact address from branch records, and take the
        // hotplug lock under ours to set those up.
        precise_ip: 1 + u32::from(platform.pebs_format.is_exact()),
        e_core_config: event::e_core_config(settings),
        ..Attr::new(platform.core_pmu, event::request(settings)?)
    })
}

/// What only perf's count of an event tells.
#[derive(Clone, Copy, Default)]
pub(crate) struct PebsTotals {
    /// How often the event has occurred.
    pub(crate) events: u64,
    /// The records that perf has not passed on.
    pub(crate) dropped: u64,
}

pub(crate) struct PebsEvent {
    pub(crate) event: Arc<SamplingEvent>,
    callbacks: Arc<Stat>,
    period: u64,
    confined: bool,
    stall: StallDetector,
    drops: DropCounter,
    dropped: u64,
}

impl PebsEvent {
    /// Creates the event, disabled. Gives `EINVAL` for one that this CPU cannot sample.
    pub(crate) fn new<S: Subscriber>(
        sampler: &Arc<SamplerHandle<S>>,
        settings: &Settings,
    ) -> Result<Self> {
        let callbacks = Arc::new(Stat::default(), GFP_KERNEL_ACCOUNT)?;
        let handler = Handler {
            sampler: sampler.clone(),
            callbacks: callbacks.clone(),
        };
        let handler = Arc::new(handler, GFP_KERNEL_ACCOUNT)?;
        let attr = attr(sampler.platform(), settings).map_err(|_| EINVAL)?;
        let event = SamplingEvent::new(&attr, sampler.cpu, handler)?;
        Ok(Self {
            event: Arc::new(event, GFP_KERNEL_ACCOUNT)?,
            callbacks,
            period: attr.request.period,
            confined: settings.is_confined(),
            stall: StallDetector::default(),
            drops: DropCounter::new(1),
            dropped: 0,
        })
    }

    /// How often the event has occurred. This also notes the dropped records that the count shows.
    fn read(&mut self) -> u64 {
        let (before, count) = (self.callbacks.get(), self.event.read().value);
        self.dropped += (self.drops).update(self.period, before, count, self.callbacks.get());
        self.drops.events()
    }

    /// Its totals, added to those of the events `before` it.
    pub(crate) fn totals(&mut self, before: PebsTotals) -> PebsTotals {
        let count = self.read();
        // The count is of all users' work. A confined opener learns no more than its samples tell.
        let part = count.checked_rem(self.period).filter(|_| self.confined);
        PebsTotals {
            events: before.events + count - part.unwrap_or(0),
            dropped: before.dropped + self.dropped,
        }
    }

    /// After a stall perf would take the reloaded counter for one that has wrapped, unless a read
    /// has drained the records first.
    pub(crate) fn disable(&self) {
        self.event.read();
        self.event.disable();
    }

    /// Restarts a running event that has stalled. That counts as a throttle.
    pub(crate) fn restart_if_stalled(&mut self, stats: &EngineStats) {
        let (before, count) = (self.callbacks.get(), self.read());
        if (self.stall).check(self.period, before, count, self.callbacks.get()) {
            self.event.disable();
            stats.throttles.add(1);
            self.event.enable();
        }
    }
}

struct Handler<S> {
    sampler: Arc<SamplerHandle<S>>,
    callbacks: Arc<Stat>,
}

impl<S: Subscriber> perf::Handler for Handler<S> {
    fn overflow(&self, nmi: InNmi<'_>, overflow: &Overflow) {
        let tsc = nmi.context().on_cpu().tsc();
        self.callbacks.add(1);
        self.sampler
            .overflow(nmi, overflow, |sampler, host, subscriber| {
                sampler.pebs(&record(overflow, tsc), host, subscriber);
            });
    }
}
