// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs a task in a thread of its own or, where there can be none, in the caller's.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ibs_trace::{CodeSymbol, CodeSymbols, Event};

use crate::warning::Warning;

/// How often a task that polls is run.
pub const TICK: Duration = Duration::from_millis(100);

pub trait Task: Send + 'static {
    type Request: Send;

    /// Its thread's name.
    const NAME: &str;

    /// Does the `requests` that have arrived, of which there are none at a tick.
    fn run(&mut self, requests: Vec<Self::Request>);

    /// Whether it wants to run at each tick.
    fn is_polling(&self) -> bool;

    /// Does the rest of its work.
    fn finish(&mut self);
}

/// What a task tells the recorder's thread.
pub enum Reply {
    /// For the trace. The times of a [`CodeSymbol`] are still nanoseconds of `CLOCK_MONOTONIC`.
    Event(Event),
    Warning(Warning),
    /// It has not stalled.
    Progress,
}

/// About the bytes that a symbol takes in a trace.
pub fn stored_size(symbol: &CodeSymbol) -> usize {
    let files = symbol.files.iter().map(|file| file.len() + 3);
    128 + symbol.name.len() + 16 * symbol.lines.len() + files.sum::<usize>()
}

/// Copies of `template` that have the `symbols`, and each fit in a chunk.
pub fn symbol_events(template: &CodeSymbols, symbols: Vec<CodeSymbol>) -> Vec<Event> {
    // In JSON a character can take six bytes.
    const EVENT_SIZE: usize = 1 << 20;
    let (mut events, mut room) = (Vec::new(), 0);
    for mut symbol in symbols {
        if stored_size(&symbol) > EVENT_SIZE {
            symbol.set_lines([]);
        }
        if stored_size(&symbol) > room {
            events.push(template.clone());
            room = EVENT_SIZE;
        }
        room = room.saturating_sub(stored_size(&symbol));
        let last = events.len() - 1;
        events[last].symbols.push(symbol);
    }
    events.into_iter().map(Event::from).collect()
}

pub enum Worker<T: Task> {
    Thread {
        requests: Sender<Vec<T::Request>>,
        thread: JoinHandle<()>,
        finished: Receiver<T>,
    },
    Inline {
        task: T,
        last_run: Instant,
    },
}

impl<T: Task> Worker<T> {
    pub fn start(task: T, in_thread: bool) -> Self {
        // The task is handed over only once there is a thread, which a limit can refuse.
        let ((give, take), (give_back, finished)) = (mpsc::channel(), mpsc::channel());
        let (requests, queue) = mpsc::channel();
        let work = move || {
            if let Ok(task) = take.recv() {
                let _ = give_back.send(run_until_stopped(task, &queue));
            }
        };
        let builder = thread::Builder::new().name(T::NAME.into());
        match in_thread.then(|| builder.spawn(work)) {
            Some(Ok(thread)) => {
                let _ = give.send(task);
                Self::Thread {
                    requests,
                    thread,
                    finished,
                }
            }
            _ => Self::Inline {
                task,
                last_run: Instant::now(),
            },
        }
    }

    /// Passes on `new` requests. Call it at each tick too, in case the task has no thread.
    pub fn send(&mut self, new: Vec<T::Request>) {
        match self {
            Self::Thread { requests, .. } if !new.is_empty() => drop(requests.send(new)),
            Self::Thread { .. } => {}
            Self::Inline { task, last_run } => {
                if !new.is_empty() || task.is_polling() && last_run.elapsed() >= TICK / 2 {
                    task.run(new);
                    *last_run = Instant::now();
                }
            }
        }
    }

    /// Has the task finished and dropped, without waiting for its thread.
    pub fn stop(self) {
        if let Self::Inline { mut task, .. } = self {
            task.finish();
        }
    }

    /// Waits for the task to finish. There is none if it has panicked.
    pub fn join(self) -> Option<T> {
        match self {
            Self::Thread {
                requests,
                thread,
                finished,
            } => {
                drop(requests);
                thread.join().ok()?;
                finished.recv().ok()
            }
            Self::Inline { mut task, .. } => {
                task.finish();
                Some(task)
            }
        }
    }
}

fn run_until_stopped<T: Task>(mut task: T, queue: &Receiver<Vec<T::Request>>) -> T {
    loop {
        let first = match task.is_polling() {
            true => queue.recv_timeout(TICK),
            false => queue.recv().map_err(RecvTimeoutError::from),
        };
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            task.finish();
            return task;
        }
        task.run(
            first
                .into_iter()
                .chain(queue.try_iter())
                .flatten()
                .collect(),
        );
    }
}
