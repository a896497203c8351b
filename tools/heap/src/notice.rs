// SPDX-License-Identifier: MIT OR GPL-2.0

//! What the kernel has said of the tracked processes.

use ibs_trace::{Event, Sample};

/// A sample, fork or exec, cut down to what tracking needs.
#[derive(Clone, Copy, Debug)]
pub struct Notice {
    pub(crate) time: u64,
    pub(crate) pid: i32,
    pub(crate) what: What,
}

/// Those of one time are taken in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum What {
    Fork { parent: i32 },
    Exec,
    Access { address: u64 },
}

impl Notice {
    /// `None` if the sample has no address of a process's data.
    pub fn of_sample(sample: &Sample) -> Option<Self> {
        let address = sample.data_address.filter(|_| !sample.guest)?;
        Some(Self {
            time: sample.tsc?,
            pid: sample.pid?,
            what: What::Access { address },
        })
    }

    /// `None` if the event does not start an address space.
    pub fn of_event(event: &Event) -> Option<Self> {
        let (time, pid, what) = match event {
            Event::Exec(exec) => (exec.tsc, exec.pid, What::Exec),
            Event::Fork(fork) if fork.pid != fork.parent => {
                let parent = fork.parent;
                (fork.tsc, fork.pid, What::Fork { parent })
            }
            _ => return None,
        };
        Some(Self { time, pid, what })
    }
}
