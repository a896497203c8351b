// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the direct calls of a function, without decoding the whole binary.

use super::index::Index;
use crate::image::Image;
use foldhash::HashSet;

/// The opcodes of `call` and `jmp` with a 32-bit distance, and the length of both.
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const LENGTH: usize = 5;

/// Pairs of a function's address and that of a call to it, in order. A few are only bytes within
/// other instructions, which decoding the caller will show.
pub(super) struct Callers(Vec<(u64, u64)>);

impl Callers {
    pub fn scan(index: &Index, image: &Image) -> Self {
        let starts = HashSet::from_iter(index.code().map(|range| range.start));
        let (mut calls, mut scanned) = (Vec::new(), 0);
        for range in index.code() {
            let start = range.start.max(scanned);
            scanned = range.end.max(scanned);
            let code = image
                .code(start)
                .and_then(|code| code.slice(0..scanned - start));
            for (bytes, address) in code.unwrap_or_default().windows(LENGTH).zip(start..) {
                if let [CALL | JUMP, a, b, c, d] = *bytes {
                    let distance = i64::from(i32::from_le_bytes([a, b, c, d])) + LENGTH as i64;
                    let target = address.wrapping_add_signed(distance);
                    calls.extend(starts.contains(&target).then_some((target, address)));
                }
            }
        }
        calls.sort_unstable();
        Self(calls)
    }

    pub fn of(&self, function: u64) -> impl Iterator<Item = u64> + '_ {
        let first = self.0.partition_point(|call| call.0 < function);
        let calls = self.0[first..].iter();
        calls.map_while(move |&(target, address)| (target == function).then_some(address))
    }
}
