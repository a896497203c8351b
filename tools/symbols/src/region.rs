// SPDX-License-Identifier: MIT OR GPL-2.0

//! The mappings in a trace, and the files that they are of.

use crate::history::RegionId;
use foldhash::{HashMap, HashSet};
use ibs_trace::Mapping;
use std::ops::Range;
use std::path::PathBuf;

pub(crate) type FileId = u32;

pub(crate) const VDSO: &str = "[vdso]";

/// The key under which a trace stores the vDSO's image, if `mapping` is of that.
pub fn vdso_key(mapping: &Mapping) -> Option<&'static str> {
    (mapping.path.as_os_str() == VDSO).then_some(match mapping.start >> 32 {
        0 => "vdso32/executable",
        _ => "vdso64/executable",
    })
}

/// A file, as it was when it was mapped.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct File {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub size: u64,
    pub modified_ns: i64,
    /// What there is to go by, if perf saved no build id.
    pub clues: Option<Clues>,
}

/// What perf says of any file that is mapped.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Clues {
    /// As [`Mapping::mapped_before_ns`].
    pub mapped_before_ns: i64,
    pub inode: u64,
    /// The part of the file that was first mapped as code.
    pub code: Option<Range<u64>>,
}

/// One mapping of a process. It stays the same region when it grows, as a heap does, and when a
/// child inherits it.
#[derive(Debug)]
pub struct Region {
    /// The path, a name such as `[heap]`, or `[anon]`.
    pub name: String,
    /// From the lowest address that it ever had to the highest.
    pub extent: Range<u64>,
    /// Its pages may be executed.
    pub executable: bool,
    /// For shared memory: the first region that mapped the same file or segment. All regions
    /// with the same value here see the same bytes at the same [`Self::offset`].
    pub shared: Option<RegionId>,
    pub(crate) file: Option<FileId>,
    /// It is memory, or a file that only stands for memory, so a JIT compiler may have code in it.
    pub(crate) may_be_generated: bool,
    /// As [`Mapping::lazy`].
    pub(crate) lazy: bool,
    /// For lazily reported anonymous memory: a file's writable mapping that ends just where this
    /// starts. This region may then be that file's `.bss`.
    pub(crate) data_below: Option<RegionId>,
    /// It starts where anonymous memory ends, as do the later parts of a `.bss` that is split.
    pub(crate) follows_anonymous: bool,
    /// The address at which the file's first byte would be.
    origin: u64,
    writable: bool,
}

impl Region {
    /// The position of `address` in the mapped file. For anonymous memory it is `address` itself.
    #[inline]
    pub fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.origin)
    }

    /// Whether `other`, which overlaps this region, is the same mapping with another size.
    fn continues(&self, other: &Self) -> bool {
        let kind = |r: &Self| (r.file, r.origin, r.executable, r.writable);
        // Only the driver's reports tell one piece of anonymous shared memory from another.
        let shares_alike = match self.lazy {
            true => self.shared == other.shared,
            false => self.shared.is_some() == other.shared.is_some(),
        };
        let bss = |r: &Self| r.data_below.map(|below| (below, r.extent.start));
        kind(self) == kind(other)
            && self.name == other.name
            && shares_alike
            && bss(self) == bss(other)
    }
}

/// What identifies shared memory in every process that maps it.
#[derive(PartialEq, Eq, Hash)]
enum SharedKey {
    Path(PathBuf),
    /// A System V segment has its id in place of an inode number, and another file may have that.
    Inode {
        device: u64,
        inode: u64,
        is_system_v: bool,
    },
}

/// All regions and files of a trace.
#[derive(Default)]
pub(crate) struct Regions {
    regions: Vec<Region>,
    files: Vec<File>,
    file_ids: HashMap<File, FileId>,
    /// The earliest time of each binary's last change. A source file must not be newer.
    pub built_ns: HashMap<FileId, i64>,
    shared: HashMap<SharedKey, RegionId>,
    /// The files that the trace carries. A vDSO counts as a file only if it is among them.
    pub stored_keys: HashSet<String>,
    /// Which of those each vDSO is.
    pub vdso_keys: HashMap<FileId, &'static str>,
}

impl Regions {
    #[inline]
    pub fn get(&self, id: RegionId) -> &Region {
        &self.regions[id.0 as usize]
    }

