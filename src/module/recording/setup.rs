// SPDX-License-Identifier: GPL-2.0

//! What a recording samples and counts, as chosen before it starts.

use crate::engine::pebs;
use crate::failure::Failure;
use crate::os::perf::{Attr, Counter, Place};
use crate::os::task::Task;
use crate::platform::{Platform, SLOTS};
use ibs_core::abi::{ibs_config, ibs_counters, IBS_MAX_COUNTERS};
use ibs_core::device::Device;
use ibs_core::events::EventMask;
use ibs_core::recording::plan::engine_settings;
use ibs_core::recording::stacks::StackOptions;
use ibs_core::refusal::Refusal;
use ibs_core::sampler::amd::claim;
use ibs_core::{intel, settings::Settings};
use kernel::prelude::*;

pub(super) const COUNTERS: usize = IBS_MAX_COUNTERS as usize;

#[derive(Clone, Copy)]
pub(super) struct EngineSetup {
    pub(super) settings: Settings,
    pub(super) attr: Attr,
}

impl EngineSetup {
    fn new(platform: &Platform, defaults: Settings, config: &ibs_config) -> Result<Self, Failure> {
        let settings = engine_settings(defaults, config)?;
        let attr = match settings.device() {
            device @ Device::Ibs(unit) => {
                let pmu = platform.pmu(device)?;
                Attr::new(pmu, claim::request(unit, &settings))
            }
            Device::Pebs => {
                let attr = pebs::attr(platform, &settings)?;
                let refusal = intel::event::unsupported(&settings);
                try_out(&attr).map_err(|error| Failure::of_event(refusal, error))?;
                attr
            }
        };
        Ok(Self { settings, attr })
    }

    /// The period of its perf events, if the client asks for `period`.
    pub(super) fn event_period(&self, period: u64) -> Result<u64, Refusal> {
        let config = *self.settings.config();
        let settings = self
            .settings
            .with_config(&ibs_config { period, ..config })?;
        Ok(match settings.device() {
            Device::Ibs(unit) => claim::request(unit, &settings).period,
            Device::Pebs => intel::event::request(&settings)?.period,
        })
    }
}

/// Asks perf about an event, since only perf knows which ones this CPU has.
fn try_out(attr: &Attr) -> Result {
    Counter::disabled(attr, Place::Thread(&Task::calling())).map(drop)
}

#[derive(Clone, Copy)]
pub(super) struct CounterSetup {
    /// As the client gave it.
    pub(super) event: u64,
    pub(super) attr: Attr,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Setup {
    /// In the order of [`Platform::devices`]. Intel has only one, so the second is free for the
    /// stores of `PEBS_EVENT_LOADS_AND_STORES`.
    pub(super) engines: [Option<EngineSetup>; SLOTS],
    pub(super) counters: [Option<CounterSetup>; COUNTERS],
    pub(super) stacks: Option<StackOptions>,
}

impl Setup {
    pub(super) fn set_engine(
        &mut self,
        platform: &Platform,
        defaults: Settings,
        config: &ibs_config,
    ) -> Result<(), Failure> {
        let new = |config| EngineSetup::new(platform, defaults, &config);
        if defaults.device() == Device::Pebs {
            let (first, stores) = intel::event::split(config, &platform.cpu)?;
            self.engines = [Some(new(first)?), stores.map(new).transpose()?];
        } else {
            self.engines[platform.slot(defaults.device())?] = Some(new(*config)?);
        }
        Ok(())
    }

    /// The engines that `device` has, with their slots.
    pub(super) fn engines_of(&self, device: Device) -> impl Iterator<Item = (usize, &EngineSetup)> {
        let slots = self.engines.iter().enumerate();
        slots
            .filter_map(|(slot, engine)| Some((slot, engine.as_ref()?)))
            .filter(move |(_, engine)| engine.settings.device() == device)
    }

    pub(super) fn set_counters(
        &mut self,
        platform: &Platform,
        wanted: &ibs_counters,
        mask: EventMask,
    ) -> Result<(), Failure> {
        let requests = mask.requests(wanted)?;
        Refusal::unless_at_most("thread", wanted.thread.unsigned_abs(), 0)?;
        let mut counters = [None; COUNTERS];
        for (index, request) in requests.enumerate() {
            let (event, request) = request?;
            let attr = Attr::new(platform.core_pmu, request);
            try_out(&attr).map_err(|error| Failure::of_event(mask.refusal(index), error))?;
            counters[index] = Some(CounterSetup { event, attr });
        }
        self.counters = counters;
        Ok(())
    }
}
