// SPDX-License-Identifier: MIT OR GPL-2.0

//! The mappings that perf does not report, and what it does not say of a mapped file.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use ibs_core::recording::build_id;
use ibs_trace::{Mapping, Unmap};

/// What the process of thread `tid` has mapped now. There is nothing if it has ended.
pub fn scan(pid: i32, tid: i32, tsc: u64) -> Vec<Mapping> {
    let text = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    let mut mappings = Vec::from_iter(text.split(|&byte| byte == b'\n').filter_map(parse));
    for mapping in &mut mappings {
        (mapping.pid, mapping.tsc, mapping.observed) = (pid, tsc, true);
    }
    mappings
}

/// Where a scan has found nothing, between two of its `mappings`.
pub fn holes(mappings: &[Mapping]) -> impl Iterator<Item = Unmap> + '_ {
    let pairs = mappings.iter().zip(mappings.iter().skip(1));
    (pairs.filter(|(below, above)| below.end < above.start)).map(|(below, above)| {
        let mut hole = Unmap::default();
        (hole.tsc, hole.pid) = (below.tsc, below.pid);
        (hole.start, hole.end) = (below.end, above.start);
        hole
    })
}

/// Reads a line of `/proc/PID/maps`.
pub fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || std::str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    let (access, offset) = (next()?, next()?);
    let (major, minor) = next()?.split_once(':')?;

    let mut mapping = Mapping::default();
    (mapping.start, mapping.end, mapping.offset) = (hex(start)?, hex(end)?, hex(offset)?);
    mapping.writable = access.contains('w');
    mapping.executable = access.contains('x');
    mapping.shared = access.contains('s');
    mapping.device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
    mapping.inode = next()?.parse().ok()?;
    mapping.path = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into();
    Some(mapping)
}

/// Identifies mapped files, and reads each one's build id only once.
#[derive(Default)]
pub struct Files(HashMap<(u64, u64, u64, i64), Vec<u8>>);

impl Files {
    /// Adds the file's size, time and build id, unless perf has given the build id.
    pub fn identify(&mut self, mapping: &mut Mapping) {
        if mapping.build_id.is_empty() && mapping.path.has_root() {
            if let Some((path, file)) = find(mapping) {
                mapping.file_size = file.len();
                mapping.modified_ns = file.mtime().wrapping_mul(1_000_000_000) + file.mtime_nsec();
                let key = (file.dev(), file.ino(), file.len(), mapping.modified_ns);
                // Shared files hold data, and may change between any two mappings.
                if !mapping.shared {
                    let id = self.0.entry(key).or_insert_with(|| read_build_id(&path));
                    mapping.build_id.clone_from(id);
                }
            }
        }
        let path = mapping.path.as_os_str().as_bytes();
        // The file may be put back before the report, which checks its build id anyway.
        if let (Some(path), [_, ..]) = (path.strip_suffix(b" (deleted)"), &mapping.build_id[..]) {
            mapping.path = OsStr::from_bytes(path).into();
        }
    }
}

/// A way to the very file of `mapping`, which may be deleted or in another mount namespace.
fn find(mapping: &Mapping) -> Option<(PathBuf, Metadata)> {
    let Mapping {
        pid, start, end, ..
    } = mapping;
    let paths = [
        mapping.path.clone(),
        Path::new(&format!("/proc/{pid}/root")).join(mapping.path.strip_prefix("/").ok()?),
        format!("/proc/{pid}/map_files/{start:x}-{end:x}").into(),
        format!("/proc/{pid}/exe").into(),
    ];
    // On btrfs and overlayfs, `stat` gives another device than the mapping has.
    let is_it = |file: &Metadata| file.is_file() && file.ino() == mapping.inode;
    (paths.into_iter())
        .find_map(|path| Some((path.metadata().ok().filter(is_it)?, path)))
        .map(|(file, path)| (path, file))
}

fn read_build_id(path: &Path) -> Vec<u8> {
    // The path is the traced program's to change, and opening a named pipe must not block.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path);
    let read = |at, buffer: &mut [u8]| {
        (file.as_ref()).map_or(0, |file| file.read_at(buffer, at).unwrap_or(0))
    };
    let id = build_id::find(read, &mut [0; 4096]).unwrap_or_default();
    id.bytes[..id.size.into()].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_bytes() {
        let file = parse(b"7f00-7f80 r-xs 00001000 103:02 77      /a b/\xff (deleted)").unwrap();
        assert_eq!(
            (file.start, file.end, file.offset),
            (0x7f00, 0x7f80, 0x1000)
        );
        assert_eq!(
            [file.writable, file.executable, file.shared],
            [false, true, true]
        );
        assert_eq!((file.device, file.inode), (0x1_0302, 77));
        assert_eq!(file.path.as_os_str().as_bytes(), b"/a b/\xff (deleted)");
        assert_eq!(
            parse(b"10-20 rw-p 00000000 00:00 0 ").unwrap().path,
            Path::new("")
        );
        assert_eq!(parse(b""), None);
    }

    #[test]
    fn a_file_is_identified_only_if_it_is_the_one_that_was_mapped() {
        let (pid, code) = (std::process::id() as i32, parse as *const () as u64);
        let mut mappings = scan(pid, pid, 0).into_iter();
        let mut own = mappings.find(|m| (m.start..m.end).contains(&code)).unwrap();
        let mut replaced = own.clone();
        replaced.inode += 1;
        for mapping in [&mut own, &mut replaced] {
            Files::default().identify(mapping);
        }
        assert_eq!(own.file_size, own.path.metadata().unwrap().len());
        assert_eq!((replaced.file_size, replaced.build_id.len()), (0, 0));
    }
}
