// SPDX-License-Identifier: MIT OR GPL-2.0

//! Advice to move the hot fields of a struct into one cache line.
//!
//! That saves a miss only where code uses two of them together, in the same object. Samples are too
//! far apart to show that, so the instructions must.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use ibs_symbols::{FieldId, FieldInfo, Site, Symbolizer, TypeId, Types};
use ibs_trace::Source;

use super::change::{Advice, Change};
use super::evidence::{is_costly, reaches};
use crate::counts::Traffic;
use crate::mem_op::{Flags, MemOp};
use crate::sharing::ContendedLine;

const LINE_BYTES: u64 = 64;

#[derive(Clone, Copy, Default)]
struct Misses {
    loads: u64,
    cycles: u64,
}

/// One instruction's accesses to one field.
#[derive(Default)]
struct Tally {
    accesses: u64,
    /// The loads that missed L2 for lack of room.
    evicted: Misses,
    /// Those that AMD's code for L3 leaves open: another core may have written the line.
    evicted_or_taken: Misses,
    /// The least and the greatest thread id.
    threads: Option<(i32, i32)>,
}

#[derive(Default)]
pub(super) struct FieldMisses(HashMap<(FieldId, Site), Tally>);

/// An instruction that uses a field of the struct that is being judged.
struct Use<'a> {
    field: FieldInfo,
    site: Site,
    tally: &'a Tally,
}

impl FieldMisses {
    pub fn add(&mut self, op: &MemOp, field: FieldId) {
        let tally = self.0.entry((field, op.site)).or_default();
        tally.accesses += 1;
        if let Some(tid) = op.tid() {
            let (least, greatest) = tally.threads.unwrap_or((tid, tid));
            tally.threads = Some((least.min(tid), greatest.max(tid)));
        }
        if !op.has(Flags::EXACT_IP) || op.has(Flags::JOINED_MISS) {
            return;
        }
        use Source::*;
        let in_l3 = op.source() == Some(L3) || op.has(Flags::MAY_BE_L3);
        let misses = match op.source() {
            Some(LocalDram | RemoteDram | Cxl | Persistent) => &mut tally.evicted,
            _ if in_l3 && op.has(Flags::CLEAN) => &mut tally.evicted,
            _ if in_l3 => &mut tally.evicted_or_taken,
            _ => return,
        };
        misses.loads += 1;
        misses.cycles += u64::from(op.cycles());
    }

    pub fn advise(
        &self,
        lines: &[ContendedLine],
        all: &Traffic,
        types: &Types,
        symbols: &mut Symbolizer,
    ) -> Vec<Advice> {
        let mut structs = BTreeMap::<TypeId, Vec<Use>>::new();
        for (&(id, site), tally) in &self.0 {
            if let Some(owner) = types.owner(id) {
                let field = types.describe(id);
                let uses = structs.entry(owner).or_default();
                uses.push(Use { field, site, tally });
            }
        }
        let advise = |(id, uses): (TypeId, Vec<Use>)| {
            let (missing, saved) = slowest_pair(&uses, all, symbols)?;
            // Fields that threads contend for may have been put apart on purpose.
            let mut contended = lines.iter().flat_map(|line| &line.accesses);
            if contended.any(|access| access.type_name.as_ref() == Some(&missing[0].type_name)) {
                return None;
            }
            let (fields, bytes) = hot_fields(&uses, &missing, id, types)?;
            (bytes <= LINE_BYTES).then_some(Advice {
                change: Change::GroupFields {
                    fields,
                    bytes,
                    missing,
                },
                samples: saved.loads,
                cycles: saved.cycles,
            })
        };
        structs.into_iter().filter_map(advise).collect()
    }
}

/// Two fields of one object that miss in different lines, and the lesser of their misses.
fn slowest_pair(
    uses: &[Use],
    all: &Traffic,
    symbols: &mut Symbolizer,
) -> Option<([FieldInfo; 2], Misses)> {
    let mut threads = uses.iter().filter_map(|each| each.tally.threads);
    let first = threads.clone().next().map(|(tid, _)| (tid, tid));
    let is_private = threads.all(|range| Some(range) == first);
    let misses = |tally: &Tally| Misses {
        loads: tally.evicted.loads + u64::from(is_private) * tally.evicted_or_taken.loads,
        cycles: tally.evicted.cycles + u64::from(is_private) * tally.evicted_or_taken.cycles,
    };
    // Each of these has 5% of all latency, so there are at most 20.
    let mut slow = Vec::from_iter(uses.iter().map(|each| (each, misses(each.tally))));
    slow.retain(|(_, misses)| is_costly(misses.loads, misses.cycles, all));
    slow.sort_by_key(|&(each, misses)| (Reverse(misses.cycles), each.site, &each.field));

    for (index, &(one, saved)) in slow.iter().enumerate() {
        for &(other, _) in &slow[..index] {
            let mut pair = [one, other];
            pair.sort_by_key(|each| each.field.offset);
            let [low, high] = pair.map(|each| &each.field);
            let distance = symbols.operand_distance(pair[0].site, pair[1].site);
            let Some(distance) = distance.and_then(|bytes| u64::try_from(bytes).ok()) else {
                continue;
            };
            // Any other distance leads into another element of an array of such structs.
            let is_same_object = distance.abs_diff(high.offset - low.offset) < low.size.max(1);
            if is_same_object && high.offset - low.offset >= LINE_BYTES {
                return Some(([low.clone(), high.clone()], saved));
            }
        }
    }
    None
}

/// The fields that are used at least a tenth as often as the rarer of the `missing` two, and the
/// bytes that they take. One that stayed behind would still bring its line in.
fn hot_fields(
    uses: &[Use],
    missing: &[FieldInfo; 2],
    id: TypeId,
    types: &Types,
) -> Option<(Vec<FieldInfo>, u64)> {
    let mut accesses = BTreeMap::<&FieldInfo, u64>::new();
    for each in uses {
        *accesses.entry(&each.field).or_default() += each.tally.accesses;
    }
    let rarer = accesses[&missing[0]].min(accesses[&missing[1]]);
    accesses.retain(|_, &mut count| reaches(count, 10, rarer));
    let mut fields = Vec::from_iter(accesses.into_keys().cloned());
    fields.sort_by_key(|field| field.offset);

    // An array moves whole. A flexible one has no size, and cannot move.
    let (_, _, members) = types.layout(id);
    let mut moving = BTreeMap::new();
    for field in &fields {
        let mut innermost_first = members.iter().rev().map(|m| (m.offset, m.size));
        let holds = |&(start, size): &(u64, u64)| field.offset.wrapping_sub(start) < size;
        moving.extend([innermost_first.find(holds)?]);
    }
    Some((fields, moving.into_values().fold(0, u64::saturating_add)))
}
