// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tells which instruction a sample has, without reading any file.

use ibs_core::decode::is_kernel_address;
use ibs_trace::Sample;

use crate::generated::FunctionId;
use crate::history::RegionId;
use crate::region::FileId;
use crate::spaces::{AddressSpaces, Place};

/// Identifies an instruction, with the same value in every process that maps it.
///
/// It is cheap to get and to hash, so count samples by site and [`crate::Symbolizer::locate`] each
/// once.
//
// It is a `Code` in two words, since each sample copies, hashes and compares one several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    /// From the top: 3 bits for the kind of code, 28 and 32 for its ids, and [`BRANCH_AFTER`].
    owner: u64,
    address: u64,
}

const KIND_SHIFT: u32 = 61;
const TIMELINE_SHIFT: u32 = 33;
const BRANCH_AFTER: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    File {
        file: FileId,
        offset: u64,
    },
    Kernel(u64),
    Guest(u64),
    /// A JIT compiler's code, a BPF program or a module, which the trace names for that time.
    Generated(FunctionId, u64),
    /// Memory without a file.
    Anonymous(RegionId, u64),
    Unmapped(u64),
    /// The sample has no valid address.
    Invalid,
}

impl Site {
    #[inline]
    pub(crate) fn new(code: Code) -> Self {
        let (kind, timeline, id, address) = match code {
            Code::File { file, offset } => (0, 0, file, offset),
            Code::Kernel(address) => (1, 0, 0, address),
            Code::Guest(address) => (2, 0, 0, address),
            Code::Generated(FunctionId(timeline, id), address) => (3, timeline, id, address),
            Code::Anonymous(RegionId(id), address) => (4, 0, id, address),
            Code::Unmapped(address) => (5, 0, 0, address),
            Code::Invalid => (6, 0, 0, 0),
        };
        let ids = u64::from(timeline) << TIMELINE_SHIFT | u64::from(id) << 1;
        Self {
            owner: kind << KIND_SHIFT | ids,
            address,
        }
    }

    #[inline]
    pub(crate) fn code(self) -> Code {
        let timeline = (self.owner % (1 << KIND_SHIFT)) >> TIMELINE_SHIFT;
        let (id, address) = ((self.owner >> 1) as u32, self.address);
        match self.owner >> KIND_SHIFT {
            0 => Code::File {
                file: id,
                offset: address,
            },
            1 => Code::Kernel(address),
            2 => Code::Guest(address),
            3 => Code::Generated(FunctionId(timeline as u32, id), address),
            4 => Code::Anonymous(RegionId(id), address),
            5 => Code::Unmapped(address),
            _ => Code::Invalid,
        }
    }

    #[inline]
    pub(crate) fn file(self) -> Option<FileId> {
        match self.code() {
            Code::File { file, .. } => Some(file),
            _ => None,
        }
    }

    /// The branch that was fused with the compare at this site.
    #[inline]
    pub fn fused_branch(self) -> Self {
        Self {
            owner: self.owner | BRANCH_AFTER,
            ..self
        }
    }

    /// Whether it came from [`Self::fused_branch`].
    pub fn is_fused_branch(self) -> bool {
        self.owner & BRANCH_AFTER != 0
    }

    /// The instruction that is `bytes` further on, modulo 2^64, in the same function.
    #[inline]
    #[must_use]
    pub fn moved(self, bytes: u64) -> Self {
        let bytes = if self.code() == Code::Invalid {
            0
        } else {
            bytes
        };
        Self {
            owner: self.owner & !BRANCH_AFTER,
            address: self.address.wrapping_add(bytes),
        }
    }
}

impl AddressSpaces {
    /// The instruction of `sample`. Threads can share this, unlike a [`crate::Symbolizer`].
    #[inline]
    pub fn site(&self, sample: &Sample) -> Site {
        match sample.ip {
            Some(ip) => self.site_at(self.place(sample, ip)),
            None => Site::new(Code::Invalid),
        }
    }

    pub(crate) fn site_at(&self, place: Place) -> Site {
        Site::new(self.code(&place))
    }

    /// Whether two instructions in the region of `place` can differ in more than their addresses.
    pub(crate) fn may_have_generated(&self, place: &Place) -> bool {
        let region = place.region.map(|id| self.region(id));
        let is_plain = region.is_some_and(|region| region.executable && !region.may_be_generated);
        !is_plain && self.has_generated(place.space)
    }

    #[inline]
    fn code(&self, place: &Place) -> Code {
        let ip = place.address;
        if place.is_guest {
            return Code::Guest(ip);
        }
        let region = place.region.map(|id| (id, self.region(id)));
        // Code cannot run in a data mapping, so that one must be out of date.
        let region = region.filter(|(_, region)| region.executable);
        if region.is_none_or(|(_, region)| region.may_be_generated) {
            if let Some(function) = self.generated_at(place) {
                return Code::Generated(function, ip);
            }
        }
        match region {
            _ if is_kernel_address(ip) => Code::Kernel(ip),
            Some((id, region)) => match region.file {
                Some(file) => Code::File {
                    file,
                    offset: region.offset(ip),
                },
                None => Code::Anonymous(id, ip),
            },
            _ => Code::Unmapped(ip),
        }
    }
}
