// SPDX-License-Identifier: MIT OR GPL-2.0

//! Looks up the addresses of code and data.

pub(crate) mod instructions;

use std::cell::OnceCell;
use std::cmp::Reverse;

use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::Sample;

use crate::binary::Binary;
use crate::history::RegionId;
use crate::image::Image;
use crate::kernel::{Kernel, KALLSYMS_KEY};
use crate::kernel_lines::{Function, KernelLines};
use crate::location::{Location, GUEST, KERNEL, UNKNOWN};
use crate::region::{FileId, Region, VDSO};
use crate::search::{hex, SearchPaths, Unusable};
use crate::site::Code;
pub(crate) use crate::site::Site;
use crate::spaces::{AddressSpaces, Place, SpaceId};
use crate::status::{Object, Status};
use crate::vdso;

/// Identifies a global or static variable, with the same value in every process that maps it.
//
// It holds the binary, or none for the kernel, and the variable's address there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableId(Option<FileId>, u64);

/// What the symbol table says of a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VariableInfo {
    /// Its demangled name.
    pub name: String,
    /// The binary that has it, as in [`Location::object`].
    pub object: String,
    /// Its size in bytes.
    pub size: u64,
}

/// Finds the names of addresses. It reads each binary once, when that is first needed.
pub struct Symbolizer<'a> {
    spaces: &'a AddressSpaces,
    paths: SearchPaths,
    pub(crate) binaries: HashMap<FileId, Result<Binary, Unusable>>,
    pub(crate) kernel: OnceCell<Result<Kernel, String>>,
    pub(crate) kernel_lines: KernelLines,
    /// What [`Self::is_segment`] has found.
    segments: HashMap<(SpaceId, RegionId), bool>,
}

impl<'a> Symbolizer<'a> {
    /// The kernel's symbols come from the trace. If it has none, they come from `/proc/kallsyms`,
    /// provided that the same kernel is running.
    pub fn new(spaces: &'a AddressSpaces, paths: &'a SearchPaths) -> Self {
        let mut paths = paths.clone();
        paths.stores.insert(0, spaces.stored.clone());
        Self {
            spaces,
            paths,
            binaries: HashMap::default(),
            kernel_lines: KernelLines::default(),
            segments: HashMap::default(),
            kernel: match &spaces.kernel_symbols[..] {
                [] => OnceCell::new(),
                recorded => Ok(Kernel::new(recorded.to_vec())).into(),
            },
        }
    }

