// SPDX-License-Identifier: MIT OR GPL-2.0

//! Knows the symbols of modules and BPF programs throughout a recording, as those come and go.

use std::collections::BTreeSet;
use std::sync::mpsc::Sender;
use std::time::Instant;

use foldhash::HashSet;
use ibs_trace::{CodeSymbol, CodeSymbols, Event};

use super::ksymbols::Ksymbols;
use super::modules::{self, Modules};
use super::worker::{symbol_events, Reply, Task};
use crate::kallsyms::{self, SortedLines};
use crate::kernel::{self, has_any};
use crate::warning::Warning;

/// Looking for new symbols takes at most one part in so many of the time.
const SHARE: u32 = 100;

pub struct KernelWatch {
    modules: Modules,
    ksymbols: Option<Ksymbols>,
    /// The sampled addresses that are not in the kernel proper.
    sampled: BTreeSet<u64>,
    /// What tells the symbols apart that the trace has: their range, time, name and lines.
    written: HashSet<(u64, u64, u64, String, usize)>,
    /// Something has changed since the last look for new symbols.
    has_news: bool,
    next_look: Instant,
    pub replies: Option<Sender<Reply>>,
}

impl KernelWatch {
    /// Also gives the lines of the kernel proper.
    ///
    /// This reads `/proc/kallsyms`, which takes long enough to show in a recording of whole CPUs.
    pub fn new() -> (Self, SortedLines) {
        let (mut ksymbols, mut modules) = (Ksymbols::open(), Modules::new());
        let listed = modules::list();
        let (kernel, lines) = kallsyms::read();
        modules.add_first(listed, &lines);
        ksymbols.iter_mut().for_each(|k| k.add_present(&lines, 0));
        let watch = Self {
            modules,
            ksymbols,
            sampled: BTreeSet::new(),
            written: HashSet::default(),
            has_news: false,
            next_look: Instant::now(),
            replies: None,
        };
        (watch, kernel)
    }

    /// Those of the sampled symbols that the trace lacks, and `more` of them.
    fn new_code(&mut self, mut more: Vec<CodeSymbol>) -> Vec<Event> {
        more.extend(self.modules.passing(&self.sampled));
        if let Some(ksymbols) = self.ksymbols.as_mut().filter(|_| !self.sampled.is_empty()) {
            let is_sampled = |s: &&CodeSymbol| has_any(&self.sampled, s.start..s.end);
            more.extend(ksymbols.symbols().iter().filter(is_sampled).cloned());
        }
        let key = |s: &CodeSymbol| (s.start, s.end, s.tsc, s.name.clone(), s.lines.len());
        more.retain(|symbol| self.written.insert(key(symbol)));
        symbol_events(&CodeSymbols::default(), more)
    }

    /// The last symbols, so that a report can be made after a reboot, and a warning if any are missing.
    pub fn last_replies(mut self, sampled: Vec<u64>) -> Vec<Reply> {
        self.sampled.extend(sampled);
        let lasting = self.modules.lasting(&self.sampled);
        let in_modules = lasting
            .iter()
            .flat_map(|s| self.sampled.range(s.start..s.end));
        let has_other_code = BTreeSet::from_iter(in_modules).len() < self.sampled.len();
        let why = match &self.ksymbols {
            None => Some("perf refused to report it"),
            Some(known) => (known.has_lost_any).then_some("too much of it came and went"),
        };
        let warning = why.filter(|_| has_other_code);
        let warning = warning.map(|why| Reply::Warning(Warning::KernelCodeUnnamed { why }));
        let mut events = kernel::symbol_events(&lasting);
        events.extend(self.new_code(Vec::new()));
        Vec::from_iter(events.into_iter().map(Reply::Event).chain(warning))
    }
}

impl Task for KernelWatch {
    /// An address that has been sampled.
    type Request = u64;

    const NAME: &str = "ibs-kernel";

    /// Writes symbols as they are sampled, in case the trace ends early.
    fn run(&mut self, sampled: Vec<u64>) {
        self.has_news |= !sampled.is_empty();
        self.sampled.extend(sampled);
        self.has_news |= self.ksymbols.as_mut().is_some_and(Ksymbols::read);
        self.has_news |= self.modules.poll();
        let start = Instant::now();
        if !self.has_news || start < self.next_look {
            return;
        }
        // Any module may yet be unloaded, and only a code symbol can be removed again.
        let lasting = self.modules.lasting(&self.sampled).into_iter();
        let events = self.new_code(lasting.map(|s| modules::code_symbol(s, 0)).collect());
        for (event, replies) in events.into_iter().zip(self.replies.iter().cycle()) {
            let _ = replies.send(Reply::Event(event));
        }
        (self.has_news, self.next_look) = (false, start + SHARE * start.elapsed());
    }

    fn is_polling(&self) -> bool {
        true
    }

    fn finish(&mut self) {
        self.ksymbols.as_mut().map(Ksymbols::read);
        self.modules.poll();
    }
}
