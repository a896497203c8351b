// SPDX-License-Identifier: MIT OR GPL-2.0

//! How many samples have no symbol, and what would give most of them one.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::location::{Location, GUEST, KERNEL, UNKNOWN};
use crate::region::VDSO;
use crate::status::{Object, Status};

/// The samples whose instruction has no symbol.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Unnamed {
    /// How many they are.
    pub samples: u64,
    /// The samples that have a valid address, of all engines.
    pub of: u64,
    /// The object that has most of them.
    pub largest: Option<UnnamedPart>,
}

/// The samples without a symbol in one object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnnamedPart {
    /// As in [`Location::object`].
    pub object: String,
    /// How many they are.
    pub samples: u64,
    /// Why they have none, and what would give them one.
    pub remedy: String,
}

impl Unnamed {
    /// Sums up the samples at each of the `locations`, whose binaries are among the `objects`.
    pub fn new<'a>(
        locations: impl Iterator<Item = (&'a Location, u64)>,
        objects: &[Object],
    ) -> Self {
        let (mut this, mut parts) = (Self::default(), HashMap::<&str, u64>::default());
        let is_valid = |at: &Location| at.address.is_some() || !at.frames.is_empty();
        for (location, samples) in locations.filter(|(location, _)| is_valid(location)) {
            this.of += samples;
            if location.function().is_none() && samples > 0 {
                this.samples += samples;
                *parts.entry(&location.object).or_default() += samples;
            }
        }
        let largest = (parts.into_iter()).max_by_key(|&(path, samples)| (samples, Reverse(path)));
        this.largest = largest.map(|(path, samples)| {
            // One path can stand for several builds, of which only some are at fault.
            let builds = objects.iter().filter(|object| object.path == path);
            let object = builds.min_by_key(|o| matches!(o.status, Status::Lines | Status::Symbols));
            UnnamedPart {
                object: path.into(),
                samples,
                remedy: remedy(path, object),
            }
        });
        this
    }
}

fn remedy(path: &str, object: Option<&Object>) -> String {
    const FIND_IT: &str =
        "give --symfs a folder with the file that ran, or run ibs archive where it was recorded";
    let problem = object.and_then(|object| object.problem.as_deref());
    let is_memory =
        ["/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"].map(|p| path.starts_with(p));
    let is_memory = is_memory.contains(&true) && object.is_none_or(|o| o.build_id.is_none());
    let text = match (path, object.map(|object| object.status), problem) {
        (UNKNOWN, ..) => "the file has no mapping for those addresses; record with ibs record, and with a larger --buffer if records were lost",
        (GUEST, ..) => "record inside the guest",
        (KERNEL, _, Some(problem)) => {
            return format!("{problem}; record as a user who sees the addresses in /proc/kallsyms")
        }
        (KERNEL, ..) => "that code is not in /proc/kallsyms, or is of a module that was just coming or going; load modules before recording",
        (VDSO, None, _) => "the file has no copy of it; record with this release of ibs record",
        (VDSO, ..) => "it names only what it exports; install the kernel's debug files",
        (_, status, _) if is_memory || status.is_none() => "that is generated code; have its runtime write a perf map or a jitdump file, as node --perf-prof does",
        (.., Some(problem)) => return format!("{problem}; {FIND_IT}"),
        (_, Some(Status::Stripped), _) => "it is stripped; install its debug file, give --debug-dir or set DEBUGINFOD_URLS",
        _ => "no symbol covers that code; link it without discarding symbols",
    };
    text.into()
}
