// SPDX-License-Identifier: MIT OR GPL-2.0

//! The claim: a perf event that reserves an engine which this driver then programs itself.
//!
//! perf still acts on its event. It restarts the engine when it reschedules, and its NMI handler
//! takes any sample that completes after ours has run. Each time it subtracts the engine's count
//! from its `period_left`. If the register holds another period than the event, as it would with
//! random periods and restart periods, `perf_event_set_period()` goes wrong in one of two ways:
//!
//! - Something is left over, so it takes the sample for a part of a longer period, and drops it.
//! - It finds the next period shorter than the op engine allows, and programs that all the same.
//!
//! The driver therefore adds one offset to both the register's period and its counter. The engine
//! counts as much as it should, and perf sees a period that it can deal with.
//!
//! Both can still happen, in the rare event that perf acts, where no offset is possible: on a CPU
//! that ignores the counter's start, with a hardware filter, which restarts the counter from zero,
//! and when the sum does not fit the register.

use super::words::{counting_mode, uses_hardware_filters};
use crate::amd::unit::Unit;
use crate::device::{Device, Periods};
use crate::events::Request;
use crate::settings::Settings;
use crate::when;

/// The perf event that claims `unit`.
pub fn request(unit: Unit, settings: &Settings) -> Request {
    Request {
        config: counting_mode(unit, settings),
        period: ClaimPeriod::new(unit, settings).period.into(),
        ..Default::default()
    }
}

/// The period of the claim, and how the engine's other periods are made to agree with it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClaimPeriod {
    pub(super) period: u32,
    unit: Unit,
    periods: Periods,
    can_offset: bool,
}

impl ClaimPeriod {
    pub(super) fn new(unit: Unit, settings: &Settings) -> Self {
        let (device, cpu) = (Device::Ibs(unit), settings.cpu());
        let ignores_start = unit == Unit::Fetch && cpu.quirks.erratum_719();
        Self {
            // Any remainder is a valid fetch period, so only random op periods need an offset.
            period: settings.period() + when(unit == Unit::Op, settings.config().random_mask),
            unit,
            periods: device.periods(cpu),
            can_offset: device.has_counter(cpu)
                && !ignores_start
                && !uses_hardware_filters(unit, settings),
        }
    }

    /// The offset for a sample after `period`.
    ///
    /// A shorter period than the claim's is filled up to that. A longer op period gets more than
    /// twice the claim's: `period_left` then falls so far below zero that perf resets it.
    pub(super) fn offset(self, period: u32) -> u32 {
        let overshoot = (self.period.saturating_mul(2)).saturating_add(self.periods.min);
        let fits = overshoot.saturating_add(period) <= self.periods.max;
        let offset = match self.period.checked_sub(period) {
            Some(shortfall) => shortfall,
            None => when(self.unit == Unit::Op && fits, overshoot),
        };
        when(self.can_offset, offset)
    }
}
