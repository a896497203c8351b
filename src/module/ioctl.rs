// SPDX-License-Identifier: GPL-2.0

//! The three families of ioctl.

mod encoded;
mod fork;
mod sized;
mod toolkit;

use crate::file::File;
use ibs_core::abi;
use ibs_core::refusal::Refusal;
use ibs_core::settings::TARGETS;
use kernel::{ioctl::_IOC_TYPE, prelude::*};

/// An errno and, if one field is to blame, which.
pub(crate) struct Failure {
    error: Error,
    refusal: Option<Refusal>,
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

pub(crate) fn dispatch(file: &File, command: u32, argument: usize) -> Result<isize> {
    if _IOC_TYPE(command) == abi::IBS_IOCTL_TYPE {
        encoded::call(file, command, UserPtr::from_addr(argument)).map(|()| 0)
    } else if let Some(command) = fork::Command::new(command) {
        fork::call(file, command, argument).map(|()| 0)
    } else {
        // The C library cuts the result to an `int`.
        let value = toolkit::call(file, command, argument)?;
        Ok(value.min(i32::MAX as u64) as isize)
    }
}
