// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names for the addresses of code and data.

mod binary;
mod elf;
mod kernel;
mod table;

pub use kernel::kernel_symbols;

use crate::spaces::{FileId, Place, Spaces};
use crate::{Address, Options};
use binary::{Binary, Refusal};
use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::{KernelSymbol, Sample};
use kernel::Kernel;
use serde::Serialize;
use std::cell::OnceCell;
use std::cmp::Reverse;
use table::Symbol;

pub(crate) use kernel::KERNEL;

/// Stands for the mapping of an address that the trace has none for.
pub(crate) const UNKNOWN: &str = "[unknown]";

/// A place in the code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The binary's path, or a name such as `[kernel]`, `[vdso]` or `[unknown]`.
    pub object: String,
    /// The innermost inlined function, and so on out to the real one. Empty without any names.
    pub frames: Vec<Frame>,
    /// Only where there is no line: the address in the binary, its offset if the binary is not
    /// to be had, or else the virtual address.
    pub address: Option<Address>,
    /// Tells apart two functions of one name.
    #[serde(skip)]
    pub(crate) entry: u64,
}

/// A function, and the line that was running in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Frame {
    /// Its demangled name.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
}

/// A binary, and what could be learnt from it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Object {
    /// Its path in the trace, or `[kernel]`.
    pub path: String,
    /// Its build id in the trace, in hexadecimal.
    pub build_id: Option<String>,
    /// The samples of all engines in its code.
    pub samples: u64,
    /// What it gave.
    pub status: Status,
    /// Why it was not used, if it was not.
    pub problem: Option<String>,
}

/// What a binary gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Names and source lines.
    Lines,
    /// Only names.
    Symbols,
    /// Only the names that it exports.
    Stripped,
    /// Nothing: it is not there.
    Missing,
    /// Nothing: it is no longer the file that ran.
    Rebuilt,
    /// Nothing: the trace does not identify the file that ran.
    Unverified,
    /// Nothing: it cannot be read.
    Unreadable,
}

/// An instruction, the same in every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Site {
    File {
        file: FileId,
        offset: u64,
    },
    Kernel(u64),
    /// Generated code or the vDSO, in the region given.
    Anonymous(u32, u64),
    Unmapped(u64),
    /// The sample has no valid address.
    Invalid,
}

/// A variable, by its binary (or none, for the kernel) and its address there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VariableId(Option<FileId>, u64);

pub(crate) struct Symbols<'a> {
    pub spaces: &'a Spaces,
    options: &'a Options,
    binaries: HashMap<FileId, Result<Binary, Refusal>>,
    kernel: OnceCell<Result<Kernel, String>>,
    boot_id: Option<String>,
}

impl<'a> Symbols<'a> {
    /// The kernel's symbols are those `recorded`, or if there are none, those of the boot.
    pub fn new(
        spaces: &'a Spaces,
        options: &'a Options,
        recorded: Vec<KernelSymbol>,
        boot_id: Option<String>,
    ) -> Self {
        Self {
            spaces,
            options,
            binaries: HashMap::default(),
            kernel: match recorded.is_empty() {
                true => OnceCell::new(),
                false => Ok(Kernel::new(recorded)).into(),
            },
            boot_id,
        }
    }

    fn kernel(&self) -> Option<&Kernel> {
        let kernel = self
            .kernel
            .get_or_init(|| Kernel::of_boot(self.boot_id.as_deref()));
        kernel.as_ref().ok()
    }

    fn binary(&mut self, file: FileId) -> Option<&Binary> {
        let open = || Binary::open(self.spaces.file(file), self.options);
        self.binaries.entry(file).or_insert_with(open).as_ref().ok()
    }

    fn path(&self, file: FileId) -> String {
        self.spaces.file(file).path.to_string_lossy().into()
    }

    pub fn site(&self, sample: &Sample) -> Site {
        let Some(ip) = sample.ip else {
            return Site::Invalid;
        };
        if is_kernel_address(ip) {
            return Site::Kernel(ip);
        }
        // Code cannot run in a data mapping, so that one must be out of date.
        let region = self.spaces.place(sample, ip).region;
        match region.map(|id| (id, self.spaces.region(id))) {
            Some((id, region)) if region.executable => match region.file {
                Some(file) => Site::File {
                    file,
                    offset: region.offset(ip),
                },
                None => Site::Anonymous(id, ip),
            },
            _ => Site::Unmapped(ip),
        }
    }

