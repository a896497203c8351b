// SPDX-License-Identifier: MIT OR GPL-2.0

//! The files of the AMD IBS Toolkit's `ibs_monitor`: lines of `Key: value`, then records.

use super::flat::{fits, Flat, PROBE_BYTES};
use super::input::Input;
use super::outcome::Warnings;
use crate::record::Bytes;
use crate::{Engine, Error, Header, Host, Processor, Record, Stream, Warning};
use ibs_core::abi::{self, ibs_fetch, ibs_op, ibs_op_v1};
use ibs_core::cpu::Cpu;
use ibs_core::registers::{Capabilities, FetchCtl, OpCtl};

pub(super) const OP_TITLE: &[u8] = b"IBS Op Sample File";
pub(super) const FETCH_TITLE: &[u8] = b"IBS Fetch Sample File";
/// The blank line and the rule that end the header.
const RULE: &[u8] = b"\n\n=============================================\n";
/// Room for the longest command line that Linux allows.
const MAX_HEADER: usize = 8 << 20;

const TOOLKIT_SIZE: usize = size_of::<ibs_op_v1>();
const FORK_SIZE: usize = size_of::<ibs_op>();

pub(super) fn open(
    input: &mut Input,
    engine: Engine,
    record_size: Option<usize>,
    warnings: &mut Warnings,
) -> Result<(Header, Flat), Error> {
    let text = take_text(input)?;
    let mut header = Lines(&text).header(engine)?;
    let records = input.peek(PROBE_BYTES)?;
    let records = &records[..next_file(records).unwrap_or(records.len())];
    let size = match (engine, record_size) {
        (Engine::Op, None) => detect_op_size(records)?,
        (Engine::Op, Some(size @ (TOOLKIT_SIZE | FORK_SIZE))) => size,
        // One set of options may serve a run's op file and its fetch file.
        (Engine::Fetch, None | Some(64 | TOOLKIT_SIZE | FORK_SIZE)) => size_of::<ibs_fetch>(),
        (_, size) => {
            return Err(Error::Options(format!(
                "an ibs_monitor file has op records of 104 or 120 bytes, or fetch records of 64, \
                 not {}",
                size.unwrap_or(0)
            )))
        }
    };
    let size_fits = fits(records, size, |record| is_plausible(engine, record));
    if !size_fits {
        warnings.add(Warning::Implausible(size));
    } else if size == FORK_SIZE && record_size.is_none() {
        warnings.add(Warning::ForkRecords);
    }
    header.streams.push(stream(engine, records));
    Ok((
        header,
        Flat {
            engine,
            size,
            dump: None,
            is_sample: match size_fits {
                true => is_plausible,
                false => |_, record| title(record).is_none(),
            },
            next_file,
        },
    ))
}

/// Goes on with a file that has been appended, as by `cat`, and adds what it says to `header`.
pub(super) fn join(
    input: &mut Input,
    header: &mut Header,
    record_size: Option<usize>,
    warnings: &mut Warnings,
) -> Result<Flat, Error> {
    let offset = input.offset();
    let engine = title(input.peek(FETCH_TITLE.len())?).unwrap_or_default();
    let (next, flat) = open(input, engine, record_size, warnings).map_err(|error| match error {
        Error::Io(_) => error,
        _ => Error::Joined(offset, "it cannot be read"),
    })?;
    let model = |cpu: &Processor| (cpu.family, cpu.model, cpu.stepping);
    if model(&next.processor) != model(&header.processor) {
        return Err(Error::Joined(offset, "it is from another model of CPU"));
    }
    // An op file and a fetch file each name only their own engine's features.
    header.processor.capabilities |= next.processor.capabilities;
    if header.stream(engine).is_none() {
        header.streams.extend(next.streams);
    }
    Ok(flat)
}

/// The engine whose file `bytes` start with.
fn title(bytes: &[u8]) -> Option<Engine> {
    match bytes {
        _ if bytes.starts_with(OP_TITLE) => Some(Engine::Op),
        _ if bytes.starts_with(FETCH_TITLE) => Some(Engine::Fetch),
        _ => None,
    }
}

