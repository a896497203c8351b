// SPDX-License-Identifier: MIT OR GPL-2.0

//! From options to each engine's settings, and from the driver's refusals back to options.

use anyhow::{anyhow, bail, ensure, Context, Result};
use ibs_client::counters::{self, Modes, Pmu};
use ibs_client::{
    abi, Allowed, Config, Engine, Error, Flags, Info, Kinds, PebsEvent, Require, State,
};
use ibs_core::device::{Device, Unit};
use ibs_core::sampler::uses_hardware_filters;
use ibs_core::settings::Settings;

use super::args::{flag_names, Args, Event};
use crate::doctor;
use crate::machine::Machine;

/// The engines that the options call for.
pub fn engines(args: &Args, machine: &Machine) -> Result<Vec<Engine>> {
    let has = |wanted: fn(&Event) -> bool| args.events.iter().any(wanted);
    let fetch = has(|event| *event == Event::Fetch);
    ensure!(
        fetch || args.fetch_period.is_none(),
        "--fetch-period needs -e fetch"
    );
    if machine.is_intel() {
        ensure!(
            !has(|event| matches!(event, Event::Op | Event::Fetch)),
            "op and fetch are AMD's IBS; on this Intel CPU choose -e loads, stores or rHEX"
        );
        ensure!(
            args.events.iter().all(|event| *event == args.events[0]),
            "PEBS samples one event at a time"
        );
        ensure!(!args.cycles, "--cycles is for AMD's op sampling");
        ensure!(
            args.random_mask.is_none(),
            "--random-mask is for AMD's IBS: PEBS has a fixed period"
        );
        return Ok(vec![Engine::Pebs]);
    }
    ensure!(
        !has(|event| matches!(event, Event::Raw(_))),
        "a raw event is for Intel's PEBS; on this AMD CPU choose -e op, fetch, loads or stores, or count it with --count"
    );
    ensure!(
        args.filters.kinds.is_empty()
            || !has(|event| matches!(event, Event::Loads | Event::Stores)),
        "-e loads and -e stores already choose the kind of op; use --kind with -e op"
    );
    let op = !fetch || has(|event| *event != Event::Fetch);
    let filters = &args.filters;
    let op_options = [
        ("--kind", !filters.kinds.is_empty()),
        ("--source", !filters.sources.is_empty()),
        ("--data", filters.data.is_some()),
        ("--cycles", args.cycles),
    ];
    if let Some((option, _)) = op_options.iter().find(|(_, given)| *given && !op) {
        bail!("{option} does not apply to fetch samples");
    }
    Ok([(op, Engine::Op), (fetch, Engine::Fetch)]
        .into_iter()
        .filter_map(|(wanted, engine)| wanted.then_some(engine))
        .collect())
}

/// The driver's defaults for `engine`, changed by the options.
pub fn config(args: &Args, engine: Engine, mut config: Config) -> Config {
    let filters = &args.filters;
    let own_period = args.fetch_period.filter(|_| engine == Engine::Fetch);
    config.period = own_period.or(args.period).unwrap_or(config.period);
    if let Some(mask) = args.random_mask {
        (config.random_mask, config.random_seed) = (mask, 1);
    }
    config
        .flags
        .set(Flags::SOFTWARE_FILTERS, filters.software_filters);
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
    if args.cycles {
        config.flags |= Flags::COUNT_CYCLES;
    }
    config.kinds = filters.kinds.iter().copied().collect();
    config.sources = filters.sources.iter().copied().collect();
    config.data = filters.data.clone();
    for event in &args.events {
        match (engine, *event) {
            (Engine::Pebs, Event::Stores) => config.event = PebsEvent::Stores,
            (Engine::Pebs, Event::Raw(code)) => config.event = PebsEvent::Raw(code),
            (Engine::Op, _) if args.events.contains(&Event::Op) => {}
            (Engine::Op, Event::Loads) => config.kinds |= Kinds::LOAD,
            (Engine::Op, Event::Stores) => config.kinds |= Kinds::STORE,
            _ => {}
        }
    }
    config
}

/// The control words of the events to count.
pub fn counter_words(names: &[String], info: &Info) -> Result<Vec<u64>> {
    let confined = info.is(State::CONFINED);
    let word = |name: &String| -> Result<u64> {
        let pmu = Pmu::of(info)?;
        let event = counters::Event::parse(&pmu, name)?;
        ensure!(
            !confined || !event.modes.contains(Modes::KERNEL),
            "counting in the kernel needs CAP_PERFMON"
        );
        ensure!(
            names.iter().filter(|other| *other == name).count() == 1,
            "it is given twice"
        );
        Ok(event.encode(&pmu, if confined { Modes::USER } else { Modes::all() })?)
    };
    let most = abi::IBS_MAX_COUNTERS as usize;
    ensure!(names.len() <= most, "--count takes at most {most} events");
    names
        .iter()
        .map(|name| word(name).with_context(|| format!("--count {name}")))
        .collect()
}

/// Whether the hardware drops samples without the driver counting them.
pub fn hardware_filters(engine: Engine, config: &Config, info: &Info) -> bool {
    let unit = match engine {
        Engine::Op => Unit::Op,
        Engine::Fetch => Unit::Fetch,
        _ => return false,
    };
    let settings = Settings::new(Device::Ibs(unit), info.decoder(), info.is(State::CONFINED));
    settings
        .with_config(&config.to_abi())
        .is_ok_and(|settings| uses_hardware_filters(unit, &settings))
}

