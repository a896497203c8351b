// SPDX-License-Identifier: MIT OR GPL-2.0

//! One open of `/dev/ibs`. `docs/recording-api.md` has the rules.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use rustix::io::Errno;

use crate::item::{self, Item};
use crate::node::Node;
use crate::recording_ring::{RecordingRing, PAGE};
use crate::{abi, sys, CallGraph, Config, Count, Engine, Error, Info, RecordingStats};

/// Whose code a recording samples. Ids are those of the opener's pid namespace.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Follow<'a> {
    /// These threads, and nothing that they start.
    Threads(&'a [i32]),
    /// These processes and their descendants, present and future.
    Processes(&'a [i32]),
    /// The processes that the calling thread starts from now on, and their descendants.
    Children,
    /// The tasks in and below the cgroup whose directory this is.
    Cgroup(BorrowedFd<'a>),
    /// Every task that the opener may see.
    Cpus,
}

/// A recording's CPUs, rings and mode. Start from `default()`, and assign to the fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StartOptions {
    /// The CPUs to sample on. If empty, all that are present.
    pub cpus: Vec<u32>,
    /// The bytes in each CPU's ring of samples: a multiple of 4096.
    pub ring_size: u32,
    /// The bytes in the one ring of names, mappings, forks and exits: a multiple of 4096.
    pub task_ring_size: u32,
    /// The bytes in one ring that end a [`Recording::wait`]; 0 for a quarter of it.
    pub watermark: u32,
    /// Sample nothing until [`Recording::resume`].
    pub paused: bool,
    /// A sampled thread waits for a slow reader, so that no sample is lost.
    pub lossless: bool,
}

impl Default for StartOptions {
    fn default() -> Self {
        Self {
            cpus: Vec::new(),
            ring_size: abi::IBS_DEFAULT_RING_SIZE,
            task_ring_size: abi::IBS_DEFAULT_RING_SIZE,
            watermark: 0,
            paused: false,
            lossless: false,
        }
    }
}

/// A recording. It ends when it and its [`RecordingRing`]s have been dropped.
///
/// Only [`Recording::wait`] blocks. The descriptor can go into an event loop, and is closed on exec.
#[derive(Debug)]
pub struct Recording {
    node: Node,
    options: StartOptions,
    /// The offsets of the rings that have been mapped. A ring may have only one reader.
    mapped: BTreeSet<u64>,
}

impl Recording {
    /// The device node.
    pub const PATH: &str = "/dev/ibs";

    /// Opens a recording, which has no engine yet.
    pub fn open() -> Result<Self, Error> {
        Ok(Self {
            node: Node::open(Self::PATH.into())?,
            options: StartOptions::default(),
            mapped: BTreeSet::new(),
        })
    }

    /// The CPU's kind, the limits of `engine`, and the recording's state.
    pub fn info(&self, engine: Engine) -> Result<Info, Error> {
        let raw = abi::ibs_info {
            device: device_number(engine),
            ..Default::default()
        };
        self.node.ask("query", sys::GET_INFO, raw).map(Info)
    }

    /// Adds an engine, before the start. [`Config::target`] must be left as it is.
    pub fn sample(&self, engine: Engine, config: &Config) -> Result<(), Error> {
        match engine {
            Engine::Op => self.node.configure(sys::SAMPLE_OP, config),
            Engine::Fetch => self.node.configure(sys::SAMPLE_FETCH, config),
            _ => self.node.configure(sys::SAMPLE_PEBS, config),
        }
    }

    /// Counts `events` in what is followed. Each is a word from [`crate::counters`]. Call this
    /// before the start.
    pub fn set_counters(&self, events: &[u64]) -> Result<(), Error> {
        self.node.set_counters(events, None)
    }

    /// Gives each sample its call stack, which [`crate::Samples::stacks`] has. Call this before the
    /// start. Each CPU's ring must then hold four of the longest records; the default size does.
    pub fn set_call_graph(&self, call_graph: &CallGraph) -> Result<(), Error> {
        let mut raw = abi::ibs_stack_config {
            flags: u32::from(call_graph.frame_pointers) * abi::IBS_FRAME_POINTERS,
            max_frames: call_graph.max_frames,
            copy_size: call_graph.copy_size,
            ..Default::default()
        };
        let result = sys::SET_STACKS.call(self.as_fd(), &mut raw);
        result.map_err(|source| self.node.refused("take stacks with", source, &raw.refusal))
    }

    /// Allocates the rings, and starts sampling. After a failure it may be tried again.
    pub fn start(&mut self, follow: Follow<'_>, options: &StartOptions) -> Result<(), Error> {
        let (kind, targets) = match follow {
            Follow::Threads(ids) => (abi::IBS_FOLLOW_THREADS, ids),
            Follow::Processes(ids) => (abi::IBS_FOLLOW_PROCESSES, ids),
            Follow::Children => (abi::IBS_FOLLOW_CHILDREN, &[][..]),
            Follow::Cgroup(folder) => (abi::IBS_FOLLOW_CGROUP, &[folder.as_raw_fd()][..]),
            Follow::Cpus => (abi::IBS_FOLLOW_CPUS, &[][..]),
        };
        let (target_count, targets_address) = count_and_address(targets);
        let (cpu_count, cpus) = count_and_address(&options.cpus);
        let mut raw = abi::ibs_recording {
            flags: (u32::from(options.paused) * abi::IBS_START_PAUSED)
                | (u32::from(options.lossless) * abi::IBS_LOSSLESS),
            follow: kind,
            target_count,
            targets: targets_address,
            cpu_count,
            cpus,
            ring_size: options.ring_size,
            task_ring_size: options.task_ring_size,
            watermark: options.watermark,
            ..Default::default()
        };
        let Err(source) = sys::START.call(self.as_fd(), &mut raw) else {
            self.options = options.clone();
            return Ok(());
        };
        let target = match (follow, Errno::from_io_error(&source)) {
            (Follow::Threads(ids) | Follow::Processes(ids), Some(Errno::SRCH | Errno::PERM)) => {
                ids.get(raw.refusal.min as usize)
            }
            _ => None,
        };
        Err(match target {
            Some(&id) => Error::Target { id, source },
            None => self.node.refused("start", source, &raw.refusal),
        })
    }

    /// Stops sampling and counting until [`Self::resume`].
    pub fn pause(&self) -> Result<(), Error> {
        self.node.send("pause", sys::PAUSE, 0)
    }

    /// Carries on after [`Self::pause`] or [`StartOptions::paused`].
    pub fn resume(&self) -> Result<(), Error> {
        self.node.send("resume", sys::RESUME, 0)
    }

    /// Ends the recording for good. Its records, statistics and counters stay readable.
    pub fn disable(&self) -> Result<(), Error> {
        self.node.send("disable", sys::DISABLE, 0)
    }

    /// Changes the period of an engine that has started.
    pub fn set_period(&self, engine: Engine, period: u64) -> Result<(), Error> {
        let mut raw = abi::ibs_period {
            device: device_number(engine),
            period,
            ..Default::default()
        };
        let result = sys::SET_PERIOD.call(self.as_fd(), &mut raw);
        result.map_err(|source| self.node.refused("set the period of", source, &raw.refusal))
    }

    /// Registers the calling thread for [`Config::signal`] and [`crate::Require::REGISTERED`].
    pub fn register_thread(&self) -> Result<(), Error> {
        self.node.send("register with", sys::REGISTER_THREAD, 0)
    }

    /// Undoes [`Self::register_thread`].
    pub fn unregister_thread(&self) -> Result<(), Error> {
        self.node.send("unregister from", sys::UNREGISTER_THREAD, 0)
    }

    /// The totals of `engine` on `cpu`, or with `None` on all CPUs.
    pub fn stats(&self, engine: Engine, cpu: Option<u32>) -> Result<RecordingStats, Error> {
        let raw = abi::ibs_recording_stats {
            device: device_number(engine),
            cpu: cpu.map_or(abi::IBS_ALL_CPUS, |cpu| cpu.try_into().unwrap_or(i32::MAX)),
            ..Default::default()
        };
        self.node
            .ask("read the statistics of", sys::GET_RECORDING_STATS, raw)
            .map(RecordingStats)
    }

    /// The time now, as in the `tsc` of its records. That is not the time-stamp counter where Linux
    /// has found the counter unstable.
    pub fn time(&self) -> Result<u64, Error> {
        let time = self
            .node
            .ask("read the time of", sys::GET_TIME, Default::default());
        time.map(|time| time.tsc)
    }

    /// The counters' totals, in the order given to [`Self::set_counters`].
    pub fn counters(&self) -> Result<Vec<Count>, Error> {
        self.node.counters()
    }

    /// Waits until a ring reaches the watermark, a signal arrives, or `timeout` has passed.
    ///
    /// Gives `false` once the stream has ended: no record will follow those already queued.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<bool, Error> {
        self.node.wait(timeout)
    }

    /// Takes records from any of the rings with one `read`, and says whether there were any.
    ///
    /// Fails with `EBUSY` once a ring has been mapped.
    pub fn read(&self, mut visit: impl FnMut(Item<'_>)) -> Result<bool, Error> {
        if !self.mapped.is_empty() {
            return Err(self.node.failed("read", Errno::BUSY.into()));
        }
        let mut buffer = [0; abi::IBS_MAX_STACK_RECORD_SIZE as usize];
        let length = self.node.read(&mut buffer)?;
        let mut taken = 0;
        while taken < length {
            taken += item::parse(&buffer[taken..length], &mut visit);
        }
        Ok(length > 0)
    }

    /// Maps the ring of samples of `cpu`. Each ring can be mapped once.
    pub fn map_cpu(&mut self, cpu: u32) -> Result<RecordingRing, Error> {
        self.map(PAGE as u64 * (1 + u64::from(cpu)), self.options.ring_size)
    }

    /// Maps the ring of names, mappings, forks and exits. In lossless mode it can hold samples too.
    pub fn map_tasks(&mut self) -> Result<RecordingRing, Error> {
        self.map(abi::IBS_MAP_TASK_RING.into(), self.options.task_ring_size)
    }

    fn map(&mut self, offset: u64, size: u32) -> Result<RecordingRing, Error> {
        if self.mapped.contains(&offset) {
            return Err(self.node.failed("map", Errno::BUSY.into()));
        }
        let size = match size {
            0 => abi::IBS_DEFAULT_RING_SIZE,
            size => size,
        };
        let ring = RecordingRing::map(self.as_fd(), offset, size as usize)
            .map_err(|source| self.node.failed("map", source))?;
        self.mapped.insert(offset);
        Ok(ring)
    }
}

impl AsFd for Recording {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.node.as_fd()
    }
}

fn device_number(engine: Engine) -> u32 {
    match engine {
        Engine::Op => abi::IBS_DEVICE_OP,
        Engine::Fetch => abi::IBS_DEVICE_FETCH,
        _ => abi::IBS_DEVICE_PEBS,
    }
}

fn count_and_address<T>(array: &[T]) -> (u32, u64) {
    match array.len() {
        0 => (0, 0),
        // The driver refuses a count that is far smaller than `u32::MAX`.
        count => (count.try_into().unwrap_or(u32::MAX), array.as_ptr() as u64),
    }
}
