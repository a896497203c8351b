// SPDX-License-Identifier: MIT OR GPL-2.0

//! The raw data of a sample in an exported `perf.data`, from which its record comes back whole.
//!
//! It starts as the kernel's does, with the capabilities and the IBS registers. The rest of the
//! record follows, and then its stack. perf reads no further than the registers.

use super::abi::pmu;
use super::attr::Attr;
use super::cursor::{Cursor, Malformed};
use super::sample::PerfSample;
use crate::{Engine, Record, Stack, StackParts};

/// Where the kernel's order of the registers departs from the record's: these bytes, turned left
/// by one word.
const fn turned(form: Engine) -> std::ops::Range<usize> {
    match form {
        // `op_data4` comes last.
        Engine::Op => 40..72,
        // So does `fetch_ctl_extd`.
        Engine::Fetch => 8..32,
        Engine::Pebs | Engine::Perf => 0..8,
    }
}

/// The kind of record that an event's samples hold.
fn form(attr: &Attr) -> Engine {
    match attr.pmu_type {
        pmu::EXPORTED_OP => Engine::Op,
        pmu::EXPORTED_FETCH => Engine::Fetch,
        _ if attr.precise_ip != 0 => Engine::Pebs,
        _ => Engine::Perf,
    }
}

/// Appends the raw data up to the stack.
pub(crate) fn put(capabilities: u32, record: &Record, out: &mut Vec<u8>) {
    out.extend(capabilities.to_le_bytes());
    let start = out.len();
    record.append_to(out);
    out[start..][turned(record.engine())].rotate_left(8);
}

/// The record of `sample`. Its stack, if it has one, is appended to `stacks`.
pub(crate) fn take(
    attr: &Attr,
    sample: &PerfSample,
    stacks: &mut Vec<u8>,
) -> Result<Record, Malformed> {
    let (form, mut raw) = (form(attr), Cursor(sample.raw));
    let mut bytes = [0; Engine::Pebs.record_size()];
    let bytes = &mut bytes[..form.record_size()];
    raw.u32()?;
    bytes.copy_from_slice(raw.bytes(form.record_size() as u64)?);
    bytes[turned(form)].rotate_right(8);
    match Stack::from_bytes(raw.0) {
        Some(stack) if sample.user_stack.is_empty() => stacks.extend(stack.as_bytes()),
        Some(stack) => with_copy(stack, sample.user_stack, usize::MAX, stacks),
        None => {}
    }
    Ok(Record::from_bytes(form, bytes))
}

/// Appends `stack` with `copy` in place of its own, and with at most `max_frames` of each kind.
pub(crate) fn with_copy(stack: Stack, copy: &[u8], max_frames: usize, out: &mut Vec<u8>) {
    let end = |frames, end| match frames > max_frames {
        true => crate::StackEnd::TooDeep,
        false => end,
    };
    let parts = StackParts {
        kernel_frames: &Vec::from_iter(stack.kernel_frames().take(max_frames)),
        user_frames: &Vec::from_iter(stack.user_frames().take(max_frames)),
        kernel_end: end(stack.kernel_frames().len(), stack.kernel_end()),
        user_end: end(stack.user_frames().len(), stack.user_end()),
        is_32_bit: stack.is_32_bit(),
        registers: std::array::from_fn(|number| stack.register(number)),
        copy,
    };
    parts.encode(out);
}
