// SPDX-License-Identifier: MIT OR GPL-2.0

//! Mappings, names, forks and exits, from the side-band records of a dummy perf event.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use ibs_trace::{Exit, Fork};
use linux_raw_sys::general::{MAP_SHARED, PROT_EXEC, PROT_WRITE};
use perf_event::data::{Mmap2, Record};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, SampleFlag, Sampler};
use rustix::time::ClockId;

use super::events;
use super::scanner::Scanner;
use crate::clock;
use crate::cpus::CpuList;
use crate::os::maps::{Maps, Vma};
use crate::os::perf;
use crate::output::Output;
use crate::warning::{Warn, Warning};

/// Half of what an ordinary user may lock for each CPU.
const RING_SIZE: usize = 256 << 10;

/// The flag of a `PERF_RECORD_COMM` that comes from an exec.
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;

pub struct SideBand {
    /// One for each CPU.
    rings: Vec<Sampler>,
    /// The events of further threads, which write to those rings.
    _redirected: Vec<Counter>,
    has_lost: bool,
    is_whole_machine: bool,
}

/// A record that has been copied out of a ring.
struct Entry {
    /// By `CLOCK_MONOTONIC_RAW`.
    time_ns: i64,
    misc: u16,
    record: Record<'static>,
}

impl SideBand {
    /// Reports on `threads` and all that they start, or with `None` on the whole machine.
    pub fn open(threads: Option<&[i32]>) -> io::Result<Self> {
        let mut builder = dummy_event();
        builder.inherit(threads.is_some());
        let targets: Vec<_> = threads.map_or(vec![None], |threads| {
            threads.iter().copied().map(Some).collect()
        });
        let (mut rings, mut redirected) = (Vec::new(), Vec::new());
        // A process can map something on any CPU, not only on those that are sampled.
        for cpu in CpuList::online()?.iter() {
            let mut ring = None;
            for &target in &targets {
                match target {
                    Some(tid) => builder.observe_pid(tid),
                    None => builder.any_pid(),
                };
                let event = match builder.one_cpu(cpu as usize).build() {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    event => event?,
                };
                match &ring {
                    None => ring = Some(event.sampled(RING_SIZE)?),
                    Some(ring) => {
                        perf::set_output(&event, ring)?;
                        redirected.push(event);
                    }
                }
            }
            rings.extend(ring);
        }
        Ok(Self {
            rings,
            _redirected: redirected,
            has_lost: false,
            is_whole_machine: threads.is_none(),
        })
    }

    /// The descriptors that become readable when a ring is a quarter full.
    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|ring| perf::fd(ring))
    }

    /// Call this when a CPU has come back online. A CPU-wide event ends when its CPU goes offline,
    /// though a thread's event does not.
    pub fn reopen(&mut self, scanner: &mut Scanner, warn: Warn) {
        if self.is_whole_machine {
            // The old rings count against the limit of locked memory.
            self.rings.clear();
            match Self::open(None) {
                Ok(new) => self.rings = new.rings,
                Err(error) => warn(Warning::SideBandEnded(error)),
            }
            scanner.uncover_all();
        }
    }

    /// Writes the queued records to the trace, in order of time.
    pub fn drain(&mut self, tsc_khz: u32, scanner: &mut Scanner, output: &mut Output, warn: Warn) {
        let mut entries = Vec::new();
        for ring in &mut self.rings {
            take_entries(ring, &mut entries);
        }
        if entries.is_empty() {
            return;
        }
        entries.sort_by_key(|entry| entry.time_ns);
        // The records are recent, so the two clocks cannot have drifted apart since.
        let (now_tsc, now_ns) = clock::tsc_and(ClockId::MonotonicRaw);
        for entry in entries {
            if let Record::Lost(_) = entry.record {
                scanner.uncover_all();
                if !std::mem::replace(&mut self.has_lost, true) {
                    warn(Warning::SideBandLost);
                }
            }
            let age = i128::from(now_ns - entry.time_ns) * i128::from(tsc_khz) / 1_000_000;
            translate(&entry, (i128::from(now_tsc) - age) as u64, scanner, output);
        }
    }
}

