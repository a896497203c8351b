// SPDX-License-Identifier: MIT OR GPL-2.0

//! What perf-event2 lacks.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use perf_event::{Counter, Sampler};
use rustix::ioctl::{ioctl, opcode, IntegerSetter, Opcode};

const PERF_EVENT_IOC_SET_OUTPUT: Opcode = opcode::none(b'$', 5);

/// The descriptor of `event`.
pub fn fd(event: &Counter) -> BorrowedFd<'_> {
    // SAFETY: A `Counter` owns its descriptor, which thus stays open while `event` is borrowed.
    unsafe { BorrowedFd::borrow_raw(event.as_raw_fd()) }
}

/// Sends the records of `event` to the ring of another event on the same CPU.
pub fn set_output(event: &Counter, ring: &Sampler) -> io::Result<()> {
    let ring = ring.as_raw_fd() as usize;
    // SAFETY: This ioctl's argument is a descriptor, not an address.
    unsafe {
        ioctl(
            fd(event),
            IntegerSetter::<PERF_EVENT_IOC_SET_OUTPUT>::new_usize(ring),
        )
    }?;
    Ok(())
}
