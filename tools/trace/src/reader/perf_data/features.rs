// SPDX-License-Identifier: MIT OR GPL-2.0

//! perf's feature sections: what it noted about the machine and the recording.

use crate::limits::MARK;
use crate::perf::abi::{misc, HEADER_SIZE};
use crate::perf::cursor::{Cursor, Malformed};
use crate::perf::file::{feature::*, BUILD_ID_SIZE};
use crate::{Host, Processor};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The most words of a command line, PMUs or events.
const MAX_ENTRIES: u32 = 1 << 16;
/// The most bytes of a text. Linux allows no longer word in a command line.
const MAX_STRING: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Features {
    pub(super) host: Host,
    pub(super) processor: Processor,
    pub(super) version: String,
    pub(super) command: Vec<String>,
    /// In the order of the events.
    pub(super) event_names: Vec<String>,
    /// By `perf_event_attr.type`, which differs from boot to boot.
    pub(super) pmu_names: HashMap<u32, String>,
    pub(super) build_ids: HashMap<PathBuf, Vec<u8>>,
    /// That of the kernel itself.
    pub(super) kernel_build_id: Vec<u8>,
    /// When the first sample was taken.
    pub(super) first_time: Option<u64>,
    /// What to add to a time for nanoseconds since 1970.
    pub(super) wall_clock_offset: Option<u64>,
    is_other_architecture: bool,
}

impl Features {
    /// perf's name for a feature, if it is one that [`Self::read`] has a use for.
    pub(super) fn name(number: u64) -> Option<&'static str> {
        Some(match number {
            BUILD_ID => "BUILD_ID",
            HOSTNAME => "HOSTNAME",
            OSRELEASE => "OSRELEASE",
            VERSION => "VERSION",
            ARCH => "ARCH",
            CPUDESC => "CPUDESC",
            CPUID => "CPUID",
            CMDLINE => "CMDLINE",
            EVENT_DESC => "EVENT_DESC",
            PMU_MAPPINGS => "PMU_MAPPINGS",
            SAMPLE_TIME => "SAMPLE_TIME",
            CLOCK_DATA => "CLOCK_DATA",
            _ => return None,
        })
    }

    pub(super) fn read(&mut self, number: u64, mut data: Cursor) -> Result<(), Malformed> {
        // An old perf sets the bit of a feature that it had nothing to write for.
        if data.0.is_empty() {
            return Ok(());
        }
        let data = &mut data;
        match number {
            BUILD_ID => {
                while !data.0.is_empty() {
                    let (_kind, misc, size) = (data.u32()?, data.u16()?, data.u16()?);
                    let size = size.checked_sub(HEADER_SIZE as u16).ok_or(Malformed)?;
                    self.add_build_id(misc, Cursor(data.bytes(size.into())?))?;
                }
            }
            HOSTNAME => self.host.name = string(data)?,
            OSRELEASE => self.host.kernel_release = string(data)?,
            VERSION => self.version = string(data)?,
            ARCH => self.is_other_architecture = !string(data)?.contains("86"),
            CPUDESC => self.processor.name = string(data)?,
            CPUID => self.set_cpuid(&string(data)?),
            CMDLINE => {
                let words = data.u32()?;
                self.command = list(words.min(MAX_ENTRIES), || string(data))?;
                (self.command).extend((words > MAX_ENTRIES).then(|| MARK.into()));
            }
            EVENT_DESC => {
                let (events, attr_size) = (data.u32()?, data.u32()?);
                self.event_names = list(events, || {
                    data.bytes(attr_size.into())?;
                    let (ids, name) = (data.u32()?, string(data)?);
                    data.words(ids.into()).map(|_| name)
                })?;
            }
            PMU_MAPPINGS => {
                self.pmu_names = list(data.u32()?, || Ok((data.u32()?, string(data)?)))?
            }
            SAMPLE_TIME => self.first_time = Some(data.u64()?).filter(|&time| time != 0),
            CLOCK_DATA => {
                let (_version, _clock) = (data.u32()?, data.u32()?);
                self.wall_clock_offset = Some(data.u64()?.wrapping_sub(data.u64()?));
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in the body of a `struct perf_record_header_build_id`.
    pub(super) fn add_build_id(&mut self, misc: u16, mut body: Cursor) -> Result<(), Malformed> {
        let (_pid, field) = (body.u32()?, body.array::<24>()?);
        let length = match misc & BUILD_ID_SIZE {
            // An old perf pads a shorter id, such as an MD5 sum, with zeros.
            0 => (field[..20].chunks(4))
                .rposition(|word| word != [0; 4])
                .map_or(0, |last| 4 * last + 4),
            _ => usize::from(field[20]).min(20),
        };
        let (id, path) = (field[..length].to_vec(), body.c_string());
        // The kernel has the name of its vmlinux if perf found one. Modules come after it.
        let is_module = path.windows(3).any(|part| part == b".ko")
            || path.starts_with(b"[") && !path.starts_with(b"[kernel")
            || path.starts_with(b"bpf_");
        if misc & misc::CPUMODE == misc::KERNEL && !is_module && self.kernel_build_id.is_empty() {
            self.kernel_build_id = id;
        } else if !misc::is_guest(misc) {
            self.build_ids.insert(OsStr::from_bytes(path).into(), id);
        }
        Ok(())
    }

    /// On x86 the text is the vendor, family, model and stepping, with commas between them.
    fn set_cpuid(&mut self, text: &str) {
        let mut parts = text.split(',');
        let vendor = parts.next().unwrap_or_default();
        if let [Ok(family), Ok(model), Ok(stepping)] =
            Vec::from_iter(parts.take(4).map(str::parse))[..]
        {
            let cpu = &mut self.processor;
            (cpu.family, cpu.model, cpu.stepping) = (family, model, stepping);
            cpu.vendor = vendor.into();
        }
    }

    /// Whether the machine was one, as far as the file says.
    pub(super) fn is_x86(&self) -> bool {
        !self.is_other_architecture
    }

    pub(super) fn is_amd(&self) -> bool {
        matches!(&*self.processor.vendor, "AuthenticAMD" | "HygonGenuine")
    }

    pub(super) fn is_intel(&self) -> bool {
        self.processor.vendor == "GenuineIntel"
    }
}

/// Takes a `struct perf_header_string`.
fn string(data: &mut Cursor) -> Result<String, Malformed> {
    let length = data.u32()?;
    let text = Cursor(data.bytes(length.into())?).c_string();
    let mark = if text.len() > MAX_STRING { MARK } else { "" };
    Ok([
        &String::from_utf8_lossy(&text[..text.len().min(MAX_STRING)]),
        mark,
    ]
    .concat())
}

fn list<T, C: FromIterator<T>>(
    count: u32,
    mut entry: impl FnMut() -> Result<T, Malformed>,
) -> Result<C, Malformed> {
    if count > MAX_ENTRIES {
        return Err(Malformed);
    }
    (0..count).map(|_| entry()).collect()
}
