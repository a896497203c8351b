// SPDX-License-Identifier: MIT OR GPL-2.0

//! Follows the files in which JIT compilers name their code, as those grow.

mod growing;
mod jitdump;
mod perf_map;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use foldhash::HashMap;
use ibs_trace::{CodeSymbol, CodeSymbols, Mapping};

use super::process::{locate_under, Process, Status};
use super::timebase;
use super::worker::{stored_size, symbol_events, Reply};
use crate::warning::Warning;
use growing::{GrowingFile, Trust};
use jitdump::Jitdump;

/// The most that the names and lines of one process add to a trace.
const MAX_STORED: usize = 256 << 20;

/// A process that ended before it was seen is taken to have started no longer ago than this.
const UNSEEN_LIFE: u64 = 10_000_000_000;

/// The processes that have generated code.
pub struct Jits {
    processes: HashMap<i32, Jit>,
    /// The jitdump files that processes have mapped, before any of their generated code has run.
    markers: HashMap<i32, PathBuf>,
    started: u64,
    replies: Sender<Reply>,
}

struct Jit {
    /// None if it had ended before it was seen.
    process: Option<Process>,
    /// Its pid, and a time at which it had this address space.
    template: CodeSymbols,
    own_pid: i32,
    trust: Trust,
    clock_offset: i64,
    perf_map: Option<GrowingFile>,
    /// The file that the process has mapped or, until that is known, those at the usual paths.
    jitdumps: Vec<(GrowingFile, Jitdump)>,
    has_marker: bool,
    stored: usize,
}

impl Jits {
    pub fn new(replies: Sender<Reply>) -> Self {
        Self {
            processes: HashMap::default(),
            markers: HashMap::default(),
            started: timebase::now(),
            replies,
        }
    }

    pub fn is_following(&self) -> bool {
        !self.processes.is_empty()
    }

    /// Starts to follow the process that has run code in `memory`.
    pub fn follow(&mut self, memory: &Mapping, ancestors: &[i32]) {
        if !self.processes.contains_key(&memory.pid) {
            let earliest = (self.started).max(timebase::now().saturating_sub(UNSEEN_LIFE));
            let Some((mut jit, root)) = Jit::new(memory, ancestors, earliest) else {
                return;
            };
            if let Some(path) = self.markers.remove(&memory.pid) {
                jit.use_marker(Some(root), &path);
            }
            self.processes.insert(memory.pid, jit);
        }
    }

    /// Takes note of a mapping that may be of a jitdump file. That is how a process announces one.
    pub fn note_marker(&mut self, mapping: &Mapping) {
        match self.processes.get_mut(&mapping.pid) {
            Some(jit) => {
                jit.use_marker(jit.process.as_ref().and_then(Process::root), &mapping.path)
            }
            None => drop(self.markers.insert(mapping.pid, mapping.path.clone())),
        }
    }

    /// Looks for that mapping among `files`. The driver does not report it, since nothing uses it.
    pub fn find_marker(&mut self, pid: i32, process: &Process, files: &[Mapping]) {
        if let Some(jit) = self.processes.get_mut(&pid) {
            let name = jitdump_name(jit.own_pid);
            if let Some(marker) = files.iter().find(|file| file.path.ends_with(&name)) {
                jit.use_marker(process.root(), &process.own_path(&marker.path));
            }
        }
    }

    /// The pid now stands for another address space, whose files will have the same names.
    pub fn forget(&mut self, pid: i32) {
        self.processes.remove(&pid);
        self.markers.remove(&pid);
    }

    /// Reads what has been added, and lets go of the processes that have ended.
    pub fn read(&mut self) {
        self.processes.retain(|_, jit| {
            // A process may write its file as it exits, so this is asked first.
            let is_running = jit.process.as_ref().is_some_and(Process::exists);
            jit.read(is_running, &self.replies);
            is_running
        });
    }
}

fn jitdump_name(pid: i32) -> String {
    format!("jit-{pid}.dump")
}

