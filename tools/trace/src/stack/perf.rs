// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds a stack from the members of a `PERF_RECORD_SAMPLE`.

use super::call_graph::CallGraph;
use super::parts::StackParts;
use super::view::StackEnd;

/// From `enum perf_callchain_context`. Any value from `CONTEXT_MAX` up is such a marker.
const CONTEXT_KERNEL: u64 = -128i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;
const CONTEXT_MAX: u64 = -4095i64 as u64;
const REGS_ABI_32: u64 = 1;
/// From `enum perf_event_x86_regs`: the instruction pointer, and the others in DWARF's order.
const REGISTER_IP: u32 = 8;
const REGISTERS: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];

/// What perf gives of a stack. Leave at its default whatever the event did not ask for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PerfStack<'a> {
    /// `PERF_SAMPLE_CALLCHAIN`, with its `PERF_CONTEXT_*` markers.
    pub callchain: &'a [u64],
    /// The event's `sample_max_stack`; 0 for the kernel's default.
    pub max_frames: usize,
    /// The first word of `PERF_SAMPLE_REGS_USER`.
    pub abi: u64,
    /// The event's `sample_regs_user`.
    pub register_mask: u64,
    /// The other words of `PERF_SAMPLE_REGS_USER`.
    pub registers: &'a [u64],
    /// The first `dyn_size` bytes of `PERF_SAMPLE_STACK_USER`.
    pub copy: &'a [u8],
}

impl PerfStack<'_> {
    /// Appends the bytes of a [`crate::Stack`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        let (kernel, user) = (self.frames(CONTEXT_KERNEL), self.frames(CONTEXT_USER));
        let limit = match self.max_frames {
            0 => CallGraph::DEFAULT_MAX_FRAMES as usize,
            limit => limit,
        };
        // perf's limit is on both kinds of frame together.
        let end = |frames: &[u64], so_far| match frames {
            _ if so_far >= limit => StackEnd::TooDeep,
            [] => StackEnd::Complete,
            _ => StackEnd::Unknown,
        };
        let ip = self.register(REGISTER_IP);
        let (user_frames, user_end) = match (user, ip) {
            ([], Some(_)) => (ip.as_slice(), StackEnd::NotWalked),
            _ => (user, end(user, kernel.len() + user.len())),
        };
        let parts = StackParts {
            kernel_frames: kernel,
            user_frames,
            kernel_end: end(kernel, kernel.len()),
            user_end,
            is_32_bit: self.abi == REGS_ABI_32,
            registers: REGISTERS.map(|number| self.register(number)),
            copy: self.copy,
        };
        parts.encode(out);
    }

    /// The frames between the marker `context` and the next marker.
    fn frames(&self, context: u64) -> &[u64] {
        let start = self.callchain.iter().position(|&word| word == context);
        let rest = start.map_or(&[][..], |start| &self.callchain[start + 1..]);
        (rest.split(|&word| word >= CONTEXT_MAX).next()).unwrap_or_default()
    }

    fn register(&self, number: u32) -> Option<u64> {
        let bit = 1 << number;
        let index = (self.register_mask & (bit - 1)).count_ones() as usize;
        (self.registers.get(index).copied()).filter(|_| self.register_mask & bit != 0)
    }
}
