// SPDX-License-Identifier: GPL-2.0

//! What the reader has been told about one process's address space, and how it is told more.
//!
//! A thread looks an address up a little after the sample that needs it, and the record gets the
//! sample's time. Several threads' records can therefore be written out of order. The reader sorts
//! them, so here too a record replaces only those that are not later.

use crate::os::address_space::Mapping;
use core::ops::Range;
use ibs_core::abi::{IBS_RECORD_MAPPING, IBS_RECORD_UNMAP};
use ibs_core::recording::build_id;
use ibs_core::recording::records::MappingRecord;
use ibs_core::recording::reported::Version;
use kernel::{
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};

/// Past this many, the entries are forgotten, and mappings are reported again.
const MAX_ENTRIES: usize = 1 << 16;
const PATH_MAX: usize = 4096;

/// The thread of a sample.
pub(super) trait Sampled {
    /// What it has mapped at `address` now, unless it runs another program or cannot be asked.
    fn find(&self, address: u64) -> Option<Mapping>;

    /// Writes a record of `kind` for it, and says whether the reader will get that.
    fn write(&self, kind: u32, record: MappingRecord<'_>) -> bool;
}

/// A mapping that the reader has been told.
#[derive(Clone, Copy)]
struct Entry {
    identity: [u64; 9],
    start: u64,
    end: u64,
    tsc: u64,
    /// The latest version of the address space at which it was seen to be there.
    verified: Version,
}

/// Equal for two mappings if their records say the same.
fn identity(record: &MappingRecord<'_>) -> [u64; 9] {
    let name =
        (record.name.iter()).fold(0u64, |hash, &byte| hash.wrapping_mul(131) ^ u64::from(byte));
    [
        record.start,
        record.end,
        record.offset,
        record.file_size,
        record.modified_ns as u64,
        record.device,
        record.inode,
        record.flags.into(),
        name,
    ]
}

/// Entries that do not overlap, by their last address.
struct Entries {
    tree: RBTree<u64, Entry>,
    count: usize,
    code: Code,
}

/// How far the reader has been told the executable mappings of one version of the address space.
#[derive(Default)]
struct Code {
    version: Version,
    /// The stacks that have been looked at since the last attempt to report them all.
    stacks: usize,
    /// The time from which the reader has them all.
    complete_since: Option<u64>,
}

impl Entries {
    fn new() -> Self {
        let (tree, count, code) = (RBTree::new(), 0, Code::default());
        Self { tree, count, code }
    }

    fn first_in(&mut self, range: Range<u64>) -> Option<Entry> {
        let entry = *self.tree.cursor_lower_bound(&range.start)?.current().1;
        (entry.start < range.end).then_some(entry)
    }

    /// Drops what `record` replaces. Says whether nothing is left in its range.
    fn replace(&mut self, record: &MappingRecord<'_>) -> bool {
        let (mut start, mut is_clear) = (record.start, true);
        while let Some(entry) = self.first_in(start..record.end) {
            if entry.tsc <= record.tsc && entry.identity != identity(record) {
                self.tree.remove(&(entry.end - 1));
                self.count -= 1;
            } else {
                is_clear = false;
            }
            start = entry.end;
        }
        is_clear
    }

    fn insert(&mut self, entry: Entry) {
        if self.count == MAX_ENTRIES {
            *self = Self::new();
        }
        let inserted = (self.tree).try_create_and_insert(entry.end - 1, entry, GFP_KERNEL_ACCOUNT);
        self.count += usize::from(inserted.is_ok());
    }
}

#[pin_data]
pub(super) struct Maps {
    #[pin]
    entries: Mutex<Entries>,
}

impl Maps {
    pub(super) fn new() -> Result<Arc<Self>> {
        let maps = pin_init!(Self { entries <- new_mutex!(Entries::new()) });
        Arc::pin_init(maps, GFP_KERNEL_ACCOUNT)
    }

    /// Forgets everything, as the reader does at an exec.
    pub(super) fn clear(&self) {
        *self.entries.lock() = Entries::new();
    }

    /// Counts a stack of the time `tsc` and the version `then`, and gives the count for that version.
    /// Gives `None` if the reader has every executable mapping that the stack can need.
    pub(super) fn count_stack(&self, (tsc, then): (u64, Version)) -> Option<usize> {
        let code = &mut self.entries.lock().code;
        if code.version != then {
            *code = Code {
                version: then,
                ..Default::default()
            };
        }
        code.stacks += 1;
        (code.complete_since.is_none_or(|since| since > tsc)).then_some(code.stacks)
    }

