// SPDX-License-Identifier: MIT OR GPL-2.0

//! Recognises a binary's code that a process has copied to huge pages, at the same address.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ibs_trace::Mapping;
use object::elf::PF_X;
use object::{Object, ObjectSegment, ReadCache, SegmentFlags};

use super::binaries::identify;
use super::process::{locate_under, open_regular, Process};

const PAGE: u64 = 4096;

/// The file's mapping that the executable `memory` has taken the place of, if there is one.
///
/// `files` are the process's mappings of files. A library shows where it was loaded by those that
/// it has kept. The program may have kept none, but its entry point is in the auxiliary vector.
pub fn original(process: &Process, files: &[Mapping], memory: &Mapping) -> Option<Mapping> {
    let program = || {
        let file = open_regular(process.locate("exe")?)?;
        match_code(process, (&file, &process.link("exe")?), None, memory)
    };
    let library = |neighbour: &Mapping| {
        let path = process.own_path(&neighbour.path);
        let file = open_regular(locate_under(process.root()?, &path)?)?;
        // A newer file may have the path by now, but then it ends in " (deleted)" here.
        match_code(process, (&file, &neighbour.path), Some(neighbour), memory)
    };
    let below = files.iter().rfind(|file| file.end <= memory.start);
    let above = files.iter().find(|file| file.start >= memory.end);
    program().or_else(|| below.into_iter().chain(above).find_map(library))
}

fn match_code(
    process: &Process,
    (file, path): (&File, &Path),
    neighbour: Option<&Mapping>,
    memory: &Mapping,
) -> Option<Mapping> {
    let data = ReadCache::new(file);
    let elf = object::File::parse(&data).ok()?;
    // How far it was moved from its link-time addresses.
    let bias = match neighbour {
        None => {
            let entry = process.auxiliary_value(libc::AT_ENTRY, if elf.is_64() { 8 } else { 4 })?;
            entry.wrapping_sub(elf.entry())
        }
        Some(neighbour) => {
            let has_it = |(offset, size): (u64, u64)| {
                (offset / PAGE * PAGE..offset.saturating_add(size)).contains(&neighbour.offset)
            };
            // Two segments can share a page of the file. A mapping that starts there is the later's.
            let segment = elf.segments().filter(|s| has_it(s.file_range())).last()?;
            let shift = segment.address().wrapping_sub(segment.file_range().0);
            (neighbour.start.wrapping_sub(neighbour.offset)).wrapping_sub(shift)
        }
    };
    let is_code = |flags| matches!(flags, SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0);
    let mut copy = (elf.segments().filter(|s| is_code(s.flags()))).find_map(|segment| {
        let (first, (offset, size)) = (segment.address().wrapping_add(bias), segment.file_range());
        let mut copy = memory.clone();
        copy.start = memory.start.max(first);
        copy.end = memory.end.min(first.checked_add(size)?);
        copy.offset = offset.checked_add(copy.start - first)?;
        (copy.start < copy.end).then_some(copy)
    })?;
    identify(file, &mut copy)?;
    copy.path = process.own_path(path);
    (copy.copied, copy.shared, copy.device, copy.inode) = (true, false, 0, 0);
    (!has_other_code(process, file, &copy)).then_some(copy)
}

/// Whether the memory is seen to differ from the file. Where ptrace is restricted it cannot be
/// read, and then its place in the binary has to do.
fn has_other_code(process: &Process, file: &File, copy: &Mapping) -> bool {
    let size = (copy.end - copy.start).min(PAGE) as usize;
    let read = |file: &File, position| {
        let mut bytes = vec![0; size];
        file.read_exact_at(&mut bytes, position).ok()?;
        Some(bytes)
    };
    let Some(in_memory) = process.file("mem").and_then(|mem| read(&mem, copy.start)) else {
        return false;
    };
    // Breakpoints and probes change a few bytes.
    let in_file = read(file, copy.offset).unwrap_or_default();
    let same = in_file.iter().zip(in_memory).filter(|(a, b)| *a == b);
    same.count() < size - size / 64
}
