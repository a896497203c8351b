// SPDX-License-Identifier: MIT OR GPL-2.0

//! Task, gap and mapping records, as the words after their header.

use super::build_id::BuildId;
use crate::abi::{ibs_gap_record, ibs_mapping_record, ibs_task_record};
use crate::ring::pair;

/// A thread's name, as the words of a record.
pub type Name = [u64; 2];

/// The members of `struct ibs_task_record`.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "see the struct")]
pub struct TaskRecord {
    pub tsc: u64,
    pub ids: u64,
    pub parent_ids: u64,
    pub name: Name,
}

impl TaskRecord {
    /// Its words. Whatever followed the name's end in the kernel's buffer is left out.
    pub fn words(self) -> [u64; size_of::<ibs_task_record>() / 8 - 1] {
        let mut bytes = (u128::from(self.name[1]) << 64 | u128::from(self.name[0])).to_le_bytes();
        let length = bytes[..15].iter().take_while(|&&byte| byte != 0).count();
        bytes[length..].fill(0);
        let name = u128::from_le_bytes(bytes);
        // CAST: These are the two halves.
        [
            self.tsc,
            self.ids,
            self.parent_ids,
            name as u64,
            (name >> 64) as u64,
        ]
    }
}

/// The members of `struct ibs_gap_record`.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "see the struct")]
pub struct GapRecord {
    pub tsc: u64,
    pub ids: u64,
    pub cause: u32,
    pub device: u32,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl GapRecord {
    /// Its words.
    pub fn words(self) -> [u64; size_of::<ibs_gap_record>() / 8 - 1] {
        let what = pair(self.cause, self.device);
        [self.tsc, self.ids, what, self.enabled_ns, self.running_ns]
    }
}

/// The members of `struct ibs_mapping_record`.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "see the struct")]
pub struct MappingRecord<'a> {
    pub tsc: u64,
    pub ids: u64,
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub file_size: u64,
    pub modified_ns: i64,
    pub device: u64,
    pub inode: u64,
    pub flags: u32,
    pub build_id: BuildId,
    pub name: &'a [u8],
}

/// `bytes` as words, the last of which is filled up with zeros.
fn as_words(bytes: &[u8]) -> impl Iterator<Item = u64> + Clone + '_ {
    let word =
        |chunk: &[u8]| (chunk.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(8).map(word)
}

impl MappingRecord<'_> {
    /// Its words, with the name and its terminator.
    pub fn words(&self) -> impl Iterator<Item = u64> + Clone + '_ {
        let sizes = size_of::<ibs_mapping_record>() as u32 | u32::from(self.build_id.size) << 16;
        let fixed = [
            self.tsc,
            self.ids,
            self.start,
            self.end,
            self.offset,
            self.file_size,
            self.modified_ns as u64,
            self.device,
            self.inode,
            pair(self.flags, sizes),
        ];
        let terminator = (self.name.len() & 7 == 0).then_some(0);
        (fixed.into_iter().chain(as_words(&self.build_id.bytes)))
            .chain(as_words(self.name))
            .chain(terminator)
    }
}