impl Jit {
    /// For the process of `memory`, or else, if that has ended, through one of its `ancestors`.
    fn new(memory: &Mapping, ancestors: &[i32], earliest: u64) -> Option<(Self, OwnedFd)> {
        let running = Process::open(memory.pid).and_then(|process| {
            let (status, started) = (process.status()?, process.start_time()?);
            let (mut jit, root) = Self::seen_through(&process, memory, status, started)?;
            jit.process = Some(process);
            Some((jit, root))
        });
        running.or_else(|| {
            let ancestor = ancestors.iter().find_map(|&pid| Process::open(pid));
            let stand_in = ancestor.or_else(Process::own)?;
            // Nothing says which pid it had in another namespace.
            let mut status = stand_in.status().filter(|s| !s.is_in_other_namespace)?;
            status.own_pid = memory.pid;
            Self::seen_through(&stand_in, memory, status, earliest)
        })
    }

    /// Also gives the root of `process`.
    fn seen_through(
        process: &Process,
        memory: &Mapping,
        status: Status,
        started: u64,
    ) -> Option<(Self, OwnedFd)> {
        let (owner, own_pid) = (status.user, status.own_pid);
        let trust = Trust { owner, started };
        let clock_offset = process.clock_offset() - Process::own()?.clock_offset();
        let (root, cwd, tmp) = (process.root()?, process.locate("cwd")?, Path::new("/tmp"));
        let in_tmp = |name| {
            Some(GrowingFile::new(
                locate_under(&root, tmp)?,
                tmp.join(name),
                trust,
            ))
        };
        let in_cwd = GrowingFile::new(cwd, jitdump_name(own_pid).into(), trust);
        let jitdumps = in_tmp(jitdump_name(own_pid)).into_iter().chain([in_cwd]);
        let mut template = CodeSymbols::default();
        (template.pid, template.tsc) = (Some(memory.pid), memory.tsc);
        let jit = Self {
            process: None,
            template,
            own_pid,
            trust,
            clock_offset,
            perf_map: in_tmp(format!("perf-{own_pid}.map")),
            jitdumps: (jitdumps.map(|file| (file, Jitdump::new(clock_offset)))).collect(),
            has_marker: false,
            stored: 0,
        };
        Some((jit, root))
    }

    fn use_marker(&mut self, root: Option<OwnedFd>, path: &Path) {
        if self.has_marker || !path.ends_with(jitdump_name(self.own_pid)) {
            return;
        }
        if let Some(folder) = root.and_then(|root| locate_under(root, path.parent()?)) {
            let file = GrowingFile::new(folder, path.into(), self.trust);
            self.jitdumps = vec![(file, Jitdump::new(self.clock_offset))];
            self.has_marker = true;
        }
    }

    /// Reads each file, and drops one that is refused.
    fn read(&mut self, is_running: bool, replies: &Sender<Reply>) {
        let (template, stored) = (&self.template, &mut self.stored);
        let mut read = |file: &mut GrowingFile, mut jitdump: Option<&mut Jitdump>| {
            let mut template = template.clone();
            template.jitdump = jitdump.is_some();
            let send = |symbols| {
                let events = symbol_events(&template, symbols)
                    .into_iter()
                    .map(Reply::Event);
                (events.chain([Reply::Progress])).for_each(|reply| drop(replies.send(reply)));
            };
            let outcome = file.read(|part| {
                let (length, symbols) = match &mut jitdump {
                    Some(jitdump) => jitdump.parse(part)?,
                    None => perf_map::parse(part, !is_running && part.is_last),
                };
                *stored += symbols.iter().map(stored_size).sum::<usize>();
                if *stored > MAX_STORED {
                    return Err("it has more than 256 MiB of names and lines");
                }
                send(symbols);
                Ok(length)
            });
            let Err((why, since)) = outcome else {
                return true;
            };
            // What has been read may be replaced by what has not.
            send(vec![CodeSymbol::new(0, u64::MAX, String::new(), since)]);
            let path = file.path().into();
            let _ = replies.send(Reply::Warning(Warning::JitFileIgnored { path, why }));
            false
        };
        self.perf_map.take_if(|file| !read(file, None));
        (self.jitdumps).retain_mut(|(file, jitdump)| read(file, Some(jitdump)));
    }
}
