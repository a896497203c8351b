// SPDX-License-Identifier: MIT OR GPL-2.0

//! Looks at each recorded process's code while the process, or its container, is still there.

use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::Sender;

use foldhash::{HashMap, HashSet};
use ibs_symbols::{executable_key, vdso_key};
use ibs_trace::{Event, Mapping, StoredFile};

use super::binaries::Binary;
use super::copier::Copier;
use super::jit::Jits;
use super::process::Process;
use super::worker::{Reply, Task, Worker};
use super::{copied, vdso};

/// How many ancestors of a process that has ended are asked in its place.
const ANCESTORS: usize = 4;

pub struct Inspector {
    /// It is there until the end.
    copier: Option<Worker<Copier>>,
    spaces: HashMap<i32, Space>,
    /// The keys of the files that have been found.
    kept: HashSet<String>,
    jits: Jits,
    replies: Sender<Reply>,
}

/// What is known of a process's address space.
#[derive(Clone, Default)]
struct Space {
    /// The parent first.
    ancestors: Vec<i32>,
    /// It is a copy of its parent's.
    is_inherited: bool,
    /// The starts of the executable memory that has been found to be no binary's code.
    generated: HashSet<u64>,
}

/// Processes and their mappings of files, each read at most once for a batch of events.
type Scans = HashMap<i32, Option<(Process, Vec<Mapping>)>>;

impl Inspector {
    pub fn new(copier: Worker<Copier>, replies: Sender<Reply>) -> Self {
        Self {
            copier: Some(copier),
            spaces: HashMap::default(),
            kept: HashSet::default(),
            jits: Jits::new(replies.clone()),
            replies,
        }
    }

    fn reply(&self, event: impl Into<Event>) {
        let _ = self.replies.send(Reply::Event(event.into()));
    }

    fn ancestors(&self, pid: i32) -> &[i32] {
        self.spaces.get(&pid).map_or(&[], |space| &space.ancestors)
    }

    fn inspect(&mut self, mapping: &Mapping, scans: &mut Scans) {
        let path = mapping.path.as_os_str().as_bytes();
        // Huge pages, memfds and shared memory all look like deleted files.
        let is_memory =
            !path.starts_with(b"/") || path == b"//anon" || path.ends_with(b" (deleted)");
        if let Some(key) = vdso_key(mapping) {
            self.keep_vdso(key, mapping);
        } else if path.ends_with(b".dump") {
            self.jits.note_marker(mapping);
        } else if !self.keep_binary(mapping) && is_memory && mapping.build_id.is_empty() {
            self.inspect_memory(mapping, scans);
        }
    }

    fn keep_vdso(&mut self, key: &str, mapping: &Mapping) {
        if let Some(Some(image)) = (!self.kept.contains(key)).then(|| vdso::read(mapping)) {
            StoredFile::parts(key, &image).for_each(|part| self.reply(part));
            self.kept.insert(key.into());
        }
    }

    /// Says whether the mapping is of a binary that has been found.
    fn keep_binary(&mut self, mapping: &Mapping) -> bool {
        let Some(key) = executable_key(mapping) else {
            return false;
        };
        if self.kept.contains(&key) {
            return true;
        }
        let relatives = [&[mapping.pid], self.ancestors(mapping.pid)].concat();
        let binary = Binary::open(mapping, relatives.into_iter());
        let Some((binary, copier)) = binary.zip(self.copier.as_mut()) else {
            return false;
        };
        copier.send(vec![binary]);
        self.kept.insert(key)
    }

    /// Executable memory holds a copy of a binary's code, or else a JIT compiler's.
    fn inspect_memory(&mut self, memory: &Mapping, scans: &mut Scans) {
        let space = self.spaces.entry(memory.pid).or_default();
        if space.generated.contains(&memory.start) {
            return;
        }
        let scan = |pid| {
            Process::open(pid)
                .map(|p| (p.mapped_files(), p))
                .map(|(f, p)| (p, f))
        };
        let is_gone = (scans.entry(memory.pid).or_insert_with(|| scan(memory.pid))).is_none();
        let pid = match space.ancestors.first() {
            Some(&parent) if is_gone && space.is_inherited => parent,
            _ => memory.pid,
        };
        let found = scans.entry(pid).or_insert_with(|| scan(pid)).as_ref();
        match found.and_then(|(process, files)| copied::original(process, files, memory)) {
            Some(original) => {
                self.keep_binary(&original);
                self.reply(original);
            }
            None => {
                space.generated.insert(memory.start);
                self.jits.follow(memory, &space.ancestors);
                if let Some((process, files)) = found.filter(|_| !is_gone) {
                    self.jits.find_marker(memory.pid, process, files);
                }
            }
        }
    }
}

impl Task for Inspector {
    type Request = Event;

    const NAME: &str = "ibs-names";

    fn run(&mut self, events: Vec<Event>) {
        let mut scans = Scans::default();
        for event in events {
            match event {
                Event::Fork(fork) => {
                    let older = self.ancestors(fork.parent).iter().take(ANCESTORS - 1);
                    let space = Space {
                        ancestors: [fork.parent].iter().chain(older).copied().collect(),
                        is_inherited: true,
                        generated: HashSet::default(),
                    };
                    self.spaces.insert(fork.pid, space);
                    self.jits.forget(fork.pid);
                }
                Event::Exec(exec) => {
                    let space = self.spaces.entry(exec.pid).or_default();
                    (space.is_inherited, space.generated) = (false, HashSet::default());
                    self.jits.forget(exec.pid);
                }
                Event::Exit(exit) => drop(self.spaces.remove(&exit.pid)),
                Event::Mapping(mapping) => self.inspect(&mapping, &mut scans),
                Event::HeapBinary(binary) => drop(self.keep_binary(&binary.mapping)),
                _ => {}
            }
        }
        self.jits.read();
    }

    fn is_polling(&self) -> bool {
        self.jits.is_following()
    }

    fn finish(&mut self) {
        self.copier.take().into_iter().for_each(Worker::stop);
        self.jits.read();
    }
}
