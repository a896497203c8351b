// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes up for what perf does not report of a process's memory.

use std::ops::Range;
use std::path::Path;

use foldhash::HashSet;
use ibs_trace::{Event, Mapping, Unmap};

const HEAP: &str = "[heap]";
/// Linux puts the heap at most 1 GiB above the program, plus a page.
const HEAP_DISTANCE: u64 = (1 << 30) + 4096;
/// `MAP_32BIT` allocates here, which is within that distance of a program at a fixed address.
const LOW_MMAP_AREA: Range<u64> = 1 << 30..1 << 31;
/// A program's segments can be aligned to huge pages.
const SEGMENT_GAP: u64 = 2 << 20;

/// A process whose mapped files are in the trace.
#[derive(Default)]
pub struct Process {
    start: Start,
    /// What the last scan found: anonymous memory, and the gaps between mappings.
    anonymous: HashSet<Range<u64>>,
    gaps: HashSet<Range<u64>>,
}

/// How far a process has come since its exec.
#[derive(Clone, Copy, Default)]
enum Start {
    Exec,
    /// The kernel is mapping the program, which so far ends here.
    Loading(u64),
    /// The program ends here, and it has no heap yet.
    Loaded(u64),
    #[default]
    Over,
}

impl Process {
    pub fn after_exec() -> Self {
        Self {
            start: Start::Exec,
            ..Self::default()
        }
    }

    /// Takes each mapping that perf reports. perf calls the heap anonymous until it has grown once,
    /// so this recognises its first part by where that lies.
    pub fn name_heap(&mut self, mapping: &mut Mapping) {
        let follows = |end: u64, gap| mapping.start <= end.saturating_add(gap) && mapping.end > end;
        self.start = match self.start {
            Start::Exec if mapping.path.has_root() => Start::Loading(mapping.end),
            // The vDSO is the last thing that exec maps.
            Start::Loading(end) if mapping.path == Path::new("[vdso]") => Start::Loaded(end),
            Start::Loading(end) if follows(end, SEGMENT_GAP) => Start::Loading(mapping.end),
            Start::Loaded(end) if follows(end, HEAP_DISTANCE) && mapping.start >= end => {
                let is_unnamed = mapping.path.as_os_str().is_empty();
                // A program that lies among the libraries, as a static PIE does, has its heap elsewhere.
                let is_apart = end < 0x7000_0000_0000 && !LOW_MMAP_AREA.contains(&mapping.start);
                if is_unnamed && is_apart && mapping.writable {
                    mapping.path = HEAP.into();
                }
                Start::Over
            }
            unchanged => unchanged,
        };
    }

    /// What `munmap` and `mremap` have changed since the last scan, if this one has found `mappings`.
    pub fn changes(&mut self, mappings: &[Mapping]) -> Vec<Event> {
        let (mut anonymous, mut gaps) = (HashSet::default(), HashSet::default());
        let mut events = Vec::new();
        for (below, above) in mappings.iter().zip(mappings.iter().skip(1)) {
            let gap = below.end..above.start;
            if !gap.is_empty() && !self.gaps.contains(&gap) {
                let mut unmap = Unmap::default();
                (unmap.tsc, unmap.pid) = (below.tsc, below.pid);
                (unmap.start, unmap.end) = (gap.start, gap.end);
                events.push(unmap.into());
            }
            gaps.insert(gap);
        }
        let is_anonymous =
            |m: &&Mapping| m.path.as_os_str().is_empty() || m.path == Path::new(HEAP);
        for mapping in mappings.iter().filter(is_anonymous) {
            if !self.anonymous.contains(&(mapping.start..mapping.end)) {
                events.push(mapping.clone().into());
            }
            anonymous.insert(mapping.start..mapping.end);
        }
        (self.anonymous, self.gaps) = (anonymous, gaps);
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(start: u64, end: u64, path: &str) -> Mapping {
        let mut mapping = Mapping::default();
        (mapping.start, mapping.end, mapping.path, mapping.writable) =
            (start, end, path.into(), true);
        mapping
    }

    /// The start of what is called the heap, if a program at `base` maps memory at each of `later`.
    fn heap(base: u64, later: &[u64]) -> Vec<u64> {
        let library = 0x7f00_0000_0000;
        let mut all = vec![
            mapping(0x7ffd_0000_0000, 0x7ffd_0002_0000, "[stack]"),
            mapping(base, base + 0x5000, "/program"),
            mapping(base + 0x5000, base + 0x9000, ""),
            mapping(library, library + 0x1000, "/ld.so"),
            mapping(library - 0x2000, library, "[vdso]"),
        ];
        all.extend(
            later
                .iter()
                .map(|&start| mapping(start, start + 0x1000, "")),
        );
        let mut process = Process::after_exec();
        all.iter_mut()
            .for_each(|mapping| process.name_heap(mapping));
        all.retain(|mapping| mapping.path == Path::new(HEAP));
        all.iter().map(|mapping| mapping.start).collect()
    }

    #[test]
    fn the_heap_is_the_first_anonymous_memory_a_little_above_the_program() {
        let (pie, far) = (0x5600_0000_0000, 0x7e00_0000_0000);
        assert_eq!(
            heap(pie, &[far, pie + 0x9000, pie + 0x20_0000]),
            [pie + 0x9000]
        );
        assert_eq!(
            heap(0x40_0000, &[0xc0_0000_0000, 0x3000_0000]),
            [0x3000_0000]
        );
        assert_eq!(heap(0x40_0000, &[0x4000_0000]), [0; 0]);
        assert_eq!(heap(far, &[far + 0x10_0000]), [0; 0]);
    }

    #[test]
    fn a_scan_reports_only_what_has_gone_or_moved() {
        let mut process = Process::default();
        let mut scan = |middle| {
            let mappings = [mapping(1, 2, "/a"), middle, mapping(8, 9, "")];
            let describe = |event| match event {
                Event::Unmap(gap) => format!("no {}-{}", gap.start, gap.end),
                Event::Mapping(new) => format!("{}-{}", new.start, new.end),
                other => panic!("{other:?}"),
            };
            Vec::from_iter(process.changes(&mappings).into_iter().map(describe)).join(", ")
        };
        assert_eq!(scan(mapping(2, 4, "/b")), "no 4-8, 8-9");
        assert_eq!(scan(mapping(2, 4, "/b")), "");
        assert_eq!(scan(mapping(3, 4, "")), "no 2-3, 3-4");
    }
}
