// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads the vDSO, which is the same in all processes of one word size.

use std::os::unix::fs::FileExt;

use ibs_trace::Mapping;

use super::process::Process;

/// Real ones have two to four pages.
const MAX_SIZE: u64 = 1 << 20;

/// The image that `mapping` is of. The recorder has the 64-bit one itself.
pub fn read(mapping: &Mapping) -> Option<Vec<u8>> {
    let (process, pointer_size) = match mapping.start >> 32 {
        0 => (Process::open(mapping.pid)?, 4),
        _ => (Process::own()?, 8),
    };
    let start = process.auxiliary_value(libc::AT_SYSINFO_EHDR, pointer_size)?;
    let size = mapping.end.checked_sub(mapping.start)?.min(MAX_SIZE);
    let mut image = vec![0; size as usize];
    process.file("mem")?.read_exact_at(&mut image, start).ok()?;
    image.starts_with(&object::elf::ELFMAG).then_some(image)
}
