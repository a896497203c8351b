// SPDX-License-Identifier: MIT OR GPL-2.0

//! The segments, sections and debug links of one ELF file.

use crate::bytes::Bytes;
use crate::relocation;
use gimli::{EndianSlice, LittleEndian, Reader};
use object::elf::{PF_X, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS};
use object::{
    Architecture, CompressionFormat, Object, ObjectKind, ObjectSection, ObjectSegment,
    SectionFlags, SegmentFlags,
};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The most that a compressed section may grow to. DWARF's offsets usually have 32 bits.
const MAX_SECTION_BYTES: u64 = 4 << 30;

/// The most that MiniDebugInfo may grow to.
const MAX_MINIDEBUGINFO_BYTES: u64 = 256 << 20;

/// A part of the file that the loader maps.
pub(crate) struct Segment {
    pub addresses: Range<u64>,
    pub offsets: Range<u64>,
    pub is_code: bool,
    align: u64,
}

impl Segment {
    /// The link-time address that `offset` would have if the segment reached that far.
    pub fn address_of(&self, offset: u64) -> u64 {
        let distance = offset.wrapping_sub(self.offsets.start);
        self.addresses.start.wrapping_add(distance)
    }
}

/// A section of an ELF file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    /// Its link-time address, or 0 if it is not loaded.
    pub address: u64,
    /// Its contents, decompressed.
    pub data: Bytes,
}

pub(crate) struct Elf {
    pub bytes: Bytes,
    /// Where it was found, if it is a file of its own.
    pub path: Option<PathBuf>,
    /// Empty if the file has none.
    pub build_id: Vec<u8>,
    /// That of its code: 32 or 64.
    pub bitness: u32,
    /// As they are in the binary, even if this is its debug file.
    pub segments: Vec<Segment>,
    /// False for a debug file, which has only the headers of the sections that are loaded.
    pub has_code: bool,
    /// It is no library, and so stays mapped for as long as it runs.
    pub is_program: bool,
    pub has_symtab: bool,
    pub has_dwarf: bool,
}

