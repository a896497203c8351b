// SPDX-License-Identifier: MIT OR GPL-2.0

//! A user's copies of recorded binaries, by build id, for when the originals are gone.

use std::fs::{self, DirBuilder, File, FileTimes};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, ffi::OsString};

use nix::unistd::{geteuid, User};
use rustix::fs::{flock, FlockOperation};

use crate::bytes::Bytes;
use crate::search::Store;

const DEFAULT_LIMIT_MIB: u64 = 2048;
/// Each file counts as at least this, which bounds their number.
const LEAST_SIZE: u64 = 256 << 10;
const STEP: usize = 1 << 20;

/// Each name ends so. Nothing else in the folder is ever removed.
const SUFFIXES: [&str; 3] = [".executable", ".debuginfo", ".partial"];

/// A folder of copies, with a limit on its size. Several processes may use it at once.
#[derive(Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
    /// The size of what has been added through this value, which must not push itself out.
    added: u64,
}

impl Cache {
    /// The cache in `folder`, of at most `limit` bytes. The folder is made when a file is added.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        let added = 0;
        Self {
            folder,
            limit,
            added,
        }
    }

    /// The user's: `$IBS_BUILD_ID_DIR`, or else `ibs/build-id` in their folder of caches. Its limit
    /// is `$IBS_BUILD_ID_MIB`, or else 2 GiB.
    pub fn of_user() -> io::Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mebibytes = |text: OsString| text.to_str()?.trim().parse::<u64>().ok();
        let limit = variable("IBS_BUILD_ID_MIB").map_or(Some(DEFAULT_LIMIT_MIB), mebibytes);
        let limit = limit.ok_or(io::Error::other("IBS_BUILD_ID_MIB is not a whole number"))?;

        // Under sudo, these can be another user's.
        let own = |name| {
            let path = PathBuf::from(variable(name)?);
            Some(path).filter(|path| path.is_absolute() && is_own(path))
        };
        let home = || own("HOME").or_else(|| Some(User::from_uid(geteuid()).ok()??.dir));
        let caches = || own("XDG_CACHE_HOME").or_else(|| Some(home()?.join(".cache")));
        let folder = (variable("IBS_BUILD_ID_DIR").map(PathBuf::from))
            .or_else(|| Some(caches()?.join("ibs/build-id")));
        let folder = folder.ok_or(io::Error::other("this user has no home"))?;
        Ok(Self::new(folder, limit.saturating_mul(1 << 20)))
    }

    /// Whether its limit is above 0.
    pub fn is_enabled(&self) -> bool {
        self.limit > 0
    }

    /// Copies `file`, and removes the least recently used copies to make room.
    ///
    /// `is_right` is asked after each MiB whether `file` is still the one that `key` stands for.
    pub fn add(&mut self, key: &str, file: &File, is_right: impl Fn() -> bool) -> io::Result<()> {
        let outcome = self.try_add(key, file, is_right);
        let folder = self.folder.display();
        outcome.map_err(|error| io::Error::new(error.kind(), format!("{folder}: {error}")))
    }

    fn try_add(&mut self, key: &str, file: &File, is_right: impl Fn() -> bool) -> io::Result<()> {
        let (path, original) = (self.path(key), file.metadata()?);
        let size = original.len().max(LEAST_SIZE);
        if size > self.limit - self.added {
            return Err(io::Error::other("the cache's limit is too low for it"));
        }
        self.check_owner()?;
        let used = FileTimes::new().set_accessed(SystemTime::now());
        // `strip` and `patchelf` keep the build id, so a copy of another size is replaced.
        let is_same = |copy: &File| copy.metadata().is_ok_and(|c| c.len() == original.len());
        if let Some(copy) = File::open(&path).ok().filter(is_same) {
            self.added += size;
            return copy.set_times(used);
        }

        let mut copy = self.reserve(original.len())?;
        let mut buffer = vec![0; STEP];
        for position in (0..original.len()).step_by(STEP) {
            let part = &mut buffer[..(original.len() - position).min(STEP as u64) as usize];
            file.read_exact_at(part, position)?;
            copy.write_all(part)?;
            if !is_right() {
                return Err(io::Error::other("the file has changed since it ran"));
            }
        }
        if file.metadata()?.modified()? != original.modified()? {
            return Err(io::Error::other("the file changed while it was copied"));
        }
        copy.persist(path)?.set_times(used)?;
        self.added += size;
        Ok(())
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(key.replace('/', "."))
    }

    /// Another user must neither get the copies nor choose where they go.
    fn check_owner(&self) -> io::Result<()> {
        let is_safe = |path: &Path| {
            let owner = |status: fs::Metadata| [0, geteuid().as_raw()].contains(&status.uid());
            fs::symlink_metadata(path).map_or(true, owner)
        };
        let is_private = fs::metadata(&self.folder).map_or(true, |s| s.mode() & 0o022 == 0);
        // The default path has three parts below the home.
        match is_private && self.folder.ancestors().take(3).all(is_safe) {
            true => Ok(()),
            false => Err(io::Error::other("another user can change it")),
        }
    }

    /// Makes room, and gives a new file that already has its `size`, so that others count it.
    fn reserve(&self, size: u64) -> io::Result<tempfile::NamedTempFile> {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700).create(&self.folder)?;
        self.check_owner()?;
        // NFS locks only a file that is open for writing.
        let mut options = File::options();
        let lock = (options.append(true).create(true)).open(self.folder.join("lock"))?;
        flock(&lock, FlockOperation::LockExclusive)?;

        let describe = |entry: fs::DirEntry| {
            let (name, status) = (
                entry.file_name().into_string().ok()?,
                entry.metadata().ok()?,
            );
            SUFFIXES.iter().find(|&suffix| name.ends_with(suffix))?;
            Some((status.accessed().ok()?, status.len().max(LEAST_SIZE), name))
        };
        let mut copies = Vec::from_iter(fs::read_dir(&self.folder)?.flatten().filter_map(describe));
        copies.sort_unstable();
        let mut total = size.max(LEAST_SIZE);
        for (_, size, name) in copies.into_iter().rev() {
            total = total.saturating_add(size);
            if total > self.limit {
                // Another process may have renamed it meanwhile.
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
        let copy = tempfile::NamedTempFile::with_suffix_in(".partial", &self.folder)?;
        copy.as_file().set_len(size)?;
        Ok(copy)
    }
}