/// An error in setting up `engine`, in terms of the option that caused it.
pub fn blame(error: Error, engine: Engine, config: &Config) -> anyhow::Error {
    let Error::Refused(refusal) = &error else {
        return match (engine, error.raw_os_error()) {
            (_, Some(libc::ESRCH)) => anyhow!("the process to be sampled has ended"),
            (
                Engine::Pebs,
                Some(libc::EINVAL | libc::EOPNOTSUPP | libc::ENOENT | libc::ENODATA),
            ) => anyhow::Error::new(error).context(unsupported(config.event)),
            _ => doctor::explain(error),
        };
    };
    let (name, allowed) = (engine.name(), refusal.allowed);
    match (refusal.field.as_str(), allowed) {
        ("period", _) => anyhow!("the {name} period must be {allowed}, not {}", config.period),
        ("random_mask", _) => anyhow!("with this {name} period, --random-mask must be {allowed}"),
        ("min_latency", _) => anyhow!("--min-latency must be {allowed}"),
        ("buffer_size", _) => anyhow!("--buffer must be {allowed}"),
        ("kinds", Allowed::Bits(bits)) => {
            let kinds = Kinds::from_bits_truncate(bits as u32);
            anyhow!(
                "on this CPU --kind can be {}, but not {}",
                flag_names(kinds),
                flag_names(config.kinds - kinds)
            )
        }
        ("require", Allowed::Bits(bits)) => {
            let refused = config.require - Require::from_bits_truncate(bits as u32);
            anyhow!(
                "this CPU's {name} samples cannot be filtered by --{}",
                flag_names(refused).replace(", ", " or --")
            )
        }
        ("event", Allowed::Bits(bits)) if config.to_abi().event & !bits != 0 => {
            anyhow!("{}: it must be {allowed}", unsupported(config.event))
        }
        ("event" | "event_type", _) => anyhow!(unsupported(config.event)),
        _ => error.into(),
    }
}

/// An error in setting up the counters of the events called `names`.
pub fn blame_counter(error: Error, names: &[String]) -> anyhow::Error {
    let culprit = match &error {
        Error::Refused(refusal) => {
            (0..names.len()).find(|index| refusal.field.starts_with(&format!("counters[{index}]")))
        }
        _ => None,
    };
    match culprit {
        Some(index) => anyhow!("--count {}: this CPU cannot count that event", names[index]),
        None => anyhow::Error::new(error).context(format!("--count {}", names.join(","))),
    }
}

fn unsupported(event: PebsEvent) -> String {
    let name = match event {
        PebsEvent::Raw(code) => format!("event r{code:x}"),
        PebsEvent::Stores => "stores".into(),
        _ => "loads".into(),
    };
    format!("this CPU cannot sample {name} with PEBS")
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use ibs_client::Sources;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn plan(vendor: &str, line: &str) -> Result<Vec<(Engine, Config)>> {
        let args = Line::try_parse_from(format!("record {line}").split_whitespace())?.args;
        let machine = Machine {
            vendor: vendor.into(),
            ..Machine::default()
        };
        let engines = engines(&args, &machine)?.into_iter();
        Ok(engines
            .map(|engine| (engine, config(&args, engine, Config::new(16))))
            .collect())
    }

    #[test]
    fn data_filters_reach_the_op_engine_alone() {
        let line = "-e op,fetch -c 64k --fetch-period 0x1000 --user --miss --kind load,locked --source l3 --data 0+1M";
        let [(Engine::Op, op), (Engine::Fetch, fetch)] = &plan("AuthenticAMD", line).unwrap()[..]
        else {
            panic!("wrong engines");
        };
        assert_eq!(
            (op.period, op.kinds, op.sources),
            (65536, Kinds::LOAD | Kinds::LOCKED, Sources::L3)
        );
        assert_eq!(op.data, Some(0..1 << 20));
        let mut expected = Config::new(4096);
        expected.require = Require::USER | Require::MISS;
        assert_eq!(*fetch, expected);
    }

    #[test]
    fn stores_mean_the_same_on_both_vendors() {
        let (engine, config) = plan("AuthenticAMD", "-e stores").unwrap().remove(0);
        assert_eq!((engine, config.kinds), (Engine::Op, Kinds::STORE));
        let (engine, config) = plan("GenuineIntel", "-e stores").unwrap().remove(0);
        assert_eq!((engine, config.event), (Engine::Pebs, PebsEvent::Stores));
        assert_eq!(
            plan("AuthenticAMD", "-e op,stores").unwrap()[0].1.kinds,
            Kinds::empty()
        );
    }

    #[test]
    fn an_option_that_would_do_nothing_is_refused() {
        for (vendor, line, expected) in [
            (
                "AuthenticAMD",
                "-e fetch --kind load",
                "--kind does not apply",
            ),
            ("AuthenticAMD", "--fetch-period 16", "needs -e fetch"),
            ("AuthenticAMD", "-e r1cd", "Intel's PEBS"),
            ("AuthenticAMD", "-e loads --kind branch", "already choose"),
            ("GenuineIntel", "-e fetch", "AMD's IBS"),
            ("GenuineIntel", "-e loads,stores", "one event at a time"),
        ] {
            let error = plan(vendor, line).unwrap_err().to_string();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
