// SPDX-License-Identifier: MIT OR GPL-2.0

//! What can go wrong with a device.

use std::path::PathBuf;
use std::{fmt, io};

use crate::abi;

/// A failed call on a device or a recording.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver does not accept a setting. Nothing has changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Any other failure.
    #[error("cannot {action} {}", path.display())]
    #[non_exhaustive]
    System {
        /// What was tried, such as "open".
        action: &'static str,
        /// The device.
        path: PathBuf,
        /// The system's answer. `docs/abi.md` says what each one means.
        source: io::Error,
    },
    /// A recording's target does not exist (`ESRCH`), or the opener may not see it (`EPERM`).
    #[error("cannot follow task {id}")]
    #[non_exhaustive]
    Target {
        /// The thread or process.
        id: i32,
        /// The system's answer.
        source: io::Error,
    },
}

impl Error {
    /// The system's error number, unless this is a refusal.
    pub fn raw_os_error(&self) -> Option<i32> {
        match self {
            Self::Refused(_) => None,
            Self::System { source, .. } | Self::Target { source, .. } => source.raw_os_error(),
        }
    }
}

/// A setting that was refused, and the values that it may have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} must be {allowed}")]
#[non_exhaustive]
pub struct Refusal {
    /// Its name in `include/ibs.h`.
    pub field: String,
    /// What this device accepts beside the other settings.
    pub allowed: Allowed,
}

impl Refusal {
    pub(crate) fn range(field: &str, min: u64, max: u64, step: u64) -> Self {
        Self {
            field: field.to_owned(),
            allowed: Allowed::Range { min, max, step },
        }
    }

    /// `None` if the driver has named no field.
    pub(crate) fn from_abi(raw: &abi::ibs_refusal) -> Option<Self> {
        let name = raw.field.iter().take_while(|&&c| c != 0);
        let field: String = name.map(|&c| char::from(c as u8)).collect();
        let allowed = Allowed::new(raw.min, raw.max, raw.step);
        (!field.is_empty()).then_some(Self { field, allowed })
    }
}

impl From<ibs_core::refusal::Refusal> for Refusal {
    fn from(refusal: ibs_core::refusal::Refusal) -> Self {
        Self {
            field: refusal.field.into(),
            allowed: Allowed::new(refusal.min, refusal.max, refusal.step),
        }
    }
}

/// The values that a setting may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Allowed {
    /// The multiples of `step` from `min` to `max`.
    Range {
        /// The least.
        min: u64,
        /// The greatest.
        max: u64,
        /// The distance between two.
        step: u64,
    },
    /// Any of these bits.
    Bits(u64),
}

impl Allowed {
    fn new(min: u64, max: u64, step: u64) -> Self {
        match step {
            0 => Self::Bits(max),
            _ => Self::Range { min, max, step },
        }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bits(0) => write!(f, "0"),
            Self::Bits(bits) => write!(f, "made of the bits {bits:#x}"),
            Self::Range { min, max, .. } if min == max => write!(f, "{min}"),
            Self::Range { min, max, step: 1 } => write!(f, "from {min} to {max}"),
            Self::Range { min, max, step } => write!(f, "a multiple of {step} from {min} to {max}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(name: &str, min: u64, max: u64, step: u64) -> Option<String> {
        let field = std::array::from_fn(|i| name.as_bytes().get(i).map_or(0, |&b| b as _));
        Refusal::from_abi(&abi::ibs_refusal {
            field,
            min,
            max,
            step,
        })
        .map(|r| r.to_string())
    }

    #[test]
    fn a_refusal_names_the_field_and_its_range() {
        assert_eq!(
            message("period", 144, 1024, 16).unwrap(),
            "period must be a multiple of 16 from 144 to 1024"
        );
        assert_eq!(
            message("signal", 0, 64, 1).unwrap(),
            "signal must be from 0 to 64"
        );
        assert_eq!(
            message("kinds", 0, 15, 0).unwrap(),
            "kinds must be made of the bits 0xf"
        );
        assert_eq!(message("event", 0, 0, 1).unwrap(), "event must be 0");
        assert_eq!(message("", 0, 0, 0), None);
    }
}