fn next_file(bytes: &[u8]) -> Option<usize> {
    (0..bytes.len()).find(|&at| bytes[at] == OP_TITLE[0] && title(&bytes[at..]).is_some())
}

/// Consumes the header.
fn take_text(input: &mut Input) -> Result<String, Error> {
    let mut limit = 4096;
    loop {
        let bytes = input.peek(limit)?;
        let title = bytes.split(|&byte| byte == b'\n').next().unwrap_or(bytes);
        let why = if title.contains(&b'\r') {
            "its lines end in CR: it was copied or saved as text, which spoils the records"
        } else if let Some(at) = bytes.windows(RULE.len()).position(|line| line == RULE) {
            return Ok(String::from_utf8_lossy(input.take(at + RULE.len())).into());
        } else if bytes.len() < limit {
            "the file is truncated inside it, or lacks the blank line and 45 '=' that end it"
        } else if limit >= MAX_HEADER {
            "no blank line and 45 '=' end it within 8 MiB"
        } else {
            limit *= 2;
            continue;
        };
        return Err(Error::Header(why.into()));
    }
}

/// The header's lines. Unknown ones are ignored.
#[derive(Clone, Copy)]
struct Lines<'a>(&'a str);

impl<'a> Lines<'a> {
    fn get(self, key: &str) -> Option<&'a str> {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once(':'));
        let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
        Some(value.trim())
    }

    fn text(self, key: &str) -> String {
        self.get(key).unwrap_or_default().into()
    }

    fn number(self, key: &str, max: u32) -> Result<Option<u32>, Error> {
        let Some(value) = self.get(key) else {
            return Ok(None);
        };
        let number = match value.strip_prefix("0x").or(value.strip_prefix("0X")) {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            // The CPU's numbers have 0x, and without it "17" could be either family.
            None if key.starts_with("AMD") => value.parse().ok().filter(|&digit| digit < 10),
            None => value.parse().ok(),
        };
        number
            .filter(|&number| number <= max)
            .map(Some)
            .ok_or_else(|| {
                Error::Header(format!(
                    "{key} is \"{:.40}\", not 0x0 to {max:#x}",
                    value.escape_debug().to_string()
                ))
            })
    }

    fn required(self, key: &str, max: u32) -> Result<u32, Error> {
        self.number(key, max)?
            .ok_or_else(|| Error::Header(format!("it has no line \"{key}\"")))
    }

    fn flag(self, key: &str) -> Result<bool, Error> {
        Ok(self.number(key, 1)? == Some(1))
    }

    fn header(self, engine: Engine) -> Result<Header, Error> {
        let version_key = match engine {
            Engine::Op => "IBS Op Structure Version",
            _ => "IBS Fetch Structure Version",
        };
        // The command line can hold lines of its own. The flags come after it, and the CPU before.
        let flags = Self(&self.0[self.0.rfind(version_key).unwrap_or(0)..]);
        match flags.required(version_key, u32::MAX)? {
            0 => return Err(Error::Header("there is no structure version 0".into())),
            1 => {}
            newer => return Err(Error::Newer(newer)),
        }
        let family = self.required("AMD Processor Family", 0x10e)?;
        let model = self.required("AMD Processor Model", 0xff)?;
        if family < 0x10 {
            return Err(Error::Header(format!("family {family:#x} has no IBS")));
        }
        Ok(Header {
            writer: "ibs_monitor".into(),
            processor: Processor {
                vendor: "AuthenticAMD".into(),
                name: self.text("AMD Processor Name"),
                family,
                model,
                stepping: self.number("AMD Processor Stepping", 0xf)?.unwrap_or(0),
                capabilities: flags.capabilities(family, model)?.into(),
            },
            host: Host {
                name: self.text("System name"),
                kernel_release: self.text("OS").split(' ').nth(1).unwrap_or_default().into(),
                ..Host::default()
            },
            command: self
                .text("Command line")
                .split_whitespace()
                .map(Into::into)
                .collect(),
            ..Header::default()
        })
    }

    fn capabilities(self, family: u32, model: u32) -> Result<Capabilities, Error> {
        // The toolkit is older than Zen 4, so later features follow from the generation.
        let quirks = Cpu::new(family, model, 0).quirks;
        let zen3 = family == 0x19 && quirks.no_cache_state();
        let zen6 = quirks.fetch_needs_physical();
        Ok(Capabilities::new()
            .with_valid(true)
            .with_fetch(true)
            .with_op(true)
            .with_branch_target(self.flag("BrnTrgt")?)
            .with_op_cnt_ext(self.flag("OpCntExt")?)
            .with_rip_invalid(self.flag("RipInvalidChk")?)
            .with_branch_fuse(self.flag("OpBrnFuse")?)
            .with_fetch_ctl_extd(self.flag("IbsFetchCtlExtd")?)
            .with_op_data4(self.flag("IbsOpData4")?)
            .with_zen4(family >= 0x19 && !zen3)
            .with_dtlb_page_size(family >= 0x1a)
            .with_streaming_store(zen6))
    }
}

