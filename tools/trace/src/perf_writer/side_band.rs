// SPDX-License-Identifier: MIT OR GPL-2.0

//! A trace's events as perf's records of tasks, mappings and losses.

use super::bytes::{time, Put};
use super::events::Contents;
use super::kernel::KernelNames;
use super::segments::Segments;
use crate::perf::abi::{misc, mman, record};
use crate::perf::file::{self, KERNEL_NAME};
use crate::{Clock, Event, Header, Mapping};
use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// `PATH_MAX` and `KSYM_NAME_LEN`, less the NUL.
pub(super) const MAX_PATH: usize = 4095;
const MAX_SYMBOL: usize = 511;
/// `TASK_COMM_LEN`, less the NUL.
const MAX_COMM: usize = 15;
/// The room that perf has for a build id.
pub(super) const BUILD_ID_BYTES: usize = 20;
/// The pid of the kernel's own mappings.
const KERNEL: i32 = -1;

/// The records that come before the samples. perf puts all in order of time, and keeps the order
/// of the file within one time, so each is in force for the sample that caused it.
pub(super) struct SideBand {
    pub(super) records: Vec<u8>,
    pub(super) build_ids: BTreeMap<PathBuf, Vec<u8>>,
    pub(super) kernel_build_id: Vec<u8>,
    clock: Clock,
    /// The event that the next record belongs to.
    id: u64,
}

impl SideBand {
    pub(super) fn new(header: &Header, events: &[Event], contents: &Contents) -> Self {
        let mut all = Self {
            records: Vec::new(),
            build_ids: BTreeMap::new(),
            kernel_build_id: Vec::new(),
            clock: header.clock,
            id: contents.kinds().next().unwrap_or_default().id(),
        };
        // This one has no effect, but a file without any data is taken for an unfinished one.
        all.records.record(file::record::FINISHED_ROUND, 0, |_| {});
        if contents.has_kernel {
            all.kernel(KernelNames::new(events));
        }
        let is_unwound = header.call_graph.is_some_and(|how| !how.frame_pointers);
        all.tasks(events, is_unwound.then(|| Segments::new(events)));
        all.losses(events, contents);
        all
    }

    /// Appends a record with its `struct sample_id`.
    fn push(
        &mut self,
        kind: u32,
        misc: u16,
        task: [i32; 2],
        tsc: u64,
        body: impl FnOnce(&mut Vec<u8>),
    ) {
        let sample_id = [time(&self.clock, tsc), 0, self.id];
        self.records.record(kind, misc, |out| {
            body(out);
            out.halves(&task.map(|id| id as u32));
            out.words(&sample_id);
        });
    }

    fn kernel(&mut self, names: KernelNames) {
        /// `PERF_RECORD_KSYMBOL_TYPE_UNKNOWN`.
        const SYMBOL_TYPE: u32 = 0;
        let (start, length, stext) = match &names {
            KernelNames::Found(kernel) => {
                (kernel.text_start, !kernel.text_start, kernel.text_start)
            }
            // perf warns if the kernel has no mapping, and ignores symbols inside that mapping.
            KernelNames::Listed(_) => (1 << 63, 1, 0),
        };
        self.push(record::MMAP, misc::KERNEL, [KERNEL, 0], 0, |out| {
            out.halves(&[KERNEL as u32, 0]);
            out.words(&[start, length, stext]);
            out.c_string(format!("{KERNEL_NAME}_stext").as_bytes(), MAX_PATH);
        });
        let symbols = match names {
            KernelNames::Found(kernel) => return self.kernel_build_id.clone_from(&kernel.build_id),
            KernelNames::Listed(symbols) => symbols,
        };
        for symbol in symbols {
            let length = u32::try_from(symbol.end.saturating_sub(symbol.start));
            self.push(record::KSYMBOL, misc::KERNEL, [KERNEL, 0], 0, |out| {
                out.words(&[symbol.start]);
                out.halves(&[length.unwrap_or(u32::MAX), SYMBOL_TYPE]);
                out.c_string(symbol.name.as_bytes(), MAX_SYMBOL);
            });
        }
    }

