// SPDX-License-Identifier: MIT OR GPL-2.0

//! Parses the values of the options of `ibs record`.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use ibs_record::{BackendChoice, Control, Delay, SampleEvent};

use crate::number;

/// The process or thread ids in one argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ids(pub Vec<i32>);

/// The ids of all `arguments`, each once.
pub fn merged(arguments: Vec<Ids>) -> Vec<i32> {
    let mut seen = HashSet::new();
    let ids = arguments.into_iter().flat_map(|ids| ids.0);
    ids.filter(|&id| seen.insert(id)).collect()
}

/// Takes commas as perf does, and the spaces and newlines that `pidof` and `pgrep` print.
pub fn ids(text: &str) -> Result<Ids, String> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    let id = |word: &str| word.parse().ok().filter(|&id| id > 0);
    let ids: Option<Vec<_>> = words.filter(|word| !word.is_empty()).map(id).collect();
    let ids = ids.filter(|ids| !ids.is_empty()).map(Ids);
    ids.ok_or("expected ids above 0, such as 1234 or 1234,1240".into())
}

/// Parses `1.5`, `500ms`, `10s`, `2m` or `1h`. A bare number is of `bare_unit` seconds.
pub fn time(text: &str, bare_unit: f64) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "" => bare_unit,
        "ns" | "nsec" => 1e-9,
        "us" | "usec" => 1e-6,
        "ms" | "msec" => 1e-3,
        "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * unit).ok()
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = time(text, 1.0).filter(|duration| !duration.is_zero());
    duration.ok_or("expected a time above 0, such as 10, 2.5s, 500ms, 5m or 1h".into())
}

pub fn delay(text: &str) -> Result<Delay, String> {
    match time(text, 1e-3) {
        Some(Duration::ZERO) => Ok(Delay::None),
        Some(delay) => Ok(Delay::For(delay)),
        None if text.trim() == "-1" => Ok(Delay::UntilEnabled),
        None => Err("expected milliseconds, a time such as 2s, or -1".into()),
    }
}

pub fn control(text: &str) -> Result<Control, String> {
    const EXPECTED: &str = "expected fifo:COMMANDS[,ACKS] or fd:NUMBER[,NUMBER]";
    let (kind, names) = text.split_once(':').ok_or(EXPECTED)?;
    let (commands, acks) = names.split_once(',').unwrap_or((names, ""));
    let acks = Some(acks).filter(|acks| !acks.is_empty());
    let fd = |number: &str| number.trim().parse().map_err(|_| EXPECTED);
    match kind {
        "fd" => Ok(Control::Descriptors(
            fd(commands)?,
            acks.map(fd).transpose()?,
        )),
        "fifo" if !commands.is_empty() => Ok(Control::Fifos(commands.into(), acks.map(Into::into))),
        _ => Err(EXPECTED.into()),
    }
}

pub fn buffer_size(text: &str) -> Result<usize, String> {
    const LARGEST: usize = ibs_client::abi::IBS_MAX_RING_SIZE as usize;
    match number::parse(text)? {
        size @ 1..=LARGEST => Ok(size),
        _ => Err("it must be from 1 to 1G".into()),
    }
}

pub fn backend(text: &str) -> Result<BackendChoice, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "auto" => Ok(BackendChoice::Auto),
        "driver" => Ok(BackendChoice::Driver),
        "perf" => Ok(BackendChoice::Perf),
        _ => Err("expected auto, driver or perf".into()),
    }
}

pub fn event(text: &str) -> Result<SampleEvent, String> {
    let name = text.trim().trim_end_matches('/').to_ascii_lowercase();
    Ok(match name.as_str() {
        "op" | "ibs_op" => SampleEvent::Op,
        "fetch" | "ibs_fetch" => SampleEvent::Fetch,
        "loads" | "load" | "mem-loads" => SampleEvent::Loads,
        "stores" | "store" | "mem-stores" => SampleEvent::Stores,
        "cpu-clock" | "cpu_clock" => SampleEvent::CpuClock,
        other => SampleEvent::Raw(
            ibs_client::counters::raw_event(other)
                .ok_or("expected op, fetch, loads, stores, rHEX or cpu-clock")?,
        ),
    })
}

/// The spelling of flags in options.
pub fn flag_names<F: bitflags::Flags>(flags: F) -> String {
    let names = flags
        .iter_names()
        .map(|(name, _)| name.to_ascii_lowercase().replace('_', "-"));
    names.collect::<Vec<_>>().join(", ")
}