/// The header has no settings, but the first record's control word does.
fn stream(engine: Engine, mut records: &[u8]) -> Stream {
    let control = u64::take(&mut records);
    let op = OpCtl::from(control);
    let (period, counts_cycles) = match engine {
        Engine::Op => (op.period(), op.val() && !op.cnt_ctl()),
        _ => (FetchCtl::from(control).period(), false),
    };
    Stream {
        engine,
        period: period.into(),
        flags: if counts_cycles {
            abi::IBS_COUNT_CYCLES
        } else {
            0
        },
        ..Stream::default()
    }
}

/// Tells the toolkit's op records from the fork's, whose header is the same.
fn detect_op_size(records: &[u8]) -> Result<usize, Error> {
    let suits = |size| fits(records, size, |record| is_plausible(Engine::Op, record));
    let why = match (suits(TOOLKIT_SIZE), suits(FORK_SIZE)) {
        (true, false) => return Ok(TOOLKIT_SIZE),
        (false, true) => return Ok(FORK_SIZE),
        // There is one record, the same either way. Only the truncation is in question.
        (true, true) if records.len() < 2 * TOOLKIT_SIZE => {
            let mut rest = records.get(TOOLKIT_SIZE..).unwrap_or_default();
            let is_fork = records.len() >= FORK_SIZE && !is_op_control(u64::take(&mut rest));
            return Ok(if is_fork { FORK_SIZE } else { TOOLKIT_SIZE });
        }
        // Two sound records of 104 bytes outweigh one of 120.
        (true, true) if records.len() < 2 * FORK_SIZE => return Ok(TOOLKIT_SIZE),
        (true, true) => "both 104 and 120 bytes fit its content",
        (false, false) => "neither 104 nor 120 bytes fits its content, so it may be damaged",
    };
    Err(Error::RecordSize(format!(
        "cannot tell the size of its records: {why}"
    )))
}

fn is_op_control(word: u64) -> bool {
    const RESERVED: u64 = 0x1f << 27;
    OpCtl::from(word).val() && word & RESERVED == 0
}

/// Whether a driver can have written `record`.
fn is_plausible(engine: Engine, record: &[u8]) -> bool {
    const PIDS: std::ops::RangeInclusive<i32> = 0..=1 << 22;
    let (is_sample, [tid, pid, cpu, mode]) = match Record::from_bytes(engine, record) {
        Record::Op(op) => (
            is_op_control(op.op_ctl),
            [op.tid, op.pid, op.cpu, op.kern_mode],
        ),
        Record::Fetch(fetch) => (
            FetchCtl::from(fetch.fetch_ctl).val(),
            [fetch.tid, fetch.pid, fetch.cpu, fetch.kern_mode],
        ),
        Record::Pebs(_) | Record::Perf(_) => return false,
    };
    is_sample
        && PIDS.contains(&tid)
        && PIDS.contains(&pid)
        && (0..8192).contains(&cpu)
        && (0..=abi::IBS_MODE_GUEST as i32).contains(&mode)
}
