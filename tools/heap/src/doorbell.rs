// SPDX-License-Identifier: MIT OR GPL-2.0

//! Lets the recorder poll for a futex. A tracker wakes it so, because it keeps no descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::Arc;
use std::thread;

use rustix::event::{eventfd, EventfdFlags};
use rustix::io::{read, write};
use rustix::thread::futex::{self, Flags, Timespec};

use crate::shared::Shared;

/// The values of the futex. A tracker rings only if it finds `QUIET`.
const QUIET: u32 = 0;
const HEARD: u32 = 2;

/// The thread looks this often whether it is still needed.
const TIMEOUT: Timespec = Timespec {
    tv_sec: 1,
    tv_nsec: 0,
};

pub struct Doorbell {
    shared: Arc<Shared>,
    event: Arc<OwnedFd>,
}

impl Doorbell {
    pub fn new(shared: Arc<Shared>) -> io::Result<Self> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        Ok(Self { shared, event })
    }

    /// Starts the thread that makes the descriptor readable.
    pub fn listen(&self) -> io::Result<()> {
        let (shared, event) = (self.shared.clone(), Arc::downgrade(&self.event));
        let listen = move || {
            while let Some(event) = event.upgrade() {
                let bell = shared.doorbell();
                let mut seen = bell.load(SeqCst);
                if seen != QUIET && seen != HEARD {
                    bell.store(HEARD, SeqCst);
                    seen = HEARD;
                    // This fails only if the count is at its limit, and so readable already.
                    let _ = write(&event, &1u64.to_ne_bytes());
                }
                let _ = futex::wait(bell, Flags::empty(), seen, Some(&TIMEOUT));
            }
        };
        thread::Builder::new().spawn(listen).map(drop)
    }

    /// Lets trackers ring again. Call it when the rings have been emptied.
    pub fn reset(&self) {
        let _ = read(&self.event, &mut [0; size_of::<u64>()]);
        self.shared.doorbell().store(QUIET, SeqCst);
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
