// SPDX-License-Identifier: MIT OR GPL-2.0

//! Go's own table of functions and lines, which its runtime needs and `strip` therefore leaves.
//!
//! The format is that of Go 1.18 and later: see `pcHeader` and `_func` in Go's `src/runtime`.

use crate::bytes::Bytes;
use crate::elf::Elf;
use crate::location::Frame;
use crate::table::Symbol;
use crate::text::cut;
use gimli::leb128;
use gimli::{EndianSlice, LittleEndian};
use std::ffi::CStr;

/// Those of Go 1.18 and of Go 1.20, which differ in nothing that is read here.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

// The offsets of members of `_func`.
const NAME: usize = 4;
const PC_FILE: usize = 20;
const PC_LINE: usize = 24;
const CU_OFFSET: usize = 32;

/// The index of `text` among the words of `moduledata`.
const MODULE_TEXT: usize = 22;

pub(crate) struct GoTable {
    /// The address from which the functions' offsets count.
    text: u64,
    /// For each function the offset of its code and of its `_func`, and then the end of the code.
    index: Vec<(u32, u32)>,
    names: Bytes,
    units: Bytes,
    files: Bytes,
    pc_values: Bytes,
    funcs: Bytes,
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn string_at(bytes: &[u8], offset: u32) -> Option<String> {
    let string = CStr::from_bytes_until_nul(bytes.get(offset as usize..)?).ok()?;
    Some(cut(string.to_bytes()))
}

impl GoTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let size = elf.bitness as usize / 8;
        let word = |bytes: &[u8], index: usize| {
            let bytes = bytes.get(index * size..)?.get(..size)?.iter();
            Some(bytes.rfold(0, |word, &byte| word << 8 | u64::from(byte)))
        };
        let table = find(elf, size)?;
        let header = |index| word(&table[8..], index);
        let part = |index| table.slice(header(index)?..table.len() as u64);
        // Go 1.26 took the address out of the header.
        let in_module = || word(&elf.section(".go.module")?.data, MODULE_TEXT);
        let text = header(2).filter(|&text| text != 0).or_else(in_module)?;
        elf.segments
            .iter()
            .find(|s| s.is_code && s.addresses.contains(&text))?;

        let (funcs, count) = (part(7)?, usize::try_from(header(0)?).ok()?);
        let entry = |i| Some((u32_at(&funcs, 8 * i)?, u32_at(&funcs, 8 * i + 4)?));
        let index: Vec<_> = (0..=count).map(entry).collect::<Option<_>>()?;
        index.is_sorted_by_key(|entry| entry.0).then_some(Self {
            text,
            index,
            names: part(3)?,
            units: part(4)?,
            files: part(5)?,
            pc_values: part(6)?,
            funcs,
        })
    }

    fn member(&self, func: u32, offset: usize) -> Option<u32> {
        u32_at(&self.funcs, func as usize + offset)
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + '_ {
        self.index.windows(2).filter_map(|pair| {
            let [(start, func), (end, _)] = [pair[0], pair[1]];
            Some(Symbol {
                start: self.text.checked_add(start.into())?,
                end: self.text.checked_add(end.into())?,
                name: string_at(&self.names, self.member(func, NAME)?)?.into(),
            })
        })
    }

    /// The file and line of `address`. In inlined code they are those of the innermost function.
    pub fn frame(&self, address: u64) -> Option<Frame> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let next = self.index.partition_point(|entry| entry.0 <= offset);
        self.index.get(next)?;
        let &(start, func) = self.index[..next].last()?;
        let value = |member| self.pc_value(self.member(func, member)?, offset - start);
        let file = (self.member(func, CU_OFFSET)?).checked_add(value(PC_FILE)?)?;
        Some(Frame {
            function: None,
            file: string_at(&self.files, u32_at(&self.units, 4 * file as usize)?),
            line: value(PC_LINE),
        })
    }

    /// The value at `offset` into a function. The table is pairs of a change to the value, in
    /// zigzag encoding, and the number of bytes of code for which it then holds.
    fn pc_value(&self, table: u32, offset: u32) -> Option<u32> {
        let table = self
            .pc_values
            .get(table as usize..)
            .filter(|_| table != 0)?;
        let mut reader = EndianSlice::new(table, LittleEndian);
        let mut number = || u32::try_from(leb128::read::unsigned(&mut reader).ok()?).ok();
        let (mut value, mut end) = (-1i32, 0u32);
        while end <= offset {
            let change = number().filter(|&change| change != 0 || end == 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.checked_add(number()?)?;
        }
        value.try_into().ok()
    }
}

/// The table, from its header on.
fn find(elf: &Elf, pointer_size: usize) -> Option<Bytes> {
    let is_header = |bytes: &[u8]| {
        u32_at(bytes, 0).is_some_and(|magic| MAGICS.contains(&magic))
            && bytes.get(4..8) == Some(&[0, 0, 1, pointer_size as u8])
    };
    // In a position-independent program, the system's linker merges it into the last of these.
    let names = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
    elf.section(".go.buildinfo")?;
    let data = names.iter().find_map(|name| elf.section(name))?.data;
    let start = data.chunks(8).position(is_header)? * 8;
    data.slice(start as u64..data.len() as u64)
}
