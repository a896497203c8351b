// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns one of the kernel's records into a sample or an event.

use super::abi::{misc, mman, record, sample_type::*, HEADER_SIZE};
use super::attr::Attr;
use super::cursor::{Cursor, Malformed};
use super::sample::PerfSample;
use crate::{Engine, Event, Exec, Exit, Fork, Mapping, Name};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// What a record says. Each `tsc` and `time` is perf's time, or 0 if the record has none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Decoded<'a> {
    /// A sample.
    Sample(PerfSample<'a>),
    /// A mapping, name, fork or exit. The kernel's own mappings have the pid -1.
    Event(Event),
    /// A process has a new program, and with it a new name.
    Exec(Exec, Name),
    /// Records of any kind found the ring full.
    Lost {
        /// How many.
        count: u64,
        /// Where, if the event records that.
        cpu: Option<u32>,
    },
    /// The kernel could not deliver samples that the hardware had taken.
    LostSamples {
        /// How many.
        count: u64,
        /// Where, if the event records that.
        cpu: Option<u32>,
    },
    /// The kernel stopped the event for sampling too fast.
    Throttle {
        /// When.
        time: u64,
        /// Where, if the event records that.
        cpu: Option<u32>,
    },
    /// The kernel started it again.
    Unthrottle {
        /// When.
        time: u64,
        /// Where, if the event records that.
        cpu: Option<u32>,
    },
    /// Something that a trace has no use for.
    Other,
}

/// Reads the records of one perf event.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    pub(crate) attr: Attr,
    pub(crate) engine: Engine,
}

impl Decoder {
    /// For an event that was opened with `attr`, and that `engine` samples.
    pub fn new(attr: Attr, engine: Engine) -> Self {
        Self { attr, engine }
    }

    /// Reads the record at the start of `bytes`, from its `struct perf_event_header` on.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Decoded<'a>, Malformed> {
        let mut rest = Cursor(bytes);
        let (kind, misc, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
        self.decode_body(
            kind,
            misc,
            bytes.get(HEADER_SIZE..size.into()).ok_or(Malformed)?,
        )
    }

    /// Reads a record from the `type` and `misc` of its header, and the bytes after that.
    #[inline]
    pub fn decode_body<'a>(
        &self,
        kind: u32,
        misc: u16,
        body: &'a [u8],
    ) -> Result<Decoded<'a>, Malformed> {
        match kind {
            record::SAMPLE => self.sample(misc, body).map(Decoded::Sample),
            _ => self.side_band(kind, misc, Cursor(body)),
        }
    }

    #[inline(always)]
    pub(crate) fn sample<'a>(
        &self,
        misc: u16,
        body: &'a [u8],
    ) -> Result<PerfSample<'a>, Malformed> {
        PerfSample::parse(&self.attr, self.engine, misc, Cursor(body))
    }

    fn side_band(&self, kind: u32, misc: u16, body: Cursor) -> Result<Decoded<'static>, Malformed> {
        let split = || self.split_sample_id(body);
        Ok(match kind {
            // A guest's tasks have nothing to do with the host's that have the same ids.
            record::MMAP | record::MMAP2 | record::COMM | record::FORK | record::EXIT
                if misc::is_guest(misc) =>
            {
                Decoded::Other
            }
            record::MMAP | record::MMAP2 => {
                let (body, time, _) = split()?;
                Decoded::Event(mapping(kind, misc, body, time)?.into())
            }
            record::COMM => {
                let (mut body, tsc, _) = split()?;
                let (pid, tid) = (body.i32()?, body.i32()?);
                let name = String::from_utf8_lossy(body.c_string()).into();
                let name = Name {
                    tsc,
                    pid,
                    tid,
                    name,
                };
                match misc & misc::COMM_EXEC {
                    0 => Decoded::Event(name.into()),
                    _ => Decoded::Exec(Exec { tsc, pid }, name),
                }
            }
            record::FORK | record::EXIT => task(kind, misc, body)?,
            record::LOST => {
                let (mut body, _, cpu) = split()?;
                let (_id, count) = (body.u64()?, body.u64()?);
                Decoded::Lost { count, cpu }
            }
            record::LOST_SAMPLES => {
                let (mut body, _, cpu) = split()?;
                let count = body.u64()?;
                Decoded::LostSamples { count, cpu }
            }
            record::THROTTLE | record::UNTHROTTLE => {
                let (mut body, _, cpu) = split()?;
                let time = body.u64()?;
                match kind {
                    record::THROTTLE => Decoded::Throttle { time, cpu },
                    _ => Decoded::Unthrottle { time, cpu },
                }
            }
            _ => Decoded::Other,
        })
    }

    /// The time of a record that is not a sample, or 0.
    pub(crate) fn side_band_time(&self, body: &[u8]) -> u64 {
        (self.split_sample_id(Cursor(body))).map_or(0, |(_, time, _)| time)
    }

    /// Takes the `struct sample_id` off the end of `body`, and gives its time and CPU.
    fn split_sample_id<'a>(
        &self,
        body: Cursor<'a>,
    ) -> Result<(Cursor<'a>, u64, Option<u32>), Malformed> {
        let attr = &self.attr;
        if !attr.sample_id_all {
            return Ok((body, 0, None));
        }
        let size = 8 * attr.count(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER);
        let mut id = body;
        let body = id.bytes((body.0.len() as u64).checked_sub(size).ok_or(Malformed)?)?;
        id.u64_if(attr.has(TID))?;
        let time = id.u64_if(attr.has(TIME))?;
        id.words(attr.count(ID | STREAM_ID))?;
        let cpu = id.u32().ok().filter(|_| attr.has(CPU));
        Ok((Cursor(body), time, cpu))
    }
}

