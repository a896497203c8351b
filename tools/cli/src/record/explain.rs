// SPDX-License-Identifier: MIT OR GPL-2.0

//! Words the recorder's errors in terms of the options that the user typed.

use anyhow::anyhow;
use ibs_client::{abi, Allowed, Config, Engine, Kinds, PebsEvent, Require};
use ibs_record::{Conflict, CounterError, Error, Machine, PerfError};

use super::values::flag_names;
use crate::problem::{self, Problem};

pub fn error(error: Error) -> anyhow::Error {
    match error {
        Error::Conflict(which) => conflict(which),
        Error::NoDriver => problem::with_cpu_clock(Problem::no_driver(&Machine::this())),
        Error::Perf(error @ PerfError::NoPmu(_)) => {
            problem::with_cpu_clock(Problem::of_perf(&Machine::this(), error))
        }
        Error::Perf(error) => anyhow!("{}", Problem::of_perf(&Machine::this(), error)),
        Error::Device(error) => problem::explain(error),
        Error::Setup {
            engine,
            config,
            source,
        } => setup(source, engine, &config),
        Error::Counters { events, source } => counters(source, &events),
        Error::KernelNotPermitted => {
            anyhow!("--kernel needs CAP_PERFMON, and a kernel that is not locked down")
        }
        Error::NotAProcess { tid, pid } => {
            anyhow!("{tid} is a thread: use -t {tid} for it alone, or -p {pid} for its process")
        }
        // As plain text, so that a closed pipe does not pass for success: the command has not run.
        Error::Output { path, source } => anyhow!("cannot write {}: {source}", path.display()),
        Error::System { action, source } if source.raw_os_error() == Some(libc::EMFILE) => {
            anyhow!("cannot {action}: `ulimit -Hn` allows too few descriptors")
        }
        error => error.into(),
    }
}

fn conflict(conflict: Conflict) -> anyhow::Error {
    anyhow!(match conflict {
        Conflict::NoCommand => {
            "say what to sample: `ibs record -- COMMAND`, `ibs record -p PID` or `ibs record -a`"
        }
        Conflict::FetchPeriodWithoutFetch => "--fetch-period needs -e fetch",
        Conflict::IbsOnIntel => {
            "op and fetch are AMD's IBS; on this Intel CPU choose -e loads, stores or rHEX"
        }
        Conflict::CyclesOnIntel => "--cycles is for AMD's op sampling",
        Conflict::RandomMaskOnIntel => "--random-mask is for AMD's IBS: PEBS has a fixed period",
        Conflict::RawEventOnAmd => {
            "a raw event is for Intel's PEBS; on this AMD CPU choose -e op, fetch, loads or \
             stores, or count it with --count"
        }
        Conflict::KindChosenTwice => {
            "-e loads and -e stores already choose the kind of op; use --kind with -e op"
        }
        Conflict::KindWithoutOp => "--kind does not apply to fetch samples",
        Conflict::SourceWithoutOp => "--source does not apply to fetch samples",
        Conflict::DataWithoutOp => "--data does not apply to fetch samples",
        Conflict::CyclesWithoutOp => "--cycles does not apply to fetch samples",
        Conflict::HeapWithoutCommand => {
            "--heap needs a command to run: it cannot track a process that is running already"
        }
        Conflict::HeapWithoutOp => "--heap does not apply to fetch samples",
        Conflict::NothingEnables => "--delay -1 needs a command or --control, to enable sampling",
        Conflict::LosslessCpus => {
            "--lossless needs a command, -p, -t or --cgroup: whole CPUs cannot wait for the recorder"
        }
        Conflict::LosslessNeedsDriver => {
            "--lossless needs the ibs module: perf cannot make a thread wait for the recorder"
        }
        Conflict::RandomMaskNeedsDriver => {
            "--random-mask needs the ibs module: perf gives every sample the same period"
        }
        Conflict::FrequencyOfBothNeedsDriver => {
            "-F with -e loads,stores needs the ibs module, or -a; otherwise choose one event, or -c"
        }
        Conflict::CpuClockWithDriver => "the driver has no cpu-clock: leave out --backend driver",
        Conflict::FilterOfCpuClock => {
            "cpu-clock samples can be filtered only by --user, --kernel, --no-idle and --code"
        }
        _ => return conflict.into(),
    })
}

