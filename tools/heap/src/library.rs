// SPDX-License-Identifier: MIT OR GPL-2.0

//! Puts the embedded tracker where the loader can find it.
//!
//! The file stays: a process that outlives the recording still has it in `LD_PRELOAD`, and a report
//! names the tracker's own samples from it.

use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{statvfs, StatVfsMountFlags};
use rustix::process::geteuid;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracker.so"));

/// The library's path. Any user can read it, so that a program may change its user and exec.
pub fn install() -> io::Result<PathBuf> {
    let home = env::var_os("HOME").map(PathBuf::from);
    let parents = [env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
    let mut problems = Vec::new();
    for parent in parents.into_iter().chain(home) {
        match install_in(&parent) {
            Ok(path) => return Ok(path),
            Err(error) => problems.push(format!("{}: {error}", parent.display())),
        }
    }
    problems.dedup();
    Err(io::Error::other(format!(
        "set TMPDIR to a folder that can hold a library ({})",
        problems.join("; ")
    )))
}

fn install_in(parent: &Path) -> io::Result<PathBuf> {
    let refuse = |why| Err(io::Error::other(why));
    let user = geteuid().as_raw();
    let directory = fs::canonicalize(parent)?.join(format!(".ibs-heap-{user}"));
    if directory.to_string_lossy().contains([' ', ':', '$']) {
        return refuse("LD_PRELOAD cannot have a space, colon or dollar sign");
    }
    if statvfs(parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return refuse("it is mounted noexec");
    }
    let outer = fs::metadata(parent)?;
    let is_sticky = outer.mode() & 0o1000 != 0;
    if ![0, user].contains(&outer.uid()) || outer.mode() & 0o022 != 0 && !is_sticky {
        return refuse("another user could replace what is in it");
    }
    match DirBuilder::new().mode(0o700).create(&directory) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let found = fs::symlink_metadata(&directory)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return refuse("the library's folder there is not this user's alone");
    }
    let readable = || Permissions::from_mode(0o755);
    fs::set_permissions(&directory, readable())?;

    let hash = foldhash::quality::FixedState::default().hash_one(LIBRARY);
    let path = directory.join(format!("libibs-heap-{hash:016x}.so"));
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        // Another recording's programs may be loading it at this moment.
        let part = path.with_extension(std::process::id().to_string());
        fs::write(&part, LIBRARY)?;
        fs::set_permissions(&part, readable())?;
        fs::rename(&part, &path)?;
    }
    Ok(path)
}

/// Why the loader will not put the tracker into a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Untrackable {
    /// It has no loader.
    Static,
    /// It is not for x86-64.
    Is32Bit,
}

impl Untrackable {
    /// `None` also for a script, and for a file that cannot be read.
    pub fn find(program: &Path) -> Option<Self> {
        const ELF_32: &[u8] = b"\x7fELF\x01";
        const ELF_64: &[u8] = b"\x7fELF\x02";
        const PT_INTERP: u32 = 3;
        let (mut file, mut header) = (File::open(program).ok()?, [0; 64]);
        file.read_exact(&mut header).ok()?;
        if !header.starts_with(ELF_64) {
            return header.starts_with(ELF_32).then_some(Self::Is32Bit);
        }
        let table = u64::from_le_bytes(*header[32..].first_chunk()?);
        for index in 0..u16::from_le_bytes(*header[56..].first_chunk()?) {
            let (mut kind, offset) = ([0; 4], table.checked_add(56 * u64::from(index))?);
            file.read_exact_at(&mut kind, offset).ok()?;
            if u32::from_le_bytes(kind) == PT_INTERP {
                return None;
            }
        }
        // The loader has no loader either, and can be run as a command.
        let name = program.file_name()?.as_encoded_bytes();
        (!name.starts_with(b"ld-") && name != b"ld.so").then_some(Self::Static)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_library_is_replaced() {
        let parent = tempfile::tempdir().unwrap();
        let path = install_in(parent.path()).unwrap();
        fs::write(&path, b"short").unwrap();
        assert_eq!(install_in(parent.path()).unwrap(), path);
        assert_eq!(fs::read(path).unwrap(), LIBRARY);
    }

    #[test]
    fn a_folder_that_others_can_change_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let path = install_in(parent.path()).unwrap();
        for open in [path.parent().unwrap(), parent.path()] {
            fs::set_permissions(open, Permissions::from_mode(0o777)).unwrap();
            assert!(install_in(parent.path()).is_err());
            fs::set_permissions(open, Permissions::from_mode(0o755)).unwrap();
        }
    }
}
