// SPDX-License-Identifier: MIT OR GPL-2.0

//! Asks perf for call stacks, and gives them the form that the driver's have.

use ibs_core::decode::is_kernel_address;
use ibs_trace::perf::sample_type::{CALLCHAIN, REGS_USER, STACK_USER};
use ibs_trace::perf::PerfSample;
use ibs_trace::{CallGraph, Engine, PerfStack, Stack};
use perf_event_open_sys::bindings::perf_event_attr;

use crate::perf_error::PerfError;
use crate::procfs::read_value;

/// Numbers from `enum perf_event_x86_regs`.
const BP: u32 = 6;
const SP: u32 = 7;
const IP: u32 = 8;
/// AX to IP, and R8 to R15.
const ALL_REGISTERS: u64 = 0xff_01ff;
/// From `enum perf_sample_regs_abi`.
const ABI_32: u64 = 1;
const ABI_64: u64 = 2;

/// Makes an event of `engine` take stacks.
pub fn ask(attr: &mut perf_event_attr, wanted: CallGraph, engine: Engine) -> Result<(), PerfError> {
    let limit = read_value("/proc/sys/kernel/perf_event_max_stack");
    let limit = limit.and_then(|text| text.parse().ok());
    let limit = limit.unwrap_or(CallGraph::DEFAULT_MAX_FRAMES);
    if wanted.max_frames > limit.max(CallGraph::DEFAULT_MAX_FRAMES) {
        return Err(PerfError::StackDepth(limit));
    }
    attr.sample_type |= CALLCHAIN | REGS_USER | STACK_USER;
    attr.sample_max_stack = wanted.max_frames.min(limit).min(u16::MAX.into()) as u16;
    attr.sample_stack_user = wanted.copy_size;
    attr.sample_regs_user = match wanted.frame_pointers {
        true => 1 << BP | 1 << SP,
        false => ALL_REGISTERS,
    };
    let is_ibs = matches!(engine, Engine::Op | Engine::Fetch);
    attr.set_exclude_callchain_user((!wanted.frame_pointers && !is_ibs).into());
    attr.set_exclude_callchain_kernel(attr.exclude_kernel());
    Ok(())
}

/// Encodes the stacks of one event.
pub struct Encoder {
    register_mask: u64,
    max_frames: usize,
    callchain: Vec<u64>,
    registers: Vec<u64>,
    bytes: Vec<u8>,
}

impl Encoder {
    /// There is none for an event that takes no stacks.
    pub fn of(attr: &perf_event_attr) -> Option<Self> {
        (attr.sample_type & CALLCHAIN != 0).then(|| Self {
            register_mask: attr.sample_regs_user,
            max_frames: attr.sample_max_stack.into(),
            callchain: Vec::new(),
            registers: Vec::new(),
            bytes: Vec::new(),
        })
    }

    pub fn encode(&mut self, sample: &PerfSample) -> Option<Stack<'_>> {
        let user = &sample.user_registers;
        // Older kernels put the sampled op's address, and with it its mode, into the registers of
        // the NMI, which comes later. Only the call chain has the NMI's own address.
        let ip = sample.user_frames().next().or(user.get(IP));
        let has_registers = user.get(SP).is_some_and(|sp| !is_kernel_address(sp));
        let numbers =
            (0..64).filter(|number| has_registers && self.register_mask >> number & 1 != 0);
        self.registers.clear();
        (self.registers).extend(numbers.filter_map(|number| match number {
            IP => ip,
            _ => user.get(number),
        }));

        self.callchain.clear();
        self.callchain.extend(sample.callchain.iter());
        if self.register_mask == ALL_REGISTERS && has_registers {
            // The reader unwinds the copy instead. The user's frames are the last of the chain.
            let length = self.callchain.len() - sample.user_frames().count();
            self.callchain.truncate(length);
        }

        let mut stack = PerfStack::default();
        (stack.callchain, stack.max_frames) = (&self.callchain, self.max_frames);
        if has_registers {
            stack.abi = if user.is_32_bit() { ABI_32 } else { ABI_64 };
            (stack.register_mask, stack.registers) = (self.register_mask, &self.registers);
            stack.copy = sample.user_stack;
        }
        self.bytes.clear();
        stack.encode(&mut self.bytes);
        Stack::from_bytes(&self.bytes)
    }
}
