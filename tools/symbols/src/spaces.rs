// SPDX-License-Identifier: MIT OR GPL-2.0

//! What each process had mapped, at any time.

use crate::bytes::Bytes;
use crate::generated::{FunctionId, Generated};
use crate::history::RegionId;
use crate::layout::{LayoutId, Layouts, View};
use crate::region::{File, FileId, Region, Regions};
use crate::search::Store;
use crate::stored::StoredFiles;
use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::{CodeSymbols, Event, KernelSymbol, Mapping, Sample};
use std::mem;
use std::ops::Range;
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
    pub(crate) time: u64,
    /// The address of the sample's instruction, or 0.
    pub(crate) ip: u64,
    pub(crate) is_guest: bool,
    /// A [`crate::Locator`] knows them already.
    pub(crate) neighbours: Option<Neighbours>,
}

impl Place {
    /// Of a process that has had no exec and no mapping.
    #[inline(always)]
    pub(crate) fn unmapped(sample: &Sample, address: u64) -> Self {
        let pid = (sample.pid).filter(|_| !is_kernel_address(address) && !sample.guest);
        Self {
            space: SpaceId { pid, generation: 0 },
            region: None,
            address,
            time: sample.tsc.unwrap_or(u64::MAX),
            ip: sample.ip.unwrap_or(0),
            is_guest: sample.guest,
            neighbours: None,
        }
    }
}

/// The code mappings of the binaries that may have a variable at some place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Neighbours {
    /// As [`AddressSpaces::code_of_binary_at`].
    pub of_binary: Option<RegionId>,
    /// As [`AddressSpaces::code_below`].
    pub below: Option<RegionId>,
}

/// One address space, from the time `since`.
struct Image {
    since: u64,
    /// It is shared with the children that keep it.
    name: Option<Arc<str>>,
    /// The last names of the other threads.
    threads: HashMap<i32, Arc<str>>,
    layout: LayoutId,
}

impl Image {
    fn new(since: u64, name: Option<Arc<str>>, layout: LayoutId) -> Self {
        Self {
            since,
            name,
            threads: HashMap::default(),
            layout,
        }
    }
}

/// The index of the one of a pid's `images` that it had at `time`.
#[inline]
fn generation(images: &[Image], time: u64) -> usize {
    let after = images.partition_point(|image| image.since <= time);
    after.saturating_sub(1)
}

/// The mappings and names of every process in a trace, at any time.
#[derive(Default)]
pub struct AddressSpaces {
    pub(crate) kernel_symbols: Vec<KernelSymbol>,
    pub(crate) kernel: Option<ibs_trace::Kernel>,
    pub(crate) generated: Generated,
    pub(crate) stored: Arc<StoredFiles>,
    /// Each pid's images in order of time, over all processes that have had the number.
    images: HashMap<i32, Vec<Image>>,
    /// The last name of each thread id, in whichever process.
    thread_names: HashMap<i32, Arc<str>>,
    layouts: Layouts,
    pub(crate) regions: Regions,
    /// The files that the stacks of allocations lie in, by their ids in the trace.
    pub(crate) heap_binaries: HashMap<u32, FileId>,
    /// The driver reported the mappings, and so only those that samples needed.
    pub(crate) is_partial: bool,
}

impl AddressSpaces {
    /// Replays a trace's `events`, which may be in any order.
    pub fn new(events: Vec<Event>) -> Self {
        Self::with_regions(events, Regions::default())
    }

    pub(crate) fn with_regions(mut events: Vec<Event>, regions: Regions) -> Self {
        let (mut parts, mut code) = (Vec::new(), Vec::new());
        for event in &mut events {
            match event {
                Event::StoredFile(part) => parts.push(mem::take(part)),
                Event::CodeSymbols(symbols) => code.push(mem::take(symbols)),
                _ => {}
            }
        }
        // Lazily reported anonymous memory comes after whatever is reported with it as lying below.
        events.sort_by_cached_key(|event| match event {
            Event::Fork(fork) => (fork.tsc, 0),
            Event::Exec(exec) => (exec.tsc, 0),
            Event::Name(name) => (name.tsc, 0),
            Event::Mapping(mapping) if mapping.copied => (mapping.tsc, 2),
            Event::Mapping(mapping) if mapping.lazy && !mapping.path.has_root() => (mapping.tsc, 1),
            Event::Mapping(mapping) => (mapping.tsc, 0),
            Event::Unmap(unmap) => (unmap.tsc, 0),
            _ => (0, 0),
        });
        let mut spaces = Self {
            stored: StoredFiles::new(parts).into(),
            regions,
            ..Self::default()
        };
        spaces.regions.stored_keys = spaces.stored.keys().map(String::from).collect();
        events.into_iter().for_each(|event| spaces.apply(event));
        let with_owner = |code: CodeSymbols| {
            let generation = generation(spaces.images(code.pid), code.tsc);
            ((code.pid, generation as u32), code)
        };
        spaces.generated = Generated::new(code.into_iter().map(with_owner));
        spaces
    }

