// SPDX-License-Identifier: MIT OR GPL-2.0

//! Follows the code that the kernel generates: BPF programs, trampolines and the pages of kprobes.
//!
//! perf has a record for each that comes or goes, with its exact time.

use std::ffi::CStr;

use foldhash::HashMap;
use ibs_trace::{parse_kallsyms, CodeSymbol};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use super::process::Process;
use super::timebase;
use crate::cpus::CpuList;
use crate::kallsyms::ModuleLines;
use crate::os::bpf;
use crate::os::perf::{Event, Ring, Target};

const RING_SIZE: usize = 16 << 10;
/// A record with the longest name is smaller than this.
const MAX_RECORD: usize = 1024;
/// After this many symbols and removals, generated code has no names.
const MAX_SYMBOLS: usize = 1 << 20;

/// What `/proc/kallsyms` has in place of a module for such code.
const BPF: &str = "bpf";
const OTHERS: [&str; 2] = ["__builtin__ftrace", "__builtin__kprobes"];

pub struct Ksymbols {
    /// One for each CPU. They hold no descriptors, of which a large machine would need hundreds.
    rings: Vec<Ring<()>>,
    /// How far the recorder's `CLOCK_MONOTONIC` is ahead of perf's.
    clock_offset: i64,
    symbols: Vec<CodeSymbol>,
    /// The indices of those that are there now, by their address.
    present: HashMap<u64, usize>,
    /// The highest id of a BPF program whose lines have been read.
    last_program: u32,
    /// A ring has overflowed or the limit was reached, so some code was never named.
    pub has_lost_any: bool,
}

impl Ksymbols {
    /// There is none if perf refuses. Nothing would then say for how long a name is right.
    pub fn open() -> Option<Self> {
        let mut attr = perf_event_attr::default();
        (attr.type_, attr.config) = (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        (attr.sample_type, attr.clockid) = (sys::PERF_SAMPLE_TIME.into(), libc::CLOCK_MONOTONIC);
        attr.set_ksymbol(1);
        attr.set_sample_id_all(1);
        attr.set_use_clockid(1);
        let open = |cpu| {
            let event = Event::open(&attr, Target::All, Some(cpu), None).ok()?;
            Ring::map_and_close(event, RING_SIZE).ok()
        };
        Some(Self {
            rings: (CpuList::online().ok()?.iter().map(open)).collect::<Option<_>>()?,
            clock_offset: Process::own()?.clock_offset(),
            symbols: Vec::new(),
            present: HashMap::default(),
            last_program: 0,
            has_lost_any: false,
        })
    }

    /// Adds the code in `kallsyms`, which has been there since `time` unless a record says otherwise.
    pub fn add_present(&mut self, kallsyms: &ModuleLines, time: u64) {
        let mut lines = kallsyms.by_module();
        let lines = ([BPF].iter().chain(&OTHERS)).filter_map(|&module| lines.remove(module));
        for found in parse_kallsyms(&lines.collect::<String>()) {
            // The distance to the next symbol can span a module. BPF programs are given their size
            // with their lines, and nothing else is larger than a page.
            let end = found.end.min((found.start | 0xfff) + 1);
            let mut symbol = CodeSymbol::new(found.start, end - found.start, found.name, time);
            symbol.module = Some(found.module).filter(|m| m == BPF).unwrap_or_default();
            self.add(symbol);
        }
    }

    fn add(&mut self, symbol: CodeSymbol) {
        match symbol.name.is_empty() {
            true => self.present.remove(&symbol.start),
            false => self.present.insert(symbol.start, self.symbols.len()),
        };
        self.symbols.push(symbol);
    }

    /// Takes the records that have arrived, and says whether there were any.
    pub fn read(&mut self) -> bool {
        let (mut changes, mut full_since) = (Vec::new(), None::<u64>);
        for ring in &mut self.rings {
            let (mut size, mut time) = (0, 0);
            ring.drain(ring.head(), |record| {
                size += record.len();
                let stamp = record.last_chunk().copied().unwrap_or_default();
                time = u64::from_ne_bytes(stamp).saturating_add_signed(self.clock_offset);
                changes.extend(change(record, time));
            });
            // perf reports a loss only with the next record that has room, which may never come.
            if size + MAX_RECORD > RING_SIZE {
                full_since = Some(full_since.map_or(time, |since| since.min(time)));
            }
        }
        changes.sort_by_key(|change| change.tsc);
        let has_changes = !changes.is_empty();
        let is_known = |change: &CodeSymbol| full_since.is_none_or(|since| change.tsc <= since);
        (changes.into_iter().take_while(is_known)).for_each(|change| self.add(change));
        if let Some(since) = full_since {
            self.forget_all(since);
            let kallsyms = ModuleLines::read();
            self.add_present(&kallsyms, timebase::now());
        }
        if self.symbols.len() > MAX_SYMBOLS {
            self.forget_all(self.symbols.last().map_or(0, |last| last.tsc));
            self.rings.clear();
        } else if has_changes {
            self.add_lines();
        }
        has_changes
    }

    fn forget_all(&mut self, since: u64) {
        self.add(CodeSymbol::new(0, u64::MAX, String::new(), since));
        self.present.clear();
        (self.last_program, self.has_lost_any) = (0, true);
    }

    /// Asks for the sizes and lines of the BPF programs that are new. That needs `CAP_SYS_ADMIN`.
    fn add_lines(&mut self) {
        while let Some(id) = bpf::next_program(self.last_program) {
            self.last_program = id;
            let Some(program) = bpf::Program::read(id) else {
                continue;
            };
            for function in &program.functions {
                let symbol = self
                    .present
                    .get(&function.start)
                    .map(|&at| &mut self.symbols[at]);
                // The program that the name is of may just have been replaced.
                if let Some(symbol) = symbol.filter(|symbol| symbol.name.contains(&function.tag)) {
                    symbol.end = function.start + function.size;
                    symbol.set_lines(program.lines());
                }
            }
        }
    }

    pub fn symbols(&mut self) -> &[CodeSymbol] {
        self.add_lines();
        &self.symbols
    }
}

/// What a `PERF_RECORD_KSYMBOL` says.
fn change(record: &[u8], time: u64) -> Option<CodeSymbol> {
    let word = |index: usize| Some(u64::from_ne_bytes(*record.get(8 * index..)?.first_chunk()?));
    (word(0)? as u32 == sys::PERF_RECORD_KSYMBOL).then_some(())?;
    let (size, kind, flags) = (word(2)? as u32, (word(2)? >> 32) as u16, word(2)? >> 48);
    let name = CStr::from_bytes_until_nul(record.get(24..)?).ok()?;
    let mut symbol = CodeSymbol::new(word(1)?, size.into(), name.to_string_lossy().into(), time);
    if flags & u64::from(sys::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0 {
        return Some(symbol.removal(time));
    }
    if u32::from(kind) == sys::PERF_RECORD_KSYMBOL_TYPE_BPF {
        symbol.module = BPF.into();
    }
    Some(symbol)
}
