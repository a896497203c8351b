// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the parser of each file format hands back to the reader.

use crate::{Engine, Event, Warning};

/// The next thing in the file.
pub(super) enum Next {
    /// The next `length` bytes of the input are records, of which the last may be partial.
    Records {
        engine: Engine,
        size: usize,
        length: usize,
    },
    /// The parser holds a batch.
    Staged,
    Event(Event),
    /// Another file starts here, of the same format.
    Joined,
}

/// At most one warning of each kind and for each limit, however bad the file.
#[derive(Default)]
pub(super) struct Warnings(pub(super) Vec<Warning>);

impl Warnings {
    pub(super) fn add(&mut self, new: Warning) {
        let kind = std::mem::discriminant::<Warning>;
        let is_alike = |old: &Warning| match new {
            Warning::PastLimit(..) => *old == new,
            _ => kind(old) == kind(&new),
        };
        match (self.0.iter_mut().find(|old| is_alike(old)), &new) {
            (
                Some(Warning::Damaged {
                    offset: first,
                    bytes: sum,
                }),
                Warning::Damaged { offset, bytes },
            ) => {
                (*first, *sum) = (*offset.min(first), *sum + bytes);
            }
            (Some(Warning::BlankRecords(sum)), Warning::BlankRecords(more))
            | (Some(Warning::UnknownChunks(sum)), Warning::UnknownChunks(more)) => *sum += more,
            (Some(_), _) => {}
            (None, _) => self.0.push(new),
        }
    }

    pub(super) fn damaged(&mut self, offset: u64, bytes: usize) {
        let bytes = bytes as u64;
        self.add(Warning::Damaged { offset, bytes });
    }
}