pub fn flag<F: bitflags::Flags>(text: &str) -> Result<F, String> {
    F::from_name(&text.trim().to_ascii_uppercase().replace('-', "_"))
        .ok_or_else(|| format!("choose from {}", flag_names(F::all())))
}

pub fn address_range(text: &str) -> Result<Range<u64>, String> {
    // /proc/PID/maps leaves out the 0x, and 00401000 must not be taken for a decimal number.
    let address = |text: &str| match text.trim() {
        text if text == "0" || text.to_ascii_lowercase().starts_with("0x") => {
            number::parse::<u64>(text)
        }
        text => Err(format!(
            "write an address in hexadecimal with its prefix, as 0x{text}"
        )),
    };
    let (start, end) = if let Some((start, length)) = text.split_once('+') {
        let start = address(start)?;
        (
            start,
            start
                .checked_add(number::parse(length)?)
                .ok_or("it ends beyond 64 bits")?,
        )
    } else {
        let ends = text.split_once("..").or_else(|| text.split_once('-'));
        let (start, end) =
            ends.ok_or("expected START-END or START+LENGTH, such as 0x400000+64k")?;
        (address(start)?, address(end)?)
    };
    (start < end)
        .then_some(start..end)
        .ok_or("the range is empty".into())
}

#[cfg(test)]
mod tests {
    use ibs_client::{Kinds, Sources};

    use super::*;

    #[test]
    fn ids_come_as_perf_pidof_and_pgrep_give_them() {
        for text in ["12,7", "12 7", "12\n7\n", " 12, 7,"] {
            assert_eq!(ids(text), Ok(Ids(vec![12, 7])), "{text}");
        }
        for text in ["", ",", "0", "-1", "12,x", "1-3", "4294967297"] {
            assert!(ids(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_duration_is_in_seconds_and_a_bare_delay_in_milliseconds() {
        let time = Duration::from_millis(1500);
        for text in ["1.5", "1.5s", "1500 MS", "0.025min"] {
            assert_eq!(duration(text), Ok(time), "{text}");
        }
        for text in ["", "0", "-1", "1,5", "s", "inf", "nan", "1e99", "3d"] {
            assert!(duration(text).is_err(), "{text}");
        }
        let delays = ["1500", "1.5s", "0", "-1"].map(|text| delay(text).unwrap());
        assert_eq!(
            delays,
            [
                Delay::For(time),
                Delay::For(time),
                Delay::None,
                Delay::UntilEnabled
            ]
        );
        assert!(delay("-2").is_err());
    }

    #[test]
    fn a_control_channel_is_written_as_for_perf() {
        assert_eq!(control("fd:10,11"), Ok(Control::Descriptors(10, Some(11))));
        assert_eq!(control("fifo:a:b"), Ok(Control::Fifos("a:b".into(), None)));
        for text in ["ctl", "fd:", "fd:a", "fd:1,2,3", "fifo:", "pipe:a"] {
            assert!(control(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_range_has_several_spellings() {
        for text in [
            "0x1000-0x2000",
            "0X1000..0x2000",
            "0x1000+4k",
            " 0x1000 + 4096 ",
            "0x1000 - 0x2000",
        ] {
            assert_eq!(address_range(text), Ok(0x1000..0x2000), "{text}");
        }
        assert!(address_range("00401000-00402000")
            .unwrap_err()
            .contains("0x00401000"));
        for text in [
            "0x1000",
            "0x2000-0x1000",
            "0+0",
            "0xffffffffffffffff+2",
            "-",
            "",
        ] {
            assert!(address_range(text).is_err(), "{text}");
        }
    }

    #[test]
    fn names_may_have_either_case_and_either_dash() {
        assert_eq!(flag(" Local_DRAM"), Ok(Sources::LOCAL_DRAM));
        assert_eq!(flag("streaming-store"), Ok(Kinds::STREAMING_STORE));
        assert!(flag::<Kinds>("lod")
            .unwrap_err()
            .contains("load, store, branch"));
        assert_eq!(event("IBS_OP//"), Ok(SampleEvent::Op));
        assert_eq!(event("r81D0"), Ok(SampleEvent::Raw(0x81d0)));
        assert!(event("81d0").is_err());
    }
}
