// SPDX-License-Identifier: GPL-2.0

//! Recordings, the subscribers behind `/dev/ibs`. `docs/recording-api.md` says what they do.
//!
//! A recording has perf events of its own for each thread that it follows, or for each CPU. perf
//! switches those with their thread, keeps what is left of the period, and shares the engine out.
//!
//! Its locks nest in this order, and all come before the CPU hotplug lock or are leaves:
//!
//! 1. the open file's [`Recording`], and then the [`Sleepers`] or its bookings of turns and the calendars;
//! 2. a thread's or a CPU's events, or what the reader has been told about a thread;
//! 3. the table of threads, a process's mappings;
//! 4. the task ring.
//!
//! A followed thread may block on `mmap_lock`, on a file or on the reader for as long as it likes,
//! so it holds none of these meanwhile. `read` has a lock that nothing else takes.

mod callers;
mod cpus;
mod events;
mod file;
mod follow;
mod gaps;
mod host;
mod interrupt;
mod maps;
mod newcomers;
mod output;
mod report;
mod sample;
mod session;
mod setup;
mod short_way;
mod sleep;
mod stack;
mod start;
mod stats;
mod task_ring;
mod thread;
mod tick;
mod turns;
mod usage;

pub(crate) use file::Recording;
pub(crate) use interrupt::nmi;
pub(crate) use session::Source;
pub(crate) use sleep::Sleepers;
pub(crate) use start::Recordings;
