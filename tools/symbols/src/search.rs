// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the file that was mapped, and the files with its debug information.
//!
//! The places are those in which gdb looks. A file is used only if its build id, or what stands in
//! for that, shows that it is the right one.

use crate::bytes::Bytes;
use crate::debuginfod;
use crate::elf::Elf;
use crate::region::File;
use crate::status::Status;
use ibs_trace::Mapping;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// The kernel reports no more of a build id than this.
const KERNEL_BUILD_ID_BYTES: usize = 20;

// The kinds of file, by debuginfod's names.
const EXECUTABLE: &str = "executable";
const DEBUGINFO: &str = "debuginfo";

/// Why a file gives no names: as a status for scripts, and in words.
pub(crate) type Unusable = (Status, String);

/// Copies of binaries and debug files, such as a cache or an archive.
pub trait Store: Debug + Send + Sync {
    /// The file with `key`, which is `ID/KIND`.
    ///
    /// `ID` is a build id in hexadecimal or, for a binary without one, is made of its size, time
    /// and path. `KIND` is `executable`, `debuginfo`, `dwp`, or `dwo-` and the id of a unit.
    fn get(&self, key: &str) -> Option<Bytes>;
}

/// Where to look for binaries and their debug files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SearchPaths {
    /// The folder that stands for the traced machine's root, as with perf's `--symfs`.
    pub symfs: Option<PathBuf>,
    /// Folders that are laid out like `/usr/lib/debug`, and are searched before it.
    pub debug_dirs: Vec<PathBuf>,
    /// These are asked first, in order.
    pub stores: Vec<Arc<dyn Store>>,
    /// Whether to ask the servers in `DEBUGINFOD_URLS` for what is found nowhere else.
    pub debuginfod: bool,
    pub(crate) debuginfod_client: debuginfod::Client,
}

/// The key under which a [`Store`] is asked for the file of `mapping`, if the trace identifies it.
pub fn executable_key(mapping: &Mapping) -> Option<String> {
    let file = File {
        path: mapping.path.clone(),
        build_id: mapping.build_id.clone(),
        size: mapping.file_size,
        modified_ns: mapping.modified_ns,
        clues: None,
    };
    file.key(EXECUTABLE)
}

impl File {
    /// The key under which a [`Store`] has the file of `kind` that goes with this binary.
    pub(crate) fn key(&self, kind: &str) -> Option<String> {
        if !self.build_id.is_empty() {
            return Some(format!("{}/{kind}", hex(&self.build_id)));
        }
        let (size, time) = (self.size, self.modified_ns);
        let path = crc32fast::hash(self.undeleted().as_os_str().as_bytes());
        (size != 0 && time != 0).then(|| format!("{size:x}-{time:x}-{path:08x}/{kind}"))
    }

    fn undeleted(&self) -> &Path {
        let path = self.path.as_os_str().as_bytes();
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        Path::new(std::ffi::OsStr::from_bytes(path))
    }

    fn has_build_id_of(&self, elf: &Elf) -> bool {
        let may_be_cut = self.build_id.len() == KERNEL_BUILD_ID_BYTES;
        elf.build_id == self.build_id || (may_be_cut && elf.build_id.starts_with(&self.build_id))
    }
}

fn modified_ns(file: &std::fs::Metadata) -> i128 {
    i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec())
}

/// The search for the files of one binary.
pub(crate) struct Search {
    paths: SearchPaths,
    file: File,
    /// The files that were used, by their keys.
    used: RefCell<BTreeMap<String, Bytes>>,
    /// The first thing that went wrong and that the user could mend.
    hint: OnceCell<String>,
}

impl Search {
    pub fn new(file: File, paths: &SearchPaths) -> Self {
        Self {
            paths: paths.clone(),
            file,
            used: RefCell::default(),
            hint: OnceCell::new(),
        }
    }

    pub fn used(&self) -> Vec<(String, Bytes)> {
        self.used.borrow().clone().into_iter().collect()
    }

    pub fn hint(&self) -> Option<String> {
        self.hint.get().cloned()
    }

    pub fn note(&self, hint: String) {
        self.hint.get_or_init(|| hint);
    }

    /// Records that `elf` was used as the binary's file of `kind`.
    pub fn mark_used(&self, kind: &str, elf: &Elf) {
        let entry = self.file.key(kind).map(|key| (key, elf.bytes.clone()));
        self.used.borrow_mut().extend(entry);
    }

