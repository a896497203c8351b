// SPDX-License-Identifier: MIT OR GPL-2.0

//! Usage: synthetic_stacks SAMPLES DISTINCT >TRACE
//!
//! Writes a made-up trace for the benchmark. Each sample has one of so many distinct stacks, which
//! are 16 frames of kernel code and have hardly any node in common.

use std::error::Error;
use std::{env, io};

use ibs_core::abi::ibs_op;
use ibs_trace::{CallGraph, End, Header, KernelSymbol, KernelSymbols, StackParts, Writer};

const TEXT: u64 = 0xffff_ffff_8100_0000;
const FUNCTIONS: u64 = 1000;
const FUNCTION_BYTES: u64 = 256;
const DEPTH: usize = 16;
const BATCH: u64 = 1000;

fn frames(stack: u64) -> [u64; DEPTH] {
    let mut random = stack;
    std::array::from_fn(|_| {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
        TEXT + (random >> 33) % FUNCTIONS * FUNCTION_BYTES + 16
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let number = |index| env::args().nth(index).unwrap_or_default().parse::<u64>();
    let (samples, distinct) = (number(1)?, number(2)?.max(1));
    let mut header = Header::default();
    header.call_graph = Some(CallGraph::frame_pointers());
    let mut writer = Writer::new(io::BufWriter::new(io::stdout().lock()), &header)?;

    let mut kernel = KernelSymbols::default();
    kernel.symbols.extend((0..FUNCTIONS).map(|index| {
        let mut symbol = KernelSymbol::default();
        symbol.start = TEXT + index * FUNCTION_BYTES;
        symbol.end = symbol.start + FUNCTION_BYTES;
        symbol.name = format!("function_{index}");
        symbol
    }));
    writer.write_event(kernel)?;

    for first in (0..samples).step_by(BATCH as usize) {
        let stacks = (first..samples.min(first + BATCH)).map(|sample| frames(sample % distinct));
        let stacks = Vec::from_iter(stacks);
        let batch = stacks.iter().map(|frames| {
            let mut stack = StackParts::default();
            stack.kernel_frames = frames;
            let record = ibs_op {
                op_ctl: 0x100,
                op_rip: frames[0],
                ..Default::default()
            };
            (record, stack)
        });
        writer.write_with_stacks(&Vec::from_iter(batch))?;
    }
    writer.write_event(End::default())?;
    Ok(io::Write::flush(&mut writer.into_inner())?)
}
