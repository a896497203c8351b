// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names the addresses in a trace: the function and source line of an instruction, and the variable
//! that holds some data.
//!
//! [`AddressSpaces`] replays a trace's events, to learn what each process had mapped at any time.
//! A [`Symbolizer`] then finds the mapped files, checks that they are the ones that ran, and reads
//! their symbols and DWARF.
//!
//! ```no_run
//! use ibs_symbols::{AddressSpaces, SearchPaths, Symbolizer};
//! use ibs_trace::{Item, Reader};
//!
//! // An event can follow the samples that it explains, so read all events first.
//! let open = || Reader::open("ibs.data", &Default::default());
//! let (mut reader, mut events) = (open()?, Vec::new());
//! while let Some(event) = reader.next_event()? {
//!     events.push(event);
//! }
//! let (spaces, paths) = (AddressSpaces::new(events), SearchPaths::default());
//! let mut symbolizer = Symbolizer::new(&spaces, &paths);
//!
//! let mut reader = open()?;
//! while let Some(item) = reader.next_item()? {
//!     let Item::Batch(batch) = item else { continue };
//!     for sample in batch.samples() {
//!         let location = symbolizer.locate(symbolizer.site(&sample));
//!         println!("{:?} in {}", location.function(), location.object);
//!     }
//! }
//! # Ok::<(), ibs_trace::Error>(())
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod binary;
mod bytes;
mod cache;
mod debuginfod;
mod demangle;
mod disassembly;
mod dwarf;
mod eh_frame;
mod elf;
mod generated;
mod gopclntab;
mod history;
mod image;
mod kernel;
mod kernel_lines;
mod layout;
mod loaded;
mod location;
mod locator;
mod mnemonics;
mod operands;
mod plt;
mod region;
mod relocation;
mod search;
mod site;
mod spaces;
mod status;
mod stored;
mod symbolizer;
mod symtab;
mod table;
mod text;
mod timeline;
mod types;
mod unnamed;
mod unwind;
mod vdso;

pub use bytes::Bytes;
pub use cache::Cache;
pub use disassembly::{Disassembler, FunctionCode, Syntax, Target};
pub use elf::Section;
pub use history::RegionId;
pub use image::Image;
pub use loaded::Loaded;
pub use location::{Address, Frame, Location, GUEST, JIT, KERNEL, UNKNOWN};
pub use locator::Locator;
pub use region::{vdso_key, Region};
pub use search::{executable_key, SearchPaths, Store};
pub use site::Site;
pub use spaces::{AddressSpaces, Place, SpaceId};
pub use status::{Object, Status};
pub use symbolizer::{Symbolizer, VariableId, VariableInfo};
pub use types::{DataAccess, FieldId, FieldInfo, InBlock, MemberInfo, TypeId, Types};
pub use unnamed::{Unnamed, UnnamedPart};
pub use unwind::{CallStack, FrameId, Truncation, Unwinder};