    /// The file that ran or, if that is gone, its debug file.
    pub fn binary(&self) -> Result<Elf, Unusable> {
        let id = &self.file.build_id;
        let is_it = |elf: &Elf| id.is_empty() || self.file.has_build_id_of(elf);
        let elf = match self.stored(self.file.key(EXECUTABLE)).find(is_it) {
            Some(elf) => elf,
            None => self.at_its_path().or_else(|(status, why)| {
                let mut copies = (self.by_build_id(id, ""))
                    // This is how `perf record` keeps its copies, in ~/.debug.
                    .chain(self.by_build_id(id, "/elf"))
                    .chain(self.fetched(EXECUTABLE, id))
                    .chain(self.stored(self.file.key(DEBUGINFO)))
                    .chain(self.by_build_id(id, ".debug"))
                    .chain(self.fetched(DEBUGINFO, id));
                copies.find(is_it).ok_or_else(|| match self.hint() {
                    Some(hint) => (status, format!("{why}, and {hint}")),
                    None => (status, why),
                })
            })?,
        };
        self.mark_used(if elf.has_code { EXECUTABLE } else { DEBUGINFO }, &elf);
        Ok(elf)
    }

    pub fn at_its_path(&self) -> Result<Elf, Unusable> {
        let (file, path) = (&self.file, self.binary_path());
        let elf = Elf::read(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => (Status::Missing, "it is missing".into()),
            _ => unreadable(error),
        })?;
        let is_same = if !file.build_id.is_empty() {
            file.has_build_id_of(&elf)
        } else if file.size != 0 && file.modified_ns != 0 {
            let then = (file.size, file.modified_ns.into());
            (path.metadata()).is_ok_and(|now| (now.len(), modified_ns(&now)) == then)
        } else if let Some(clues) = &file.clues {
            let now = path.metadata().map_err(unreadable)?;
            // Another inode may be a copy, or the same file seen through another mount.
            let has_code_there = |code| elf.maps_code_as(code);
            if now.ino() != clues.inode && !clues.code.as_ref().is_none_or(has_code_there) {
                let why = "perf saved no build id, and mapped a file with another layout";
                return Err((Status::Rebuilt, why.into()));
            }
            // A copy under `symfs` may well be newer than the recording.
            self.paths.symfs.is_some() || modified_ns(&now) <= clues.mapped_before_ns.into()
        } else {
            let why = "the trace has no build id to check it against";
            return Err((Status::Unverified, why.into()));
        };
        let why = "it was rebuilt or replaced after the recording";
        is_same.then_some(elf).ok_or((Status::Rebuilt, why.into()))
    }

    /// The first debug file of `binary` that has DWARF, or else the first that has symbols.
    pub fn debug_file(&self, binary: &Elf) -> Option<Elf> {
        let id = &binary.build_id;
        let has_id = |elf: &Elf| elf.build_id == *id;
        // A store may have a stripped copy of a binary that is now installed with its DWARF.
        let own_path = (!id.is_empty()).then(|| self.binary_path());
        let candidates = (self.stored(self.file.key(DEBUGINFO)))
            .chain(self.by_build_id(id, ".debug"))
            .chain(read_each(own_path))
            .filter(has_id)
            .chain(self.by_debug_link(binary))
            .chain(self.fetched(DEBUGINFO, id).filter(has_id));
        let mut best = None;
        for elf in candidates {
            if elf.has_dwarf {
                best = Some(elf);
                break;
            } else if elf.has_symtab && !binary.has_symtab {
                best.get_or_insert(elf);
            }
        }
        best.inspect(|elf| self.mark_used(DEBUGINFO, elf))
    }

    fn by_debug_link<'a>(&'a self, binary: &'a Elf) -> impl Iterator<Item = Elf> + 'a {
        let (name, crc) = binary.debug_link().unzip();
        let mapped_in = self.file.path.parent().unwrap_or(Path::new(""));
        let dir = self.rooted(mapped_in);
        let mirrors = self.debug_dirs().flat_map(|d| [under(&d, mapped_in), d]);
        let dirs = [dir.clone(), dir.join(".debug")].into_iter().chain(mirrors);
        let paths = dirs.filter_map(move |dir| Some(dir.join(name.as_ref()?)));
        // The link can have the binary's own name.
        let paths = paths.filter(|path| *path != self.binary_path());
        read_each(paths).filter(move |elf| {
            let is_right = match binary.build_id.is_empty() || elf.build_id.is_empty() {
                true => Some(crc32fast::hash(&elf.bytes)) == crc,
                false => elf.build_id == binary.build_id,
            };
            if let (false, Some(path)) = (is_right, &elf.path) {
                self.note(format!("{} is from another build", path.display()));
            }
            is_right
        })
    }

    /// The file into which `dwz` moved a part of the DWARF of `elf`.
    pub fn supplement(&self, elf: &Elf) -> Option<Elf> {
        let (name, id) = elf.supplement_link()?;
        let key = format!("{}/{DEBUGINFO}", hex(&id));
        let mut paths = Vec::new();
        if name.is_absolute() {
            paths.push(self.rooted(&name));
        } else {
            let real = elf.path.as_ref().and_then(|path| path.canonicalize().ok());
            let origins = real.into_iter().chain([self.binary_path()]);
            paths.extend(origins.map(|path| path.with_file_name(&name)));
        }
        // A package of debug files may have been unpacked elsewhere than in /usr/lib/debug.
        let in_dwz: PathBuf = name.iter().skip_while(|&part| part != ".dwz").collect();
        paths.extend(self.debug_dirs().map(|dir| dir.join(&in_dwz)));
        let found = (self.stored(Some(key.clone())))
            .chain(read_each(paths))
            .chain(self.by_build_id(&id, ".debug"))
            .chain(self.fetched(DEBUGINFO, &id))
            .find(|candidate| candidate.is_supplement(&id));
        match &found {
            Some(found) => drop(self.used.borrow_mut().insert(key, found.bytes.clone())),
            None => self.note(format!("a part of its DWARF is in {}", missing(&name))),
        }
        found
    }

    /// The files that may be the package of split DWARF for `elf`.
    pub fn packages(&self, elf: &Elf) -> impl Iterator<Item = Elf> + '_ {
        let with_suffix = |path: &Path| {
            let mut name = path.as_os_str().to_owned();
            name.push(".dwp");
            PathBuf::from(name)
        };
        let own = with_suffix(&self.binary_path());
        let name = own.file_name().unwrap_or_default();
        let mut paths = vec![own.clone()];
        if let Some(path) = &elf.path {
            paths.extend([with_suffix(path), path.with_file_name(name)]);
        }
        paths.extend(self.debug_dirs().map(|dir| dir.join(name)));
        paths.dedup();
        self.stored(self.file.key("dwp")).chain(read_each(paths))
    }

    /// The files that may be the `.dwo` file of `kind`, which a compiler in `dir` wrote as `name`.
    pub fn dwo_files(&self, kind: &str, dir: &Path, name: &Path) -> impl Iterator<Item = Elf> + '_ {
        let base = Path::new(name.file_name().unwrap_or_default());
        let beside = self.binary_path().with_file_name("");
        let mut paths = vec![self.rooted(&dir.join(name))];
        for place in [beside].into_iter().chain(self.debug_dirs()) {
            paths.extend([under(&place, &dir.join(name)), under(&place, name)]);
            paths.push(place.join(base));
        }
        self.stored(self.file.key(kind)).chain(read_each(paths))
    }

    fn binary_path(&self) -> PathBuf {
        self.rooted(self.file.undeleted())
    }

    fn rooted(&self, path: &Path) -> PathBuf {
        match &self.paths.symfs {
            Some(root) => under(root, path),
            None => path.to_owned(),
        }
    }

    fn debug_dirs(&self) -> impl Iterator<Item = PathBuf> + '_ {
        let system = self.rooted(Path::new(SYSTEM_DEBUG_DIR));
        self.paths.debug_dirs.iter().cloned().chain([system])
    }

    fn stored(&self, key: Option<String>) -> impl Iterator<Item = Elf> + '_ {
        let stores = self.paths.stores.iter();
        stores.filter_map(move |store| Elf::new(store.get(key.as_ref()?)?).ok())
    }

    fn by_build_id(&self, id: &[u8], suffix: &str) -> impl Iterator<Item = Elf> + '_ {
        let name = |(first, rest)| format!(".build-id/{first:02x}/{}{suffix}", hex(rest));
        let name = id.split_first().map(name);
        read_each((self.debug_dirs()).filter_map(move |dir| Some(dir.join(name.as_ref()?))))
    }

    /// The request is made only when the iterator is advanced.
    fn fetched<'a>(&'a self, kind: &'a str, id: &'a [u8]) -> impl Iterator<Item = Elf> + 'a {
        let wanted = (self.paths.debuginfod && !id.is_empty()).then_some(id);
        read_each(wanted.into_iter().filter_map(move |id| {
            let answer = self.paths.debuginfod_client.find(kind, &hex(id));
            answer.map_err(|why| self.note(why)).ok()?
        }))
    }
}

pub(crate) fn unreadable(error: io::Error) -> Unusable {
    (Status::Unreadable, format!("it cannot be read: {error}"))
}

pub(crate) fn missing(path: &Path) -> String {
    format!("{}, which is missing or from another build", path.display())
}

fn read_each(paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = Elf> {
    paths.into_iter().filter_map(|path| Elf::read(&path).ok())
}

/// `path` within `dir`, even if it is absolute.
fn under(dir: &Path, path: &Path) -> PathBuf {
    dir.join(path.strip_prefix("/").unwrap_or(path))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    pairs.concat()
}
