// SPDX-License-Identifier: MIT OR GPL-2.0

//! The driver's ioctls, each tied to the type of its argument.

use std::ffi::c_void;
use std::io;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;

use rustix::io::retry_on_intr;
use rustix::ioctl::{ioctl, Ioctl, IoctlOutput, Opcode, Updater};

use crate::abi;

/// The ioctl `NUMBER`, which reads and writes a `T`.
///
/// # Invariants
///
/// `T` is the struct that `ibs.h` gives for `NUMBER`. It is `repr(C)`, starts with its `u32` size,
/// and holds only integers. The driver at most reads through an address among them.
pub(crate) struct WithStruct<const NUMBER: Opcode, T>(PhantomData<T>);

pub(crate) const GET_INFO: WithStruct<{ abi::IBS_GET_INFO }, abi::ibs_info> =
    WithStruct(PhantomData);
pub(crate) const GET_CONFIG: WithStruct<{ abi::IBS_GET_CONFIG }, abi::ibs_config> =
    WithStruct(PhantomData);
pub(crate) const SET_CONFIG: WithStruct<{ abi::IBS_SET_CONFIG }, abi::ibs_config> =
    WithStruct(PhantomData);
pub(crate) const GET_STATS: WithStruct<{ abi::IBS_GET_STATS }, abi::ibs_stats> =
    WithStruct(PhantomData);
pub(crate) const GET_MESSAGE: WithStruct<{ abi::IBS_GET_MESSAGE }, abi::ibs_message> =
    WithStruct(PhantomData);
pub(crate) const GET_COUNTERS: WithStruct<{ abi::IBS_GET_COUNTERS }, abi::ibs_counters> =
    WithStruct(PhantomData);
pub(crate) const SET_COUNTERS: WithStruct<{ abi::IBS_SET_COUNTERS }, abi::ibs_counters> =
    WithStruct(PhantomData);
pub(crate) const SAMPLE_OP: WithStruct<{ abi::IBS_SAMPLE_OP }, abi::ibs_config> =
    WithStruct(PhantomData);
pub(crate) const SAMPLE_FETCH: WithStruct<{ abi::IBS_SAMPLE_FETCH }, abi::ibs_config> =
    WithStruct(PhantomData);
pub(crate) const SAMPLE_PEBS: WithStruct<{ abi::IBS_SAMPLE_PEBS }, abi::ibs_config> =
    WithStruct(PhantomData);
pub(crate) const SET_STACKS: WithStruct<{ abi::IBS_SET_STACKS }, abi::ibs_stack_config> =
    WithStruct(PhantomData);
pub(crate) const START: WithStruct<{ abi::IBS_START }, abi::ibs_recording> =
    WithStruct(PhantomData);
pub(crate) const SET_PERIOD: WithStruct<{ abi::IBS_SET_PERIOD }, abi::ibs_period> =
    WithStruct(PhantomData);
pub(crate) const GET_TIME: WithStruct<{ abi::IBS_GET_TIME }, abi::ibs_time> =
    WithStruct(PhantomData);
pub(crate) const GET_RECORDING_STATS: WithStruct<
    { abi::IBS_GET_RECORDING_STATS },
    abi::ibs_recording_stats,
> = WithStruct(PhantomData);

impl<const NUMBER: Opcode, T> WithStruct<NUMBER, T> {
    /// Sets the struct's size, and makes the call.
    pub(crate) fn call(self, device: BorrowedFd<'_>, argument: &mut T) -> io::Result<()> {
        let size = std::ptr::from_mut(argument).cast::<u32>();
        // SAFETY: Every `T` of a `WithStruct` is `repr(C)` and starts with a `u32`.
        unsafe { size.write(size_of::<T>() as u32) };
        // SAFETY: `T` is the struct of this ioctl. The driver writes no more than the size just
        // set, and any bytes are a valid `T`, which holds only integers.
        let call = || unsafe { ioctl(device, Updater::<NUMBER, T>::new(argument)) };
        Ok(retry_on_intr(call)?)
    }
}

/// An ioctl that takes a number or nothing.
///
/// # Invariants
///
/// The driver does not use the argument as an address.
pub(crate) struct WithValue(Opcode);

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
    /// Makes the call, and gives its return value.
    pub(crate) fn call(self, device: BorrowedFd<'_>, value: usize) -> io::Result<usize> {
        // SAFETY: The driver does not use the argument of a `WithValue` as an address, so the
        // call touches none of this process's memory.
        let call = || unsafe { ioctl(device, ValueCall(self.0, value)) };
        Ok(retry_on_intr(call)?)
    }
}

/// Like rustix's `IntegerSetter`, but keeps the return value, in which the toolkit's ioctls answer.
struct ValueCall(Opcode, usize);

// SAFETY: The argument is a plain number and the output is the return value, so no pointer is
// ever read or written.
unsafe impl Ioctl for ValueCall {
    type Output = usize;
    const IS_MUTATING: bool = false;

    fn opcode(&self) -> Opcode {
        self.0
    }

    fn as_ptr(&mut self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.1)
    }

    unsafe fn output_from_ptr(result: IoctlOutput, _: *mut c_void) -> rustix::io::Result<usize> {
        Ok(result as usize)
    }
}
