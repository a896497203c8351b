// SPDX-License-Identifier: MIT OR GPL-2.0

//! The header of a `perf.data`, and the sections that it points to.

use super::evlist::Evlist;
use super::features::Features;
use super::records::Layout;
use crate::perf::cursor::{Cursor, Malformed};
use crate::perf::file::{feature, HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, SECTION_SIZE};
use crate::reader::input::Input;
use crate::{chunk, Error};

/// `PERF_ATTR_SIZE_VER0`, and the most that the kernel accepts.
const ATTR_SIZES: std::ops::RangeInclusive<u64> = 64..=4096;
/// The most that is read of one section, since it is read at once.
const MAX_SECTION: u64 = 32 << 20;
/// How far past the last section another file is looked for.
const PADDING: usize = 4096;

pub(super) const FROM_PERF_STAT: &str = "it is from perf stat, which takes no samples";

/// `struct perf_file_section`.
#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn take(from: &mut Cursor) -> Result<Self, Malformed> {
        Ok(Self {
            offset: from.u64()?,
            size: from.u64()?,
        })
    }

    fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    /// The caller has checked that it lies within the file.
    fn load(self, input: &mut Input, what: &str) -> Result<Vec<u8>, Error> {
        if self.size > MAX_SECTION {
            let (size, limit) = (self.size, MAX_SECTION >> 20);
            return Err(unusable(format!(
                "{what} take {size} bytes, and the limit is {limit} MiB"
            )));
        }
        Ok(input.read_at(self.offset, self.size as usize)?)
    }
}

/// `struct perf_file_header`, after its own size.
struct FileHeader {
    attr_size: u64,
    attrs: Section,
    data: Section,
    /// The numbers of the features, in the order of their sections.
    features: Vec<u64>,
}

impl FileHeader {
    fn take(mut from: Cursor) -> Result<Self, Malformed> {
        let (attr_size, attrs) = (from.u64()?, Section::take(&mut from)?);
        let (data, _event_types) = (Section::take(&mut from)?, Section::take(&mut from)?);
        let bits: [u8; 32] = from.array()?;
        let is_set = |&bit: &u64| bits[bit as usize / 8] >> (bit % 8) & 1 != 0;
        Ok(Self {
            attr_size,
            attrs,
            data,
            features: (0..256).filter(is_set).collect(),
        })
    }
}

fn unusable(why: impl Into<String>) -> Error {
    Error::PerfData(why.into())
}

/// Reads all that describes the records, and leaves `input` at the first of them.
pub(super) fn read(
    input: &mut Input,
    is_folder: bool,
    features: &mut Features,
    evlist: &mut Evlist,
) -> Result<Layout, Error> {
    let cut_short = |_| unusable("it is truncated inside its header");
    let mut start = Cursor(input.peek(HEADER_SIZE as usize)?);
    let (_magic, size) = (start.u64(), start.u64().map_err(cut_short)?);
    let header = match size {
        PIPE_HEADER_SIZE => {
            input.take(PIPE_HEADER_SIZE as usize);
            input.read_far_ahead();
            return Ok(Layout {
                is_pipe: true,
                ..Layout::default()
            });
        }
        HEADER_SIZE => FileHeader::take(start).map_err(cut_short)?,
        _ => {
            return Err(unusable(format!(
                "its header is damaged: it gives its own size as {size}"
            )))
        }
    };
    let length = input.length().map_err(|_| {
        unusable("only the output of perf record -o - can be read from a pipe: give the file")
    })?;
    if header.features.contains(&feature::STAT) {
        return Err(unusable(FROM_PERF_STAT));
    } else if header.features.contains(&feature::DIR_FORMAT) && !is_folder {
        return Err(unusable("it is one part of a recording: give its folder"));
    }
    read_attrs(input, &header, length, evlist)?;

    let FileHeader { attrs, data, .. } = header;
    if data.offset < HEADER_SIZE || data.offset > i64::MAX as u64 {
        return Err(unusable("its header is damaged: the data has no place"));
    }
    // perf writes the size of the data, and the features, only when it ends in good order.
    let is_whole = data.size != 0 && data.end() <= length;
    let mut layout = Layout {
        data_start: data.offset,
        data_end: is_whole.then_some(data.end()),
        cut_off_at: (!is_whole).then_some(length),
        lacks_features: !is_whole,
        ..Layout::default()
    };
    if is_whole {
        read_features(input, &header, length, features, &mut layout)?;
    }
    if attrs.end() < data.offset && input.read_at(attrs.end(), chunk::MAGIC.len())? == chunk::MAGIC
    {
        layout.embedded_trace = Some(attrs.end());
    }
    input.seek_to(data.offset.min(length))?;
    input.read_far_ahead();
    Ok(layout)
}

fn read_attrs(
    input: &mut Input,
    header: &FileHeader,
    length: u64,
    evlist: &mut Evlist,
) -> Result<(), Error> {
    let (entry_size, attrs) = (header.attr_size, header.attrs);
    let attr_size = entry_size.wrapping_sub(SECTION_SIZE);
    if !ATTR_SIZES.contains(&attr_size) || attrs.size == 0 || attrs.size % entry_size != 0 {
        return Err(unusable(format!(
            "its header is damaged: it has {} bytes of events, of {entry_size} each",
            attrs.size
        )));
    }
    let beyond = || unusable("it is truncated or damaged: its list of events lies beyond its end");
    if attrs.end() > length {
        return Err(beyond());
    }
    let mut all_ids: u64 = 0;
    for entry in attrs.load(input, "its events")?.chunks(entry_size as usize) {
        let (attr, ids) = entry.split_at(attr_size as usize);
        let ids = Section::take(&mut Cursor(ids)).map_err(|_| beyond())?;
        // The sum keeps many events that point to one section from taking long.
        all_ids = all_ids.saturating_add(ids.size);
        if ids.size != 0 && (ids.end() > length || all_ids > length) {
            return Err(beyond());
        }
        evlist.push(attr, &ids.load(input, "an event's ids")?);
        evlist.check_size()?;
    }
    Ok(())
}

fn read_features(
    input: &mut Input,
    header: &FileHeader,
    length: u64,
    features: &mut Features,
    layout: &mut Layout,
) -> Result<(), Error> {
    let table_size = header.features.len() * SECTION_SIZE as usize;
    let table = input.read_at(header.data.end(), table_size)?;
    let mut end = header.data.end() + table.len() as u64;
    let mut table = Cursor(&table);
    for &number in &header.features {
        let section = Section::take(&mut table).ok();
        let section = section.filter(|section| section.end() <= length);
        end = end.max(section.map_or(0, Section::end));
        match (section, Features::name(number)) {
            (None, name) => {
                layout.cut_off_at = Some(length);
                layout.lacks_features |= name.is_some();
            }
            (Some(section), Some(name)) => {
                let bytes = section.load(input, &format!("the data of {name}"))?;
                (features.read(number, Cursor(&bytes)))
                    .map_err(|_| unusable(format!("its section {name} is damaged")))?;
            }
            (Some(_), None) => {}
        }
    }
    // perf may leave some zeros after its last section.
    let after = input.read_at(end, PADDING)?;
    if let Some(at) = after.windows(MAGIC.len()).position(|bytes| bytes == MAGIC) {
        let offset = end + at as u64;
        return Err(Error::Joined(offset, "a perf.data holds one recording"));
    }
    Ok(())
}
