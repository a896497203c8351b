// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the anonymous memory that perf does not report.
//!
//! perf is silent on `munmap` and `mremap`. A block that `realloc` has moved would have no mapping,
//! or that of a file which was once at its address.

use std::collections::HashMap;

use super::events;
use crate::os::{self, maps::Maps, maps::Region};
use crate::record::output::Output;

#[derive(Default)]
pub struct Remaps {
    /// A thread of each process that has been sampled since the last look.
    sampled: HashMap<i32, i32>,
    /// What the last look at each process found, in order.
    seen: HashMap<i32, Vec<Region>>,
}

impl Remaps {
    pub fn note(&mut self, pid: i32, tid: i32) {
        self.sampled.insert(pid, tid);
    }

    pub fn forget(&mut self, pid: i32) {
        self.seen.remove(&pid);
    }

    /// What it finds is dated now, since perf may have the truth about any earlier time.
    pub fn look_around(&mut self, output: &mut Output) {
        for (pid, tid) in self.sampled.drain() {
            let now = os::tsc();
            let Some(mut current) = Maps::open(tid).ok().and_then(|maps| maps.regions().ok())
            else {
                continue;
            };
            current.retain(|region| region.path.as_os_str().is_empty());
            let seen = self.seen.entry(pid).or_default();
            for region in &current {
                let place = seen.binary_search_by_key(&region.start, |old| old.start);
                if !place.is_ok_and(|index| seen[index] == *region) {
                    output.event(events::mapping(pid, now, region, Vec::new()));
                }
            }
            *seen = current;
        }
    }
}
