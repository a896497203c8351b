// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns each engine's settings into perf events, and tries whether the kernel takes them.

use ibs_client::{Config, Engine, Info, PebsEvent};
use ibs_core::device::{Device, Unit};
use ibs_core::events::{EventMask, Request};
use ibs_core::intel::event as pebs;
use ibs_core::pebs_events::LOADS_AUXILIARY;
use ibs_core::recording::plan::engine_settings;
use ibs_core::refusal::Refusal;
use ibs_core::registers::{FetchCtl, FetchCtl2, OpCtl, OpCtl2, LATENCY_STEP};
use ibs_core::sampler::control_words;
use ibs_core::settings::Settings;
use ibs_trace::perf::sample_type::*;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use rustix::io::Errno;

use super::events::{Spec, Variant};
use super::pmu::Pmu;
use super::stacks;
use super::support::{Need, Support};
use crate::cpus::{CpuList, Cpus};
use crate::error::{Conflict, CounterError, Error};
use crate::machine::Machine;
use crate::options::{Options, Scope};
use crate::os::perf::Target;
use crate::perf_error::PerfError;
use crate::setup::Setup;
use crate::{defaults, plan, stack_sizes};

/// AX to FLAGS, and R8 to R15: the registers that a PEBS record has.
const PEBS_REGISTERS: u64 = 0xff_03ff;
/// In `config2`: the kernel drops the IBS samples of an excluded mode.
const SOFTWARE_FILTER: u64 = 1;
/// In `config1`: only streaming stores interrupt.
const STREAMING_STORES: u64 = 1 << 12;

/// One event that takes samples. PEBS has two if it samples both loads and stores.
pub struct Sampler {
    pub engine: Engine,
    pub spec: Spec,
    /// This is the second of those two.
    pub is_for_stores: bool,
    /// It cannot follow a task, so it samples whole CPUs for the recorder to filter.
    pub needs_whole_cpus: bool,
}

/// Whether perf steers the period. The recorder cannot change that of an inherited event.
pub fn perf_keeps_frequency(options: &Options) -> bool {
    options.frequency.is_some() && options.scope != Scope::System
}

/// Refuses an engine that perf lacks. This needs no right to use perf.
pub fn check_engine(engine: Engine) -> Result<(), PerfError> {
    match engine {
        Engine::Op | Engine::Fetch if Pmu::ibs(engine).is_none() => {
            Err(PerfError::NoPmu(Pmu::ibs_name(engine)))
        }
        Engine::Pebs if Pmu::cores()[0].max_precise() == 0 => Err(PerfError::NoPmu("PEBS")),
        _ => Ok(()),
    }
}

/// What `options` ask of `engine`, as far as perf can do it.
pub fn setup(options: &Options, engine: Engine, info: Info, cpus: &Cpus) -> Result<Setup, Error> {
    if options.frequency > Some(info.max_sample_rate) {
        return Err(PerfError::Frequency(info.max_sample_rate).into());
    }
    if engine == Engine::Perf {
        let weight = stack_sizes::weight(options.call_graph, engine);
        let period = defaults::cpu_clock_period(options.frequency, cpus.usable * weight, &info);
        let config = options.config(engine, Config::new(period));
        if !defaults::CPU_CLOCK_PERIODS.contains(&config.period) {
            return Err(Conflict::CpuClockPeriod.into());
        }
        return Ok(Setup {
            engine,
            config,
            info,
            hardware_filters: false,
        });
    }
    let mut setup = Setup::new(options, engine, info, cpus);
    // perf would give both events the same rate, and the report could not weigh them.
    if setup.config.event == PebsEvent::LoadsAndStores && perf_keeps_frequency(options) {
        if !options.events.is_empty() {
            return Err(Conflict::FrequencyOfBothNeedsDriver.into());
        }
        setup.config.event = PebsEvent::Loads;
    }
    Ok(setup)
}

