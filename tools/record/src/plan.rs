// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the options into each engine's settings.

use ibs_client::counters::{self, Modes, Pmu};
use ibs_client::{abi, Config, Engine, Flags, Info, Kinds, PebsEvent, Require, State};
use ibs_core::device::{Device, Unit};
use ibs_core::sampler;
use ibs_core::settings::Settings;

use crate::error::{Conflict, CounterError, Error};
use crate::machine::Machine;
use crate::options::{Delay, Options, SampleEvent, Scope};

impl Options {
    /// Refuses what makes no sense on any machine.
    pub(crate) fn check(&self) -> Result<(), Conflict> {
        let has_command = !self.command.is_empty();
        let has_period = self.period.or(self.fetch_period).is_some();
        Err(match &self.scope {
            Scope::Command if !has_command => Conflict::NoCommand,
            Scope::Processes(ids) | Scope::Threads(ids)
                if !(1..=abi::IBS_MAX_TARGETS as usize).contains(&ids.len()) =>
            {
                Conflict::TargetCount
            }
            Scope::Processes(_) | Scope::Threads(_) if self.heap => Conflict::HeapWithoutCommand,
            _ if self.heap && !has_command => Conflict::HeapWithoutCommand,
            _ if self.frequency == Some(0) => Conflict::NoFrequency,
            _ if self.frequency.is_some() && has_period => Conflict::FrequencyAndPeriod,
            _ if self.delay == Delay::UntilEnabled && !has_command && self.control.is_none() => {
                Conflict::NothingEnables
            }
            _ => return Ok(()),
        })
    }

    /// The engines that these options need on `machine`. An option that would do nothing there
    /// is refused.
    pub fn engines(&self, machine: &Machine) -> Result<Vec<Engine>, Conflict> {
        use SampleEvent::{CpuClock, Fetch, Loads, Op, Raw, Stores};

        let refuse = |wrong: bool, conflict| if wrong { Err(conflict) } else { Ok(()) };
        let has = |wanted: fn(&SampleEvent) -> bool| self.events.iter().any(wanted);
        let fetch = has(|event| *event == Fetch);
        refuse(
            !fetch && self.fetch_period.is_some(),
            Conflict::FetchPeriodWithoutFetch,
        )?;
        let filters = &self.filters;
        let by_kind = !filters.kinds.is_empty();
        if has(|event| *event == CpuClock) {
            let by_access = by_kind || filters.data.is_some() || !filters.sources.is_empty();
            let by_miss = filters.miss || filters.l3_miss || filters.min_latency > Some(0);
            let by_period = self.cycles || self.random_mask.is_some();
            refuse(
                has(|event| *event != CpuClock),
                Conflict::CpuClockBesideOthers,
            )?;
            refuse(by_access || by_miss, Conflict::FilterOfCpuClock)?;
            refuse(by_period, Conflict::CpuClockPeriod)?;
            return Ok(vec![Engine::Perf]);
        }
        if machine.is_intel() {
            let several = has(|event| matches!(event, Raw(_)))
                && self.events.iter().any(|event| *event != self.events[0]);
            refuse(
                has(|event| matches!(event, Op | Fetch)),
                Conflict::IbsOnIntel,
            )?;
            refuse(several, Conflict::SeveralPebsEvents)?;
            refuse(self.cycles, Conflict::CyclesOnIntel)?;
            refuse(self.random_mask.is_some(), Conflict::RandomMaskOnIntel)?;
            return Ok(vec![Engine::Pebs]);
        }

        refuse(
            has(|event| matches!(event, Raw(_))),
            Conflict::RawEventOnAmd,
        )?;
        refuse(
            by_kind && has(|event| matches!(event, Loads | Stores)),
            Conflict::KindChosenTwice,
        )?;
        if !fetch {
            return Ok(vec![Engine::Op]);
        }
        if has(|event| *event != Fetch) {
            return Ok(vec![Engine::Op, Engine::Fetch]);
        }
        refuse(self.heap, Conflict::HeapWithoutOp)?;
        refuse(by_kind, Conflict::KindWithoutOp)?;
        refuse(!filters.sources.is_empty(), Conflict::SourceWithoutOp)?;
        refuse(filters.data.is_some(), Conflict::DataWithoutOp)?;
        refuse(self.cycles, Conflict::CyclesWithoutOp)?;
        Ok(vec![Engine::Fetch])
    }

