// SPDX-License-Identifier: MIT OR GPL-2.0

//! The records of Linux's perf events, whether from a live ring or from a `perf.data`.
//!
//! `include/uapi/linux/perf_event.h` has their layouts.
//!
//! ```
//! use ibs_trace::perf::{sample_type, Attr, Decoded, Decoder};
//! use ibs_trace::{Engine, Record};
//!
//! let mut attr = Attr::default();
//! attr.sample_type = sample_type::IP;
//! let bytes = [9 | 16 << 48, 0x401000].map(u64::to_le_bytes).concat();
//!
//! let Decoded::Sample(sample) = Decoder::new(attr, Engine::Perf).decode(&bytes)? else {
//!     panic!("type 9 is PERF_RECORD_SAMPLE");
//! };
//! assert!(matches!(sample.record(), Record::Perf(record) if record.ip == 0x401000));
//! # Ok::<(), ibs_trace::perf::Malformed>(())
//! ```

pub(crate) mod abi;
mod attr;
pub(crate) mod cursor;
mod decoder;
pub(crate) mod file;
pub(crate) mod ibs;
pub(crate) mod original;
mod sample;

pub use abi::sample_type;
pub use attr::Attr;
pub use cursor::{Malformed, Words};
pub use decoder::{Decoded, Decoder};
pub use sample::{PerfSample, Registers};
