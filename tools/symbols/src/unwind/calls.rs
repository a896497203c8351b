// SPDX-License-Identifier: MIT OR GPL-2.0

//! The calls and jumps in a function's machine code. All addresses are link-time addresses.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use foldhash::HashSet;
use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};

/// [`Calls::before`] looks no further back than so many calls, nor at more than so many places.
const MAX_CALLS_BACK: u32 = 8;
const MAX_PLACES: usize = 1024;

/// Where a call or jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Direct(u64),
    Indirect,
}

#[derive(Default)]
pub(super) struct Calls {
    /// The address after each call, with its target, and after each instruction that does not go
    /// on to the next, with none. In order of address.
    ends: Vec<(u64, Option<Target>)>,
    /// The target and the address of each direct jump within the function, in that order.
    jumps: Vec<(u64, u64)>,
    /// The addresses of the indirect jumps, as of a `switch`.
    indirect_jumps: Vec<u64>,
    /// The targets of its calls.
    pub targets: BTreeSet<Target>,
    /// Those of the jumps that may leave it, as a tail call does.
    pub exits: BTreeSet<Target>,
    /// It has a `ret`, or the epilogue that precedes a tail call.
    pub returns: bool,
}

impl Calls {
    /// Decodes a function that begins at `start`.
    pub fn new(code: &[u8], start: u64, bitness: u32) -> Self {
        let mut calls = Self::default();
        let own = start..start.saturating_add(code.len() as u64);
        for instruction in Decoder::with_ip(bitness, code, start, DecoderOptions::NONE) {
            let target = match instruction.op0_kind() {
                OpKind::NearBranch32 | OpKind::NearBranch64 => {
                    Target::Direct(instruction.near_branch_target())
                }
                _ => Target::Indirect,
            };
            let (address, end) = (instruction.ip(), instruction.next_ip());
            let mnemonic = instruction.mnemonic();
            match (mnemonic, target) {
                (Mnemonic::Call, _) => calls.ends.push((end, Some(target))),
                (_, Target::Direct(to)) if own.contains(&to) => calls.jumps.push((to, address)),
                (_, Target::Direct(_)) => calls.exits.extend([target]),
                (Mnemonic::Jmp, Target::Indirect) => calls.indirect_jumps.push(address),
                (Mnemonic::Ret | Mnemonic::Leave | Mnemonic::Pop, _) => calls.returns = true,
                _ => {}
            }
            if matches!(mnemonic, Mnemonic::Jmp | Mnemonic::Ret) {
                calls.ends.push((end, None));
            }
        }
        calls.jumps.sort_unstable();
        calls.targets = calls.ends.iter().filter_map(|end| end.1).collect();
        if !calls.indirect_jumps.is_empty() {
            calls.exits.insert(Target::Indirect);
        }
        calls
    }

    /// Whether it has a direct call into `function`.
    pub fn has_call_of(&self, function: &Range<u64>) -> bool {
        let mut from = self.targets.range(Target::Direct(function.start)..);
        from.next()
            .is_some_and(|&to| to < Target::Direct(function.end))
    }

    /// The target of the call that returns to `address`.
    pub fn returning_to(&self, address: u64) -> Option<Target> {
        let index = self.ends.binary_search_by_key(&address, |&(end, _)| end);
        self.ends[index.ok()?].1
    }

    /// The calls that can have returned on the way to `address`, the latest first. Each comes with
    /// the number of other calls that lie between it and `address`.
    pub fn before(&self, address: u64) -> Vec<(Target, u32)> {
        let (mut found, mut seen) = (Vec::new(), HashSet::default());
        let mut places = VecDeque::from([(address, 0)]);
        let mut indirect_jumps = self.indirect_jumps.iter();
        while let Some((place, between)) = places.pop_front() {
            if seen.len() == MAX_PLACES || between == MAX_CALLS_BACK {
                break;
            }
            if !seen.insert(place) {
                continue;
            }
            // The code from `start` to `place` has no call. It is entered at `start`, or by a jump.
            let earlier = &self.ends[..self.ends.partition_point(|&(end, _)| end <= place)];
            let start = earlier.last().map_or(0, |&(end, _)| end);
            let jumps = &self.jumps[self.jumps.partition_point(|&(to, _)| to < start)..];
            let jumps = jumps.iter().take_while(|&&(to, _)| to <= place);
            jumps.for_each(|&(_, from)| places.push_front((from, between)));
            match earlier.last() {
                Some(&(end, Some(target))) => {
                    found.push((target, between));
                    places.push_back((end.saturating_sub(1), between + 1));
                }
                Some((_, None)) => {
                    (indirect_jumps.by_ref()).for_each(|&from| places.push_front((from, between)));
                }
                None => {}
            }
        }
        found
    }
}

/// Whether `code` can end with a call. Its instructions need not be known.
pub(super) fn ends_with_call(code: &[u8], bitness: u32) -> bool {
    (0..code.len()).any(|start| {
        let last = Decoder::new(bitness, &code[start..], DecoderOptions::NONE).decode();
        last.mnemonic() == Mnemonic::Call && start + last.len() == code.len()
    })
}

#[cfg(test)]
mod tests {
    use super::Calls;
    use super::Target::{Direct, Indirect};

    #[test]
    fn only_calls_with_a_way_to_an_address_are_before_it() {
        let code = [
            &[0xe8, 0xfb, 0x0f, 0, 0][..], // 1000: call 2000
            &[0xc5, 0xf8, 0x77],           // 1005: vzeroupper
            &[0xff, 0xd0],                 // 1008: call *%rax
            &[0x75, 0xf9],                 // 100a: jne 1005
            &[0xe8, 0xef, 0x1f, 0, 0],     // 100c: call 3000
            &[0xe9, 0xea, 0x2f, 0, 0],     // 1011: jmp 4000
        ];
        let calls = Calls::new(&code.concat(), 0x1000, 64);
        let latest = |address| {
            let before = calls.before(address).into_iter();
            Vec::from_iter(before.filter(|call| call.1 == 0).map(|call| call.0))
        };
        assert_eq!(latest(0x1000), []);
        assert_eq!(latest(0x1008), [Direct(0x2000), Indirect]);
        assert_eq!(latest(0x100c), [Indirect]);
        assert_eq!(
            calls.before(0x1011)[..2],
            [(Direct(0x3000), 0), (Indirect, 1)]
        );
        assert_eq!(calls.returning_to(0x100a), Some(Indirect));
        assert_eq!(calls.returning_to(0x1016), None);
        assert!(calls.exits.iter().eq(&[Direct(0x4000)]) && !calls.returns);
        assert!(calls.has_call_of(&(0x3000..0x3001)) && !calls.has_call_of(&(0x2001..0x3000)));
    }
}
