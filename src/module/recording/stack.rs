// SPDX-License-Identifier: GPL-2.0

//! Adds a call stack to a sample's record. An NMI may call everything here.

use super::session::{SessionCpu, Thread};
use crate::os::atomics::Lkmm;
use crate::os::context::IrqContext;
use crate::os::stack::{self, Taken};
use ibs_core::abi::IBS_STACK_GUEST;
use ibs_core::recording::callers::StackSample;
use ibs_core::recording::reported::Version;
use ibs_core::recording::ring::Room;
use ibs_core::ring::{Reserved, WORD};
use ibs_core::writer::Interrupted;

impl SessionCpu {
    /// Writes the stack after the first `sample` words of `room`, if the recording takes stacks.
    /// `code` is the sample's address in the host.
    #[inline(always)]
    pub(super) fn add_stack(
        &self,
        room: &mut Room<'_, Lkmm>,
        sample: usize,
        code: u64,
        context: IrqContext<'_>,
    ) -> Taken {
        let (Some(walker), Some(rest)) = (&self.stacks, room.words().get(sample..)) else {
            return Taken::default();
        };
        // The interrupt finds the host's stack, which says nothing of a guest's code.
        let taken = match code == 0 && context.in_vcpu() {
            true => stack::take_none(rest, IBS_STACK_GUEST),
            false => walker.take(context, rest),
        };
        // CAST: A sample has a few hundred bytes.
        let offset = (sample as u16).wrapping_add(1).wrapping_mul(WORD as u16);
        room.shorten(offset, sample.wrapping_add(taken.words));
        taken
    }
}

/// Has `thread`, which is on this CPU, report what the reader lacks to name the frames of `stack`.
#[inline(always)]
pub(super) fn note_callers(thread: &Thread, stack: Taken, tsc: u64, version: Version) {
    let (callers, ip) = (&thread.callers, stack.user_ip);
    if !callers.are_known(version) && ip != 0 && callers.note(StackSample { tsc, version, ip }) {
        thread.queue();
    }
}
