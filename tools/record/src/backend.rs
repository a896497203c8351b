// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the recorder needs of whatever takes its samples.

use std::os::fd::AsFd;

use ibs_client::{abi, Engine};
use ibs_trace::Counter;

use crate::cpus::Cpus;
use crate::error::Error;
use crate::kernel::KernelAddresses;
use crate::options::Options;
use crate::output::Output;
use crate::setup::Setup;

/// A way to take samples. Its descriptor becomes readable when a ring needs draining.
pub trait Backend: AsFd {
    /// `driver` or `perf`.
    fn name(&self) -> &'static str;

    /// The settings of its engines. There is at least one.
    fn setups(&self) -> &[Setup];

    /// Whether it sees only this user's own user-mode code.
    fn is_confined(&self) -> bool;

    /// The time on the samples' clock.
    fn now(&self) -> u64;

    /// The rate of that clock.
    fn clock_khz(&self) -> u32;

    /// The first half of starting. If there is a command, the calling thread forks it next.
    fn start(&mut self, options: &Options, cpus: &Cpus) -> Result<(), Error>;

    /// The second half. The `command` has been forked, and waits to be released.
    fn attach(&mut self, options: &Options, cpus: &Cpus, command: Option<i32>)
        -> Result<(), Error>;

    /// The CPUs that have a ring. There is at least one.
    fn cpus(&self) -> &[u32];

    /// Stops sampling and counting, until [`Self::resume`].
    fn pause(&mut self) -> Result<(), Error>;

    fn resume(&mut self) -> Result<(), Error>;

    /// Stops for good. What is queued can still be drained.
    fn stop(&mut self) -> Result<(), Error>;

    /// Whether all the tasks that it followed have ended. `hung_up` is what polling it has said.
    fn has_ended(&mut self, hung_up: bool) -> bool;

    /// Writes what is queued now.
    fn drain(&mut self, output: &Output);

    /// Whether it keeps to [`Options::frequency`] by itself, and so needs no [`Self::set_period`].
    fn keeps_frequency(&self) -> bool;

    fn set_period(&mut self, engine: Engine, period: u64) -> Result<(), Error>;

    /// The totals of `engine`. Those of each CPU may be left out unless they are `wanted_by_cpu`.
    fn totals(&self, engine: Engine, wanted_by_cpu: bool) -> Result<Totals, Error>;

    /// The totals of [`Options::counters`], without their names and CPU.
    fn counters(&self) -> Result<Vec<Counter>, Error>;

    /// Frees the engines and the rings.
    fn close(self: Box<Self>) -> Drained;
}

/// One engine's statistics.
pub struct Totals {
    pub all: abi::ibs_recording_stats,
    /// Those of each of [`Backend::cpus`].
    pub cpus: Vec<abi::ibs_stats>,
}

/// What draining the rings has shown.
pub struct Drained {
    pub kernel_addresses: KernelAddresses,
    /// One thread did not keep up, so each NUMA node got its own.
    pub used_threads: bool,
}
