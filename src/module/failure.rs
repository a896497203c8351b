// SPDX-License-Identifier: GPL-2.0

//! An error that can name the field of an ioctl's struct that caused it.

use ibs_core::refusal::Refusal;
use ibs_core::settings::TARGETS;
use kernel::prelude::*;

/// An errno and, if one field is to blame, which.
pub(crate) struct Failure {
    pub(crate) error: Error,
    pub(crate) refusal: Option<Refusal>,
}

impl Failure {
    /// Blames `field` if the task that it names is missing or out of bounds.
    pub(crate) fn of_task(field: &'static str, error: Error) -> Self {
        let refusal = Refusal {
            field,
            min: TARGETS.0,
            max: TARGETS.1,
            step: 1,
        };
        let refusal = (error == ESRCH || error == EPERM).then_some(refusal);
        Self { error, refusal }
    }

    /// Gives `refusal` if perf has found the event invalid.
    pub(crate) fn of_event(refusal: Refusal, error: Error) -> Self {
        let refusal = (error == EINVAL).then_some(refusal);
        Self { error, refusal }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let refusal = None;
        Self { error, refusal }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self {
            error: EINVAL,
            refusal: Some(refusal),
        }
    }
}
