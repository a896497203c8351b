// SPDX-License-Identifier: MIT OR GPL-2.0

//! What old events have left behind: the names and mappings of the processes that still run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use ibs_trace::{CodeSymbols, Event, Mapping, Name};

/// The most threads, mappings and symbols of generated code that are kept, over all processes. A
/// lost record of an exit would otherwise keep its process for ever.
const MAX_ENTRIES: usize = 200_000;

/// Of those, the most symbols of one process. It keeps the latest.
const MAX_SYMBOLS: usize = MAX_ENTRIES / 2;

#[derive(Default)]
struct Process {
    name: Option<String>,
    threads: HashSet<i32>,
    /// By their first addresses. A child shares them until it execs.
    mappings: Arc<BTreeMap<u64, Mapping>>,
    code: VecDeque<CodeSymbols>,
    symbols: usize,
    /// The last round in which its events were asked for.
    wanted: u64,
}

impl Process {
    fn entries(&self) -> usize {
        1 + self.threads.len() + self.mappings.len() + self.symbols
    }

    fn unmap(&mut self, start: u64, end: u64) {
        let mappings = Arc::make_mut(&mut self.mappings);
        let overlapped = (mappings.range(..end).rev()).take_while(|(_, old)| old.end > start);
        for mut old in Vec::from_iter(overlapped.map(|(_, old)| old.clone())) {
            mappings.remove(&old.start);
            if old.end > end {
                let mut above = old.clone();
                (above.start, above.offset) = (end, old.offset.wrapping_add(end - old.start));
                mappings.insert(end, above);
            }
            if old.start < start {
                old.end = start;
                mappings.insert(old.start, old);
            }
        }
    }

    fn add_code(&mut self, code: CodeSymbols) {
        self.symbols += 1 + code.symbols.len();
        self.code.push_back(code);
        while self.symbols > MAX_SYMBOLS {
            self.symbols -= self.code.pop_front().map_or(0, |old| 1 + old.symbols.len());
        }
    }
}

/// When an event that concerns a process happened. Other events give none.
pub(super) fn time_of(event: &Event) -> Option<u64> {
    match event {
        Event::Name(name) => Some(name.tsc),
        Event::Fork(fork) => Some(fork.tsc),
        Event::Exec(exec) => Some(exec.tsc),
        Event::Exit(exit) => Some(exit.tsc),
        Event::Mapping(mapping) => Some(mapping.tsc),
        Event::Unmap(unmap) => Some(unmap.tsc),
        Event::CodeSymbols(code) => code.pid.map(|_| code.tsc),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    processes: HashMap<i32, Process>,
    round: u64,
}

impl Tasks {
    pub fn replay(&mut self, mut events: Vec<Event>) {
        events.sort_by_key(time_of);
        events.into_iter().for_each(|event| self.apply(event));

        let mut entries: usize = self.processes.values().map(Process::entries).sum();
        if entries > MAX_ENTRIES {
            let by_age = self.processes.iter().map(|(&pid, p)| (p.wanted, pid));
            let mut by_age = Vec::from_iter(by_age);
            by_age.sort_unstable_by(|a, b| b.cmp(a));
            while let Some((_, pid)) = by_age.pop().filter(|_| entries > MAX_ENTRIES) {
                entries -= self.processes.remove(&pid).map_or(0, |old| old.entries());
            }
        }
    }

    fn process(&mut self, pid: i32) -> &mut Process {
        self.processes.entry(pid).or_default()
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Fork(fork) if fork.pid != fork.parent => {
                let parent = self.processes.get(&fork.parent);
                *self.process(fork.pid) = Process {
                    name: parent.and_then(|parent| parent.name.clone()),
                    mappings: parent.map(|p| p.mappings.clone()).unwrap_or_default(),
                    threads: HashSet::from_iter([fork.tid]),
                    ..Process::default()
                };
            }
            Event::Fork(fork) => {
                let process = self.process(fork.pid);
                // A process that was there before the recording may not have named its main thread.
                if process.threads.is_empty() {
                    process.threads.insert(fork.pid);
                }
                process.threads.insert(fork.tid);
            }
            Event::Exec(exec) => {
                let process = self.process(exec.pid);
                *process = Process {
                    name: process.name.take(),
                    threads: HashSet::from_iter([exec.pid]),
                    ..Process::default()
                };
            }
            Event::Name(name) => {
                let process = self.process(name.pid);
                process.threads.insert(name.tid);
                if name.tid == name.pid {
                    process.name = Some(name.name);
                }
            }
            // The main thread need not be the last.
            Event::Exit(exit) => {
                let threads = &mut self.process(exit.pid).threads;
                let was_known = threads.remove(&exit.tid);
                if threads.is_empty() && (was_known || exit.tid == exit.pid) {
                    self.processes.remove(&exit.pid);
                }
            }
            Event::Mapping(mapping) if mapping.start < mapping.end => {
                let process = self.process(mapping.pid);
                process.unmap(mapping.start, mapping.end);
                Arc::make_mut(&mut process.mappings).insert(mapping.start, mapping);
            }
            Event::Unmap(unmap) if unmap.start < unmap.end => {
                self.process(unmap.pid).unmap(unmap.start, unmap.end);
            }
            Event::CodeSymbols(code) => self.process(code.pid.unwrap_or(0)).add_code(code),
            _ => {}
        }
    }

    /// Events from before the recording that bring the processes `pids` to their state.
    pub fn events(&mut self, pids: &HashSet<i32>) -> Vec<Event> {
        self.round += 1;
        let mut events = Vec::new();
        for &pid in pids {
            let Some(process) = self.processes.get_mut(&pid) else {
                continue;
            };
            process.wanted = self.round;
            if let Some(text) = &process.name {
                let mut name = Name::default();
                (name.pid, name.tid, name.name) = (pid, pid, text.clone());
                events.push(name.into());
            }
            events.extend(process.mappings.values().cloned().map(|mut mapping| {
                (mapping.pid, mapping.tsc) = (pid, 0);
                Event::from(mapping)
            }));
            events.extend(process.code.iter().cloned().map(Event::from));
        }
        events
    }
}
