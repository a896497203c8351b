// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the anonymous memory that perf does not report.
//!
//! perf is silent on `munmap` and `mremap`. A block that `realloc` has moved would have no mapping,
//! or that of a file which was once at its address.

use foldhash::HashMap;

use super::events;
use crate::clock;
use crate::os::maps::{Maps, Vma};
use crate::output::Output;

#[derive(Default)]
pub struct Remaps {
    /// A thread of each process that has been sampled since the last scan.
    sampled: HashMap<i32, i32>,
    /// The anonymous mappings that the last scan of each process found, in order.
    seen: HashMap<i32, Vec<Vma>>,
}

impl Remaps {
    #[inline]
    pub fn note(&mut self, pid: i32, tid: i32) {
        self.sampled.insert(pid, tid);
    }

    pub fn forget(&mut self, pid: i32) {
        self.seen.remove(&pid);
    }

    /// Scans the sampled processes. A new mapping is dated now, not at the last scan, because
    /// perf may have reported another one at that address in between.
    pub fn scan_maps(&mut self, output: &mut Output) {
        for (pid, tid) in self.sampled.drain() {
            let now = clock::tsc();
            let Some(mut current) = Maps::open(tid).ok().and_then(|maps| maps.vmas().ok()) else {
                continue;
            };
            current.retain(|vma| vma.path.as_os_str().is_empty());
            let seen = self.seen.entry(pid).or_default();
            for vma in &current {
                let place = seen.binary_search_by_key(&vma.start, |old| old.start);
                if !place.is_ok_and(|index| seen[index] == *vma) {
                    output.event(events::mapping(pid, now, vma, Vec::new()));
                }
            }
            *seen = current;
        }
    }
}
