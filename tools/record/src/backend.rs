// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the recorder needs of whatever takes its samples.

use std::os::fd::AsFd;

use ibs_client::{abi, Engine};
use ibs_trace::Counter;

use crate::cpus::Cpus;
use crate::error::Error;
use crate::options::{Options, Scope};
use crate::output::Output;
use crate::setup::Setup;

/// A way to take samples. Its descriptor becomes readable when a ring needs draining.
pub trait Backend: AsFd {
    /// Whether it is perf, and not the driver.
    fn is_perf(&self) -> bool;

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

    /// The CPUs that have a ring, in order. There is at least one.
    fn cpus(&self) -> &[u32];

    /// Whether its events for `scope` belong to CPUs, and not to threads.
    fn samples_whole_cpus(&self, scope: &Scope) -> bool;

    /// Replaces the events that hotplug has taken from a whole `cpu`. Says whether it could.
    fn renew_cpu(&mut self, cpu: u32) -> bool;

    /// Stops sampling and counting, until [`Self::resume`].
    fn pause(&mut self) -> Result<(), Error>;

    fn resume(&mut self) -> Result<(), Error>;

    /// Stops for good. What is queued can still be drained.
    fn stop(&mut self) -> Result<(), Error>;

    /// Whether all the tasks that it followed have ended. `hung_up` is what polling it has said.
    fn has_ended(&mut self, hung_up: bool) -> bool;

    /// Writes what is queued now. Mappings go before their samples, in case the disk fills up.
    fn drain(&mut self, output: &Output);

    /// Whether it keeps to [`Options::frequency`] by itself, and so needs no [`Self::set_period`].
    fn keeps_frequency(&self) -> bool;

    fn set_period(&mut self, engine: Engine, period: u64) -> Result<(), Error>;

    /// The totals of `engine`. Those of each CPU may be left out unless they are `wanted_by_cpu`.
    fn totals(&self, engine: Engine, wanted_by_cpu: bool) -> Result<Totals, Error>;

    /// The totals of [`Options::counters`], without their names and CPU.
    fn counters(&self) -> Result<Vec<Counter>, Error>;

    /// Whether one thread did not keep up with the rings, so that each NUMA node got its own.
    fn has_used_threads(&self) -> bool;
}

/// One engine's statistics.
pub struct Totals {
    pub all: abi::ibs_recording_stats,
    /// Those of each of [`Backend::cpus`]. They have times only if whole CPUs are sampled.
    pub cpus: Vec<abi::ibs_recording_stats>,
    /// The times of single threads, if the back end does not write their gaps itself.
    pub threads: Vec<ThreadTime>,
}

/// How long a thread and those that it started were to be sampled, and how long they were.
pub struct ThreadTime {
    pub tid: i32,
    pub enabled_ns: u64,
    pub running_ns: u64,
}
