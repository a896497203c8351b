// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each process had mapped, at any time.

use crate::layout::{Layout, RegionId};
use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::{Event, KernelSymbol, Mapping, Sample};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) type FileId = u32;

/// A file, as it was when it was mapped.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct File {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub size: u64,
    pub modified_ns: i64,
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
        let kind = |r: &Self| {
            (
                r.file,
                r.origin,
                r.executable,
                r.writable,
                r.shared.is_some(),
            )
        };
        kind(self) == kind(other) && self.name == other.name
    }
}

/// Identifies an address space: one process, from its fork or exec to its next exec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpaceId {
    /// The process. It is `None` for the kernel's addresses, and for samples that have no pid.
    pub pid: Option<i32>,
    /// The index among the address spaces that have had this pid.
    generation: u32,
}

/// Where an address lay at the time of a sample.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The address space.
    pub space: SpaceId,
    /// The mapping, if the trace has one for the address.
    pub region: Option<RegionId>,
    /// The virtual address.
    pub address: u64,
    time: u64,
}

/// One address space, from the time `since`.
#[derive(Default)]
struct Image {
    since: u64,
    name: Option<String>,
    layout: Arc<Layout>,
    /// What a child would inherit now. Most children exec before they change it, so they share it.
    for_children: Option<Arc<Layout>>,
}

impl Image {
    fn layout_mut(&mut self) -> &mut Layout {
        self.for_children = None;
        Arc::make_mut(&mut self.layout)
    }

    fn fork(&mut self) -> Arc<Layout> {
        let inherited = || Arc::new(self.layout.inherited());
        self.for_children.get_or_insert_with(inherited).clone()
    }
}

/// The mappings and names of every process in a trace, at any time.
#[derive(Default)]
pub struct AddressSpaces {
    pub(crate) kernel_symbols: Vec<KernelSymbol>,
    pub(crate) boot_id: Option<String>,
    /// Each pid's images in order of time, over all processes that have had the number.
    images: HashMap<i32, Vec<Image>>,
    thread_names: HashMap<i32, String>,
    regions: Vec<Region>,
    files: Vec<File>,
    file_ids: HashMap<File, FileId>,
    shared_by_path: HashMap<PathBuf, RegionId>,
}