/// Whether `path`, or else the folder that it would be made in, belongs to this user.
fn is_own(path: &Path) -> bool {
    let status = path.ancestors().find_map(|path| fs::metadata(path).ok());
    status.is_some_and(|status| status.uid() == geteuid().as_raw())
}

impl Store for Cache {
    fn get(&self, key: &str) -> Option<Bytes> {
        let is_usable = self.is_enabled() && self.check_owner().is_ok();
        is_usable.then(|| Bytes::map(&self.path(key)).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    fn add(cache: &mut Cache, id: u8, size: u64) -> io::Result<()> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![id; size as usize]).unwrap();
        cache.add(&format!("{id}/executable"), &file, || true)
    }

    fn present(cache: &Cache) -> Vec<u8> {
        let is_whole = |id: &u8| {
            let copy = cache.get(&format!("{id}/executable"));
            copy.inspect(|bytes| assert!(bytes.iter().all(|byte| byte == id)))
        };
        (0..20).filter(|id| is_whole(id).is_some()).collect()
    }

    #[test]
    fn the_least_recently_used_copies_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Cache::new(folder.path().join("new/cache"), 3 * LEAST_SIZE);
        for id in [1, 2, 3, 1] {
            add(&mut open(), id, 10).unwrap();
        }
        let own = folder.path().join("new/cache/notes");
        fs::write(&own, "").unwrap();
        add(&mut open(), 4, 10).unwrap();
        assert_eq!(present(&open()), [1, 3, 4]);
        assert!(own.exists());

        let mut cache = open();
        assert!(add(&mut cache, 5, 3 * LEAST_SIZE + 1).is_err());
        add(&mut cache, 6, 3 * LEAST_SIZE).unwrap();
        assert!(add(&mut cache, 7, 10).is_err());
        assert_eq!(present(&cache), [6]);
    }

    #[test]
    fn writers_at_once_leave_whole_files_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Cache::new(folder.path().join("cache"), 5 * LEAST_SIZE);
        // One can push out what another is still writing, which then fails.
        let write = || (0..20).for_each(|id| drop(add(&mut open(), id, LEAST_SIZE)));
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(write))));
        add(&mut open(), 0, LEAST_SIZE).unwrap();
        assert!((1..=5).contains(&present(&open()).len()));
    }

    #[test]
    fn a_changed_file_or_an_open_folder_gives_no_copy() {
        let folder = tempfile::tempdir().unwrap();
        let mut cache = Cache::new(folder.path().join("cache"), 1 << 30);
        add(&mut cache, 1, 10).unwrap();
        let original = File::open(cache.path("1/executable")).unwrap();
        assert!(cache.add("2/executable", &original, || false).is_err());
        assert_eq!(fs::read_dir(&cache.folder).unwrap().count(), 2);

        fs::set_permissions(&cache.folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(add(&mut cache, 3, 10).is_err());
        assert!(present(&cache).is_empty());
    }
}
