// SPDX-License-Identifier: MIT OR GPL-2.0

//! Safe access to the ibs driver. See `docs/library.md`.
//!
//! A [`Recording`] follows threads, process trees, a cgroup or whole CPUs:
//!
//! ```no_run
//! use ibs_client::{Config, Engine, Follow, Item, Recording, Sample, StartOptions};
//!
//! let mut recording = Recording::open()?;
//! recording.sample(Engine::Op, &Config::new(65536))?;
//! let this_process = [std::process::id() as i32];
//! recording.start(Follow::Processes(&this_process), &StartOptions::default())?;
//! // The work to be sampled, in any thread.
//! recording.disable()?;
//!
//! let cpu = recording.info(Engine::Op)?.decoder();
//! let mut show = |item: Item| {
//!     let Item::Samples(samples) = item else { return };
//!     for sample in samples.records().map(|record| Sample::new(&cpu, &record)) {
//!         println!("{:?} at {:x?}", sample.tid, sample.ip);
//!     }
//! };
//! while recording.read(&mut show)? {}
//! # Ok::<(), ibs_client::Error>(())
//! ```
//!
//! A [`Device`] is one engine of one CPU:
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
mod item;
mod mapped;
mod node;
mod recording;
mod recording_ring;
mod records;
mod ring;
mod status;
mod sys;

pub use config::{Config, Flags, Kinds, PebsEvent, Require, Sources, Target};
pub use device::Device;
pub use error::{Allowed, Error, Refusal};
pub use ibs_core::abi;
pub use ibs_core::cpu::Cpu;
pub use ibs_trace::{CallGraph, Engine, Event, Record, Sample, Source, Stack, StackEnd};
pub use item::{Item, Samples};
pub use recording::{Follow, Recording, StartOptions};
pub use recording_ring::RecordingRing;
pub use records::Records;
pub use ring::Ring;
pub use status::{Count, Info, Message, RecordingStats, State, Stats};
