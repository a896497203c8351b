// SPDX-License-Identifier: MIT OR GPL-2.0

//! Notices CPUs that go offline or come online. The events of a whole CPU do not survive that.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use crate::backend::Backend;
use crate::cpus::CpuList;
use crate::options::Options;

pub struct Hotplug {
    /// The user has named no CPUs, so any new one is wanted too.
    wants_all: bool,
    /// If whole CPUs are sampled: the [`generation`] in which each got its events.
    generations: BTreeMap<u32, Option<u64>>,
    /// Those that have lost their events, or have yet to get them.
    unsampled: BTreeSet<u32>,
}

/// A number that is new each time that `cpu` comes online, and none while it is offline. Linux
/// makes this folder anew each time.
fn generation(cpu: u32) -> Option<u64> {
    let folder = std::fs::metadata(format!("/sys/devices/system/cpu/cpu{cpu}/topology"));
    folder.ok().map(|folder| folder.ino())
}

impl Hotplug {
    /// Call this before the back end starts.
    pub fn new(options: &Options, backend: &dyn Backend) -> Self {
        // perf also reports the mappings that are made on the CPUs which are not sampled.
        let watched = (backend.samples_whole_cpus(&options.scope)).then(CpuList::present);
        let watched = watched.and_then(Result::ok).unwrap_or_default();
        Self {
            wants_all: options.cpus.is_none(),
            generations: watched.iter().map(|cpu| (cpu, generation(cpu))).collect(),
            unsampled: BTreeSet::new(),
        }
    }

    /// Has the CPUs that are back sampled again. Gives those that have missed some of the time
    /// since the last call.
    pub fn poll(&mut self, backend: &mut dyn Backend) -> BTreeSet<u32> {
        let mut missed = self.unsampled.clone();
        for (&cpu, known) in &mut self.generations {
            let now = generation(cpu);
            if now == *known {
                continue;
            }
            missed.insert(cpu);
            // The folder comes a moment before the CPU does, so this may need another try.
            if backend.renew_cpu(cpu) && now.is_some() {
                self.unsampled.remove(&cpu);
                *known = now;
            } else {
                self.unsampled.insert(cpu);
                *known = None;
            }
        }
        let has_ring = |cpu: &u32| backend.cpus().binary_search(cpu).is_ok();
        missed.retain(has_ring);
        if self.wants_all {
            let online = CpuList::online().unwrap_or_default();
            missed.extend(online.iter().filter(|cpu| !has_ring(cpu)));
        }
        missed
    }
}
