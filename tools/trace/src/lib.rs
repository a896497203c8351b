// SPDX-License-Identifier: MIT OR GPL-2.0

//! Traces of IBS and PEBS samples. `docs/trace-format.md` describes the file.
//!
//! [`Writer`] appends to a trace. [`Reader`] streams one back, and also reads `perf.data`, the AMD
//! IBS Toolkit's files and raw PEBS buffers. [`PerfWriter`] turns any of them into a `perf.data`.
//!
//! ```
//! use ibs_core::abi::ibs_op;
//! use ibs_trace::{Header, Item, Options, Reader, Writer};
//!
//! let mut writer = Writer::new(Vec::new(), &Header::default())?;
//! writer.write_records(&[ibs_op { op_rip: 0x401000, ..Default::default() }])?;
//! let file = std::io::Cursor::new(writer.into_inner());
//!
//! let mut reader = Reader::new(file, &Options::default())?;
//! while let Some(item) = reader.next_item()? {
//!     if let Item::Batch(batch) = item {
//!         assert!(batch.samples().all(|sample| sample.ip == Some(0x401000)));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The structs can gain fields, so start from `default()` or `new()` and assign.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod batch_buffer;
mod chunk;
mod chunk_writer;
mod code_symbol;
mod compression;
mod coverage;
mod data_src;
mod error;
mod event;
mod gap_cause;
mod header;
mod heap;
mod kallsyms;
mod limits;
mod list;
mod pebs;
mod pebs_cpu;
pub mod perf;
mod perf_record;
mod perf_writer;
mod printable;
mod reader;
mod record;
mod sample;
mod sample_cache;
mod stack;
mod text;
mod writer;

pub use batch_buffer::{BatchBuffer, SealedBatch};
pub use code_symbol::{CodeLine, CodeSymbol};
pub use coverage::{Coverage, GapTotal};
pub use error::{Error, Warning};
pub use event::{
    Account, CodeSymbols, Counter, End, Event, Exec, Exit, Fork, Kernel, KernelSymbol,
    KernelSymbols, Mapping, Name, Period, RecordingStats, StoredFile, Unmap,
};
pub use event::{Gap, HeapBinary, HeapBlocks, HeapStack, HeapStats, Pause};
pub use gap_cause::GapCause;
pub use header::{Clock, Header, Host, Processor, Stream, Tasks};
pub use heap::{HeapBlock, HeapKind};
pub use ibs_core::decode::{Branch, Source, Tlb};
pub use kallsyms::parse_kallsyms;
pub use pebs::{PebsDump, PebsEvent};
pub use pebs_cpu::PebsCpu;
pub use perf_record::PerfRecord;
pub use perf_writer::PerfWriter;
pub use printable::{printable, PrintableJson};
pub use reader::{Batch, Format, Item, Options, OwnedBatch, OwnedItem, Reader};
pub use record::{Engine, RawRecord, Record};
pub use sample::Sample;
pub use stack::{CallGraph, PerfStack, Stack, StackEnd, StackParts};
pub use writer::Writer;
