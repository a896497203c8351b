// SPDX-License-Identifier: MIT OR GPL-2.0

//! Matches the allocation sites and fields of two builds.

use std::collections::BTreeMap;

use ibs_symbols::FieldInfo;

use super::align::align;
use super::profile::{Allocated, Profile};
use super::tally::Matched;
use crate::heap::AllocationSite;
use crate::short_names::plain_name;

/// A field keeps its row when it moves within its struct.
pub(super) fn fields(profiles: &[Profile; 2]) -> Matched<(String, Option<String>), FieldInfo> {
    let mut fields = Matched::new();
    for (side, profile) in profiles.iter().enumerate() {
        for (info, tally) in &profile.fields {
            let key = (info.type_name.clone(), info.field.clone());
            fields.add(side, key, info.clone(), *tally);
        }
    }
    fields
}

/// Sites match if the same functions led to them. Several such sites are paired in the order of
/// their lines.
pub(super) fn allocations(profiles: &[Profile; 2]) -> Matched<usize, AllocationSite> {
    let mut groups = BTreeMap::<_, [Vec<(&AllocationSite, &Allocated)>; 2]>::new();
    for (side, profile) in profiles.iter().enumerate() {
        for (site, allocated) in &profile.allocations {
            let frames = site.location.frames.iter();
            let functions = frames.map(|frame| frame.function.as_deref().map(plain_name));
            let group = groups.entry((Vec::from_iter(functions), &site.name));
            group.or_default()[side].push((site, allocated));
        }
    }

    let (mut rows, mut first_key) = (Matched::new(), 0);
    for [before, after] in groups.values() {
        let score = |i: usize, j: usize| {
            let (old, new) = (before[i].1, after[j].1);
            let same_type = old.type_name.is_some() && old.type_name == new.type_name;
            let alike = [same_type, old.bytes == new.bytes, old.blocks == new.blocks];
            1.0 + alike.map(f32::from).iter().sum::<f32>()
        };
        let pairs = align([before.len(), after.len()], score).into_iter();
        let partners = BTreeMap::from_iter(pairs.map(|(i, j)| (j, i)));
        let old = before.iter().enumerate().map(|(i, row)| (0, i, row));
        let new = after.iter().enumerate().map(|(j, row)| {
            let index = partners.get(&j).copied().unwrap_or(before.len() + j);
            (1, index, row)
        });
        for (side, index, &(site, allocated)) in old.chain(new) {
            if allocated.tally.samples > 0 {
                rows.add(side, first_key + index, site.clone(), allocated.tally);
            }
        }
        first_key += before.len() + after.len();
    }
    rows
}
