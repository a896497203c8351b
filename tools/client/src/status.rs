// SPDX-License-Identifier: MIT OR GPL-2.0

//! What a device reports.

use std::ops::{Deref, RangeInclusive};

use bitflags::bitflags;
use ibs_core::device::Device;
use ibs_core::settings::Settings;

use crate::{abi, Config, Cpu};

bitflags! {
    /// A device's state.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct State: u32 {
        /// It is enabled.
        const ENABLED = abi::IBS_STATE_ENABLED;
        /// It is paused.
        const PAUSED = abi::IBS_STATE_PAUSED;
        /// Its ring filled, and it waits for a restart.
        const FULL = abi::IBS_STATE_FULL;
        /// The opener sees only its user's own user-mode code.
        const CONFINED = abi::IBS_STATE_CONFINED;
        /// While enabled, it reserves the engine through a perf event, so that perf cannot use it.
        const CLAIMS_PMU = abi::IBS_STATE_CLAIMS_PMU;
        /// The driver has turned IBS on, which firmware had hidden on this Zen 1 CPU.
        const ZEN1_ENABLED = abi::IBS_STATE_ZEN1_ENABLED;
    }
}

/// A device's CPU, limits and state. It has the fields of `struct ibs_info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Info(pub(crate) abi::ibs_info);

impl Info {
    /// The rules by which this CPU's records are decoded.
    pub fn decoder(&self) -> Cpu {
        Cpu::new(self.family, self.model, self.capabilities)
    }

    /// The periods that the engine can have.
    pub fn periods(&self) -> RangeInclusive<u64> {
        self.min_period..=self.max_period
    }

    /// The engine's default period, and no filter.
    pub fn default_config(&self) -> Config {
        let device = match self.device {
            abi::IBS_DEVICE_OP => Device::OP,
            abi::IBS_DEVICE_FETCH => Device::FETCH,
            _ => Device::Pebs,
        };
        let settings = Settings::new(device, self.decoder(), self.is(State::CONFINED));
        Config::from_abi(settings.config())
    }

    /// Whether all of `state` holds.
    pub fn is(&self, state: State) -> bool {
        State::from_bits_retain(self.state).contains(state)
    }
}

impl From<abi::ibs_info> for Info {
    fn from(raw: abi::ibs_info) -> Self {
        Self(raw)
    }
}

impl Deref for Info {
    type Target = abi::ibs_info;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A device's statistics since open. It has the fields of `struct ibs_stats`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats(pub(crate) abi::ibs_stats);

impl Stats {
    /// Samples that any filter dropped.
    pub fn all_filtered(&self) -> u64 {
        self.filtered.iter().sum()
    }

    /// Samples that the driver could not use: they came while the engine was being stopped or
    /// set up, or an erratum spoiled them.
    pub fn all_discarded(&self) -> u64 {
        self.discarded.iter().sum()
    }
}

impl From<abi::ibs_stats> for Stats {
    fn from(raw: abi::ibs_stats) -> Self {
        Self(raw)
    }
}

impl Deref for Stats {
    type Target = abi::ibs_stats;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A recording's totals since it started. It has the fields of `struct ibs_recording_stats`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordingStats(pub(crate) abi::ibs_recording_stats);

impl RecordingStats {
    /// What became of the samples.
    pub fn samples(&self) -> Stats {
        Stats(self.0.samples)
    }
}

impl Deref for RecordingStats {
    type Target = abi::ibs_recording_stats;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A notification from a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message {
    /// The ring is full, and sampling has stopped until [`crate::Device::restart`].
    Overflow,
    /// The target has ended.
    TargetExit,
    /// A message of a later driver, by its number.
    Unknown(u32),
}

/// A core counter's total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The event, as in PERF_CTL.
    pub event: u64,
    /// The count, not scaled.
    pub value: u64,
    /// How long it was enabled.
    pub enabled_ns: u64,
    /// How much of that time it had a hardware counter on this CPU.
    pub running_ns: u64,
}
