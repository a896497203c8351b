// SPDX-License-Identifier: MIT OR GPL-2.0

//! Mappings, names, forks and exits, as perf reports them.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;

use ibs_trace::{Exit, Fork};
use rustix::time::ClockId;

use super::{events, Watcher};
use crate::cpus::CpuList;
use crate::os::maps::{Maps, Region, BUILD_ID_SIZE};
use crate::os::perf::{self, abi, Event, Record, Ring};
use crate::record::output::Output;
use crate::{errors, os};

/// Half of what an ordinary user may lock for each CPU.
const RING_SIZE: usize = 256 << 10;

pub struct SideBand {
    pub rings: Vec<Ring>,
    /// The events that write to another's ring.
    _others: Vec<Event>,
    bytes: Vec<u8>,
    has_lost: bool,
    is_whole_machine: bool,
}

impl SideBand {
    /// Reports on `threads` and all that they start, or with `None` on the whole machine.
    pub fn open(threads: Option<&[i32]>) -> io::Result<Self> {
        let attr = attributes(threads.is_some());
        let targets: Vec<_> = threads.map_or(vec![None], |threads| {
            threads.iter().copied().map(Some).collect()
        });
        let (mut rings, mut others) = (Vec::new(), Vec::new());
        // A process maps things on any CPU, whichever ones are sampled.
        for cpu in CpuList::online().map_err(io::Error::other)?.iter() {
            let mut ring = None;
            for &target in &targets {
                let event = match Event::open(&attr, target, cpu) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    event => event?,
                };
                match &ring {
                    None => ring = Some(event.map(RING_SIZE)?),
                    Some(ring) => {
                        event.write_to(ring)?;
                        others.push(event);
                    }
                }
            }
            rings.extend(ring);
        }
        Ok(Self {
            rings,
            _others: others,
            bytes: Vec::new(),
            has_lost: false,
            is_whole_machine: threads.is_none(),
        })
    }

    /// Call this when a CPU has come back. Going offline has ended its event, unless that is a task's.
    pub fn reopen(&mut self, watcher: &mut Watcher) {
        if self.is_whole_machine {
            // The old rings count against the limit of locked memory.
            self.rings.clear();
            match Self::open(None) {
                Ok(new) => self.rings = new.rings,
                Err(error) => errors::warn(format_args!(
                    "perf's side-band records have ended ({error}), so short-lived processes may lack symbols"
                )),
            }
            watcher.uncover_all();
        }
    }

    pub fn drain(&mut self, tsc_khz: u32, watcher: &mut Watcher, output: &mut Output) {
        self.bytes.clear();
        for ring in &mut self.rings {
            ring.drain(&mut self.bytes);
        }
        if self.bytes.is_empty() {
            return;
        }
        // The records are recent, so the two clocks cannot have drifted apart since.
        let (now_tsc, now_ns) = os::tsc_and(ClockId::MonotonicRaw);
        let mut records: Vec<_> = perf::records(&self.bytes)
            .map(|record| (time(&record), record))
            .collect();
        records.sort_by_key(|(time, _)| *time);
        for (time, record) in records {
            let age = i128::from(now_ns - time) * i128::from(tsc_khz) / 1_000_000;
            if record.kind == abi::PERF_RECORD_LOST {
                watcher.uncover_all();
                if !std::mem::replace(&mut self.has_lost, true) {
                    errors::warn("perf lost side-band records, so some short-lived processes may lack symbols");
                }
            }
            translate(&record, (i128::from(now_tsc) - age) as u64, watcher, output);
        }
    }
}

