// SPDX-License-Identifier: MIT OR GPL-2.0

//! The recorder's event loop.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use ibs_trace::Pause;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::io::{retry_on_intr, Errno};

use crate::backend::Backend;
use crate::control::{Channel, Request};
use crate::error::Error;
use crate::frequency::Governor;
use crate::heap::Heap;
use crate::job::Job;
use crate::names::Names;
use crate::options::{Delay, Options, Scope};
use crate::output::Output;
use crate::stats::StatsWriter;
use crate::targets::ExitWatch;
use crate::warning::{Warn, Warning};

/// How often the rings are drained at least. SIGKILL loses at most this much of a recording.
const TICK: Duration = Duration::from_millis(100);
/// How often the statistics are written.
const STATS_TICK: Duration = Duration::from_secs(1);
/// How long after the command's end the user is told that orphans keep the recording going.
const ORPHAN_NOTICE: Duration = Duration::from_secs(1);

const WAIT: &str = "wait for samples";

pub struct Session<'a> {
    pub options: &'a Options,
    pub backend: Box<dyn Backend>,
    pub output: Output,
    pub names: Names,
    pub stats: StatsWriter<'a>,
    pub heap: Heap,
    pub job: Job,
    pub exits: ExitWatch,
    pub control: Option<Channel>,
    pub governor: Option<Governor>,
    pub warn: Warn<'a>,
}

/// How far a session has come.
#[derive(Default)]
pub struct Progress {
    /// Sampling has been enabled at some time.
    pub has_sampled: bool,
    /// The duration is up, or `stop` has arrived.
    is_stopped: bool,
    /// The back end follows no task any more.
    stream_has_ended: bool,
    /// The processes that were named have ended, though perhaps not their descendants.
    targets_have_ended: bool,
}

/// The event which says that sampling is `paused`, or no longer, from `tsc` on.
pub fn pause(tsc: u64, paused: bool) -> Pause {
    let mut pause = Pause::default();
    (pause.tsc, pause.paused) = (tsc, paused);
    pause
}

/// A time that passes once, or never.
struct Timer(Option<Instant>);

impl Timer {
    fn after(duration: Option<Duration>) -> Self {
        Self(duration.and_then(|duration| Instant::now().checked_add(duration)))
    }

    fn fires(&mut self, now: Instant) -> bool {
        self.0.take_if(|due| *due <= now).is_some()
    }
}

