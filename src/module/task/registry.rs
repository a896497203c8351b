// SPDX-License-Identifier: GPL-2.0

//! Lets the devices that one process has opened share their registered threads.

use super::threads::Threads;
use crate::os::task::{Pid, PidKey, Scope};
use core::ops::Deref;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};

struct Opener {
    /// Keeps the key from being reused.
    _process: Pid,
    threads: Arc<Threads>,
    open_files: usize,
}

/// Every process that has a device open. Only opening and closing take its lock.
#[pin_data]
pub(crate) struct Registry {
    #[pin]
    openers: Mutex<RBTree<PidKey, Opener>>,
}

impl Registry {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let registry = pin_init!(Self { openers <- new_mutex!(RBTree::new()) });
        Arc::pin_init(registry, GFP_KERNEL)
    }
}

/// One open file's reference to the [`Threads`] of the process that opened it.
pub(crate) struct ThreadsRef {
    threads: Arc<Threads>,
    registry: Arc<Registry>,
    process: PidKey,
}

impl ThreadsRef {
    pub(crate) fn of_caller(registry: Arc<Registry>) -> Result<Self> {
        let pid = Pid::calling(Scope::Process)?;
        let process = pid.key();
        let mut openers = registry.openers.lock();
        let threads = match openers.get_mut(&process) {
            Some(opener) => {
                opener.open_files += 1;
                opener.threads.clone()
            }
            None => {
                let threads = Arc::pin_init(Threads::new(), GFP_KERNEL_ACCOUNT)?;
                let opener = Opener {
                    _process: pid,
                    threads: threads.clone(),
                    open_files: 1,
                };
                openers.try_create_and_insert(process, opener, GFP_KERNEL_ACCOUNT)?;
                threads
            }
        };
        drop(openers);
        Ok(Self {
            threads,
            registry,
            process,
        })
    }
}

impl Deref for ThreadsRef {
    type Target = Threads;

    fn deref(&self) -> &Threads {
        &self.threads
    }
}

impl Drop for ThreadsRef {
    fn drop(&mut self) {
        let mut openers = self.registry.openers.lock();
        if let Some(opener) = openers.get_mut(&self.process) {
            opener.open_files -= 1;
            if opener.open_files == 0 {
                openers.remove(&self.process);
            }
        }
    }
}
