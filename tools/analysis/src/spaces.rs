// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each process had mapped, at any time.

mod layout;

use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::{Event, Mapping, Sample};
use layout::Layout;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) type FileId = u32;
pub(crate) type RegionId = u32;

/// A file, as it was when it was mapped.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct File {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub size: u64,
    pub modified_ns: i64,
}

/// A mapping through its life: it stays the same region as it grows, and across a fork.
pub(crate) struct Region {
    /// The path, a name such as `[heap]`, or `[anon]`.
    pub name: String,
    pub file: Option<FileId>,
    /// Every address that it has had.
    pub extent: Range<u64>,
    /// Where the file's first byte would be.
    origin: u64,
    pub executable: bool,
    writable: bool,
    /// For shared memory: the first region of the same object, which stands for all of them.
    pub shared: Option<RegionId>,
}

impl Region {
    /// The position of `address` in the file.
    pub fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.origin)
    }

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

/// A process between two execs. The kernel's, and that of samples with no pid, has no pid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Space {
    pub pid: Option<i32>,
    generation: u32,
}

/// Where an address of a sample lies.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub space: Space,
    pub region: Option<RegionId>,
    pub address: u64,
    time: u64,
}

#[derive(Default)]
struct Image {
    since: u64,
    name: Option<String>,
    layout: Arc<Layout>,
    /// What a child would inherit now. Most children exec before they change it, so they share it.
    bequest: Option<Arc<Layout>>,
}

impl Image {
    fn layout_mut(&mut self) -> &mut Layout {
        self.bequest = None;
        Arc::make_mut(&mut self.layout)
    }

    fn bequeath(&mut self) -> Arc<Layout> {
        let inherited = || Arc::new(self.layout.inherited());
        self.bequest.get_or_insert_with(inherited).clone()
    }
}

#[derive(Default)]
pub(crate) struct Spaces {
    /// Each pid's images in order of time, over all processes that have had the number.
    images: HashMap<i32, Vec<Image>>,
    thread_names: HashMap<i32, String>,
    regions: Vec<Region>,
    files: Vec<File>,
    file_ids: HashMap<File, FileId>,
    shared_by_path: HashMap<PathBuf, RegionId>,
}

impl Spaces {
    /// Replays `events`, which may be in any order.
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
                let (name, layout) = (parent.name.clone(), parent.bequeath());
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
            bequest: None,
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
            (self.regions.len() - 1) as RegionId
        });
        let extent = &mut self.regions[id as usize].extent;
        *extent = extent.start.min(range.start)..extent.end.max(range.end);
        let layout = self.latest(mapping.pid).layout_mut();
        layout.set(range, mapping.tsc, Some(id), mapping.observed);
    }

    /// The region that `mapping` would be, if it became the next one.
    fn describe(&mut self, mapping: &Mapping) -> Region {
        let path = mapping.path.to_string_lossy();
        let is_anonymous = path.is_empty() || path == "//anon";
        let file = (!is_anonymous && path.starts_with('/')).then(|| self.intern(mapping));
        let next = self.regions.len() as RegionId;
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
    pub fn place(&self, sample: &Sample, address: u64) -> Place {
        let time = sample.tsc.unwrap_or(u64::MAX);
        let pid = sample.pid.filter(|_| !is_kernel_address(address));
        let images = pid.and_then(|pid| self.images.get(&pid));
        let images = images.map_or(&[][..], Vec::as_slice);
        let generation = images
            .partition_point(|image| image.since <= time)
            .saturating_sub(1);
        Place {
            space: Space {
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

    /// The code of the binary whose variables could be at `place`.
    ///
    /// A data mapping does not tell where its binary was loaded, since two segments can share a
    /// page of the file, and the tail of `.bss` is anonymous. The code mapping does.
    pub fn code_beside(&self, place: &Place) -> Option<&Region> {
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

    fn image(&self, space: Space) -> Option<&Image> {
        self.images.get(&space.pid?)?.get(space.generation as usize)
    }

    pub fn region(&self, id: RegionId) -> &Region {
        &self.regions[id as usize]
    }

    pub fn file(&self, id: FileId) -> &File {
        &self.files[id as usize]
    }

    pub fn process_name(&self, space: Space) -> Option<&str> {
        self.image(space)?.name.as_deref()
    }

    pub fn thread_name(&self, space: Space, tid: i32) -> Option<&str> {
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
        parent.layout_mut().set(0..10, 1, Some(1), false);
        let [first, second] = [parent.bequeath(), parent.bequeath()];
        assert!(Arc::ptr_eq(&first, &second));

        let mut child = Image {
            layout: second,
            ..Image::default()
        };
        child.layout_mut().set(0..10, 2, Some(2), false);
        parent.layout_mut().set(0..10, 3, Some(3), false);
        let layouts = [first, child.layout, parent.bequeath()];
        assert_eq!(layouts.map(|layout| layout.at(0, 4)), [1, 2, 3].map(Some));
    }
}