    fn tasks(&mut self, events: &[Event], segments: Option<Segments>) {
        let mut timed = Vec::from_iter(events.iter().filter_map(|event| match event {
            Event::Name(name) => Some((name.tsc, event)),
            Event::Fork(fork) => Some((fork.tsc, event)),
            Event::Exec(exec) => Some((exec.tsc, event)),
            Event::Exit(exit) => Some((exit.tsc, event)),
            Event::Mapping(mapping) if mapping.start < mapping.end => Some((mapping.tsc, event)),
            _ => None,
        }));
        timed.sort_by_key(|&(tsc, _)| tsc);
        // The processes that have a new program, and no name for it yet.
        let mut unnamed = HashSet::new();
        for (tsc, event) in timed {
            match event {
                Event::Name(name) => {
                    let is_exec = name.tid == name.pid && unnamed.remove(&name.pid);
                    let (misc, task) = (u16::from(is_exec) * misc::COMM_EXEC, [name.pid, name.tid]);
                    self.push(record::COMM, misc, task, tsc, |out| {
                        out.halves(&task.map(|id| id as u32));
                        out.c_string(name.name.as_bytes(), MAX_COMM);
                    });
                }
                Event::Fork(fork) => {
                    self.task(record::FORK, [fork.pid, fork.tid], fork.parent, tsc);
                }
                Event::Exec(exec) => {
                    unnamed.insert(exec.pid);
                }
                Event::Exit(exit) => {
                    self.task(record::EXIT, [exit.pid, exit.tid], exit.pid, tsc);
                }
                Event::Mapping(mapping) => {
                    self.mapping(mapping, tsc);
                    for part in segments.iter().flat_map(|all| all.around(mapping)) {
                        self.mapping(&part, tsc);
                    }
                }
                _ => {}
            }
        }
    }

    fn task(&mut self, kind: u32, [pid, tid]: [i32; 2], parent: i32, tsc: u64) {
        let time = time(&self.clock, tsc);
        self.push(kind, 0, [pid, tid], tsc, |out| {
            out.halves(&[pid, parent, tid, parent].map(|id| id as u32));
            out.words(&[time]);
        });
    }

    fn mapping(&mut self, mapping: &Mapping, tsc: u64) {
        let build_id = &mapping.build_id[..mapping.build_id.len().min(BUILD_ID_BYTES)];
        // The list of build ids has one for each path, but containers can have more.
        let is_listed = build_id.is_empty()
            || (self.build_ids.entry(mapping.path.clone())).or_insert_with(|| build_id.into())
                == build_id;
        let when = |is_set, bits: u32| if is_set { bits } else { 0 };
        let misc = misc::USER
            | (u16::from(!mapping.executable) * misc::MMAP_DATA)
            | (u16::from(!is_listed) * misc::MMAP_BUILD_ID);
        self.push(record::MMAP2, misc, [mapping.pid; 2], tsc, |out| {
            out.halves(&[mapping.pid as u32; 2]);
            out.words(&[mapping.start, mapping.end - mapping.start, mapping.offset]);
            if is_listed {
                let device = mapping.device;
                let major = device >> 8 & 0xfff | device >> 44 << 12;
                let minor = device & 0xff | device >> 12 & 0xffff_ff00;
                out.halves(&[major as u32, minor as u32]);
                out.words(&[mapping.inode, 0]);
            } else {
                out.halves(&[build_id.len() as u32]);
                out.extend(
                    build_id
                        .iter()
                        .chain(&[0; BUILD_ID_BYTES])
                        .take(BUILD_ID_BYTES),
                );
            }
            let protection = mman::PROT_READ
                | when(mapping.writable, mman::PROT_WRITE)
                | when(mapping.executable, mman::PROT_EXEC);
            let flags =
                when(mapping.shared, mman::MAP_SHARED) | when(!mapping.shared, mman::MAP_PRIVATE);
            out.halves(&[protection, flags]);
            match mapping.path.as_os_str().as_bytes() {
                b"" => out.c_string(b"//anon", MAX_PATH),
                path => out.c_string(path, MAX_PATH),
            }
        });
    }

    fn losses(&mut self, events: &[Event], contents: &Contents) {
        let latest = events.iter().filter_map(|event| match event {
            Event::Account(account) => Some(((account.engine, account.cpu), account.lost)),
            _ => None,
        });
        for ((engine, _), lost) in BTreeMap::from_iter(latest) {
            let kind = contents.kinds().find(|kind| kind.engine == engine);
            if let Some(kind) = kind.filter(|_| lost > 0) {
                self.id = kind.id();
                self.push(record::LOST_SAMPLES, 0, [0; 2], 0, |out| out.words(&[lost]));
            }
        }
    }
}
