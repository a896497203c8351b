// SPDX-License-Identifier: MIT OR GPL-2.0

//! The code around a site, and the build that it is from.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use ibs_core::decode::is_kernel_address;

use super::Symbolizer;
use crate::binary::Binary;
use crate::elf::Elf;
use crate::kernel_lines::Function;
use crate::location::KERNEL;
use crate::site::{Code, Site};

const NO_VMLINUX: &str =
    "the kernel's code needs a vmlinux with DWARF: give its folder to --debug-dir";

/// The file that has a function's code.
pub(crate) struct Text {
    pub elf: Arc<Elf>,
    /// The function's addresses, as [`Symbolizer::address`] gives them, if they are known.
    pub function: Option<Range<u64>>,
    /// What turns such an address into a link-time address. Only the kernel's differ.
    pub to_link: u64,
}

impl Symbolizer<'_> {
    /// The address of `site`, of the same kind as [`crate::Location::address`]. That of a fused
    /// branch is its compare's.
    pub fn address(&mut self, site: Site) -> Option<u64> {
        match site.code() {
            Code::File { offset, .. } => Some(self.code_address(site).map_or(offset, |at| at.1)),
            Code::Kernel(at)
            | Code::Guest(at)
            | Code::Generated(_, at)
            | Code::Anonymous(_, at)
            | Code::Unmapped(at) => Some(at),
            Code::Invalid => None,
        }
    }

    /// A value that tells the builds of the binary of `site` apart, if the trace identifies it.
    pub fn build_key(&self, site: Site) -> Option<String> {
        match site.code() {
            Code::File { file, .. } => self.spaces.file(file).key("build"),
            _ => None,
        }
    }

    /// The earliest time at which the binary of `site` is known to have existed, in nanoseconds
    /// since 1970 UTC.
    pub fn built_before_ns(&mut self, site: Site) -> Option<i64> {
        let (mut times, mut paths) = (Vec::new(), Vec::new());
        if let Code::File { file, .. } = site.code() {
            times.extend(self.spaces.regions.built_ns.get(&file).copied());
            let clues = self.spaces.file(file).clues.as_ref();
            times.extend(clues.map(|clues| clues.mapped_before_ns));
            paths.extend(self.binary(file).into_iter().flat_map(Binary::paths));
        } else {
            paths.extend(self.text(site).ok().and_then(|text| text.elf.path.clone()));
        }
        times.extend(paths.iter().flat_map(fs::metadata).filter_map(|file| {
            (file.mtime().checked_mul(1_000_000_000))?.checked_add(file.mtime_nsec())
        }));
        times.into_iter().filter(|&time| time != 0).min()
    }

    /// The MD5 sum of the source file `path`, if the compiler of `site` stored it.
    pub fn source_md5(&mut self, site: Site, path: &str) -> Option<[u8; 16]> {
        let (file, address) = self.code_address(site)?;
        self.binary(file)?.dwarf()?.source_md5(address, path)
    }

    /// Where the code of `site` is, or in words why it cannot be had.
    pub(crate) fn text(&mut self, site: Site) -> Result<Text, String> {
        let why = match site.code() {
            Code::File { file, offset } => {
                self.binary(file);
                let binary = self.binaries[&file].as_ref().map_err(|why| why.1.clone())?;
                let address = binary.image.code_address(offset);
                let address = address.ok_or("the samples are in none of its segments")?;
                return Ok(Text {
                    elf: binary.image.elf.clone(),
                    function: binary.function_at(address),
                    to_link: 0,
                });
            }
            Code::Kernel(address) => return self.kernel_text(address).map_err(String::from),
            Code::Generated(_, address) if is_kernel_address(address) => {
                "the code of modules and BPF programs is not kept"
            }
            Code::Generated(..) | Code::Anonymous(..) => {
                "code that is made at run time is not kept"
            }
            Code::Guest(_) => "the code of a guest is not kept",
            Code::Unmapped(_) | Code::Invalid => "the trace does not say what was mapped there",
        };
        Err(why.into())
    }

    fn kernel_text(&mut self, address: u64) -> Result<Text, &'static str> {
        self.kernel();
        let kernel = self.kernel.get().and_then(|kernel| kernel.as_ref().ok());
        let found = kernel.and_then(|kernel| kernel.find(address));
        let (symbol, object) = found.ok_or("the kernel's symbols do not cover it")?;
        if object != KERNEL {
            return Err("the code of modules and BPF programs is not kept");
        }
        let function = Function {
            object,
            build_id: &self.spaces.kernel.as_ref().ok_or(NO_VMLINUX)?.build_id,
            name: &symbol.name,
            start: symbol.start,
        };
        let code = self.kernel_lines.code(&function, &self.paths);
        let (elf, start, size) = code.ok_or(NO_VMLINUX)?;
        Ok(Text {
            elf,
            function: Some(symbol.start..symbol.start.saturating_add(size)),
            to_link: start.wrapping_sub(symbol.start),
        })
    }

    /// The symbol at `address` in the binary of `site`, and the offset in it.
    pub(crate) fn symbol_beside(&mut self, site: Site, address: u64) -> Option<(String, u64)> {
        let symbol = match site.code() {
            Code::File { file, .. } => self.binary(file)?.symbols.find(address)?,
            _ => self.kernel()?.find(address)?.0,
        };
        Some((symbol.demangled(), address - symbol.start))
    }
}
