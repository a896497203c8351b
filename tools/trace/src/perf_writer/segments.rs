// SPDX-License-Identifier: MIT OR GPL-2.0

//! The read-only parts of a binary around its code.
//!
//! perf's unwinder reads `.eh_frame` through their mappings, but the driver reports only the
//! mappings that a sample has touched.

use crate::{Event, Mapping};
use std::collections::BTreeSet;

/// By process, each address at which a binary or some other memory begins.
pub(super) struct Segments(BTreeSet<(i32, u64)>);

impl Segments {
    pub(super) fn new(events: &[Event]) -> Self {
        let starts = events.iter().filter_map(|event| match event {
            Event::Mapping(m) if m.writable || m.build_id.is_empty() => Some((m.pid, m.start)),
            Event::Mapping(m) => Some((m.pid, m.start.saturating_sub(m.offset))),
            _ => None,
        });
        Self(starts.collect())
    }

    /// The file before and after `code`, as linkers lay it out, up to whatever comes next.
    pub(super) fn around(&self, code: &Mapping) -> Vec<Mapping> {
        let is_binary = code.lazy && code.executable && !code.build_id.is_empty();
        let Some(origin) = code.start.checked_sub(code.offset).filter(|_| is_binary) else {
            return Vec::new();
        };
        let mut above = self.0.range((code.pid, code.end)..=(code.pid, u64::MAX));
        let next = above.next().map_or(u64::MAX, |&(_, start)| start);
        let end = origin.saturating_add(code.file_size).min(next);
        let parts = [origin..code.start, code.end..end].into_iter();
        let parts = parts.filter(|part| !part.is_empty()).map(|part| Mapping {
            start: part.start,
            end: part.end,
            offset: part.start - origin,
            executable: false,
            ..code.clone()
        });
        parts.collect()
    }
}
