// SPDX-License-Identifier: MIT OR GPL-2.0

//! Checks on what user space asks for, which say what would have been accepted.

use crate::abi;

/// A field that was refused, and the values that it may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its name in `ibs.h`.
    pub field: &'static str,
    /// The least value.
    pub min: u64,
    /// The greatest value or, where `step` is 0, the bits that may be set.
    pub max: u64,
    /// Values are multiples of this.
    pub step: u64,
}

impl Refusal {
    /// Refuses a value that is not from `min` to `max`, or not a multiple of `step`.
    pub fn unless_within(
        field: &'static str,
        value: u64,
        (min, max): (u64, u64),
        step: u64,
    ) -> Result<(), Self> {
        if (min..=max).contains(&value) && value.checked_rem(step) == Some(0) {
            return Ok(());
        }
        Err(Self {
            field,
            min,
            max,
            step,
        })
    }

    /// Refuses a value above `max`.
    pub fn unless_at_most(field: &'static str, value: u32, max: u32) -> Result<(), Self> {
        Self::unless_within(field, value.into(), (0, max.into()), 1)
    }

    /// Refuses a value with a bit outside `allowed`.
    pub fn unless_bits(field: &'static str, value: u64, allowed: u64) -> Result<(), Self> {
        if value & !allowed == 0 {
            return Ok(());
        }
        Err(Self::bits(field, allowed))
    }

    /// The refusal of a field that is a set of the bits `allowed`.
    pub fn bits(field: &'static str, allowed: u64) -> Self {
        Self {
            field,
            min: 0,
            max: allowed,
            step: 0,
        }
    }
}

impl From<Refusal> for abi::ibs_refusal {
    fn from(refusal: Refusal) -> Self {
        let mut out = Self {
            field: Default::default(),
            min: refusal.min,
            max: refusal.max,
            step: refusal.step,
        };
        // The last byte stays as the terminator.
        let [field @ .., _] = &mut out.field;
        for (to, from) in field.iter_mut().zip(refusal.field.bytes()) {
            *to = from as core::ffi::c_char;
        }
        out
    }
}
