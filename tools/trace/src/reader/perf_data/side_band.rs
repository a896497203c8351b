// SPDX-License-Identifier: MIT OR GPL-2.0

//! The events of a `perf.data` on their way out, and the build ids that belong to them.

use super::features::Features;
use crate::perf::file::KERNEL_NAME;
use crate::perf::Decoded;
use crate::{Event, Kernel, Mapping};
use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;

/// So many mappings can wait for their build ids.
const MAX_HELD: usize = 50_000;

#[derive(Default)]
pub(super) struct SideBand {
    /// In the pipe format, `perf inject --build-ids` gives a file's id only with its first sample.
    /// Whoever reads a live pipe cannot wait for that.
    pub(super) holds_mappings: bool,
    /// [`Mapping::mapped_before_ns`].
    pub(super) written_ns: i64,
    held: VecDeque<Event>,
    ready: VecDeque<Event>,
}

impl SideBand {
    pub(super) fn len(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn add(&mut self, decoded: Decoded) {
        match decoded {
            Decoded::Event(Event::Mapping(mapping)) if mapping.pid == -1 => {
                kernel(mapping)
                    .into_iter()
                    .for_each(|all| self.hold(all.into()));
            }
            Decoded::Event(event @ Event::Mapping(_)) => self.hold(event),
            Decoded::Event(event) => self.ready.push_back(event),
            Decoded::Exec(exec, name) => self.ready.extend([exec.into(), name.into()]),
            _ => {}
        }
    }

    fn hold(&mut self, event: Event) {
        self.held.push_back(event);
        if !self.holds_mappings || self.held.len() > MAX_HELD {
            self.ready.extend(self.held.pop_front());
        }
    }

    /// Lets go of everything, since the file has ended.
    pub(super) fn finish(&mut self, statistics: Vec<Event>) {
        self.ready.append(&mut self.held);
        self.ready.extend(statistics);
    }

    #[inline]
    pub(super) fn pop(&mut self, features: &Features) -> Option<Event> {
        let mut event = self.ready.pop_front()?;
        match &mut event {
            Event::Mapping(mapping) if mapping.build_id.is_empty() => {
                let known = features.build_ids.get(&mapping.path);
                match known.filter(|id| !id.is_empty()) {
                    Some(id) => mapping.build_id.clone_from(id),
                    None => mapping.mapped_before_ns = self.written_ns,
                }
            }
            Event::Kernel(kernel) if kernel.build_id.is_empty() => {
                kernel.build_id.clone_from(&features.kernel_build_id);
            }
            _ => {}
        }
        Some(event)
    }
}

/// perf names the kernel's mapping after a symbol, and gives that symbol's address as the offset.
fn kernel(mapping: Mapping) -> Option<Kernel> {
    let name = mapping.path.as_os_str().as_bytes();
    let symbol = name.strip_prefix(KERNEL_NAME.as_bytes())?;
    Some(Kernel {
        // On x86-64 the two are at the same address.
        text_start: match symbol {
            b"_text" | b"_stext" => mapping.offset,
            _ => 0,
        },
        build_id: mapping.build_id,
        ..Kernel::default()
    })
}
