// SPDX-License-Identifier: MIT OR GPL-2.0

//! The recorder's event loop.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::Timespec;

use super::collector::Collector;
use super::job::Job;
use super::mappings::Informant;
use crate::errors;
use crate::os::process::{self, Change, Children};
use crate::os::ptrace::Stop;

/// How often samples are collected while their mappings depend on looking in time.
const SHORT_TICK: Duration = Duration::from_millis(10);
/// How often otherwise, which is also the most that SIGKILL costs.
const LONG_TICK: Duration = Duration::from_millis(100);
const ACCOUNTS_TICK: Duration = Duration::from_secs(1);
/// Busy tracees must not keep the rings waiting.
const CHANGES_AT_ONCE: usize = 64;

const RING: u64 = 0;
const SIGNAL: u64 = 1;
const TARGET_EXIT: u64 = 2;

pub struct Session {
    pub collector: Collector,
    pub informant: Informant,
    pub job: Job,
    /// The pidfd of the process that `-p` names.
    pub target: Option<OwnedFd>,
}

impl Session {
    /// Records until the job is over, and leaves the rings empty.
    pub fn run(&mut self) -> Result<()> {
        let mut poller = self.poller()?;
        let tick = match self.informant {
            Informant::SideBand(_) => LONG_TICK,
            _ => SHORT_TICK,
        };
        let mut ready: Vec<epoll::Event> = Vec::with_capacity(64);
        let (mut next_collection, mut next_accounts) =
            (Instant::now(), Instant::now() + ACCOUNTS_TICK);
        let mut is_writing = true;
        let mut orphan_ticks = 0;
        while !self.job.is_over {
            let is_behind = self.serve_children()?;
            let idle = next_collection.saturating_duration_since(Instant::now());
            let timeout = Timespec::try_from(if is_behind || self.job.is_over {
                Duration::ZERO
            } else {
                idle
            })?;
            ready.clear();
            match epoll::wait(&poller, spare_capacity(&mut ready), Some(&timeout)) {
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            let happened = |source| ready.iter().any(|event| { event.data }.u64() == source);
            self.job.take_signals();
            if happened(TARGET_EXIT) {
                self.job.wind_up();
            }

            let now = Instant::now();
            if happened(RING) || now >= next_collection {
                self.collect();
                next_collection = Instant::now() + tick;
            }
            if is_writing && now >= next_accounts {
                if self.collector.devices.revive() {
                    self.follow_hotplug();
                    poller = self.poller()?;
                }
                self.keep_house()?;
                next_accounts = now + ACCOUNTS_TICK;
                orphan_ticks += u64::from(self.job.is_waiting_for_orphans());
                if orphan_ticks == 2 {
                    errors::note("the command has ended, but not all that it started; Ctrl-C ends the recording");
                }
            }
            if is_writing && self.collector.output.failure().is_some() {
                is_writing = false;
                self.give_up()?;
            }
        }
        self.collector.devices.disable()?;
        self.collector.watcher.hurry();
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
        if let Informant::SideBand(side_band) = &self.informant {
            side_band
                .rings
                .iter()
                .try_for_each(|ring| add(ring.as_fd(), RING))?;
        }
        self.collector
            .devices
            .iter()
            .try_for_each(|device| add(device.as_fd(), RING))?;
        Ok(poller)
    }

    fn collect(&mut self) {
        self.collector.collect(match &mut self.informant {
            Informant::SideBand(side_band) => Some(side_band),
            _ => None,
        });
    }

    fn follow_hotplug(&mut self) {
        self.collect();
        if let Informant::SideBand(side_band) = &mut self.informant {
            side_band.reopen(&mut self.collector.watcher);
        }
    }

    fn keep_house(&mut self) -> Result<()> {
        let Collector {
            devices,
            output,
            watcher,
            ..
        } = &mut self.collector;
        devices.write_accounts(output)?;
        watcher.forget_the_dead();
        Ok(())
    }

    /// Stops sampling after a failed write. The command is not to blame, so it runs on.
    fn give_up(&mut self) -> Result<()> {
        self.job.wind_up();
        if self.job.has_command() {
            errors::warn(
                "the trace cannot be written, so sampling has stopped; the command runs on",
            );
        }
        self.collector.devices.disable()
    }

    /// Reaps children and lets held threads go on. Says whether more may be waiting.
    fn serve_children(&mut self) -> io::Result<bool> {
        for _ in 0..CHANGES_AT_ONCE {
            match process::peek()? {
                Children::Changed(tid, change) => self.serve(tid, change)?,
                children => {
                    self.job.settle(matches!(children, Children::Unchanged));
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
        // A signal that has not been collected is still delivered if the recorder is killed now.
        if !matches!(stop, Some(Stop::Signal(_))) {
            process::collect(tid, change)?;
        }
        self.job.set_suspended(
            tid,
            change == Change::Stopped || stop == Some(Stop::Suspended),
        );
        if let Change::Ended(status) = change {
            self.job.ended(tid, status);
        }
        match (&mut self.informant, change, stop) {
            (Informant::Tracer(tracer), Change::Ended(_), _) => tracer.ended(tid),
            (Informant::Tracer(tracer), _, Some(stop)) => {
                tracer.serve(tid, stop, |pid, occasion| {
                    self.collector.look(pid, tid, occasion)
                });
            }
            // A child can make its parent its tracer, unasked.
            (_, _, Some(_)) => drop(crate::os::ptrace::Tracee(tid).detach()),
            _ => {}
        }
        Ok(())
    }
}
