// SPDX-License-Identifier: MIT OR GPL-2.0

//! The thread that turns the window into views. Reading a large binary can take it many seconds,
//! so nothing waits for it unless it wants a view.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{bail, Result};
use ibs_analysis::live::{View, Viewer, Window};
use ibs_trace::Item;

/// The window, which all threads share.
pub struct Shared {
    start: Instant,
    length: Duration,
    /// With the time when it was last emptied.
    window: Mutex<(Window, Duration)>,
}

impl Shared {
    pub fn new(length: Duration) -> Arc<Self> {
        Arc::new(Self {
            start: Instant::now(),
            length,
            window: Mutex::new((Window::new(length), Duration::ZERO)),
        })
    }

    fn lock(&self) -> MutexGuard<'_, (Window, Duration)> {
        self.window.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, item: Item) {
        self.lock().0.add(item, self.start.elapsed());
    }

    pub fn clear(&self) {
        let mut guard = self.lock();
        guard.0.clear();
        guard.1 = self.start.elapsed();
    }

    fn view(&self, viewer: &mut Viewer, rows: usize) -> (View, Duration) {
        let mut guard = self.lock();
        let now = self.start.elapsed();
        let (snapshot, covered) = (guard.0.snapshot(now), self.length.min(now - guard.1));
        drop(guard);
        (viewer.view(snapshot, rows), covered)
    }
}

pub struct Analyst {
    requests: Sender<usize>,
    views: Receiver<(View, Duration)>,
    /// The views that have been asked for, and not yet taken.
    pub pending: usize,
}

impl Analyst {
    pub fn start(
        shared: Arc<Shared>,
        viewer: impl FnOnce() -> Viewer + Send + 'static,
    ) -> io::Result<Self> {
        let ((requests, asked), (answer, views)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let mut viewer = viewer();
            (asked.iter()).try_for_each(|rows| answer.send(shared.view(&mut viewer, rows)).ok())
        })?;
        Ok(Self {
            requests,
            views,
            pending: 0,
        })
    }

    /// Asks for a view with so many rows in each table.
    pub fn ask(&mut self, rows: usize) {
        self.pending += 1;
        // If the thread has panicked, `take` says so.
        let _ = self.requests.send(rows);
    }

    /// The next view and the time that it covers, if that is ready within `timeout`.
    pub fn take(&mut self, timeout: Duration) -> Result<Option<(View, Duration)>> {
        match self.views.recv_timeout(timeout) {
            Ok(view) => {
                self.pending -= 1;
                Ok(Some(view))
            }
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => bail!("the analysis has failed"),
        }
    }
}