    pub fn locate(&mut self, site: Site) -> Location {
        match site {
            Site::File { file, offset } => {
                let object = self.path(file);
                let found = self
                    .binary(file)
                    .and_then(|b| Some((b, b.code_address(offset)?)));
                let Some((binary, address)) = found else {
                    return Location::bare(&object, offset);
                };
                let (symbol, frames) = (binary.symbols.find(address), binary.frames(address));
                Location::bare(&object, address).named(symbol, frames)
            }
            Site::Kernel(address) => match self.kernel().and_then(|kernel| kernel.find(address)) {
                Some((symbol, owner)) => Location::bare(owner, address).named(Some(symbol), vec![]),
                None => Location::bare(KERNEL, address),
            },
            Site::Anonymous(id, address) => Location::bare(&self.spaces.region(id).name, address),
            Site::Unmapped(address) => Location::bare(UNKNOWN, address),
            Site::Invalid => Location {
                object: UNKNOWN.into(),
                ..Location::default()
            },
        }
    }

    /// The variable at `place`, and how far into it that is.
    pub fn variable(&mut self, place: &Place) -> Option<(VariableId, u64)> {
        if is_kernel_address(place.address) {
            let (symbol, _) = self.kernel()?.find(place.address)?;
            return Some((VariableId(None, symbol.start), place.address - symbol.start));
        }
        let code = self.spaces.code_beside(place)?;
        let offsets = (code.offset(code.extent.start), code.offset(place.address));
        let (symbol, within) = self.binary(code.file?)?.variable(offsets.0, offsets.1)?;
        Some((VariableId(code.file, symbol.start), within))
    }

    /// A variable's name, object and size.
    pub fn describe(&mut self, VariableId(file, start): VariableId) -> (String, String, u64) {
        let path = file.map(|file| self.path(file));
        let found = match file {
            Some(file) => self
                .binary(file)
                .and_then(|b| b.symbols.find(start))
                .zip(path),
            None => (self.kernel().and_then(|k| k.find(start))).map(|(s, owner)| (s, owner.into())),
        };
        let (symbol, object) = found.expect("the id was made from this symbol");
        (symbol.demangled(), object, symbol.end - symbol.start)
    }

    /// The binaries that have been looked for, with the samples that `sites` have in them.
    pub fn objects(&self, sites: impl Iterator<Item = (Site, u64)>) -> Vec<Object> {
        let mut in_file = HashMap::<FileId, u64>::default();
        let mut in_kernel = 0;
        for (site, samples) in sites {
            match site {
                Site::File { file, .. } => *in_file.entry(file).or_default() += samples,
                Site::Kernel(_) => in_kernel += samples,
                _ => {}
            }
        }
        let files = self.binaries.iter().map(|(&file, binary)| Object {
            path: self.path(file),
            build_id: Some(binary::hex(&self.spaces.file(file).build_id))
                .filter(|id| !id.is_empty()),
            samples: in_file.get(&file).copied().unwrap_or(0),
            status: binary
                .as_ref()
                .map_or_else(|refusal| refusal.0, Binary::status),
            problem: binary.as_ref().err().map(|refusal| refusal.1.clone()),
        });
        let kernel = self.kernel.get().map(|kernel| Object {
            path: KERNEL.into(),
            build_id: None,
            samples: in_kernel,
            status: kernel
                .as_ref()
                .map_or(Status::Unreadable, |_| Status::Symbols),
            problem: kernel.as_ref().err().cloned(),
        });
        let mut objects: Vec<_> = files.chain(kernel).collect();
        objects.sort_by_cached_key(|o| (Reverse(o.samples), o.path.clone(), o.build_id.clone()));
        objects
    }
}

impl Location {
    fn bare(object: &str, address: u64) -> Self {
        Self {
            object: object.into(),
            address: Some(Address(address)),
            ..Self::default()
        }
    }

    fn named(mut self, symbol: Option<&Symbol>, mut frames: Vec<Frame>) -> Self {
        if let Some(symbol) = symbol {
            // DWARF often has only the last part of a function's name.
            let outermost = frames.pop().unwrap_or_default();
            frames.push(Frame {
                function: Some(symbol.demangled()),
                ..outermost
            });
            self.entry = symbol.start;
        }
        if frames
            .first()
            .is_some_and(|frame| frame.file.is_some() && frame.line.is_some())
        {
            self.address = None;
        }
        Self { frames, ..self }
    }

    /// The function that was not inlined.
    pub fn function(&self) -> Option<&str> {
        self.frames.last()?.function.as_deref()
    }
}