    /// The period that was asked of `engine`, if any.
    pub(crate) fn period_of(&self, engine: Engine) -> Option<u64> {
        let own_period = self.fetch_period.filter(|_| engine == Engine::Fetch);
        own_period.or(self.period)
    }

    /// The settings of `engine`: the driver's defaults in `config`, changed by these options.
    pub fn config(&self, engine: Engine, mut config: Config) -> Config {
        let filters = &self.filters;
        config.period = self.period_of(engine).unwrap_or(config.period);
        if let Some(mask) = self.random_mask {
            (config.random_mask, config.random_seed) = (mask, 1);
        }
        config
            .flags
            .set(Flags::SOFTWARE_FILTERS, filters.software_only);
        config.require.set(Require::USER, filters.user);
        config.require.set(Require::KERNEL, filters.kernel);
        config.require.set(Require::NOT_IDLE, filters.no_idle);
        config.require.set(Require::MISS, filters.miss);
        config.require.set(Require::L3_MISS, filters.l3_miss);
        config.min_latency = filters.min_latency.unwrap_or(config.min_latency);
        config.code = filters.code.clone();
        if engine == Engine::Fetch {
            return config;
        }
        if self.cycles {
            config.flags |= Flags::COUNT_CYCLES;
        }
        config.kinds = filters.kinds;
        config.sources = filters.sources;
        config.data = filters.data.clone();
        if engine == Engine::Pebs {
            config.event = self.pebs_event(config.event);
        } else if !self.events.contains(&SampleEvent::Op) {
            config.kinds |= self.kinds_of_events();
        }
        config
    }

    fn kinds_of_events(&self) -> Kinds {
        let kind = |event: &SampleEvent| match event {
            SampleEvent::Loads => Kinds::LOAD,
            SampleEvent::Stores => Kinds::STORE,
            _ => Kinds::empty(),
        };
        self.events.iter().map(kind).collect()
    }

    /// What PEBS samples. If no event is named, that is `default`, less what the filters would drop.
    pub(crate) fn pebs_event(&self, default: PebsEvent) -> PebsEvent {
        let filters = &self.filters;
        let wants_loads = filters.min_latency > Some(0) || !filters.sources.is_empty();
        match (&self.events[..], self.kinds_of_events()) {
            (&[SampleEvent::Raw(code), ..], _) => PebsEvent::Raw(code),
            ([], _) if filters.kinds == Kinds::STORE => PebsEvent::Stores,
            ([], _) if filters.kinds == Kinds::LOAD || wants_loads => PebsEvent::Loads,
            ([], _) => default,
            (_, Kinds::LOAD) => PebsEvent::Loads,
            (_, Kinds::STORE) => PebsEvent::Stores,
            _ => PebsEvent::LoadsAndStores,
        }
    }
}

/// The control words of the core events called `names`.
pub fn counter_words(names: &[String], info: &Info) -> Result<Vec<u64>, Error> {
    let confined = info.is(State::CONFINED);
    let word = |name: &String| {
        let pmu = Pmu::of(info)?;
        let event = counters::Event::parse(&pmu, name)?;
        if confined && event.modes.contains(Modes::KERNEL) {
            return Err(CounterError::KernelNotPermitted);
        }
        if names.iter().filter(|other| *other == name).count() > 1 {
            return Err(CounterError::Duplicate);
        }
        Ok(event.encode(&pmu, if confined { Modes::USER } else { Modes::all() })?)
    };
    if names.len() > abi::IBS_MAX_COUNTERS as usize {
        return Err(CounterError::TooMany.about(names));
    }
    (names.iter())
        .map(|name| word(name).map_err(|error| error.about(std::slice::from_ref(name))))
        .collect()
}

/// Whether `config` makes the hardware drop samples, which the driver then cannot count.
pub fn uses_hardware_filters(engine: Engine, config: &Config, info: &Info) -> bool {
    let unit = match engine {
        Engine::Op => Unit::Op,
        Engine::Fetch => Unit::Fetch,
        _ => return false,
    };
    let settings = Settings::new(Device::Ibs(unit), info.decoder(), info.is(State::CONFINED));
    settings
        .with_config(&config.to_abi())
        .is_ok_and(|settings| sampler::uses_hardware_filters(unit, &settings))
}