    #[inline]
    fn images(&self, pid: Option<i32>) -> &[Image] {
        let images = pid.and_then(|pid| self.images.get(&pid));
        images.map_or(&[][..], Vec::as_slice)
    }

    /// The function that a JIT compiler, or the kernel, had put at `place`.
    #[inline]
    pub(crate) fn generated_at(&self, place: &Place) -> Option<FunctionId> {
        let owner = (place.space.pid, place.space.generation);
        self.generated.find(owner, place.address, place.time)
    }

    pub(crate) fn has_generated(&self, space: SpaceId) -> bool {
        self.generated.has_any((space.pid, space.generation))
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Fork(fork) if fork.pid != fork.parent => {
                let parent = self.latest(fork.parent);
                let (name, layout) = (parent.name.clone(), parent.layout);
                let layout = self.layouts.fork(layout);
                self.begin(fork.pid, fork.tsc, name, layout);
            }
            Event::Exec(exec) => {
                let name = self.latest(exec.pid).name.clone();
                let layout = self.layouts.empty();
                self.begin(exec.pid, exec.tsc, name, layout);
            }
            Event::Name(name) if name.tid == name.pid => {
                self.latest(name.pid).name = Some(name.name.into())
            }
            Event::Name(name) => {
                let text = Arc::<str>::from(name.name);
                self.thread_names.insert(name.tid, text.clone());
                self.latest(name.pid).threads.insert(name.tid, text);
            }
            Event::Mapping(mapping) if mapping.start < mapping.end => self.map(&mapping),
            Event::Unmap(unmap) if unmap.start < unmap.end => {
                let layout = self.latest(unmap.pid).layout;
                let history = self.layouts.history_mut(layout);
                history.set(unmap.start..unmap.end, unmap.tsc, None, false);
            }
            Event::HeapBinary(binary) => {
                let file = self.regions.intern(&binary.mapping);
                self.heap_binaries.insert(binary.id, file);
            }
            Event::Kernel(kernel) => self.kernel = Some(kernel),
            Event::KernelSymbols(more) => self.kernel_symbols.extend(more.symbols),
            _ => {}
        }
    }

    fn latest(&mut self, pid: i32) -> &mut Image {
        let images = self
            .images
            .entry(pid)
            .or_insert_with(|| vec![Image::new(0, None, self.layouts.empty())]);
        images
            .last_mut()
            .expect("a pid has an image from the start")
    }

    fn begin(&mut self, pid: i32, since: u64, name: Option<Arc<str>>, layout: LayoutId) {
        let image = Image::new(since, name, layout);
        self.images.entry(pid).or_default().push(image);
    }

    fn map(&mut self, mapping: &Mapping) {
        let range = mapping.start..mapping.end;
        let layout = self.latest(mapping.pid).layout;
        let now = self.layouts.view(layout, mapping.tsc);
        let below = (range.start.checked_sub(1)).and_then(|last| now.at(last));
        let id = self.regions.add(mapping, now.within(range.clone()), below);
        self.is_partial |= mapping.lazy;
        let history = self.layouts.history_mut(layout);
        history.set(range, mapping.tsc, Some(id), mapping.observed);
    }

    /// Where `address` lay for the task of `sample`, at its time.
    #[inline]
    pub fn place(&self, sample: &Sample, address: u64) -> Place {
        let mut place = Place::unmapped(sample, address);
        let images = self.images(place.space.pid);
        let generation = generation(images, place.time);
        place.space.generation = generation as u32;
        place.region = (images.get(generation))
            .and_then(|image| self.layouts.view(image.layout, place.time).at(address));
        place
    }

    /// The address space of `pid` at `time`, and the times at which that has the same mappings.
    pub(crate) fn unchanged_around(&self, pid: i32, time: u64) -> (SpaceId, Range<u64>) {
        let images = self.images(Some(pid));
        let generation = generation(images, time);
        let mut times = 0..u64::MAX;
        if let Some(image) = images.get(generation) {
            times = self.layouts.unchanged_around(image.layout, time);
            let next = images
                .get(generation + 1)
                .map_or(u64::MAX, |next| next.since);
            // The first image also stands for the time before it.
            times = times.start.max(image.since.min(time))..times.end.min(next);
        }
        let (pid, generation) = (Some(pid), generation as u32);
        (SpaceId { pid, generation }, times)
    }

    /// The region at `place`, and the addresses around it that have the same.
    pub(crate) fn span(&self, place: &Place) -> (Range<u64>, Option<RegionId>) {
        let view = self.view(place.space, place.time);
        (view.and_then(|view| view.span(place.address))).unwrap_or((0..u64::MAX, None))
    }

    #[cold]
    pub(crate) fn neighbours(&self, place: Place) -> Neighbours {
        place.neighbours.unwrap_or_else(|| Neighbours {
            of_binary: self.find_code_of_binary(&place),
            below: self.find_code_below(&place),
        })
    }

    /// The code mapping of the binary whose variables could be at `place`.
    ///
    /// This is for a trace that has all mappings, as the loader made them. Its first mapping of a
    /// library spans every segment, so only the code mapping is sure to tell the load address.
    #[inline]
    pub(crate) fn code_of_binary_at(&self, place: &Place) -> Option<&Region> {
        let known = place.neighbours.map(|known| known.of_binary);
        Some(self.region(known.unwrap_or_else(|| self.find_code_of_binary(place))?))
    }

    fn find_code_of_binary(&self, place: &Place) -> Option<RegionId> {
        let id = place.region?;
        let own = self.region(id);
        if own.executable && own.file.is_some() {
            return Some(id);
        }
        let view = self.view(place.space, place.time)?;
        let others_below = |address| view.below(address).filter(|&other| other != id);
        // A binary may have been loaded into a part that the region once had.
        let start = match others_below(place.address).next() {
            Some(_) => place.address,
            None => own.extent.start,
        };
        let mut below = others_below(start).peekable();
        let file = own.file.or_else(|| self.region(*below.peek()?).file)?;
        let in_file = |&id: &RegionId| self.region(id).file == Some(file);
        let above = view.above(start);
        (below.take_while(in_file).chain(above.take_while(in_file)))
            .find(|&id| self.region(id).executable)
    }

    /// The nearest code of a binary below `place`.
    #[inline]
    pub(crate) fn code_below(&self, place: &Place) -> Option<&Region> {
        let known = place.neighbours.map(|known| known.below);
        Some(self.region(known.unwrap_or_else(|| self.find_code_below(place))?))
    }

    fn find_code_below(&self, place: &Place) -> Option<RegionId> {
        self.first_code(self.view(place.space, place.time)?.below(place.address))
    }

    /// The same for an address at the end of the trace, when all sampled code has been reported.
    pub(crate) fn last_code_below(&self, space: SpaceId, address: u64) -> Option<&Region> {
        Some(self.region(self.first_code(self.view(space, u64::MAX)?.below(address))?))
    }

    fn first_code(&self, mut ids: impl Iterator<Item = RegionId>) -> Option<RegionId> {
        ids.find(|&id| self.region(id).executable && self.region(id).file.is_some())
    }

    fn view(&self, space: SpaceId, time: u64) -> Option<View<'_>> {
        Some(self.layouts.view(self.image(space)?.layout, time))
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

    /// The image of the file `id`, if that is a vDSO.
    pub(crate) fn vdso(&self, id: FileId) -> Option<Bytes> {
        self.stored.get(self.regions.vdso_keys.get(&id)?)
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
        of_process.or_else(of_thread).map(Arc::as_ref)
    }

    /// The last name of thread `tid` or, if it had none of its own, that of its process.
    pub fn thread_name(&self, space: SpaceId, tid: i32) -> Option<&str> {
        // The kernel's addresses are in no process's space.
        let names = self
            .image(space)
            .map_or(&self.thread_names, |image| &image.threads);
        let own = names.get(&tid).map(Arc::as_ref);
        own.or_else(|| self.process_name(space))
    }
}
