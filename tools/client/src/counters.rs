// SPDX-License-Identifier: MIT OR GPL-2.0

//! Validates and encodes core-counter and IBS requests, without touching hardware.
//!
//! [`Event::encode`] gives the word that [`crate::Device::set_counters`] takes. [`Request::encode`]
//! gives a whole list of AMD registers, as libpfm 3 did.
//!
//! ```
//! use ibs_client::counters::{Event, Modes, Pmu};
//!
//! let zen4 = Pmu::amd(0x19, 0x11, 0xbff)?;
//! let event = Event::parse(&zen4, "dispatches:load:store:u")?;
//! assert_eq!(event.encode(&zen4, Modes::all())?, 0x51_0329);
//! # Ok::<(), ibs_client::counters::Error>(())
//! ```

mod catalogue;
mod error;
mod event;
mod pmu;
mod request;

pub use error::Error;
pub use event::{raw_event, Event, Modes};
pub use pmu::Pmu;
pub use request::{Encoding, FetchRequest, OpRequest, Register, Request};