fn attributes(inherit: bool) -> abi::perf_event_attr {
    let mut attr = abi::perf_event_attr {
        type_: abi::PERF_TYPE_SOFTWARE,
        config: abi::PERF_COUNT_SW_DUMMY.into(),
        sample_type: abi::PERF_SAMPLE_TIME as _,
        clockid: libc::CLOCK_MONOTONIC_RAW,
        ..Default::default()
    };
    attr.wakeup_watermark = RING_SIZE as u32 / 4;
    attr.set_watermark(1);
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_inherit(inherit.into());
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_mmap_data(1);
    attr.set_build_id(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr
}

/// Every record ends with its time.
fn time(record: &Record<'_>) -> i64 {
    record
        .body
        .last_chunk()
        .map_or(0, |bytes| i64::from_ne_bytes(*bytes))
}

/// The part of a record that has not been read.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    fn int(&mut self) -> Option<i32> {
        self.bytes().map(i32::from_ne_bytes)
    }

    fn word(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_ne_bytes)
    }

    fn text(&self) -> Option<&[u8]> {
        CStr::from_bytes_until_nul(self.0).ok().map(CStr::to_bytes)
    }
}

fn translate(
    record: &Record<'_>,
    tsc: u64,
    watcher: &mut Watcher,
    output: &mut Output,
) -> Option<()> {
    let has = |flag: u32| u32::from(record.misc) & flag != 0;
    let mut fields = Fields(record.body);
    // A task in another pid namespace is 0.
    let pid = fields.int().filter(|&pid| pid > 0)?;
    match record.kind {
        abi::PERF_RECORD_MMAP2 => {
            let (region, mut build_id) = mapping(fields, has(abi::PERF_RECORD_MISC_MMAP_BUILD_ID))?;
            if build_id.is_empty() && region.executable && region.is_file() {
                // perf does not wait for the file's first page, if that has left the cache.
                build_id = Maps::open(pid)
                    .map(|maps| maps.build_id(&region))
                    .unwrap_or_default();
            }
            output.event(events::mapping(pid, tsc, &region, build_id));
        }
        abi::PERF_RECORD_COMM => {
            if has(abi::PERF_RECORD_MISC_COMM_EXEC) {
                // If a later thread has exec'd, the first one's exit came before this.
                watcher.cover(pid);
                output.event(events::exec(pid, tsc));
            }
            let tid = fields.int()?;
            output.event(events::name(
                pid,
                tid,
                tsc,
                String::from_utf8_lossy(fields.text()?).into(),
            ));
        }
        abi::PERF_RECORD_FORK => {
            let mut fork = Fork::default();
            (fork.tsc, fork.pid, fork.parent, fork.tid) = (tsc, pid, fields.int()?, fields.int()?);
            if fork.parent != pid {
                watcher.cover(pid);
            }
            output.event(fork);
        }
        abi::PERF_RECORD_EXIT => {
            let _parent = fields.int()?;
            let mut exit = Exit::default();
            (exit.tsc, exit.pid, exit.tid) = (tsc, pid, fields.int()?);
            // perf also says this of a process that lives on, after exec has raised its privileges.
            if exit.tid == pid {
                watcher.uncover(pid);
            }
            output.event(exit);
        }
        _ => {}
    }
    Some(())
}

fn mapping(mut fields: Fields<'_>, has_build_id: bool) -> Option<(Region, Vec<u8>)> {
    let (_tid, start, length, offset) = (
        fields.int()?,
        fields.word()?,
        fields.word()?,
        fields.word()?,
    );
    let mut identity = Fields(&fields.bytes::<{ 4 + BUILD_ID_SIZE }>()?);
    let (mut build_id, mut inode) = (Vec::new(), 0);
    if has_build_id {
        let [size, ..] = identity.bytes::<4>()?;
        build_id = identity.0.get(..size.into())?.to_vec();
    } else {
        let _device = identity.word()?;
        inode = identity.word()?;
    }
    let (protection, flags) = (fields.int()?, fields.int()?);
    // perf's own names, such as //anon, start with two slashes.
    let path = fields
        .text()
        .map(|path| if path.starts_with(b"//") { b"" } else { path })?;
    let region = Region {
        start,
        end: start.checked_add(length)?,
        offset,
        writable: protection & libc::PROT_WRITE != 0,
        executable: protection & libc::PROT_EXEC != 0,
        shared: flags & libc::MAP_SHARED != 0,
        inode,
        path: OsStr::from_bytes(path).into(),
    };
    Some((region, build_id))
}
