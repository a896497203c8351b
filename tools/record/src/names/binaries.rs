// SPDX-License-Identifier: MIT OR GPL-2.0

//! Opens the file of a mapping, wherever it now is, and finds its debug file.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use ibs_core::recording::build_id;
use ibs_trace::Mapping;
use object::{Object, ReadCache};
use rustix::fs::fstatfs;

use super::process::{locate_under, open_regular, Process};

/// The binary of a mapping, open.
pub struct Binary {
    pub mapping: Mapping,
    pub file: File,
    /// The root under which it is at its path, unless it has been deleted.
    pub root: Option<OwnedFd>,
    /// The recorder has it at that path too, and so may a report.
    pub is_visible: bool,
}

impl Binary {
    /// Looks for it as the recorder sees it, and then as each of `relatives` does. The first of
    /// those is the process that mapped it, and the others stand in for that once it has ended.
    pub fn open(mapping: &Mapping, relatives: impl Iterator<Item = i32>) -> Option<Self> {
        let found = |located: Option<OwnedFd>, root, is_visible| {
            let file = open_regular(located?).filter(|file| is_file_of(file, mapping))?;
            // A copy of the first segment on huge pages has the build id, but is not the binary.
            (fstatfs(&file).ok()?.f_type != libc::HUGETLBFS_MAGIC).then_some(())?;
            Some(Self {
                mapping: mapping.clone(),
                file,
                root,
                is_visible,
            })
        };
        let at_its_path = |process: &Process, is_visible| {
            let root = process.root()?;
            found(locate_under(&root, &mapping.path), Some(root), is_visible)
        };
        // Only a privileged user may follow the links in `map_files`.
        let links = [
            "exe".into(),
            format!("map_files/{:x}-{:x}", mapping.start, mapping.end),
        ];
        let through = |process: Process| {
            let linked = |link: &String| found(process.locate(link), None, false);
            at_its_path(&process, false).or_else(|| links.iter().find_map(linked))
        };
        at_its_path(&Process::own()?, true)
            .or_else(|| relatives.filter_map(Process::open).find_map(through))
    }

    /// Its separate debug file, if a report might not find that later. Those that the system's
    /// packages have installed are large, and can be installed again.
    pub fn debug_file(&self) -> Option<File> {
        let (root, id) = (self.root.as_ref()?, &self.mapping.build_id);
        let (first, rest) = id.split_first()?;
        let folder = self.mapping.path.parent()?;
        let mut folders = vec![folder.into(), folder.join(".debug")];
        let mut paths = Vec::new();
        if !self.is_visible {
            let system = Path::new("/usr/lib/debug");
            let rest = Vec::from_iter(rest.iter().map(|byte| format!("{byte:02x}"))).concat();
            paths.push(system.join(format!(".build-id/{first:02x}/{rest}.debug")));
            folders.push(system.join(folder.strip_prefix("/").ok()?));
        }
        if let Some(name) = self.debug_link() {
            paths.extend(folders.iter().map(|folder| folder.join(&name)));
        }
        let others = paths.iter().filter(|&path| *path != self.mapping.path);
        let mut files = others.filter_map(|path| open_regular(locate_under(root, path)?));
        files.find(|file| is_file_of(file, &self.mapping))
    }

    fn debug_link(&self) -> Option<PathBuf> {
        let data = ReadCache::new(&self.file);
        let (name, _) = object::File::parse(&data).ok()?.gnu_debuglink().ok()??;
        Some(OsStr::from_bytes(name).into())
    }
}

/// Fills in what identifies `file`, as the driver does.
pub fn identify(file: &File, mapping: &mut Mapping) -> Option<()> {
    let status = file.metadata().ok()?;
    let seconds = status.mtime().checked_mul(1_000_000_000)?;
    mapping.file_size = status.len();
    mapping.modified_ns = seconds.checked_add(status.mtime_nsec())?;
    let read = |position, bytes: &mut [u8]| file.read_at(bytes, position).unwrap_or(0);
    let id = build_id::find(read, &mut [0; 4096]).unwrap_or_default();
    mapping.build_id = id.bytes[..id.size.into()].to_vec();
    Some(())
}

/// Whether `file` is an ELF file, and the one that `mapping` is of.
pub fn is_file_of(file: &File, mapping: &Mapping) -> bool {
    let (mut found, mut magic) = (Mapping::default(), [0; 4]);
    let is_elf = file.read_exact_at(&mut magic, 0).is_ok() && magic == object::elf::ELFMAG;
    is_elf
        && identify(file, &mut found).is_some()
        && match mapping.build_id.is_empty() {
            // The kernel cuts a long build id short.
            false => found.build_id.starts_with(&mapping.build_id),
            true => {
                (found.file_size, found.modified_ns) == (mapping.file_size, mapping.modified_ns)
            }
        }
}
