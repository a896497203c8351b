// SPDX-License-Identifier: GPL-2.0

//! Structs in user space that start with their own size, so that they can grow.

use core::mem::offset_of;
use ibs_core::abi::{ibs_config, ibs_counters, ibs_refusal};
use ibs_core::refusal::Refusal;
use kernel::{prelude::*, uaccess::UserSlice};
use zerocopy::Immutable;

const LARGEST: usize = 4096;
const SIZE_FIELD: usize = size_of::<u32>();
const REFUSAL: usize = offset_of!(ibs_config, refusal);
static_assert!(REFUSAL == offset_of!(ibs_counters, refusal));

/// The size that the caller has given the `T` at `address`.
fn size_at<T>(address: UserPtr) -> Result<usize> {
    let size: u32 = UserSlice::new(address, SIZE_FIELD).reader().read()?;
    match size as usize {
        size if size < size_of::<T>() => Err(EINVAL),
        size if size > LARGEST => Err(E2BIG),
        size => Ok(size),
    }
}

/// Copies a `T` in, once. What a later release has added to it must be zero.
pub(super) fn read<T: FromBytes + IntoBytes>(address: UserPtr) -> Result<T> {
    let mut reader = UserSlice::new(address, size_at::<T>(address)?).reader();
    let mut value = T::new_zeroed();
    reader.read_slice(value.as_mut_bytes())?;
    while !reader.is_empty() {
        if reader.read::<u8>()? != 0 {
            return Err(E2BIG);
        }
    }
    Ok(value)
}

/// A place for a `T` whose size has been checked.
pub(super) struct Output<T> {
    address: UserPtr,
    size: usize,
    holds: core::marker::PhantomData<T>,
}

impl<T: IntoBytes + Immutable> Output<T> {
    pub(super) fn new(address: UserPtr) -> Result<Self> {
        Ok(Self {
            address,
            size: size_at::<T>(address)?,
            holds: core::marker::PhantomData,
        })
    }

    /// Copies `value` out, with its true size, and zeroes what a later release has added.
    pub(super) fn write(self, value: &T) -> Result {
        let mut writer = UserSlice::new(self.address, self.size).writer();
        writer.write(&(size_of::<T>() as u32))?;
        writer.write_slice(&value.as_bytes()[SIZE_FIELD..])?;
        while !writer.is_empty() {
            writer.write(&0u8)?;
        }
        Ok(())
    }
}

/// Fills in the `refusal` of the struct at `address`.
pub(super) fn write_refusal(address: UserPtr, refusal: Refusal) -> Result {
    let field = UserSlice::new(address.wrapping_byte_add(REFUSAL), size_of::<ibs_refusal>());
    let mut writer = field.writer();
    writer.write_slice(ibs_refusal::from(refusal).as_bytes())
}
