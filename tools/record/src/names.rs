// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps what a report needs to name code, and could not find later.
//!
//! Any file can take long to read, so workers do that in threads of their own. The recorder's
//! thread passes them the trace's events, and writes the events that they give back.

mod binaries;
mod copied;
mod copier;
mod inspector;
mod jit;
mod kernel_watch;
mod ksymbols;
mod modules;
mod process;
mod timebase;
mod vdso;
mod worker;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ibs_symbols::Cache;
use ibs_trace::{Event, Gap, GapCause};
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::backend::Backend;
use crate::kernel::KernelNames;
use crate::options::{Options, Scope};
use crate::os::signals;
use crate::output::Output;
use crate::warning::{Warn, Warning};
use copier::Copier;
use inspector::Inspector;
pub use kernel_watch::KernelWatch;
use timebase::Timebase;
use worker::{Reply, Worker, TICK};

/// After the recording, a worker that makes no progress for this long is left behind.
const PATIENCE: Duration = Duration::from_secs(10);

/// The workers of a recording.
pub struct Names {
    inspector: Worker<Inspector>,
    kernel: Option<Worker<KernelWatch>>,
    /// Without that worker: the kernel's addresses that have been sampled all the same.
    kernel_addresses: Vec<u64>,
    /// What the workers have found.
    replies: Receiver<Reply>,
    copies: Copies,
    timebase: Timebase,
}

/// The copying of binaries, which goes on after the trace is complete.
pub struct Copies(Receiver<Reply>);

impl Names {
    /// Call this once the command has been forked and signals are blocked.
    pub fn start(options: &Options, backend: &dyn Backend, kernel: Option<KernelWatch>) -> Self {
        // A lossless recording may follow the recorder itself. It would make a worker wait for the
        // recorder's thread, perhaps while holding a lock of the allocator that this thread needs.
        let in_threads = !options.lossless || options.scope == Scope::Command;
        let ((found, replies), (copied, copies)) = (mpsc::channel(), mpsc::channel());
        let copier = Worker::start(Copier::new(Cache::of_user, copied), in_threads);
        let start = |mut watch: KernelWatch| {
            watch.replies = Some(found.clone());
            Worker::start(watch, in_threads)
        };
        Self {
            kernel: kernel.map(start),
            kernel_addresses: Vec::new(),
            inspector: Worker::start(Inspector::new(copier, found), in_threads),
            replies,
            copies: Copies(copies),
            timebase: Timebase::new(backend),
        }
    }

    /// Call this after each drain of the rings.
    pub fn serve(&mut self, backend: &dyn Backend, output: &Output, warn: Warn) {
        self.timebase.update(backend);
        let (events, addresses) = output.take_unnamed();
        self.inspector.send(events);
        match &mut self.kernel {
            Some(watch) => watch.send(addresses),
            None => self.kernel_addresses.extend(addresses),
        }
        for reply in self.replies.try_iter().chain(self.copies.0.try_iter()) {
            deliver(reply, &self.timebase, output, warn);
        }
    }

    /// Writes the last names.
    pub fn finish(mut self, output: &Output, warn: Warn) -> Copies {
        let (events, mut addresses) = output.take_unnamed();
        self.inspector.send(events);
        self.inspector.stop();
        addresses.append(&mut self.kernel_addresses);
        let mut watch = self.kernel.and_then(Worker::join);
        // A sample of user mode can have a branch into the kernel.
        if watch.is_none() && !addresses.is_empty() {
            let (late, lines) = KernelWatch::new();
            let mut names = KernelNames::new(lines);
            (names.events(addresses).into_iter()).for_each(|event| output.event(event));
            (watch, addresses) = (Some(late), names.unnamed);
        }
        let last = watch.map(|watch| watch.last_replies(addresses));
        // Of two symbols of one time the later holds, so those that were sent before go first.
        let replies = self.replies.try_iter();
        for reply in replies.chain(last.into_iter().flatten()) {
            deliver(reply, &self.timebase, output, warn);
        }
        wait(&self.replies, |reply| {
            deliver(reply, &self.timebase, output, warn)
        });
        self.copies
    }
}

impl Copies {
    pub fn wait(self, warn: Warn) {
        wait(&self.0, |reply| {
            if let Reply::Warning(warning) = reply {
                warn(warning);
            }
        });
    }
}

fn deliver(reply: Reply, timebase: &Timebase, output: &Output, warn: Warn) {
    match reply {
        Reply::Event(Event::CodeSymbols(mut code)) => {
            for symbol in &mut code.symbols {
                symbol.earliest_tsc = timebase.tsc(symbol.earliest_tsc);
                symbol.tsc = timebase.tsc(symbol.tsc);
            }
            output.event(code);
        }
        Reply::Event(event) => output.event(event),
        Reply::Warning(warning) => {
            if let Warning::JitFileIgnored { .. } | Warning::KernelCodeUnnamed { .. } = warning {
                let mut gap = Gap::default();
                (gap.cause, gap.detail) = (GapCause::Names, warning.to_string());
                output.event(gap);
            }
            warn(warning);
        }
        Reply::Progress => {}
    }
}

/// Takes a worker's replies until it has ended or stalled, or the user has lost patience.
fn wait(replies: &Receiver<Reply>, mut take: impl FnMut(Reply)) {
    let mut last_reply = Instant::now();
    while last_reply.elapsed() < PATIENCE {
        let is_interrupted = || [SIGINT, SIGTERM, SIGHUP, SIGQUIT].map(signals::is_pending);
        let reply = replies.recv_timeout(TICK);
        match reply {
            Err(RecvTimeoutError::Disconnected) => return,
            Err(_) | Ok(Reply::Progress) if is_interrupted().contains(&true) => break,
            Err(RecvTimeoutError::Timeout) => {}
            Ok(reply) => {
                take(reply);
                last_reply = Instant::now();
            }
        }
    }
    take(Reply::Warning(Warning::NamesAbandoned));
}
