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

/// A running event, at the last look that found new samples.
#[derive(Default)]
pub(crate) struct Pulse {
    taken: u64,
    count: u64,
}

impl Pulse {
    /// Restarts `event` if it counts but gives no samples. That is accounted as a throttle.
    pub(crate) fn check(&mut self, channel: &Channel, event: &Source, period: u32) {
        let samples = || channel.accounts.stats().taken;
        let (taken, count) = (samples(), event.count());
        if taken != self.taken {
            *self = Self { taken, count };
        }
        let limit = SILENT_PERIODS * u64::from(period.max(EVENTS_TO_LEAVE_NMI));
        if count.saturating_sub(self.count) > limit && samples() == taken {
            event.disable();
            channel.accounts.throttles.add(1);
            event.enable();
            self.count = count;
        }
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
    // The worker may preempt a sampled task, which costs a confined reader a sample.
    const INTERVAL_MS: u32 = 500;

    fn run(&self) -> bool {
        let mut control = self.channel.driver.cpu(self.channel.cpu).control.lock();
        control.sessions[self.slot].as_mut().is_some_and(|session| {
            session.check_pulse();
            session.notice_eviction();
            session.is_enabled()
        })
    }
}