fn counters(error: CounterError, events: &str) -> anyhow::Error {
    match error {
        CounterError::TooMany => anyhow!("--count takes at most {} events", abi::IBS_MAX_COUNTERS),
        error => anyhow!(error).context(format!("--count {events}")),
    }
}

/// An error in setting up `engine`, in terms of the option that caused it.
fn setup(error: ibs_client::Error, engine: Engine, config: &Config) -> anyhow::Error {
    let ibs_client::Error::Refused(refusal) = &error else {
        return match (engine, error.raw_os_error()) {
            (_, Some(libc::EDQUOT)) => anyhow!(
                "the rings of all your recordings may take {} MiB; use a smaller --buffer, or \
                 fewer CPUs with -C",
                abi::IBS_MAX_CONFINED_MEMORY >> 20
            ),
            (_, Some(libc::ENOMEM)) => anyhow!(
                "the rings do not fit the machine's memory or your cgroup's; use a smaller \
                 --buffer, or fewer CPUs with -C"
            ),
            (
                Engine::Pebs,
                Some(libc::EINVAL | libc::EOPNOTSUPP | libc::ENOENT | libc::ENODATA),
            ) => anyhow::Error::new(error).context(unsupported(config.event)),
            _ => problem::explain(error),
        };
    };
    let (name, allowed) = (engine.name(), refusal.allowed);
    match (refusal.field.as_str(), allowed) {
        ("period", _) => anyhow!("the {name} period must be {allowed}, not {}", config.period),
        ("random_mask", _) => anyhow!("with this {name} period, --random-mask must be {allowed}"),
        ("sources", Allowed::Bits(0)) => {
            anyhow!("this CPU's {name} samples cannot be filtered by --source")
        }
        ("min_latency", _) => anyhow!("--min-latency must be {allowed}"),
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

fn unsupported(event: PebsEvent) -> String {
    let name = match event {
        PebsEvent::Raw(code) => format!("event r{code:x}"),
        PebsEvent::Stores => "stores".into(),
        PebsEvent::LoadsAndStores => "both loads and stores".into(),
        _ => "loads".into(),
    };
    format!("this CPU cannot sample {name} with PEBS")
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use ibs_client::Sources;
    use ibs_record::Options;

    use super::*;
    use crate::record::args::Args;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    fn plan(vendor: &str, line: &str) -> anyhow::Result<Vec<(Engine, Config)>> {
        let args = Line::try_parse_from(format!("record {line}").split_whitespace())?.args;
        let (options, mut machine) = (Options::from(args), Machine::default());
        machine.vendor = vendor.into();
        let engines = options.engines(&machine).map_err(conflict)?.into_iter();
        Ok(engines
            .map(|engine| (engine, options.config(engine, Config::new(16))))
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
    fn intel_samples_what_the_events_or_else_the_filters_ask_for() {
        for (line, event) in [
            ("-e stores,loads", PebsEvent::LoadsAndStores),
            ("-e stores --min-latency 30", PebsEvent::Stores),
            ("--kind store", PebsEvent::Stores),
        ] {
            assert_eq!(plan("GenuineIntel", line).unwrap()[0].1.event, event);
        }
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
            ("AuthenticAMD", "-e cpu-clock,op", "only by itself"),
            ("AuthenticAMD", "-e cpu-clock --cycles", "of nanoseconds"),
            ("GenuineIntel", "-e cpu-clock --miss", "only by --user"),
            ("GenuineIntel", "-e fetch", "AMD's IBS"),
            ("GenuineIntel", "-e loads,r1cd", "only by itself"),
        ] {
            let error = plan(vendor, line).unwrap_err().to_string();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