impl Session<'_> {
    /// Records until it is over, and leaves the rings empty. The command may still be running.
    pub fn run(&mut self) -> Result<Progress, Error> {
        let mut progress = Progress {
            has_sampled: self.options.delay == Delay::None,
            ..Progress::default()
        };
        let delay = match self.options.delay {
            Delay::For(delay) => Some(delay),
            _ => None,
        };
        let end =
            (self.options.duration).map(|time| time.saturating_add(delay.unwrap_or_default()));
        let (mut start, mut end) = (Timer::after(delay), Timer::after(end));
        let (mut stats, mut orphans) = (Timer::after(Some(STATS_TICK)), Timer(None));

        while !self.is_over(&progress) {
            let steer = self.governor.as_ref().map(|governor| governor.due);
            let dues = [start.0, end.0, steer].into_iter().flatten();
            let now = Instant::now();
            let timeout = dues
                .fold(now + TICK, Instant::min)
                .saturating_duration_since(now);
            let was_running = self.job.command_is_running();
            self.serve(timeout, &mut progress)?;
            if was_running && !self.job.command_is_running() {
                orphans = Timer::after(Some(ORPHAN_NOTICE));
            }

            let now = Instant::now();
            if start.fires(now) {
                self.obey(Request::Enable, &mut progress)?;
            }
            if end.fires(now) {
                self.obey(Request::Stop, &mut progress)?;
            }
            if orphans.fires(now) {
                (self.warn)(Warning::WaitingForOrphans);
            }
            // perf's samples are counted only as they are drained, so this comes before steering.
            self.heap.drain(&mut *self.backend, &self.output);
            let is_due = |governor: &&mut Governor| governor.due <= now && !progress.is_stopped;
            if let Some(governor) = self.governor.as_mut().filter(is_due) {
                governor.steer(&mut *self.backend, &self.output, self.warn)?;
            }
            self.names.serve(&*self.backend, &self.output, self.warn);
            if stats.fires(now) {
                self.stats.write(&mut *self.backend, &self.output)?;
                stats = Timer::after(Some(STATS_TICK));
            }
            self.output.flush();
        }
        // This tells a program that waits for an answer that none will come.
        self.control.take_if(|channel| channel.is_private);
        self.backend.stop()?;
        self.drain_all().map_err(Error::system(WAIT))?;
        Ok(progress)
    }

    /// After the end, a lossless recording may hold back task records until there is room for them.
    fn drain_all(&mut self) -> Result<(), Errno> {
        loop {
            self.heap.drain(&mut *self.backend, &self.output);
            let mut polled = [PollFd::new(&self.backend, PollFlags::IN)];
            retry_on_intr(|| poll(&mut polled, Some(&Timespec::default())))?;
            if !polled[0].revents().contains(PollFlags::IN) {
                return Ok(());
            }
        }
    }

    fn is_over(&self, progress: &Progress) -> bool {
        let options = self.options;
        if progress.is_stopped || self.output.has_failed() {
            return true;
        }
        if options.command.is_empty() {
            return self.job.is_interrupted
                || progress.stream_has_ended
                || progress.targets_have_ended;
        }
        let waits_for_orphans =
            options.scope == Scope::Command && !options.leave_orphans && !self.job.is_interrupted;
        !self.job.command_is_running() && (progress.stream_has_ended || !waits_for_orphans)
    }

    /// Waits for a ring to need draining, and deals with anything else that happens first.
    fn serve(&mut self, timeout: Duration, progress: &mut Progress) -> Result<(), Error> {
        let sources = [
            // Once the stream has ended, it would be ready for ever.
            (!progress.stream_has_ended).then(|| self.backend.as_fd()),
            Some(self.job.as_fd()),
            self.exits.fd(),
            self.control.as_ref().map(AsFd::as_fd),
            self.heap.fd(),
        ];
        let present = sources.iter().flatten();
        let mut polled = Vec::from_iter(present.map(|fd| PollFd::new(fd, PollFlags::IN)));
        match poll(&mut polled, Timespec::try_from(timeout).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(Error::system(WAIT)(errno)),
        }
        let mut answers = polled.iter().map(PollFd::revents);
        let [stream, signals, exit, control, _] = sources.map(|fd| {
            fd.and_then(|_| answers.next())
                .unwrap_or(PollFlags::empty())
        });

        progress.stream_has_ended |= self.backend.has_ended(stream.contains(PollFlags::HUP));
        if !signals.is_empty() {
            self.job.take_signals();
        }
        if !exit.is_empty() {
            progress.targets_have_ended = !self.exits.watch_next();
        }
        if !control.is_empty() {
            self.serve_control(progress)?;
        }
        Ok(())
    }

    fn serve_control(&mut self, progress: &mut Progress) -> Result<(), Error> {
        let Some(mut channel) = self.control.take() else {
            return Ok(());
        };
        if let Some(requests) = channel.read() {
            for request in requests {
                self.obey(request, progress)?;
                channel.acknowledge();
            }
            self.control = Some(channel);
        }
        Ok(())
    }

    fn obey(&mut self, request: Request, progress: &mut Progress) -> Result<(), Error> {
        match request {
            Request::Unknown(text) => (self.warn)(Warning::UnknownControl(text)),
            Request::Ping => {}
            _ if progress.is_stopped => {}
            Request::Enable => {
                self.output.event(pause(self.backend.now(), false));
                self.backend.resume()?;
                progress.has_sampled = true;
            }
            Request::Disable => {
                self.backend.pause()?;
                self.output.event(pause(self.backend.now(), true));
            }
            Request::Stop => {
                self.backend.stop()?;
                progress.is_stopped = true;
            }
        }
        Ok(())
    }
}