    /// Notes an attempt to report every executable mapping, for a stack that has been counted.
    pub(super) fn end_code_scan(&self, (tsc, then): (u64, Version), is_complete: bool) {
        let code = &mut self.entries.lock().code;
        if code.version == then {
            code.stacks = 0;
            code.complete_since = is_complete.then_some(tsc).or(code.complete_since);
        }
    }

    /// Makes the reader right about `address` at the time `tsc`, when its space was at `then`.
    ///
    /// Gives a range about which the reader is now right, for as long as the space is at that version.
    pub(super) fn resolve(
        &self,
        thread: &impl Sampled,
        address: u64,
        (tsc, then): (u64, Version),
    ) -> Option<(Version, Range<u64>)> {
        let told = self.entries.lock().first_in(address..address + 1);
        let told = told.filter(|entry| entry.tsc <= tsc);
        if let Some(entry) = told.filter(|entry| entry.verified.is_at_least(then)) {
            return Some((entry.verified, entry.start..entry.end));
        }
        let Some(mapping) = thread.find(address) else {
            self.unmap(thread, address, tsc);
            return None;
        };
        let now = Version::new(then.execs(), mapping.changes());
        if !mapping.exists() {
            let page = self.unmap(thread, address, tsc);
            return page.filter(|_| now == then).map(|page| (now, page));
        }
        let record = mapping.record();
        if !self.verify(&record, (tsc, now)) {
            if mapping.has_changed_since(then.changes()) {
                self.unmap(thread, address, tsc);
                return None;
            }
            if !mapping.has_file() {
                self.report_below(thread, record.start, (tsc, then))?;
            }
            self.report(thread, &mapping, tsc, Some(now))?;
        }
        Some((now, record.start..record.end))
    }

    /// Whether the reader had `record` by the time `tsc`. If so, notes that it is still there `now`.
    fn verify(&self, record: &MappingRecord<'_>, (tsc, now): (u64, Version)) -> bool {
        let mut entries = self.entries.lock();
        let entry = entries.tree.get_mut(&(record.end - 1));
        let Some(entry) = entry.filter(|told| told.tsc <= tsc && told.identity == identity(record))
        else {
            return false;
        };
        if !entry.verified.is_at_least(now) {
            entry.verified = now;
        }
        true
    }

    /// Anonymous memory just above a file is that file's `.bss`, so the reader must know what is there.
    fn report_below(
        &self,
        thread: &impl Sampled,
        start: u64,
        (tsc, then): (u64, Version),
    ) -> Option<()> {
        let address = start.saturating_sub(1);
        match thread.find(address) {
            Some(below) if !below.exists() => self.unmap(thread, address, tsc).map(drop),
            // It gets no entry, since what is below it in turn has not been reported.
            Some(below) if !below.has_changed_since(then.changes()) => {
                self.report(thread, &below, tsc, None)
            }
            _ => Some(()),
        }
    }

    /// Writes the record of `mapping`, and keeps an entry if it is `verified` at some version.
    fn report(
        &self,
        thread: &impl Sampled,
        mapping: &Mapping,
        tsc: u64,
        verified: Option<Version>,
    ) -> Option<()> {
        let brief = MappingRecord {
            tsc,
            ..mapping.record()
        };
        let mut full = brief;
        let mut buffer;
        if mapping.has_file() {
            buffer =
                KVec::from_elem(0, PATH_MAX, GFP_KERNEL_ACCOUNT).unwrap_or_else(|_| KVec::new());
            let read = |position, bytes: &mut [u8]| mapping.read_program(position, bytes);
            full.build_id = build_id::find(read, &mut buffer).unwrap_or_default();
            // This is perf's name for a path that it cannot get.
            full.name = mapping.path(&mut buffer).unwrap_or(b"//toolong");
        }
        let mut entries = self.entries.lock();
        thread.write(IBS_RECORD_MAPPING, full).then_some(())?;
        if let (true, Some(verified)) = (entries.replace(&brief), verified) {
            entries.insert(Entry {
                identity: identity(&brief),
                start: brief.start,
                end: brief.end,
                tsc,
                verified,
            });
        }
        Some(())
    }

    /// Says that nothing known is in the page of `address`, and gives that page.
    fn unmap(&self, thread: &impl Sampled, address: u64, tsc: u64) -> Option<Range<u64>> {
        let start = address & !(PAGE_SIZE as u64 - 1);
        let end = start + PAGE_SIZE as u64;
        let record = MappingRecord {
            tsc,
            start,
            end,
            ..Default::default()
        };
        let mut entries = self.entries.lock();
        entries.replace(&record);
        thread.write(IBS_RECORD_UNMAP, record).then_some(start..end)
    }
}
