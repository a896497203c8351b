// SPDX-License-Identifier: MIT OR GPL-2.0

//! The recorder's event loop.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::Timespec;

use crate::collector::Collector;
use crate::error::Error;
use crate::job::Job;
use crate::mappings::MmapSource;
use crate::os::process::{self, Change, Children};
use crate::os::ptrace::{Stop, Tracee};
use crate::warning::{Warn, Warning};

/// How often samples are collected without perf, when a scan must find their mappings in time.
const SHORT_TICK: Duration = Duration::from_millis(10);
/// How often they are collected with perf. SIGKILL loses at most this much of a recording.
const LONG_TICK: Duration = Duration::from_millis(100);
/// How often the driver's statistics are written, and CPUs that are back online are restarted.
const STATS_TICK: Duration = Duration::from_secs(1);
/// How many stops and exits are handled in a row, so that busy tracees cannot starve the rings.
const CHANGES_AT_ONCE: usize = 64;

const POLL: &str = "wait for samples";

// What woke the poller.
const RING: u64 = 0;
const SIGNAL: u64 = 1;
const TARGET_EXIT: u64 = 2;

pub struct Session<'a> {
    pub collector: Collector,
    pub mmap_source: MmapSource,
    pub job: Job,
    /// The pidfd of the process of `Scope::Process`.
    pub target: Option<OwnedFd>,
    pub warn: Warn<'a>,
}

impl Session<'_> {
    /// Records until the job is over, and leaves the rings empty.
    pub fn run(&mut self) -> Result<(), Error> {
        let mut poller = self.poller().map_err(Error::system(POLL))?;
        let tick = match self.mmap_source {
            MmapSource::Perf(_) => LONG_TICK,
            _ => SHORT_TICK,
        };
        let mut ready: Vec<epoll::Event> = Vec::with_capacity(64);
        let (mut next_collection, mut next_stats) = (Instant::now(), Instant::now() + STATS_TICK);
        let mut is_writing = true;
        let mut orphan_ticks = 0;
        while !self.job.is_over {
            let is_behind = self
                .serve_children()
                .map_err(Error::system("wait for the command"))?;
            let idle = next_collection.saturating_duration_since(Instant::now());
            let is_urgent = is_behind || self.job.is_over;
            let timeout = if is_urgent { Duration::ZERO } else { idle };
            wait(&poller, &mut ready, timeout).map_err(Error::system(POLL))?;
            let happened = |source| ready.iter().any(|event| { event.data }.u64() == source);
            self.job.take_signals();
            if happened(TARGET_EXIT) {
                self.job.end_with_command();
            }

            let now = Instant::now();
            if happened(RING) || now >= next_collection {
                self.collect();
                next_collection = Instant::now() + tick;
            }
            if is_writing && now >= next_stats {
                if self.collector.devices.restart_after_hotplug() {
                    self.follow_hotplug();
                    poller = self.poller().map_err(Error::system(POLL))?;
                }
                let collector = &mut self.collector;
                collector.devices.write_stats(&mut collector.output)?;
                collector.scanner.forget_exited();
                next_stats = now + STATS_TICK;
                orphan_ticks += u64::from(self.job.is_waiting_for_orphans());
                if orphan_ticks == 2 {
                    (self.warn)(Warning::WaitingForOrphans);
                }
            }
            if is_writing && self.collector.output.failure.is_some() {
                is_writing = false;
                self.stop_sampling()?;
            }
        }
        self.collector.devices.disable()?;
        self.collector.scanner.force_periodic_scan();
        self.collect();
        Ok(())
    }

    fn poller(&self) -> io::Result<OwnedFd> {
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        // Edge-triggered, because a device whose CPU has gone reports a hang-up for good.
        let add = |fd: BorrowedFd<'_>, source| {
            epoll::add(
                &poller,
                fd,
                EventData::new_u64(source),
                EventFlags::IN | EventFlags::ET,
            )
        };
        add(self.job.as_fd(), SIGNAL)?;
        if let Some(target) = &self.target {
            add(target.as_fd(), TARGET_EXIT)?;
        }
        if let MmapSource::Perf(side_band) = &self.mmap_source {
            side_band.fds().try_for_each(|ring| add(ring, RING))?;
        }
        self.collector
            .devices
            .iter()
            .try_for_each(|device| add(device.as_fd(), RING))?;
        Ok(poller)
    }

    /// Writes the queued samples, and then the mappings that they need.
    fn collect(&mut self) {
        self.collector.take_samples();
        let Collector {
            devices,
            output,
            scanner,
            ..
        } = &mut self.collector;
        // perf's records come first, so that the scanner knows which processes they cover.
        if let MmapSource::Perf(side_band) = &mut self.mmap_source {
            side_band.drain(devices.info.tsc_khz, scanner, output, self.warn);
        }
        scanner.scan_maps(output);
    }

    fn follow_hotplug(&mut self) {
        self.collect();
        if let MmapSource::Perf(side_band) = &mut self.mmap_source {
            side_band.reopen(&mut self.collector.scanner, self.warn);
        }
    }

    /// Stops sampling after a failed write. The command is not to blame, so it runs on.
    fn stop_sampling(&mut self) -> Result<(), Error> {
        self.job.end_with_command();
        if self.job.has_command() {
            (self.warn)(Warning::WriteFailed);
        }
        self.collector.devices.disable()
    }

    /// Reaps children and resumes stopped threads. Says whether more may be waiting.
    fn serve_children(&mut self) -> io::Result<bool> {
        for _ in 0..CHANGES_AT_ONCE {
            match process::peek()? {
                Children::Changed(tid, change) => self.serve(tid, change)?,
                children => {
                    self.job.update(matches!(children, Children::Unchanged))?;
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn serve(&mut self, tid: i32, change: Change) -> io::Result<()> {
        let stop = match change {
            Change::Trapped(code) => Some(Stop::from_code(code)),
            _ => None,
        };
        // A signal's stop is not consumed, so the signal is still delivered if the recorder is
        // killed before it resumes the thread.
        if !matches!(stop, Some(Stop::Signal(_))) {
            process::consume(tid, change)?;
        }
        self.job.set_suspended(
            tid,
            change == Change::Stopped || stop == Some(Stop::Suspended),
        );
        if let Change::Ended(status) = change {
            self.job.ended(tid, status);
        }
        match (&mut self.mmap_source, change, stop) {
            (MmapSource::Ptrace(tracer), Change::Ended(_), _) => tracer.ended(tid),
            (MmapSource::Ptrace(tracer), _, Some(stop)) => {
                tracer.serve(tid, stop, self.warn, |pid, point| {
                    self.collector.scan_stopped(pid, tid, point)
                });
            }
            // A child has made this process its tracer, with `PTRACE_TRACEME`.
            (_, _, Some(_)) => drop(Tracee(tid).detach()),
            _ => {}
        }
        Ok(())
    }
}

/// Replaces `ready` with the events that arrive within `timeout`.
fn wait(poller: &OwnedFd, ready: &mut Vec<epoll::Event>, timeout: Duration) -> io::Result<()> {
    let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
    ready.clear();
    match epoll::wait(poller, spare_capacity(ready), Some(&timeout)) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