/// The events that sample with `setup` on `cpus`. It learns whether they filter in hardware.
pub fn samplers(
    setup: &mut Setup,
    options: &Options,
    support: &Support,
    cpus: &CpuList,
) -> Result<Vec<Sampler>, Error> {
    let specs = match setup.engine {
        Engine::Op => vec![ibs(setup, Unit::Op, support)?],
        Engine::Fetch => vec![ibs(setup, Unit::Fetch, support)?],
        Engine::Pebs => pebs(setup, support).map_err(|refusal| refused(setup, refusal))?,
        _ => vec![cpu_clock(setup, support)],
    };
    let hertz = options.frequency.filter(|_| perf_keeps_frequency(options));
    let complete = |(index, spec): (usize, Spec)| {
        let mut sampler = Sampler {
            engine: setup.engine,
            spec,
            is_for_stores: index == 1,
            needs_whole_cpus: false,
        };
        for variant in &mut sampler.spec.0 {
            let attr = &mut variant.attr;
            attr.sample_type |= TID | TIME;
            if let Some(call_graph) = options.call_graph {
                stacks::ask(attr, call_graph, setup.engine)?;
            }
            if let Some(hertz) = hertz.filter(|_| setup.engine != Engine::Perf) {
                attr.sample_type |= PERIOD;
                attr.sample_freq = hertz.into();
                attr.set_freq(1);
            }
            sampler.needs_whole_cpus |= try_out(variant, setup, support, cpus)?;
        }
        sampler.needs_whole_cpus &= !matches!(options.scope, Scope::System | Scope::Cgroup(_));
        Ok(sampler)
    };
    specs.into_iter().enumerate().map(complete).collect()
}

fn refused(setup: &Setup, refusal: Refusal) -> Error {
    setup.error(ibs_client::Error::Refused(refusal.into()))
}

fn defaults_of(device: Device, setup: &Setup, support: &Support) -> Settings {
    Settings::new(device, setup.info.decoder(), support.is_confined)
}

fn ibs(setup: &mut Setup, unit: Unit, support: &Support) -> Result<Spec, Error> {
    let pmu = Pmu::ibs(setup.engine).ok_or(PerfError::NoPmu(Pmu::ibs_name(setup.engine)))?;
    let defaults = defaults_of(Device::Ibs(unit), setup, support);
    let settings = engine_settings(defaults, &setup.config.to_abi());
    let settings = settings.map_err(|refusal| refused(setup, refusal))?;

    // These are the hardware's filters that the driver would use, as far as this kernel has them.
    let field = |name, value: u64| if pmu.has_format(name) { value } else { 0 };
    let cycles = |steps: u8| u64::from(steps) * u64::from(LATENCY_STEP);
    let (ctl, ctl2) = control_words(unit, &settings);
    let (mode, l3_miss, config1) = match unit {
        Unit::Op => {
            let (ctl, ctl2) = (OpCtl::from(ctl), OpCtl2::from(ctl2));
            let latency = cycles(u8::from(ctl.ld_lat_en()) * (ctl.ld_lat_thrsh() + 1));
            let streaming = u64::from(ctl2.strm_st_only()) * STREAMING_STORES;
            (
                OpCtl::new().with_cnt_ctl(ctl.cnt_ctl()).into_bits(),
                OpCtl::new().with_l3_miss_only(ctl.l3_miss_only()).into(),
                field("ldlat", latency) | field("strmst", streaming),
            )
        }
        Unit::Fetch => {
            let (ctl, ctl2) = (FetchCtl::from(ctl), FetchCtl2::from(ctl2));
            (
                FetchCtl::new().with_rand_en(ctl.rand_en()).into_bits(),
                FetchCtl::new().with_l3_miss_only(ctl.l3_miss_only()).into(),
                field("fetchlat", cycles(ctl2.lat_thrsh())),
            )
        }
    };
    let mut attr = support.attr(pmu.number, mode | field("l3missonly", l3_miss));
    attr.config1 = config1;
    attr.sample_period = setup.config.period;
    attr.sample_type = RAW;
    if support.is_confined {
        attr.config2 = SOFTWARE_FILTER;
        attr.set_exclude_kernel(1);
    }
    setup.hardware_filters = (attr.config, config1) != (mode, 0);
    Ok(Spec::everywhere(attr))
}

