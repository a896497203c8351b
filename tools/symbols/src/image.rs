// SPDX-License-Identifier: MIT OR GPL-2.0

//! A binary as the loader maps it.

use crate::bytes::Bytes;
use crate::elf::{Elf, Section, Segment};
use iced_x86::{Decoder, DecoderOptions, OpKind};
use std::sync::Arc;

const PAGE: u64 = 4096;

/// The code and the sections of a binary, as an unwinder needs them. A clone shares them.
#[derive(Clone)]
pub struct Image {
    /// The file that ran or, if that is gone, its debug file.
    pub(crate) elf: Arc<Elf>,
    pub(crate) debug: Option<Arc<Elf>>,
}

impl Image {
    /// The section called `name`, from the binary or else from its debug file.
    pub fn section(&self, name: &str) -> Option<Section> {
        let in_debug_file = || self.debug.as_ref()?.section(name);
        self.elf.section(name).or_else(in_debug_file)
    }

    /// The bytes from a link-time `address` to the end of its segment.
    pub fn code(&self, address: u64) -> Option<Bytes> {
        self.elf.bytes_at(address)
    }

    /// That of its code: 32 or 64.
    pub fn bitness(&self) -> u32 {
        self.elf.bitness
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.elf.segments.iter()
    }

    /// The link-time address of the code at `offset` in the file.
    pub fn code_address(&self, offset: u64) -> Option<u64> {
        let segment = self.segments().find(|s| s.offsets.contains(&offset))?;
        Some(segment.address_of(offset))
    }

    /// The offset of the instruction after the one at `offset`, if it is a direct branch.
    pub(crate) fn branch_after(&self, offset: u64) -> Option<u64> {
        let code = self.code(self.code_address(offset)?)?;
        let mut decoder = Decoder::with_ip(self.bitness(), &code, offset, DecoderOptions::AMD);
        let [first, second] = [decoder.decode(), decoder.decode()];
        let has_target = matches!(
            second.op0_kind(),
            OpKind::NearBranch32 | OpKind::NearBranch64
        );
        (has_target && !first.is_invalid()).then(|| second.ip())
    }

    /// The link-time address of data, by its distance from the code.
    ///
    /// `code_offset` is the file offset at which the binary's code is mapped, and `offset` is
    /// that plus the distance in memory from the start of the code to the data.
    pub(crate) fn address_beside_code(&self, code_offset: u64, offset: u64) -> Option<u64> {
        let is_mapped = |s: &&Segment| s.is_code && code_offset < s.offsets.end;
        Some(self.segments().find(is_mapped)?.address_of(offset))
    }

    /// Whether the loader maps the page at this link-time address.
    pub(crate) fn has_page(&self, page: u64) -> bool {
        (self.segments()).any(|s| s.addresses.start / PAGE <= page / PAGE && page < s.addresses.end)
    }

    /// The link-time address of the data at `offset`, in a mapping of the file from `first_offset`.
    pub(crate) fn data_address(&self, first_offset: u64, offset: u64) -> Option<u64> {
        // The loader maps each segment from its own first page. A program that maps the whole file
        // to read it does not, and is not using its variables.
        let has_it = |s: &&Segment| {
            !s.offsets.is_empty()
                && s.offsets.start / PAGE <= first_offset / PAGE
                && s.offsets.start <= offset
                && s.addresses.contains(&s.address_of(offset))
        };
        // A segment's padding can reach over the bytes of the next, which shares its page of the file.
        Some(self.segments().rfind(has_it)?.address_of(offset))
    }

    /// The link-time address of the data at `offset`, in the anonymous memory that follows a
    /// mapping of the file up to `end_offset`. The loader puts the rest of `.bss` there.
    pub(crate) fn bss_address(&self, end_offset: u64, offset: u64) -> Option<u64> {
        let ends_there = |s: &&Segment| {
            !s.offsets.is_empty() && s.offsets.end.div_ceil(PAGE) == end_offset / PAGE
        };
        Some(self.segments().rfind(ends_there)?.address_of(offset))
    }
}
