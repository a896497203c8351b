// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each process had mapped, at any time.

use crate::layout::{Layout, RegionId};
use crate::region::{File, FileId, Region, Regions};
use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::{Event, KernelSymbol, Mapping, Sample};
use std::sync::Arc;

/// Identifies an address space: one process, from its fork or exec to its next exec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpaceId {
    /// The process. It is `None` for the kernel's and a guest's addresses, and for samples that have no pid.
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
    /// The address of the sample's instruction, or 0.
    pub(crate) ip: u64,
    pub(crate) is_guest: bool,
}

/// One address space, from the time `since`.
#[derive(Default)]
struct Image {
    since: u64,
    name: Option<String>,
    /// The last names of the other threads.
    threads: HashMap<i32, String>,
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
    /// The last name of each thread id, in whichever process.
    thread_names: HashMap<i32, String>,
    regions: Regions,
    /// The files that the stacks of allocations lie in, by their ids in the trace.
    pub(crate) heap_binaries: HashMap<u32, FileId>,
    /// The driver reported the mappings, and so only those that samples needed.
    pub(crate) is_partial: bool,
}

impl AddressSpaces {
    /// Replays a trace's `events`, which may be in any order.
    pub fn new(mut events: Vec<Event>) -> Self {
        // Lazily reported anonymous memory comes after whatever is reported with it as lying below.
        events.sort_by_key(|event| match event {
            Event::Fork(fork) => (fork.tsc, false),
            Event::Exec(exec) => (exec.tsc, false),
            Event::Name(name) => (name.tsc, false),
            Event::Mapping(mapping) => (mapping.tsc, mapping.lazy && !mapping.path.has_root()),
            Event::Unmap(unmap) => (unmap.tsc, false),
            _ => (0, false),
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
            Event::Name(name) => {
                self.thread_names.insert(name.tid, name.name.clone());
                self.latest(name.pid).threads.insert(name.tid, name.name);
            }
            Event::Mapping(mapping) if mapping.start < mapping.end => self.map(&mapping),
            Event::Unmap(unmap) if unmap.start < unmap.end => {
                let layout = self.latest(unmap.pid).layout_mut();
                layout.set(unmap.start..unmap.end, unmap.tsc, None, false);
            }
            Event::HeapBinary(binary) => {
                let file = self.regions.intern(&binary.mapping);
                self.heap_binaries.insert(binary.id, file);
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
            ..Image::default()
        };
        self.images.entry(pid).or_default().push(image);
    }

    fn map(&mut self, mapping: &Mapping) {
        let range = mapping.start..mapping.end;
        let layout = &self.latest(mapping.pid).layout;
        let overlapped = layout.now_within(range.clone());
        let below = (range.start.checked_sub(1)).and_then(|last| layout.at(last, mapping.tsc));
        let id = self.regions.add(mapping, overlapped, below);
        self.is_partial |= mapping.lazy;
        let layout = self.latest(mapping.pid).layout_mut();
        layout.set(range, mapping.tsc, Some(id), mapping.observed);
    }

    /// Where `address` lay for the task of `sample`, at its time.
    #[inline]
    pub fn place(&self, sample: &Sample, address: u64) -> Place {
        let time = sample.tsc.unwrap_or(u64::MAX);
        let pid = sample
            .pid
            .filter(|_| !is_kernel_address(address) && !sample.guest);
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
            ip: sample.ip.unwrap_or(0),
            is_guest: sample.guest,
        }
    }

    /// The code mapping of the binary whose variables could be at `place`.
    ///
    /// This is for a trace that has all mappings, as the loader made them. Its first mapping of a
    /// library spans every segment, so only the code mapping is sure to tell the load address.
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

    /// The nearest code of a binary below `place`.
    pub(crate) fn code_below(&self, place: &Place) -> Option<&Region> {
        let below = self
            .image(place.space)?
            .layout
            .below(place.address, place.time);
        (below.map(|id| self.region(id))).find(|region| region.executable && region.file.is_some())
    }

    fn image(&self, space: SpaceId) -> Option<&Image> {
        self.images.get(&space.pid?)?.get(space.generation as usize)
    }

    /// The region that a [`Place`] names.
    #[inline]
    pub fn region(&self, id: RegionId) -> &Region {
        self.regions.get(id)
    }

    pub(crate) fn file(&self, id: FileId) -> &File {
        self.regions.file(id)
    }

    /// The last name that the process had in this address space.
    pub fn process_name(&self, space: SpaceId) -> Option<&str> {
        self.image(space)?.name.as_deref()
    }

    /// The last name of the process or thread `id`.
    pub fn task_name(&self, id: i32) -> Option<&str> {
        let of_process = self
            .images
            .get(&id)
            .and_then(|images| images.last()?.name.as_ref());
        let of_thread = || self.thread_names.get(&id);
        of_process.or_else(of_thread).map(String::as_str)
    }

    /// The last name of thread `tid` or, if it had none of its own, that of its process.
    pub fn thread_name(&self, space: SpaceId, tid: i32) -> Option<&str> {
        // The kernel's addresses are in no process's space.
        let names = self
            .image(space)
            .map_or(&self.thread_names, |image| &image.threads);
        let own = names.get(&tid).map(String::as_str);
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
