// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes up for what perf does not report of a process's memory.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ibs_core::decode::is_kernel_address;
use ibs_trace::{Event, Gap, GapCause, Mapping, Unmap};

use super::maps::holes;
use super::reported::{InTrace, Reported, HEAP};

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
    /// The time of its exec, or 0 if that was not seen.
    exec_tsc: u64,
    pub reported: Reported,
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
    pub fn after_exec(exec_tsc: u64) -> Self {
        Self {
            start: Start::Exec,
            exec_tsc,
            ..Self::default()
        }
    }

    pub fn fork(&self) -> Self {
        Self {
            reported: self.reported.clone(),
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
    ///
    /// perf's records up to the end of the scan must have been taken in, or their mappings would look moved.
    pub fn changes(&mut self, mappings: &[Mapping]) -> Vec<Event> {
        if mappings
            .first()
            .is_none_or(|first| first.tsc < self.exec_tsc)
        {
            return Vec::new();
        }
        let was_mapped = |hole: &Unmap| self.reported.unmap(hole.start..hole.end, hole.tsc);
        let mut events = Vec::from_iter(holes(mappings).filter(was_mapped).map(Event::from));
        // perf never reports `[vsyscall]`, which is the kernel's.
        for mapping in mappings.iter().filter(|m| !is_kernel_address(m.start)) {
            let path = mapping.path.as_os_str().as_bytes();
            match self.reported.compare(mapping) {
                InTrace::Same => continue,
                InTrace::Incomplete => {}
                // Code that a program has copied to huge pages keeps its names. Pages of hugetlbfs
                // look like a deleted file.
                InTrace::Stale if mapping.executable && path.ends_with(b" (deleted)") => continue,
                InTrace::Stale if mapping.executable && path.is_empty() => {}
                InTrace::Stale => events.push(stale(mapping).into()),
            }
            self.reported.map(mapping);
            events.push(mapping.clone().into());
        }
        events
    }
}

/// Until the scan that found `mapping`, its addresses had another's name.
fn stale(mapping: &Mapping) -> Gap {
    let mut gap = Gap::default();
    (gap.cause, gap.count) = (GapCause::Stale, 1);
    (gap.tid, gap.end) = (Some(mapping.pid), mapping.tsc);
    gap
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
        let mut process = Process::after_exec(0);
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

    /// A mapping at time `tsc`. It is of a file if `path` has a root.
    fn at(tsc: u64, mut mapping: Mapping) -> Mapping {
        (mapping.tsc, mapping.inode) = (tsc, mapping.path.has_root().into());
        mapping
    }

    /// A process for which perf has reported a file on either side of a hole.
    fn started() -> Process {
        let mut process = Process::after_exec(1);
        process.reported.map(&at(2, mapping(1, 2, "/a")));
        process.reported.map(&at(3, mapping(2, 4, "/b")));
        process.reported.map(&at(4, mapping(8, 9, "/c")));
        process
    }

    /// The changes, if a scan at `tsc` finds `middle` between the outer files.
    fn scan(process: &mut Process, tsc: u64, middle: Mapping) -> String {
        let mappings = [mapping(1, 2, "/a"), middle, mapping(8, 9, "/c")].map(|m| at(tsc, m));
        let describe = |event| match event {
            Event::Unmap(gap) => format!("no {}-{}", gap.start, gap.end),
            Event::Mapping(new) => format!("{}-{}", new.start, new.end),
            Event::Gap(gap) => format!("{:?}", gap.cause),
            other => panic!("{other:?}"),
        };
        Vec::from_iter(process.changes(&mappings).into_iter().map(describe)).join(", ")
    }

    #[test]
    fn a_scan_reports_only_what_has_gone_or_moved() {
        for mut process in [started(), started().fork()] {
            let mut scan = |tsc, middle| scan(&mut process, tsc, middle);
            assert_eq!(scan(10, mapping(2, 4, "/b")), "");
            assert_eq!(scan(12, mapping(2, 6, "/b")), "2-6");
            assert_eq!(scan(13, mapping(6, 8, "")), "no 2-6, 6-8");
            assert_eq!(scan(14, mapping(3, 6, "")), "no 6-8, 3-6");
            assert_eq!(scan(15, mapping(3, 6, "")), "");
            assert_eq!(scan(16, mapping(3, 6, HEAP)), "3-6");
            assert_eq!(scan(17, mapping(3, 6, HEAP)), "");
        }
    }

    #[test]
    fn a_mapping_that_is_found_in_the_place_of_another_is_a_gap_once() {
        let mut process = started();
        let mut scan = |tsc, middle| scan(&mut process, tsc, middle);
        assert_eq!(scan(10, mapping(2, 8, "")), "Stale, 2-8");
        assert_eq!(scan(11, mapping(2, 8, "")), "");
        assert_eq!(scan(12, mapping(2, 8, "/b")), "Stale, 2-8");
    }

    #[test]
    fn a_fork_does_not_repeat_the_anonymous_memory_of_its_parent() {
        let mut parent = started();
        parent.reported.map(&at(5, mapping(2, 6, "")));
        assert_eq!(scan(&mut parent.fork(), 10, mapping(2, 6, "")), "");
    }

    #[test]
    fn copied_code_is_no_gap() {
        for (path, changes) in [("", "no 2-3, 3-8"), ("/anon_hugepage (deleted)", "no 2-3")] {
            let mut code = mapping(3, 8, path);
            code.executable = true;
            assert_eq!(scan(&mut started(), 10, code), changes);
        }
    }

    #[test]
    fn a_mapping_that_comes_and_goes_between_two_scans_is_removed() {
        let mut process = started();
        scan(&mut process, 10, mapping(2, 4, "/b"));
        process.reported.map(&at(11, mapping(5, 6, "/d")));
        assert_eq!(scan(&mut process, 12, mapping(2, 4, "/b")), "no 4-8");
    }

    #[test]
    fn the_vsyscall_page_is_no_change() {
        let page = mapping(0xffff_ffff_ff60_0000, 0xffff_ffff_ff60_1000, "[vsyscall]");
        assert!(started().changes(&[at(10, page)]).is_empty());
    }

    #[test]
    fn a_scan_from_before_an_exec_is_dropped() {
        assert_eq!(scan(&mut started(), 0, mapping(2, 8, "")), "");
    }
}
