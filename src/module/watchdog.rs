// SPDX-License-Identifier: GPL-2.0

//! Looks after an enabled PEBS device, since perf tells nobody when its samples stop.
//!
//! perf re-arms the counter only when it hands over a record. Before Skylake it drops one that it
//! cannot assign to an event, and from Haswell on it misses an overflow that comes just as it
//! leaves another event's interrupt. It can also give the counter to an older pinned event.

use crate::channel::Channel;
use crate::os::deferred::{Chore, Routine};
use crate::source::{Source, EVENTS_TO_LEAVE_NMI};
use kernel::{prelude::*, sync::Arc};

/// So many periods without a sample are a stall.
const SILENT_PERIODS: u64 = 3;

/// What the last look at a running event found.
#[derive(Default)]
pub(crate) struct Pulse {
    taken: u64,
    /// The event's count at the first look that found no new sample.
    silent_since: Option<u64>,
}

impl Pulse {
    /// Restarts `event` if it counts but gives no samples. That is accounted as a throttle.
    pub(crate) fn check(&mut self, channel: &Channel, event: &Source, period: u32) {
        // Reading the count interrupts the CPU, so one that is sampling is left alone.
        if self.has_new_samples(channel) {
            return;
        }
        let count = event.count();
        let silence = count.saturating_sub(*self.silent_since.get_or_insert(count));
        let limit = SILENT_PERIODS * u64::from(period.max(EVENTS_TO_LEAVE_NMI));
        if silence > limit && !self.has_new_samples(channel) {
            event.disable();
            channel.accounts.throttles.add(1);
            event.enable();
            self.silent_since = None;
        }
    }

    fn has_new_samples(&mut self, channel: &Channel) -> bool {
        let taken = channel.accounts.stats().taken;
        let has_new = taken != core::mem::replace(&mut self.taken, taken);
        if has_new {
            self.silent_since = None;
        }
        has_new
    }
}

pub(crate) struct Watchdog {
    channel: Arc<Channel>,
    slot: usize,
}

impl Watchdog {
    /// It takes the control lock, so it must not be dropped under that.
    pub(crate) fn routine(channel: Arc<Channel>, slot: usize) -> Result<Routine<Self>> {
        Routine::new(Self { channel, slot })
    }
}

impl Chore for Watchdog {
    const INTERVAL_MS: u32 = 100;

    fn run(&self) -> bool {
        let mut control = self.channel.driver.cpu(self.channel.cpu).control.lock();
        control.sessions[self.slot].as_mut().is_some_and(|session| {
            session.check_pulse();
            session.notice_eviction();
            session.is_enabled()
        })
    }
}