impl AddressSpaces {
    /// Replays a trace's `events`, which may be in any order.
    pub fn new(mut events: Vec<Event>) -> Self {
        events.sort_by_key(|event| match event {
            Event::Fork(fork) => fork.tsc,
            Event::Exec(exec) => exec.tsc,
            Event::Name(name) => name.tsc,
            Event::Mapping(mapping) => mapping.tsc,
            Event::Unmap(unmap) => unmap.tsc,
            _ => 0,
        });
        let mut spaces = Self::default();
        events.into_iter().for_each(|event| spaces.apply(event));
        spaces
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Fork(fork) if fork.pid != fork.parent => {
                let parent = self.latest(fork.parent);
                let (name, layout) = (parent.name.clone(), parent.fork());
                self.begin(fork.pid, fork.tsc, name, layout);
            }
            Event::Exec(exec) => {
                let name = self.latest(exec.pid).name.clone();
                self.begin(exec.pid, exec.tsc, name, Arc::default());
            }
            Event::Name(name) if name.tid == name.pid => {
                self.latest(name.pid).name = Some(name.name)
            }
            Event::Name(name) => drop(self.thread_names.insert(name.tid, name.name)),
            Event::Mapping(mapping) if mapping.start < mapping.end => self.map(&mapping),
            Event::Unmap(unmap) if unmap.start < unmap.end => {
                let layout = self.latest(unmap.pid).layout_mut();
                layout.set(unmap.start..unmap.end, unmap.tsc, None, false);
            }
            Event::Kernel(kernel) => self.boot_id = Some(kernel.boot_id),
            Event::KernelSymbols(more) => self.kernel_symbols.extend(more.symbols),
            _ => {}
        }
    }

    fn latest(&mut self, pid: i32) -> &mut Image {
        let images = self
            .images
            .entry(pid)
            .or_insert_with(|| vec![Image::default()]);
        images
            .last_mut()
            .expect("a pid has an image from the start")
    }

    fn begin(&mut self, pid: i32, since: u64, name: Option<String>, layout: Arc<Layout>) {
        let image = Image {
            since,
            name,
            layout,
            for_children: None,
        };
        self.images.entry(pid).or_default().push(image);
    }

    fn map(&mut self, mapping: &Mapping) {
        let range = mapping.start..mapping.end;
        let new = self.describe(mapping);
        let overlapped = self.latest(mapping.pid).layout.now_within(range.clone());
        let same = |&id: &RegionId| self.region(id).continues(&new);
        let id = overlapped.into_iter().find(same).unwrap_or_else(|| {
            self.regions.push(new);
            RegionId(self.regions.len() as u32 - 1)
        });
        let extent = &mut self.regions[id.0 as usize].extent;
        *extent = extent.start.min(range.start)..extent.end.max(range.end);
        let layout = self.latest(mapping.pid).layout_mut();
        layout.set(range, mapping.tsc, Some(id), mapping.observed);
    }

    /// Describes `mapping` as a new region, without adding it yet.
    fn describe(&mut self, mapping: &Mapping) -> Region {
        let path = mapping.path.to_string_lossy();
        let is_anonymous = path.is_empty() || path == "//anon";
        let file = (!is_anonymous && path.starts_with('/')).then(|| self.intern(mapping));
        let next = RegionId(self.regions.len() as u32);
        // All anonymous shared memory is called "/dev/zero (deleted)". A System V key other than 0
        // names one segment.
        let has_key = path.starts_with("/SYSV") && !path.starts_with("/SYSV00000000");
        let has_own_path = has_key || file.is_some() && !path.ends_with(" (deleted)");
        Region {
            name: if is_anonymous {
                "[anon]".into()
            } else {
                path.into()
            },
            file,
            extent: mapping.start..mapping.end,
            origin: file.map_or(0, |_| mapping.start.wrapping_sub(mapping.offset)),
            executable: mapping.executable,
            writable: mapping.writable,
            shared: mapping.shared.then(|| match has_own_path {
                true => *self
                    .shared_by_path
                    .entry(mapping.path.clone())
                    .or_insert(next),
                false => next,
            }),
        }
    }

    fn intern(&mut self, mapping: &Mapping) -> FileId {
        let needs_stat = mapping.build_id.is_empty();
        let file = File {
            path: mapping.path.clone(),
            build_id: mapping.build_id.clone(),
            size: if needs_stat { mapping.file_size } else { 0 },
            modified_ns: if needs_stat { mapping.modified_ns } else { 0 },
        };
        *self.file_ids.entry(file).or_insert_with_key(|file| {
            self.files.push(file.clone());
            (self.files.len() - 1) as FileId
        })
    }

    /// Where `address` lay for the task of `sample`, at its time.
    #[inline]
    pub fn place(&self, sample: &Sample, address: u64) -> Place {
        let time = sample.tsc.unwrap_or(u64::MAX);
        let pid = sample.pid.filter(|_| !is_kernel_address(address));
        let images = pid.and_then(|pid| self.images.get(&pid));
        let images = images.map_or(&[][..], Vec::as_slice);
        let generation = images
            .partition_point(|image| image.since <= time)
            .saturating_sub(1);
        Place {
            space: SpaceId {
                pid,
                generation: generation as u32,
            },
            region: images
                .get(generation)
                .and_then(|image| image.layout.at(address, time)),
            address,
            time,
        }
    }

    /// The code mapping of the binary whose variables could be at `place`.
    ///
    /// A data mapping does not tell where its binary was loaded, since two segments can share a
    /// page of the file, and the tail of `.bss` is anonymous. The code mapping does.
    pub(crate) fn code_of_binary_at(&self, place: &Place) -> Option<&Region> {
        let id = place.region?;
        let own = self.region(id);
        if own.executable && own.file.is_some() {
            return Some(own);
        }
        let layout = &self.image(place.space)?.layout;
        let regions = |id| self.region(id);
        let others_below = |address| {
            layout
                .below(address, place.time)
                .filter(|&other| other != id)
        };
        // A binary may have been loaded into a part that the region once had.
        let start = match others_below(place.address).next() {
            Some(_) => place.address,
            None => own.extent.start,
        };
        let mut below = others_below(start).map(regions).peekable();
        let file = own.file.or_else(|| below.peek()?.file)?;
        let in_file = |region: &&Region| region.file == Some(file);
        let above = layout.above(start, place.time).map(regions);
        (below.take_while(in_file).chain(above.take_while(in_file)))
            .find(|region| region.executable)
    }

    fn image(&self, space: SpaceId) -> Option<&Image> {
        self.images.get(&space.pid?)?.get(space.generation as usize)
    }

    /// The region that a [`Place`] names.
    #[inline]
    pub fn region(&self, id: RegionId) -> &Region {
        &self.regions[id.0 as usize]
    }

    pub(crate) fn file(&self, id: FileId) -> &File {
        &self.files[id as usize]
    }

    /// The last name that the process had in this address space.
    pub fn process_name(&self, space: SpaceId) -> Option<&str> {
        self.image(space)?.name.as_deref()
    }

    /// The last name of thread `tid` or, if it had none of its own, that of its process.
    pub fn thread_name(&self, space: SpaceId, tid: i32) -> Option<&str> {
        let own = self.thread_names.get(&tid).map(String::as_str);
        own.or_else(|| self.process_name(space))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_share_a_layout_until_either_side_changes_it() {
        let mut parent = Image::default();
        parent.layout_mut().set(0..10, 1, Some(RegionId(1)), false);
        let [first, second] = [parent.fork(), parent.fork()];
        assert!(Arc::ptr_eq(&first, &second));

        let mut child = Image {
            layout: second,
            ..Image::default()
        };
        child.layout_mut().set(0..10, 2, Some(RegionId(2)), false);
        parent.layout_mut().set(0..10, 3, Some(RegionId(3)), false);
        let layouts = [first, child.layout, parent.fork()];
        assert_eq!(
            layouts.map(|layout| layout.at(0, 4)),
            [1, 2, 3].map(RegionId).map(Some)
        );
    }
}