    /// The address spaces that it was made with.
    #[inline]
    pub fn spaces(&self) -> &'a AddressSpaces {
        self.spaces
    }

    fn kernel(&self) -> Option<&Kernel> {
        let read = || Kernel::of_trace(self.spaces.kernel.as_ref(), &*self.spaces.stored);
        self.kernel.get_or_init(read).as_ref().ok()
    }

    pub(crate) fn binary(&mut self, file: FileId) -> Option<&Binary> {
        let open = || match self.spaces.vdso(file) {
            Some(image) => Binary::from_bytes(image, &self.paths),
            None => Binary::open(self.spaces.file(file), &self.paths),
        };
        self.binaries.entry(file).or_insert_with(open).as_ref().ok()
    }

    fn path(&self, file: FileId) -> String {
        self.spaces.file(file).path.to_string_lossy().into()
    }

    /// The instruction of `sample`. This reads no file.
    #[inline]
    pub fn site(&self, sample: &Sample) -> Site {
        self.spaces.site(sample)
    }

    /// The call that a frame of an [`ibs_trace::HeapStack`] returns from. This reads no file.
    pub fn heap_call(&self, (binary, after): (u32, u64)) -> Site {
        let offset = after.saturating_sub(1);
        let file = self.spaces.heap_binaries.get(&binary);
        Site::new(file.map_or(Code::Unmapped(offset), |&file| Code::File { file, offset }))
    }

    /// The object, function and source line of an instruction, as far as they can be found.
    pub fn locate(&mut self, site: Site) -> Location {
        if !site.is_fused_branch() || site.code() == Code::Invalid {
            return self.locate_code(site.code());
        }
        if let Code::File { file, offset } = site.code() {
            if let Some(offset) = self.binary(file).and_then(|b| b.image.branch_after(offset)) {
                return self.locate_code(Code::File { file, offset });
            }
        }
        Location {
            branch_after: true,
            ..self.locate_code(site.code())
        }
    }

    /// The binary that has an instruction, and the link-time address of that instruction.
    pub fn image(&mut self, site: Site) -> Option<(Image, u64)> {
        let (file, address) = self.code_address(site)?;
        Some((self.binary(file)?.image.clone(), address))
    }

    /// The file that has an instruction, and the link-time address of that instruction.
    pub(crate) fn code_address(&mut self, site: Site) -> Option<(FileId, u64)> {
        let Code::File { file, offset } = site.code() else {
            return None;
        };
        Some((file, self.binary(file)?.image.code_address(offset)?))
    }

    fn locate_code(&mut self, code: Code) -> Location {
        match code {
            Code::File { file, offset } => {
                let object = self.path(file);
                match self.binary(file) {
                    Some(binary) if object == VDSO => vdso::locate(binary, offset),
                    Some(binary) => binary.locate(&object, offset),
                    None => Location::bare(&object, offset),
                }
            }
            Code::Kernel(address) => {
                (self.locate_in_kernel(address)).unwrap_or_else(|| Location::bare(KERNEL, address))
            }
            Code::Generated(id, address) => self.spaces.generated.locate(id, address, |function| {
                self.kernel_lines.frames(function, address, &self.paths)
            }),
            Code::Anonymous(id, address) => Location::bare(&self.spaces.region(id).name, address),
            Code::Guest(address) => Location::bare(GUEST, address),
            Code::Unmapped(address) => Location::bare(UNKNOWN, address),
            Code::Invalid => Location {
                object: UNKNOWN.into(),
                ..Location::default()
            },
        }
    }

    fn locate_in_kernel(&mut self, address: u64) -> Option<Location> {
        self.kernel()?;
        let kernel = self.kernel.get()?.as_ref().ok()?;
        let (symbol, object) = kernel.find(address)?;
        let build_id = match object {
            KERNEL => self.spaces.kernel.as_ref().map(|kernel| &kernel.build_id),
            module => kernel.build_ids.get(module),
        };
        let function = Function {
            object,
            build_id: build_id.map_or(&[], Vec::as_slice),
            name: &symbol.name,
            start: symbol.start,
        };
        let frames = self.kernel_lines.frames(&function, address, &self.paths);
        Some(Location::bare(object, address).named(Some(symbol), frames))
    }

    /// The variable at `place`, and the offset of `place` in it.
    #[inline]
    pub fn variable(&mut self, place: &Place) -> Option<(VariableId, u64)> {
        if is_kernel_address(place.address) && !place.is_guest {
            let (symbol, _) = self.kernel()?.find(place.address)?;
            return Some((VariableId(None, symbol.start), place.address - symbol.start));
        }
        let (file, address) = self.link_address(place)?;
        let symbol = self.binary(file)?.symbols.find(address)?;
        Some((VariableId(Some(file), symbol.start), address - symbol.start))
    }

    /// The binary that may have a variable at `place`, and the address that `place` has in it.
    #[inline]
    pub(crate) fn link_address(&mut self, place: &Place) -> Option<(FileId, u64)> {
        (self.beside_file(place)).or_else(|| self.past_anonymous(place))
    }

    /// As [`Self::link_address`], in a mapping of the binary or just after one.
    #[inline]
    fn beside_file(&mut self, place: &Place) -> Option<(FileId, u64)> {
        let spaces = self.spaces;
        let own = spaces.region(place.region?);
        let known = match own.lazy {
            true => own.data_below.map_or(own, |below| spaces.region(below)),
            false => spaces.code_of_binary_at(place)?,
        };
        let file = known.file.filter(|_| !own.lazy || own.shared.is_none())?;
        let (binary, offset) = (&self.binary(file)?.image, known.offset(place.address));
        let address = match (own.lazy, own.data_below) {
            (false, _) => binary.address_beside_code(known.offset(known.extent.start), offset),
            (true, None) => binary.data_address(known.offset(own.extent.start), offset),
            (true, Some(_)) => binary.bss_address(known.offset(own.extent.start), offset),
        };
        Some((file, address?))
    }

    /// As [`Self::link_address`], where anonymous memory or a gap lies between `place` and the code.
    /// A guard page in `.bss` does that, and so do `-mcmodel=medium` and linker scripts.
    fn past_anonymous(&mut self, place: &Place) -> Option<(FileId, u64)> {
        let spaces = self.spaces;
        let own = place.region.map(|id| spaces.region(id));
        // Without -d, perf records only the mappings of code.
        let may_follow = |(id, own): (RegionId, &Region)| {
            own.shared.is_none()
                && (own.follows_anonymous || own.lazy && self.is_segment(place.space, id))
        };
        (place.region.zip(own).map_or(!spaces.is_partial, may_follow)).then_some(())?;
        let (code, own_file) = (spaces.code_below(place)?, own.and_then(|own| own.file));
        let file = code
            .file
            .filter(|&file| own_file.is_none_or(|own| own == file))?;
        let image = &self.binary(file)?.image;
        // A trace need not say that a library was unloaded, and other memory may have its place.
        let is_loaded =
            own_file.is_some() || image.elf.is_program || code.extent.contains(&place.ip);
        let address =
            image.address_beside_code(code.offset(code.extent.start), code.offset(place.address));
        Some((file, address.filter(|_| is_loaded)?))
    }

    /// Whether a region starts in a segment of the binary whose code is below it. The answer is
    /// kept, since this is asked for each sample on a heap or a stack.
    fn is_segment(&mut self, space: SpaceId, id: RegionId) -> bool {
        if let Some(&known) = self.segments.get(&(space, id)) {
            return known;
        }
        let (spaces, start) = (self.spaces, self.spaces.region(id).extent.start);
        let found = spaces.last_code_below(space, start).and_then(|code| {
            let image = &self.binary(code.file?)?.image;
            let page =
                image.address_beside_code(code.offset(code.extent.start), code.offset(start));
            page.filter(|&page| image.has_page(page))
        });
        self.segments.insert((space, id), found.is_some());
        found.is_some()
    }

    /// The name, object and size of a variable that [`Self::variable`] has found.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another symbolizer.
    pub fn describe(&mut self, VariableId(file, start): VariableId) -> VariableInfo {
        let path = file.map(|file| self.path(file));
        let found = match file {
            Some(file) => self
                .binary(file)
                .and_then(|b| b.symbols.find(start))
                .zip(path),
            None => (self.kernel().and_then(|k| k.find(start))).map(|(s, owner)| (s, owner.into())),
        };
        let (symbol, object) = found.expect("the id was made from this symbol");
        VariableInfo {
            name: symbol.demangled(),
            object,
            size: symbol.end - symbol.start,
        }
    }

    /// The binaries that lookups have needed so far, the busiest first. `sites` gives the number
    /// of samples of each instruction.
    pub fn objects(&self, sites: impl Iterator<Item = (Site, u64)>) -> Vec<Object> {
        let mut in_file = HashMap::<FileId, u64>::default();
        let mut in_kernel = 0;
        for (site, samples) in sites {
            match site.code() {
                Code::File { file, .. } => *in_file.entry(file).or_default() += samples,
                Code::Kernel(_) => in_kernel += samples,
                Code::Generated(_, address) if is_kernel_address(address) => in_kernel += samples,
                _ => {}
            }
        }
        // Where mappings are partial, every file with sampled data is tried, and many are no binaries.
        let is_binary = |&(file, binary): &(&FileId, &Result<Binary, Unusable>)| {
            !self.spaces.is_partial
                || in_file.contains_key(file)
                || !self.spaces.file(*file).build_id.is_empty()
                || matches!(binary, Ok(_) | Err((Status::Rebuilt, _)))
        };
        let binaries = self.binaries.iter().filter(is_binary);
        let files = binaries.map(|(&file, binary)| Object {
            path: self.path(file),
            build_id: Some(hex(&self.spaces.file(file).build_id)).filter(|id| !id.is_empty()),
            samples: in_file.get(&file).copied().unwrap_or(0),
            status: binary
                .as_ref()
                .map_or_else(|unusable| unusable.0, Binary::status),
            problem: binary.as_ref().err().map(|unusable| unusable.1.clone()),
            hint: binary.as_ref().ok().and_then(Binary::hint),
            files: binary.as_ref().map(Binary::files).unwrap_or_default(),
        });
        let kernel = self.kernel.get().map(|kernel| Object {
            path: KERNEL.into(),
            build_id: None,
            samples: in_kernel,
            status: kernel
                .as_ref()
                .map_or(Status::Unreadable, |_| Status::Symbols),
            problem: kernel.as_ref().err().cloned(),
            hint: None,
            files: (kernel.iter().flat_map(|kernel| kernel.kallsyms.clone()))
                .map(|text| (KALLSYMS_KEY.into(), text))
                .chain(self.kernel_lines.files())
                .collect(),
        });
        let mut objects: Vec<_> = files.chain(kernel).collect();
        objects.sort_by_cached_key(|o| (Reverse(o.samples), o.path.clone(), o.build_id.clone()));
        objects
    }
}
