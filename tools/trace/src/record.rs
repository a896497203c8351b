// SPDX-License-Identifier: MIT OR GPL-2.0

//! The driver's records, to and from their little-endian bytes.

use crate::PerfRecord;
use ibs_core::abi::{ibs_fetch, ibs_op, pebs_record};
use serde::{Deserialize, Serialize};

/// A hardware unit that takes samples.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// IBS op sampling.
    #[default]
    Op,
    /// IBS fetch sampling.
    Fetch,
    /// Intel's PEBS.
    Pebs,
    /// Any other event that perf samples, such as `cpu-clock`.
    Perf,
}

impl Engine {
    /// `op`, `fetch`, `pebs` or `perf`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::Fetch => "fetch",
            Self::Pebs => "pebs",
            Self::Perf => "perf",
        }
    }

    /// The size of the record that the driver delivers to a program built with `ibs.h`, or of a
    /// [`PerfRecord`].
    pub const fn record_size(self) -> usize {
        match self {
            Self::Op => size_of::<ibs_op>(),
            Self::Fetch => size_of::<ibs_fetch>(),
            Self::Pebs => size_of::<pebs_record>(),
            Self::Perf => size_of::<PerfRecord>(),
        }
    }
}

/// A record of any engine, as the driver gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// An op record. The running counts are zero if the file has only 104 bytes of it.
    Op(ibs_op),
    /// A fetch record.
    Fetch(ibs_fetch),
    /// A PEBS record.
    Pebs(pebs_record),
    /// A sample that has only perf's fields, whatever took it.
    Perf(PerfRecord),
}

impl Record {
    /// Reads a record of `engine`. Bytes that it lacks are zero, and further ones are ignored.
    #[inline]
    pub fn from_bytes(engine: Engine, bytes: &[u8]) -> Self {
        // From a copy of known length, the fields are taken without a test for each.
        let mut padded = [0; Engine::Pebs.record_size()];
        let length = bytes.len().min(padded.len());
        padded[..length].copy_from_slice(&bytes[..length]);
        let mut bytes = &padded[..];
        match engine {
            Engine::Op => Self::Op(Bytes::take(&mut bytes)),
            Engine::Fetch => Self::Fetch(Bytes::take(&mut bytes)),
            Engine::Pebs => Self::Pebs(Bytes::take(&mut bytes)),
            Engine::Perf => Self::Perf(Bytes::take(&mut bytes)),
        }
    }

    /// The engine in whose batches a trace stores it.
    #[inline]
    pub fn engine(&self) -> Engine {
        match self {
            Self::Op(_) => Engine::Op,
            Self::Fetch(_) => Engine::Fetch,
            Self::Pebs(_) => Engine::Pebs,
            Self::Perf(_) => Engine::Perf,
        }
    }

    /// [`crate::Sample::engine`] of its sample.
    #[inline]
    pub(crate) fn sampled_by(&self) -> Engine {
        match self {
            Self::Perf(record) if record.is(PerfRecord::IBS_OP) => Engine::Op,
            Self::Perf(record) if record.is(PerfRecord::PEBS) => Engine::Pebs,
            _ => self.engine(),
        }
    }

    /// Appends its [`Engine::record_size`] bytes to `out`.
    #[inline(always)]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        match self {
            Self::Op(record) => record.put(out),
            Self::Fetch(record) => record.put(out),
            Self::Pebs(record) => record.put(out),
            Self::Perf(record) => record.put(out),
        }
    }
}

/// One of the three record structs of [`ibs_core::abi`], or a [`PerfRecord`].
pub trait RawRecord: Bytes {
    /// The engine that makes it.
    const ENGINE: Engine;
}

/// A value without padding. Other crates cannot name this trait, which seals [`RawRecord`].
pub trait Bytes: Sized {
    /// Takes a value from the front of `bytes`, or zero if they have run out.
    fn take(bytes: &mut &[u8]) -> Self;
    /// Writes the value to the front of `room`, and gives what is left of that.
    fn store<'a>(&self, room: &'a mut [u8]) -> &'a mut [u8];

    /// Appends the value.
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + size_of::<Self>(), 0);
        self.store(&mut out[start..][..size_of::<Self>()]);
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Bytes for $type {
            #[inline]
            fn take(bytes: &mut &[u8]) -> Self {
                let (first, rest) = bytes.split_first_chunk().unwrap_or((&[0; size_of::<Self>()], &[]));
                *bytes = rest;
                Self::from_le_bytes(*first)
            }

            #[inline(always)]
            fn store<'a>(&self, room: &'a mut [u8]) -> &'a mut [u8] {
                let (first, rest) = room.split_at_mut(size_of::<Self>());
                first.copy_from_slice(&self.to_le_bytes());
                rest
            }
        }
    )*};
}

integers!(u64, u32, i32);

impl<const N: usize> Bytes for [u64; N] {
    fn take(bytes: &mut &[u8]) -> Self {
        std::array::from_fn(|_| u64::take(bytes))
    }

    #[inline(always)]
    fn store<'a>(&self, room: &'a mut [u8]) -> &'a mut [u8] {
        self.iter().fold(room, |room, word| word.store(room))
    }
}

macro_rules! records {
    ($($engine:ident: $type:ty { $($field:ident)* })*) => {$(
        impl RawRecord for $type {
            const ENGINE: Engine = Engine::$engine;
        }

        impl Bytes for $type {
            #[inline(always)]
            fn take(bytes: &mut &[u8]) -> Self {
                Self { $($field: Bytes::take(bytes)),* }
            }

            #[inline(always)]
            fn store<'a>(&self, mut room: &'a mut [u8]) -> &'a mut [u8] {
                $(room = self.$field.store(room);)*
                room
            }
        }
    )*};
}

records! {
    Op: ibs_op {
        op_ctl op_rip op_data op_data2 op_data3 op_data4 dc_lin_ad dc_phys_ad br_target
        tsc cr3 tid pid cpu kern_mode
        micro_op_sample mem_access_sample valid_mem_access_sample padding
    }
    Fetch: ibs_fetch {
        fetch_ctl fetch_ctl_extd fetch_lin_ad fetch_phys_ad tsc cr3 tid pid cpu kern_mode
    }
    Pebs: pebs_record {
        flags ip registers valid data_address data_source latency tsx tsc tid pid cpu kern_mode
    }
    Perf: PerfRecord {
        ip addr phys_addr weight data_src transaction period data_page_size tsc
        tid pid cpu kern_mode flags code_page_size
    }
}
