// SPDX-License-Identifier: MIT OR GPL-2.0

//! Structs in user space that start with their own size, so that they can grow.
//!
//! The rules are those of `copy_struct_from_user()` and `copy_struct_to_user()`:
//!
//! | The caller's struct is | On the way in | On the way out |
//! |---|---|---|
//! | shorter than the driver's | the missing members are zero | they are left out |
//! | longer | the unknown bytes must be zero | they are zeroed |

use crate::abi;

const SIZE_FIELD: usize = size_of::<u32>();
const MAX_SIZE: usize = 4096;

/// A struct whose first member is its size.
pub trait Extensible {
    /// Its size in the first release that had it. This never changes.
    const MIN_SIZE: usize;
}

macro_rules! first_released_with_size {
    ($($name:ident: $size:literal,)*) => {$(
        impl Extensible for abi::$name {
            const MIN_SIZE: usize = $size;
        }
        const _: () = assert!(size_of::<abi::$name>() >= $size);
    )*};
}

first_released_with_size! {
    ibs_config: 160,
    ibs_counters: 256,
    ibs_info: 88,
    ibs_message: 8,
    ibs_period: 64,
    ibs_recording: 104,
    ibs_recording_stats: 328,
    ibs_stack_config: 64,
    ibs_stats: 264,
    ibs_time: 16,
    ibs_workarounds: 16,
}

/// The caller's memory, from the start of its struct on.
pub trait UserMemory {
    /// Why a copy has failed.
    type Error;
    /// The error for a struct that is shorter than any release's.
    const EINVAL: Self::Error;
    /// The error for one that is absurdly long, or that sets members which this release lacks.
    const E2BIG: Self::Error;

    /// Fills `bytes` from `offset` on.
    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Self::Error>;
    /// Stores `bytes` from `offset` on.
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Self::Error>;
}

/// A struct in user space whose size has been read, once, and checked.
pub struct UserStruct<M> {
    memory: M,
    size: usize,
}

impl<M: UserMemory> UserStruct<M> {
    /// Reads the size of the `T` in `memory`.
    pub fn new<T: Extensible>(memory: M) -> Result<Self, M::Error> {
        let mut field = [0; SIZE_FIELD];
        memory.read(0, &mut field)?;
        match u32::from_ne_bytes(field) as usize {
            size if size < T::MIN_SIZE => Err(M::EINVAL),
            size if size > MAX_SIZE => Err(M::E2BIG),
            size => Ok(Self { memory, size }),
        }
    }

    /// Copies it into `ours`, which are the bytes of the driver's struct.
    pub fn read(&self, ours: &mut [u8]) -> Result<(), M::Error> {
        let (common, missing) = ours.split_at_mut(self.size.min(ours.len()));
        self.memory.read(0, common)?;
        missing.fill(0);
        for offset in common.len()..self.size {
            let mut unknown = [0];
            self.memory.read(offset, &mut unknown)?;
            if unknown != [0] {
                return Err(M::E2BIG);
            }
        }
        Ok(())
    }

    /// Copies `ours` out, and sets the caller's `size` to the number of bytes that come from it.
    pub fn write(&self, ours: &[u8]) -> Result<(), M::Error> {
        let common = self.size.min(ours.len());
        // CAST: It is at most `MAX_SIZE`.
        self.memory.write(0, &(common as u32).to_ne_bytes())?;
        self.memory.write(SIZE_FIELD, &ours[SIZE_FIELD..common])?;
        (common..self.size).try_for_each(|offset| self.memory.write(offset, &[0]))
    }
}