fn task(kind: u32, misc: u16, mut body: Cursor) -> Result<Decoded<'static>, Malformed> {
    let (pid, parent, tid, _parent_tid) = (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
    let tsc = body.u64()?;
    // perf makes up a fork for a process that is already running, which must inherit nothing.
    let is_made_up = misc & misc::FORK_EXEC != 0 || tsc == 0;
    Ok(match kind {
        record::EXIT => Decoded::Event(Exit { tsc, pid, tid }.into()),
        _ if is_made_up && pid != parent => Decoded::Other,
        _ => Decoded::Event(Event::Fork(Fork {
            tsc,
            pid,
            tid,
            parent,
        })),
    })
}

fn mapping(kind: u32, misc: u16, mut body: Cursor, tsc: u64) -> Result<Mapping, Malformed> {
    let (pid, _tid) = (body.i32()?, body.i32()?);
    let (start, length, offset) = (body.u64()?, body.u64()?, body.u64()?);
    let is_data = misc & misc::MMAP_DATA != 0;
    let mut mapping = Mapping {
        tsc,
        pid,
        start,
        end: start.saturating_add(length),
        offset,
        executable: !is_data,
        writable: is_data,
        ..Mapping::default()
    };
    if kind == record::MMAP2 {
        let mut file = Cursor(body.bytes(24)?);
        if misc & misc::MMAP_BUILD_ID != 0 {
            let [length, ..] = file.array::<4>()?;
            mapping.build_id = file.bytes(length.into())?.into();
        } else {
            mapping.device = device(file.u32()?, file.u32()?);
            mapping.inode = file.u64()?;
        }
        let (protection, flags) = (body.u32()?, body.u32()?);
        // perf leaves both out of the mappings that it makes up for the kernel.
        if protection != 0 || flags != 0 {
            mapping.executable = protection & mman::PROT_EXEC != 0;
            mapping.writable = protection & mman::PROT_WRITE != 0;
            mapping.shared = flags & mman::MAP_SHARED != 0;
        }
    }
    match body.c_string() {
        b"//anon" => mapping.offset = 0,
        path => mapping.path = OsStr::from_bytes(path).into(),
    }
    Ok(mapping)
}

/// The number that `stat` gives for a device.
fn device(major: u32, minor: u32) -> u64 {
    let (major, minor) = (u64::from(major), u64::from(minor));
    minor & 0xff | (major & 0xfff) << 8 | minor >> 8 << 20 | major >> 12 << 44
}
