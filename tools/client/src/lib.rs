// SPDX-License-Identifier: MIT OR GPL-2.0

//! Safe access to the ibs driver's op, fetch and PEBS devices. See `docs/library.md`.
//!
//! ```no_run
//! use ibs_client::{Config, Device, Engine, Kinds, Records, Sample, Target};
//!
//! let mut config = Config::new(65536);
//! config.kinds = Kinds::LOAD;
//! config.target = Target::Process(std::process::id() as i32);
//!
//! let device = Device::open(Engine::Op, 0)?;
//! device.configure(&config)?;
//! let mut ring = device.map()?;
//! device.enable()?;
//! // The work to be sampled, on CPU 0.
//! device.disable()?;
//!
//! let cpu = device.info()?.decoder();
//! let mut records = Records::new(Engine::Op);
//! ring.drain(&mut records);
//! for sample in records.iter().map(|record| Sample::new(&cpu, &record)) {
//!     println!("{:x?} waited {:?} cycles", sample.data_address, sample.latency);
//! }
//! # Ok::<(), ibs_client::Error>(())
//! ```

#![warn(missing_docs)]

mod config;
pub mod counters;
mod device;
mod error;
mod records;
mod ring;
mod status;
mod sys;

pub use config::{Config, Flags, Kinds, PebsEvent, Require, Sources, Target};
pub use device::Device;
pub use error::{Allowed, Error, Refusal};
pub use ibs_core::abi;
pub use ibs_core::cpu::Cpu;
pub use ibs_trace::{Engine, Record, Sample, Source};
pub use records::Records;
pub use ring::Ring;
pub use status::{Count, Info, Message, State, Stats};