    pub fn file(&self, id: FileId) -> &File {
        &self.files[id as usize]
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Forgets the regions. Each file keeps its id.
    pub fn into_files(self) -> Self {
        Self {
            regions: Vec::new(),
            shared: HashMap::default(),
            ..self
        }
    }

    /// The region of `mapping`: one of those that it has `overlapped`, or else a new one. `below`
    /// has the address just before it.
    pub fn add(
        &mut self,
        mapping: &Mapping,
        overlapped: Vec<RegionId>,
        below: Option<RegionId>,
    ) -> RegionId {
        let mut new = self.describe(mapping);
        let follows_anonymous = below.is_some_and(|below| self.get(below).file.is_none());
        if new.lazy && new.file.is_none() {
            let is_data = |r: &Region| r.file.is_some() && r.writable && r.shared.is_none();
            new.data_below = below.filter(|&below| is_data(self.get(below)));
        }
        let same = |&id: &RegionId| self.get(id).continues(&new);
        let id = overlapped.into_iter().find(same).unwrap_or_else(|| {
            self.regions.push(new);
            RegionId(self.regions.len() as u32 - 1)
        });
        let region = &mut self.regions[id.0 as usize];
        region.follows_anonymous |= follows_anonymous;
        let extent = &mut region.extent;
        *extent = extent.start.min(mapping.start)..extent.end.max(mapping.end);
        id
    }

    /// Describes `mapping` as a new region, without adding it yet.
    fn describe(&mut self, mapping: &Mapping) -> Region {
        let path = mapping.path.to_string_lossy();
        let is_anonymous = path.is_empty() || path == "//anon";
        let has_file = !is_anonymous && path.starts_with('/');
        let vdso = vdso_key(mapping).filter(|key| self.stored_keys.contains(*key));
        let file = (has_file || vdso.is_some()).then(|| self.intern(mapping));
        self.vdso_keys.extend(file.zip(vdso));
        let is_memory = !has_file || path.ends_with(" (deleted)") && mapping.build_id.is_empty();
        Region {
            name: if is_anonymous {
                "[anon]".into()
            } else {
                path.into()
            },
            file,
            may_be_generated: is_memory && vdso.is_none(),
            lazy: mapping.lazy,
            data_below: None,
            follows_anonymous: false,
            extent: mapping.start..mapping.end,
            origin: file.map_or(0, |_| mapping.start.wrapping_sub(mapping.offset)),
            executable: mapping.executable,
            writable: mapping.writable,
            shared: mapping.shared.then(|| self.first_sharer(mapping)),
        }
    }

    /// The first region that has the same memory as `mapping`, which may be the one to come.
    fn first_sharer(&mut self, mapping: &Mapping) -> RegionId {
        let next = RegionId(self.regions.len() as u32);
        let path = mapping.path.to_string_lossy();
        let is_system_v = path.starts_with("/SYSV");
        // All anonymous shared memory is called "/dev/zero (deleted)". A System V key other than 0
        // names one segment.
        let has_key = is_system_v && !path.starts_with("/SYSV00000000");
        let is_file = path.starts_with('/') && path != "//anon";
        let key = if mapping.device != 0 {
            SharedKey::Inode {
                device: mapping.device,
                inode: mapping.inode,
                is_system_v,
            }
        } else if has_key || is_file && !path.ends_with(" (deleted)") {
            SharedKey::Path(mapping.path.clone())
        } else {
            return next;
        };
        *self.shared.entry(key).or_insert(next)
    }

    pub fn intern(&mut self, mapping: &Mapping) -> FileId {
        // Stores to a shared mapping change the file's time between two reports of that mapping.
        let keeps_changing = mapping.lazy && mapping.shared && !mapping.executable;
        let needs_stat = mapping.build_id.is_empty() && !keeps_changing;
        let file = File {
            path: mapping.path.clone(),
            build_id: mapping.build_id.clone(),
            size: match vdso_key(mapping) {
                // This keeps the images of the two word sizes apart.
                Some(_) => u64::from(mapping.start >> 32 == 0),
                None if needs_stat => mapping.file_size,
                None => 0,
            },
            modified_ns: if needs_stat { mapping.modified_ns } else { 0 },
            clues: (mapping.mapped_before_ns != 0).then_some(Clues {
                mapped_before_ns: mapping.mapped_before_ns,
                inode: mapping.inode,
                code: None,
            }),
        };
        let id = *self.file_ids.entry(file).or_insert_with_key(|file| {
            self.files.push(file.clone());
            (self.files.len() - 1) as FileId
        });
        if mapping.executable && mapping.modified_ns != 0 {
            let built = self.built_ns.entry(id).or_insert(i64::MAX);
            *built = mapping.modified_ns.min(*built);
        }
        let clues = self.files[id as usize].clues.as_mut();
        if let Some(clues) = clues.filter(|_| mapping.executable) {
            let end = mapping.offset.saturating_add(mapping.end - mapping.start);
            clues.code.get_or_insert(mapping.offset..end);
        }
        id
    }
}
