// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes a trace as a table with one row a sample, as a `perf.data`, or as a profile for pprof or
//! the Firefox Profiler. `docs/export.md` describes them.
//!
//! ```
//! use ibs_export::{Export, Format};
//! use ibs_trace::{Header, Reader, Writer};
//!
//! # let mut writer = Writer::new(Vec::new(), &Header::default())?;
//! # writer.write_records(&[ibs_core::abi::ibs_op { op_rip: 0x401000, ..Default::default() }])?;
//! # let file = std::io::Cursor::new(writer.into_inner());
//! let mut reader = Reader::new(file, &Default::default())?;
//! let mut csv = Vec::new();
//! Export::new(reader.header(), Format::Csv, None)?.write(&mut reader, &mut csv)?;
//!
//! let csv = String::from_utf8(csv)?;
//! assert!(csv.starts_with("engine,tsc,") && csv.contains(",0x401000,"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To name code and data, or to select samples, give [`Export::write_named`] an
//! [`ibs_analysis::Namer`].
//!
//! Memory does not grow with the number of samples, apart from Parquet's small footer and the
//! Firefox Profiler's format.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod columns;
mod csv;
mod export;
mod firefox;
mod format;
mod line;
mod names;
mod parquet;
mod perf;
mod pprof;
mod sink;
mod stacks;
mod toolkit;

pub use export::{Error, Export, Summary};
pub use format::Format;
