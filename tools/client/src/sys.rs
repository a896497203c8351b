// SPDX-License-Identifier: MIT OR GPL-2.0

//! The driver's ioctls, each tied to the type of its argument.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd};

use crate::abi;

/// An ioctl that reads and writes a `T`.
///
/// # Invariants
///
/// `T` is the struct that `ibs.h` gives for the number. It is `repr(C)`, starts with its `u32`
/// size, and holds only integers.
pub(crate) struct WithStruct<T>(u32, PhantomData<T>);

pub(crate) const GET_INFO: WithStruct<abi::ibs_info> = WithStruct(abi::IBS_GET_INFO, PhantomData);
pub(crate) const GET_CONFIG: WithStruct<abi::ibs_config> =
    WithStruct(abi::IBS_GET_CONFIG, PhantomData);
pub(crate) const SET_CONFIG: WithStruct<abi::ibs_config> =
    WithStruct(abi::IBS_SET_CONFIG, PhantomData);
pub(crate) const GET_STATS: WithStruct<abi::ibs_stats> =
    WithStruct(abi::IBS_GET_STATS, PhantomData);
pub(crate) const GET_MESSAGE: WithStruct<abi::ibs_message> =
    WithStruct(abi::IBS_GET_MESSAGE, PhantomData);
pub(crate) const GET_COUNTERS: WithStruct<abi::ibs_counters> =
    WithStruct(abi::IBS_GET_COUNTERS, PhantomData);
pub(crate) const SET_COUNTERS: WithStruct<abi::ibs_counters> =
    WithStruct(abi::IBS_SET_COUNTERS, PhantomData);

impl<T> WithStruct<T> {
    /// Sets the struct's size, and makes the call.
    pub(crate) fn call(self, device: BorrowedFd<'_>, argument: &mut T) -> io::Result<()> {
        let pointer: *mut T = argument;
        // SAFETY: By the invariant, `T` starts with a `u32`.
        unsafe { pointer.cast::<u32>().write(size_of::<T>() as u32) };
        // SAFETY: The driver stays within that size, and by the invariant any bytes are a `T`.
        retry(|| unsafe { libc::ioctl(device.as_raw_fd(), self.0 as _, pointer) }).map(drop)
    }
}

/// An ioctl that takes a number or nothing.
///
/// # Invariants
///
/// The driver does not use the argument as an address.
pub(crate) struct WithValue(u32);

pub(crate) const ENABLE: WithValue = WithValue(abi::IBS_ENABLE);
pub(crate) const DISABLE: WithValue = WithValue(abi::IBS_DISABLE);
pub(crate) const PAUSE: WithValue = WithValue(abi::IBS_PAUSE);
pub(crate) const RESUME: WithValue = WithValue(abi::IBS_RESUME);
pub(crate) const RESTART: WithValue = WithValue(abi::IBS_RESTART);
pub(crate) const REGISTER_THREAD: WithValue = WithValue(abi::IBS_REGISTER_THREAD);
pub(crate) const UNREGISTER_THREAD: WithValue = WithValue(abi::IBS_UNREGISTER_THREAD);
pub(crate) const SET_BUFFER_SIZE: WithValue = WithValue(abi::SET_BUFFER_SIZE);
pub(crate) const GET_BUFFER_SIZE: WithValue = WithValue(abi::GET_BUFFER_SIZE);
pub(crate) const SET_POLL_SIZE: WithValue = WithValue(abi::SET_POLL_SIZE);

impl WithValue {
    pub(crate) fn call(self, device: BorrowedFd<'_>, value: usize) -> io::Result<usize> {
        // SAFETY: By the invariant, the call touches none of this process's memory.
        retry(|| unsafe { libc::ioctl(device.as_raw_fd(), self.0 as _, value) })
    }
}

fn retry(call: impl Fn() -> libc::c_int) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