impl Elf {
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: Some(path.to_owned()),
            ..Self::new(Bytes::map(path)?)?
        })
    }

    pub fn new(bytes: Bytes) -> io::Result<Self> {
        let file = object::File::parse(&*bytes).map_err(|_| io::Error::other("not an ELF file"))?;
        let has_code = !(file.sections())
            .any(|section| has_flag(&section, SHF_EXECINSTR) && section.file_range().is_none());
        let mut segments: Vec<_> = file.segments().map(|part| segment(&part)).collect();
        let is_emptied = |s: &Segment| s.offsets.end - s.offsets.start < length(&s.addresses);
        if !has_code && segments.iter().any(|s| s.is_code && is_emptied(s)) {
            restore_offsets(&mut segments, &file);
        }
        Ok(Self {
            path: None,
            build_id: file.build_id().ok().flatten().unwrap_or_default().to_vec(),
            bitness: match file.architecture() {
                Architecture::I386 => 32,
                _ => 64,
            },
            segments,
            has_code,
            is_program: file.kind() == ObjectKind::Executable
                || file.section_by_name(".interp").is_some(),
            has_symtab: file.symbol_table().is_some(),
            has_dwarf: file.has_debug_symbols(),
            bytes: bytes.clone(),
        })
    }

    /// Reads the headers again, which is cheap.
    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    /// The section called `name`, if the file has its contents.
    pub fn section(&self, name: &str) -> Option<Section> {
        let file = self.parse()?;
        let section = file.section_by_name(name)?;
        section.file_range()?;
        let stored = section.compressed_file_range().ok()?;
        let data = if stored.format == CompressionFormat::None {
            let end = stored.offset.checked_add(stored.compressed_size)?;
            self.bytes.slice(stored.offset..end)?
        } else if stored.uncompressed_size <= MAX_SECTION_BYTES {
            let unpacked = section.uncompressed_data().ok()?.into_owned();
            self.bytes.release_pages();
            unpacked.into()
        } else {
            return None;
        };
        let data = relocation::apply(&file, &section, &data).map_or(data, Bytes::from);
        let address = section.address();
        Some(Section { address, data })
    }

    /// The bytes from a link-time `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<Bytes> {
        let mut segments = self.segments.iter().filter(|_| self.has_code);
        let segment = segments.find(|s| s.addresses.contains(&address))?;
        let offset = (segment.offsets.start).checked_add(address - segment.addresses.start)?;
        self.bytes.slice(offset..segment.offsets.end)
    }

    /// Whether a loader would map these `offsets` as code. If the code comes first, it maps enough
    /// for all segments, and then puts the others on top.
    pub fn maps_code_as(&self, offsets: &Range<u64>) -> bool {
        const PAGE: u64 = 4096;
        let pages = |bytes: &Range<u64>| bytes.start / PAGE..bytes.end.div_ceil(PAGE);
        let last = self.segments.last().map_or(0, |last| last.addresses.end);
        let mut code = self.segments.iter().filter(|segment| segment.is_code);
        code.any(|code| {
            let all =
                (code.offsets.start).saturating_add(last.saturating_sub(code.addresses.start));
            [code.offsets.end, all]
                .map(|end| pages(&(code.offsets.start..end)))
                .contains(&pages(offsets))
        })
    }

    /// The name and CRC of its separate debug file.
    pub fn debug_link(&self) -> Option<(PathBuf, u32)> {
        let (name, crc) = self.parse()?.gnu_debuglink().ok()??;
        Some((to_path(name), crc))
    }

    /// The path and id of the file into which `dwz` moved a part of its DWARF.
    pub fn supplement_link(&self) -> Option<(PathBuf, Vec<u8>)> {
        match self.parse()?.gnu_debugaltlink().ok()? {
            Some((name, id)) => Some((to_path(name), id.to_vec())),
            None => self.debug_sup(false),
        }
    }

    /// Whether this is the file that a [`Self::supplement_link`] with `id` means.
    pub fn is_supplement(&self, id: &[u8]) -> bool {
        !id.is_empty() && self.build_id == id
            || self.debug_sup(true).is_some_and(|(_, own)| own == id)
    }

    /// The file name and checksum in `.debug_sup`, as in section 7.3.6 of DWARF 5.
    fn debug_sup(&self, is_supplementary: bool) -> Option<(PathBuf, Vec<u8>)> {
        let section = self.section(".debug_sup")?;
        let mut reader = EndianSlice::new(&section.data, LittleEndian);
        let header = (reader.read_u16().ok()?, reader.read_u8().ok()?);
        let name = reader.read_null_terminated_slice().ok()?;
        let length = reader.read_uleb128().ok()?.try_into().ok()?;
        let checksum = reader.split(length).ok()?;
        (header == (5, is_supplementary.into())).then(|| (to_path(&name), checksum.to_vec()))
    }

    /// The ELF file in `.gnu_debugdata`, which has the symbols that the binary does not export.
    pub fn minidebuginfo(&self) -> Option<Self> {
        let (section, mut bytes) = (self.section(".gnu_debugdata")?, Vec::new());
        let xz = xz4rust::XzReader::new(io::Cursor::new(section.data));
        let mut limited = xz.take(MAX_MINIDEBUGINFO_BYTES);
        limited.read_to_end(&mut bytes).ok()?;
        Self::new(bytes.into()).ok()
    }
}

pub(crate) fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(crate) fn has_flag(section: &object::Section, flag: u32) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0)
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

fn segment<'a>(part: &impl ObjectSegment<'a>) -> Segment {
    let (offset, size) = part.file_range();
    Segment {
        addresses: part.address()..part.address().saturating_add(part.size()),
        offsets: offset..offset.saturating_add(size),
        is_code: matches!(part.flags(), SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0),
        align: part.align().max(1),
    }
}

/// Gives a debug file's segments the offsets that they have in the binary, which `objcopy` drops.
///
/// A linker puts each segment at the first free offset that equals its address modulo its
/// alignment. All of a segment is in the file, but for the `.bss` sections at its end.
fn restore_offsets(segments: &mut [Segment], file: &object::File) {
    let is_loaded = |s: &object::Section| has_flag(s, SHF_ALLOC) && !has_flag(s, SHF_TLS);
    let is_zeroed = |name: &str| name.contains("bss") || name == ".relro_padding";
    let stored = file.sections().filter(is_loaded);
    let stored = stored.filter(|section| !section.name().is_ok_and(is_zeroed));
    let mut ends: Vec<_> = stored
        .map(|s| s.address().saturating_add(s.size()))
        .collect();
    ends.sort_unstable();

    let mut free = 0u64;
    for segment in segments {
        let Range { start, end } = segment.addresses;
        let last = ends[..ends.partition_point(|&stored| stored <= end)].last();
        let size = last.map_or(0, |last| last.saturating_sub(start));
        let offset = free.saturating_add(start.wrapping_sub(free) % segment.align);
        free = offset.saturating_add(size);
        segment.offsets = offset..free;
    }
}
