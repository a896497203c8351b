// SPDX-License-Identifier: MIT OR GPL-2.0

//! How perf is to name the kernel's addresses.

use crate::{Event, Kernel, KernelSymbol};
use std::collections::BTreeMap;
use std::fs;

/// Where the names come from.
pub(super) enum KernelNames<'a> {
    /// perf looks for the kernel, and so can also annotate it and name its variables.
    Found(&'a Kernel),
    /// The file lists the symbols that the trace has, which may be none.
    Listed(Vec<&'a KernelSymbol>),
}

impl<'a> KernelNames<'a> {
    pub(super) fn new(events: &'a [Event]) -> Self {
        let (mut kernel, mut symbols) = (None, BTreeMap::new());
        for event in events {
            match event {
                Event::Kernel(known) if known.text_start != 0 => kernel = Some(known),
                Event::KernelSymbols(more) => {
                    symbols.extend(more.symbols.iter().map(|symbol| (symbol.start, symbol)));
                }
                _ => {}
            }
        }
        // Without a build id, perf would take the names from whichever kernel is running.
        let is_identified = |kernel: &Kernel| symbols.is_empty() && !kernel.build_id.is_empty();
        match kernel {
            Some(kernel) if is_identified(kernel) || is_running(kernel) => Self::Found(kernel),
            _ => Self::Listed(symbols.into_values().collect()),
        }
    }
}

/// Whether this is the boot that was recorded, and its symbols show their addresses to this user.
fn is_running(kernel: &Kernel) -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    !kernel.boot_id.is_empty()
        && read("/proc/sys/kernel/random/boot_id").trim() == kernel.boot_id.trim()
        && read("/proc/kallsyms").contains(&format!("{:016x} T _stext\n", kernel.text_start))
}