fn pebs(setup: &Setup, support: &Support) -> Result<Vec<Spec>, Refusal> {
    let defaults = defaults_of(Device::Pebs, setup, support);
    let (first, stores) = pebs::split(&setup.config.to_abi(), defaults.cpu())?;
    let spec = |config| {
        let settings = engine_settings(defaults, &config)?;
        let request = pebs::request(&settings)?;
        let variant = |pmu: Pmu| {
            let mut attr = core_attr(&pmu, &request, support);
            if pmu.is_e_core {
                attr.config = pebs::e_core_config(&settings);
            }
            // The hardware supplies all of these, so perf lets it fill a buffer before it interrupts.
            attr.sample_type = IP | ADDR | WEIGHT | DATA_SRC | TRANSACTION | REGS_INTR;
            attr.sample_regs_intr = PEBS_REGISTERS;
            attr.set_precise_ip(pmu.max_precise().min(2));
            Variant::new(attr, pmu.cpus)
        };
        Ok(Spec(Pmu::cores().into_iter().map(variant).collect()))
    };
    [first].into_iter().chain(stores).map(spec).collect()
}

fn cpu_clock(setup: &Setup, support: &Support) -> Spec {
    let mut attr = support.attr(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK.into());
    attr.sample_period = setup.config.period;
    attr.sample_type = IP;
    attr.set_exclude_kernel(support.is_confined.into());
    Spec::everywhere(attr)
}

fn core_attr(pmu: &Pmu, request: &Request, support: &Support) -> perf_event_attr {
    let mut attr = support.attr(pmu.number, request.config);
    attr.config1 = request.config1;
    attr.sample_period = request.period;
    attr.set_exclude_user(request.exclude_user.into());
    attr.set_exclude_kernel(request.exclude_kernel.into());
    attr.set_exclude_host(request.exclude_host.into());
    attr.set_exclude_guest(request.exclude_guest.into());
    attr
}

/// Opens `variant` for a moment, and adapts it to what the kernel demands. Says whether the event
/// exists only for whole CPUs.
fn try_out(
    variant: &mut Variant,
    setup: &Setup,
    support: &Support,
    cpus: &CpuList,
) -> Result<bool, Error> {
    let Some(cpu) = cpus.iter().find(|&cpu| variant.covers(cpu)) else {
        return Ok(false);
    };
    loop {
        let Err(errno) = variant.open(Target::Thread(0), Some(cpu), |_| {}) else {
            return Ok(false);
        };
        let attr = &mut variant.attr;
        match (setup.engine, errno) {
            (Engine::Op | Engine::Fetch, Errno::INVAL) => {
                let whole = variant.open(Target::All, Some(cpu), |_| {});
                whole.map_err(|errno| Need::CPUS_FOR_IBS.explain(errno))?;
                return Ok(true);
            }
            (Engine::Pebs, Errno::NODATA) if variant.leader.is_none() => {
                let mut leader = support.attr(attr.type_, LOADS_AUXILIARY);
                leader.set_exclude_kernel(attr.exclude_kernel());
                leader.set_exclude_guest(1);
                variant.leader = Some(leader);
            }
            // A kernel that is locked down shows no registers.
            (Engine::Pebs, Errno::PERM) if attr.sample_type & REGS_INTR != 0 => {
                attr.sample_type &= !REGS_INTR;
            }
            (Engine::Pebs, Errno::INVAL | Errno::OPNOTSUPP | Errno::NOENT | Errno::NODATA) => {
                let settings = defaults_of(Device::Pebs, setup, support);
                let settings = settings
                    .with_config(&setup.config.to_abi())
                    .unwrap_or(settings);
                return Err(refused(setup, pebs::unsupported(&settings)));
            }
            _ => return Err(support.need.explain(errno).into()),
        }
    }
}

/// The event-select word and the perf event of each of `options.counters`.
pub fn counters(
    options: &Options,
    info: &Info,
    support: &Support,
    machine: &Machine,
) -> Result<Vec<(u64, Spec)>, Error> {
    let words = plan::counter_words(&options.counters, info)?;
    let mask = EventMask::new(!machine.is_intel(), support.is_confined);
    let counter = |(index, word): (usize, u64)| {
        let refused = || CounterError::Refused.about(&options.counters[index..=index]);
        let request = mask.request(index, word).map_err(|_| refused())?;
        let variant = |pmu: Pmu| Variant::new(core_attr(&pmu, &request, support), pmu.cpus);
        let spec = Spec(Pmu::cores().into_iter().map(variant).collect());
        let works = |variant: &Variant| variant.open(Target::Thread(0), None, |_| {}).is_ok();
        (spec.0.iter().all(works).then_some((word, spec))).ok_or_else(refused)
    };
    words.into_iter().enumerate().map(counter).collect()
}
