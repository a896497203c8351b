// SPDX-License-Identifier: MIT OR GPL-2.0

//! The kinds of advice.

use ibs_symbols::FieldInfo;
use serde::Serialize;

use super::object::Memory;
use crate::sharing::Access;

/// A change, and the samples that call for it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What to do.
    #[serde(flatten)]
    pub change: Change,
    /// The sampled transfers, misses, page walks or remote loads that it is meant to remove.
    pub samples: u64,
    /// The load latency that the report puts down to the cause. For page walks that is 0.
    pub cycles: u64,
}

/// What to do, with the evidence that only this kind of advice has.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// Put falsely shared data into different cache lines.
    #[non_exhaustive]
    Pad {
        /// What the busiest writer of the worst line does to its own data there.
        data: Vec<Access>,
        /// What other threads do to the rest of that line.
        apart_from: Vec<Access>,
        /// How many lines have this same data.
        lines: u64,
    },
    /// Move the hot fields of a struct into one cache line.
    #[non_exhaustive]
    GroupFields {
        /// The fields, in order of their offsets.
        fields: Vec<FieldInfo>,
        /// The bytes that they take together.
        bytes: u64,
        /// Two of them that miss one after the other, in the same object.
        missing: [FieldInfo; 2],
    },
    /// Back some memory with huge pages.
    #[non_exhaustive]
    HugePages {
        /// Which.
        memory: Memory,
        /// All sampled accesses to it.
        accesses: u64,
    },
    /// Put some memory on the NUMA node that uses it.
    #[non_exhaustive]
    MoveToNode {
        /// Which.
        memory: Memory,
        /// The node, if the trace says which CPUs each has.
        node: Option<u32>,
        /// The CPU with the most misses in it.
        cpu: u32,
        /// Whether only parts of the memory are to move.
        partly: bool,
        /// The loads from those parts that local memory served.
        local_dram: u64,
    },
}
