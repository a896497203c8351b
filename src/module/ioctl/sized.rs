// SPDX-License-Identifier: GPL-2.0

//! Copies the structs that start with their own size. [`ibs_core::sized`] has the rules.

use crate::failure::Failure;
use crate::os::uaccess::{Plain, UserPtr};
use core::marker::PhantomData;
use core::mem::offset_of;
use ibs_core::abi::{
    ibs_config, ibs_counters, ibs_period, ibs_recording, ibs_refusal, ibs_stack_config,
};
use ibs_core::sized::{Extensible, UserMemory, UserStruct};
use kernel::ioctl::{_IOC_DIR, _IOC_NR, _IOC_TYPE};
use kernel::prelude::*;

const REFUSAL: usize = offset_of!(ibs_config, refusal);
static_assert!(REFUSAL == offset_of!(ibs_counters, refusal));
static_assert!(REFUSAL == offset_of!(ibs_period, refusal));
static_assert!(REFUSAL == offset_of!(ibs_recording, refusal));
static_assert!(REFUSAL == offset_of!(ibs_stack_config, refusal));

/// Whether `command` is `known`, perhaps from a release whose struct has another size.
pub(super) fn is(command: u32, known: u32) -> bool {
    let parts = |command| (_IOC_TYPE(command), _IOC_NR(command), _IOC_DIR(command));
    parts(command) == parts(known)
}

struct Argument(UserPtr);

impl UserMemory for Argument {
    type Error = Error;
    const EINVAL: Error = EINVAL;
    const E2BIG: Error = E2BIG;

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result {
        self.0.wrapping_byte_add(offset).read(bytes)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result {
        self.0.wrapping_byte_add(offset).write(bytes)
    }
}

/// Copies a `T` in, once.
pub(super) fn read<T: Extensible + Plain>(address: UserPtr) -> Result<T> {
    let mut value = T::zeroed();
    UserStruct::new::<T>(Argument(address))?.read(value.as_mut_bytes())?;
    Ok(value)
}

/// A place for a `T` whose size has been checked.
pub(super) struct Output<T>(UserStruct<Argument>, PhantomData<T>);

impl<T: Extensible + Plain> Output<T> {
    pub(super) fn new(address: UserPtr) -> Result<Self> {
        Ok(Self(UserStruct::new::<T>(Argument(address))?, PhantomData))
    }

    /// Also reads the members that every release has, some of which say what is wanted.
    pub(super) fn with_input(address: UserPtr) -> Result<(Self, T)> {
        let (output, mut input) = (Self::new(address)?, T::zeroed());
        address.read(&mut input.as_mut_bytes()[..T::MIN_SIZE])?;
        Ok((output, input))
    }

    pub(super) fn write(&self, value: &T) -> Result {
        self.0.write(value.as_bytes())
    }
}

/// Tells the caller which field was refused.
pub(super) fn explain(result: Result<(), Failure>, address: UserPtr) -> Result {
    let Err(failure) = result else { return Ok(()) };
    if let Some(refusal) = failure.refusal {
        // A struct in read-only memory still gets the errno that says what was wrong.
        let _ = Argument(address).write(REFUSAL, ibs_refusal::from(refusal).as_bytes());
    }
    Err(failure.error)
}