fn dummy_event() -> Builder<'static> {
    let mut builder = Builder::new(Software::DUMMY);
    builder
        .enabled(true)
        .exclude_kernel(true)
        .wakeup_watermark(RING_SIZE / 4)
        .clockid(Clock::MONOTONIC_RAW)
        .sample(SampleFlag::TIME)
        .sample_id_all(true)
        .mmap(true)
        .mmap2(true)
        .mmap_data(true)
        .build_id(true)
        .comm(true)
        .comm_exec(true)
        .task(true);
    builder
}

/// Takes at most one ringful, so that a program that maps without pause cannot keep the recorder
/// from its samples.
fn take_entries(ring: &mut Sampler, entries: &mut Vec<Entry>) {
    let mut taken = 0;
    while taken < RING_SIZE {
        let Some(raw) = ring.next_record() else { break };
        taken += raw.len();
        let record = match raw.parse_record() {
            Ok(Record::Mmap2(mmap)) => Record::Mmap2(mmap.into_owned()),
            Ok(Record::Comm(comm)) => Record::Comm(comm.into_owned()),
            Ok(Record::Fork(fork)) => Record::Fork(fork),
            Ok(Record::Exit(exit)) => Record::Exit(exit),
            Ok(Record::Lost(lost)) => Record::Lost(lost),
            _ => continue,
        };
        // With `sample_id_all`, every record ends with its time. `parse_record` drops that.
        let time = raw.to_contiguous().last_chunk().copied();
        entries.push(Entry {
            time_ns: time.map_or(0, i64::from_ne_bytes),
            misc: raw.misc(),
            record,
        });
    }
}

/// Writes one record as the trace's events. A task in another pid namespace has pid 0, and is
/// left out.
fn translate(entry: &Entry, tsc: u64, scanner: &mut Scanner, output: &mut Output) {
    match &entry.record {
        Record::Mmap2(mmap) if mmap.pid != 0 => {
            let (pid, vma) = (mmap.pid as i32, vma(mmap));
            let mut build_id = mmap.build_id().unwrap_or_default().to_vec();
            if build_id.is_empty() && vma.executable && vma.is_file() {
                // perf gives no build id if the file's first page is not in the page cache.
                build_id = Maps::open(pid)
                    .map(|maps| maps.build_id(&vma))
                    .unwrap_or_default();
            }
            output.event(events::mapping(pid, tsc, &vma, build_id));
        }
        Record::Comm(comm) if comm.pid != 0 => {
            let (pid, name) = (comm.pid as i32, String::from_utf8_lossy(&comm.comm));
            if entry.misc & PERF_RECORD_MISC_COMM_EXEC != 0 {
                // When another thread execs, perf first reports the main thread's exit, which
                // has uncovered the process.
                scanner.cover(pid);
                output.event(events::exec(pid, tsc));
            }
            output.event(events::name(pid, comm.tid as i32, tsc, name.into()));
        }
        Record::Fork(task) if task.pid != 0 => {
            let mut fork = Fork::default();
            (fork.tsc, fork.parent) = (tsc, task.ppid as i32);
            (fork.pid, fork.tid) = (task.pid as i32, task.tid as i32);
            if fork.parent != fork.pid {
                scanner.cover(fork.pid);
            }
            output.event(fork);
        }
        Record::Exit(task) if task.pid != 0 => {
            let mut exit = Exit::default();
            (exit.tsc, exit.pid, exit.tid) = (tsc, task.pid as i32, task.tid as i32);
            // perf also reports an exit when an exec raises the privileges of a process, which
            // then lives on and has to be scanned.
            if exit.tid == exit.pid {
                scanner.uncover(exit.pid);
            }
            output.event(exit);
        }
        _ => {}
    }
}

fn vma(mmap: &Mmap2) -> Vma {
    // perf's own names, such as //anon, start with two slashes.
    let is_anonymous = mmap.filename.starts_with(b"//");
    Vma {
        start: mmap.addr,
        end: mmap.addr.saturating_add(mmap.len),
        offset: mmap.pgoff,
        writable: mmap.prot & PROT_WRITE != 0,
        executable: mmap.prot & PROT_EXEC != 0,
        shared: mmap.flags & MAP_SHARED != 0,
        inode: mmap.ino().unwrap_or(0),
        path: if is_anonymous {
            PathBuf::new()
        } else {
            mmap.filename_os().into()
        },
    }
}
