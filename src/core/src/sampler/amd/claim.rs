// SPDX-License-Identifier: MIT OR GPL-2.0

//! The claim: a perf event that reserves an engine which this driver then programs itself.
//!
//! perf still acts on its event. It restarts the engine when it reschedules, and its NMI handler
//! takes any sample that completes after ours has looked. Each time it subtracts the engine's count
//! from the period that it expects. If the register holds another period than the event, the result
//! is wrong in one of two ways:
//!
//! - Something is left over. perf then takes the sample for a part of a longer period, and drops it.
//! - The remainder is below the op engine's shortest period, and perf programs it all the same.
//!
//! The functions here choose the event's period and the register's contents so that random periods
//! and restart periods cause neither.

use super::words::counting_mode;
use crate::amd::unit::Unit;
use crate::device::Device;
use crate::events::Request;
use crate::settings::Settings;

/// The perf event that claims `unit`.
pub fn request(unit: Unit, settings: &Settings) -> Request {
    Request {
        config: counting_mode(unit, settings),
        period: ClaimPeriod::new(unit, settings).period.into(),
        ..Default::default()
    }
}

/// The period of the claim, and what the engine can do to agree with it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClaimPeriod {
    pub(super) period: u32,
    /// The engine's shortest and longest periods, if its counter is to start ahead.
    limits: Option<(u32, u32)>,
}

impl ClaimPeriod {
    pub(super) fn new(unit: Unit, settings: &Settings) -> Self {
        let (device, cpu) = (Device::Ibs(unit), settings.cpu());
        let periods = device.periods(cpu);
        match unit {
            // Any remainder is a valid fetch period. With the shortest of ours, none is left over.
            Unit::Fetch => Self {
                period: settings.period().min(settings.restart_period()),
                limits: None,
            },
            // With the longest random period, no remainder is too short.
            Unit::Op => Self {
                period: settings.period() + settings.config().random_mask,
                limits: (device.has_counter(cpu)).then_some((periods.min, periods.max)),
            },
        }
    }

    /// How much to add to both the period and the counter, for a sample after `period`.
    ///
    /// A shorter period becomes the claim's. A longer one starts at more than twice the claim's:
    /// perf then finds itself too far behind to catch up, and begins a whole period.
    pub(super) fn offset(self, period: u32) -> u32 {
        let Some((min, max)) = self.limits else {
            return 0;
        };
        let far_ahead = self.period.saturating_mul(2).saturating_add(min);
        match self.period.checked_sub(period) {
            Some(shortfall) => shortfall,
            None if far_ahead.saturating_add(period) <= max => far_ahead,
            None => 0,
        }
    }
}
