// SPDX-License-Identifier: GPL-2.0

//! Keeps user space from flooding the kernel's log.

use super::c;

/// Whether a log line that user space can provoke may be printed now.
pub(crate) fn may_log() -> bool {
    // SAFETY: The helper has no requirements.
    unsafe { c::ibs_ratelimit() }
}
