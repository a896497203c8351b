// SPDX-License-Identifier: MIT OR GPL-2.0

//! Accesses by type and field.

use crate::counts::Traffic;
use crate::mem_op::{Flags, MemOp};
use crate::rank;
use foldhash::HashMap;
use ibs_symbols::{FieldId, FieldInfo, MemberInfo, TypeId, Types};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The most structs that a report lays out without being asked for them.
const MAX_LAYOUTS: usize = 10;

/// The accesses to some part of a type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The loads among them. An access can both load and store.
    pub loads: u64,
    /// All of them.
    #[serde(flatten)]
    pub traffic: Traffic,
}

impl Usage {
    fn merge(&mut self, other: &Self) {
        self.loads += other.loads;
        self.traffic.merge(&other.traffic);
    }

    fn weights(&self) -> (u64, u64) {
        (self.traffic.cycles, self.traffic.accesses)
    }
}

/// A field, over all objects of its type.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Field {
    /// Which it is.
    #[serde(flatten)]
    pub info: FieldInfo,
    /// The accesses to it.
    #[serde(flatten)]
    pub usage: Usage,
}

/// A struct, over all of its objects, also those inside other structs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Layout {
    /// As in [`FieldInfo::type_name`].
    #[serde(rename = "type")]
    pub type_name: String,
    /// Its size in bytes.
    pub size: u64,
    /// The accesses to it.
    #[serde(flatten)]
    pub usage: Usage,
    /// Its members in order of their offsets, each followed by its own.
    pub members: Vec<Member>,
}

/// A member of a struct.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Member {
    /// Which it is.
    #[serde(flatten)]
    pub info: MemberInfo,
    /// The accesses that start in its bytes. Members that overlap have the same ones.
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Default)]
pub(crate) struct Fields(HashMap<FieldId, Usage>);

impl Fields {
    pub fn add(&mut self, op: &MemOp, field: FieldId) {
        let usage = self.0.entry(field).or_default();
        usage.loads += u64::from(op.has(Flags::LOAD));
        usage.traffic.add(op);
    }

    fn sums<K: Ord>(&self, key: impl Fn(FieldId) -> Option<K>) -> BTreeMap<K, Usage> {
        let mut sums = BTreeMap::<K, Usage>::new();
        for (&field, usage) in &self.0 {
            if let Some(key) = key(field) {
                sums.entry(key).or_default().merge(usage);
            }
        }
        sums
    }

    pub fn totals(&self) -> Traffic {
        let all = self.sums(|_| Some(())).remove(&());
        all.unwrap_or_default().traffic
    }

    pub fn top(&self, limit: usize, types: &Types) -> Vec<Field> {
        let sums = self.sums(|field| Some(types.describe(field)));
        let rows = rank::top(&sums, limit, Usage::weights).into_iter();
        rows.map(|(info, &usage)| Field {
            info: info.clone(),
            usage,
        })
        .collect()
    }

    /// The structs with these `names`, or without any, those with the most latency. With them come
    /// the names that no struct has.
    pub fn layouts(
        &self,
        names: &[String],
        limit: usize,
        types: &mut Types,
    ) -> (Vec<Layout>, Vec<String>) {
        let (mut ids, mut unknown) = (Vec::new(), Vec::new());
        for name in names {
            let found = types.find(name);
            unknown.extend(found.is_empty().then(|| name.clone()));
            ids.extend(found);
        }
        if names.is_empty() {
            let sums = self.sums(|field| types.owner(field));
            let top = rank::top(&sums, limit.min(MAX_LAYOUTS), Usage::weights).into_iter();
            ids.extend(top.map(|(&id, _)| id).take(MAX_LAYOUTS));
        }
        let mut bytes: BTreeMap<TypeId, BTreeMap<u64, Usage>> =
            ids.into_iter().map(|id| (id, BTreeMap::new())).collect();
        for (&field, usage) in &self.0 {
            for (id, offset) in types.enclosing(field) {
                if let Some(bytes) = bytes.get_mut(&id) {
                    bytes.entry(offset).or_default().merge(usage);
                }
            }
        }
        let mut layouts = Vec::from_iter(bytes.iter().map(|(&id, bytes)| layout(types, id, bytes)));
        layouts.sort_by_cached_key(|l| (Reverse(l.usage.weights()), l.type_name.clone()));
        (layouts, unknown)
    }
}

fn layout(types: &Types, id: TypeId, bytes: &BTreeMap<u64, Usage>) -> Layout {
    // What has no size is a flexible array, and reaches to the end.
    let within = |offset: u64, size: u64| {
        let mut sum = Usage::default();
        let inside = (bytes.range(offset..)).take_while(|(&at, _)| size == 0 || at - offset < size);
        inside.for_each(|(_, usage)| sum.merge(usage));
        sum
    };
    let (type_name, size, members) = types.layout(id);
    let members = members.into_iter().map(|info| Member {
        usage: within(info.offset, info.size),
        info,
    });
    Layout {
        type_name,
        size,
        usage: within(0, 0),
        members: members.collect(),
    }
}
