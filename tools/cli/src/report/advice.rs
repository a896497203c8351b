// SPDX-License-Identifier: MIT OR GPL-2.0

//! A report's advice, in words.

use std::collections::BTreeSet;

use ibs_analysis::{Access, Advice, Change, FieldInfo, Memory, Report};

use super::allocations::site_label;
use super::table::percent;
use super::{fields, names};
use crate::number::grouped;

/// A longer list of names is cut.
const LISTED: usize = 4;

pub struct Wording {
    pub action: String,
    pub evidence: [String; 2],
    pub remedy: &'static str,
}

pub fn all(report: &Report) -> Vec<Wording> {
    let all = report.advice.iter();
    all.filter_map(|advice| word(advice, report)).collect()
}

fn word(advice: &Advice, report: &Report) -> Option<Wording> {
    let samples = grouped(advice.samples);
    let latency = match advice.cycles {
        0 => String::new(),
        cycles => {
            let share = percent(cycles, report.traffic.cycles);
            format!(", with {share} of all load latency")
        }
    };
    Some(match &advice.change {
        Change::Pad {
            data,
            apart_from,
            lines,
            ..
        } => {
            let (action, remedy) = padding(data, apart_from);
            let lines = match lines {
                1 => "their cache line".into(),
                _ => format!("{lines} cache lines"),
            };
            let (writer, others) = (users(data), users(apart_from));
            let evidence = [
 format!("{samples} samples are transfers of {lines}{latency}."),
 format!("The sharing is false: {writer} uses other bytes than {others}."),
];
            Wording {
                action,
                evidence,
                remedy,
            }
        }
        Change::GroupFields {
            fields,
            bytes,
            missing: [low, high],
            ..
        } => Wording {
            action: format!(
                "Move {} of {} into one cache line",
                join(fields.iter().map(field_name).collect()),
                low.type_name
            ),
            evidence: [format!(
"{} at offset {} and {} at {} are read together; the hot fields take {bytes} bytes.", field_name(low), low.offset, field_name(high), high.offset),
 format!("Both miss L2, the cheaper in {samples} samples{latency}.")],
            remedy: "Declare them side by side, at the start of a struct that is aligned to 64 bytes.",
        },
        Change::HugePages {
            memory, accesses, ..
        } => Wording {
            action: format!("Use huge pages for {}", memory_name(memory)),
            evidence: [format!("{samples} of {} sampled accesses to it walked the page tables.", grouped(*accesses)),
 format!("That is {} of all walks.", percent(advice.samples, report.traffic.tlb_walks))],
            remedy: match memory.small_blocks {
                true => "Have the allocator ask for them: GLIBC_TUNABLES=glibc.malloc.hugetlb=1.",
                false => "Align it to 2 MiB, and call madvise(MADV_HUGEPAGE) before its first use.",
            },
        },
        Change::MoveToNode {
            memory,
            node,
            cpu,
            partly,
            local_dram,
            ..
        } => {
            let node = node.map_or(format!("the node of CPU {cpu}"), |n| format!("node {n}"));
            let name = memory_name(memory);
let loads = grouped(advice.samples + local_dram);
            Wording {
                action: match partly {
                    true => format!("Move the part of {name} that {node} uses to that node"),
                    false => format!("Move {name} to {node}"),
                },
                evidence: [format!("{samples} of its {loads} sampled loads from DRAM were remote{latency}."),
 format!("At least 90% of the misses in it are those of {node}.")],
                remedy: "Let the thread that uses it write it first, or call mbind().",
            }
        }
        _ => return None,
    })
}

/// What to do about false sharing, and how.
fn padding(data: &[Access], others: &[Access]) -> (String, &'static str) {
    let block = |access: &Access| access.allocation.as_ref().map(|block| block.start);
    let in_own_blocks = (data.iter()).all(|own| others.iter().all(|a| block(own) != block(a)));
    let [one, other] = [data, others].map(|side| {
        let names = side.iter().map(|access| data_name(access, in_own_blocks));
        BTreeSet::from_iter(names)
    });
    let action = match one.is_disjoint(&other) {
        true => format!("Pad {} apart from {}", list(one), list(other)),
        false => format!(
            "Give each thread its own cache line for {}",
            list(&one | &other)
        ),
    };
    let remedy = match in_own_blocks {
        true => "Use aligned_alloc(64, size), with a size that is a multiple of 64.",
        false => "Align each to 64 bytes, with alignas(64) or #[repr(align(64))].",
    };
    (action, remedy)
}

fn data_name(access: &Access, as_block: bool) -> String {
    let site = (access.allocation.as_ref()).map(|block| site_label(&block.site));
    let field = fields::of_access(access);
    match (&access.variable, site, field) {
        (Some(variable), ..) => match (&access.field, access.variable_offset) {
            (None, Some(1..)) => names::variable(access).text,
            (field, _) => fields::label(variable, field.as_deref()),
        },
        (None, Some(site), _) if as_block => format!("the block from {site}"),
        (None, _, Some(field)) => field,
        (None, Some(site), None) => format!(
            "offset {} of a line in the block from {site}",
            access.offset
        ),
        (None, None, None) => format!("offset {} of a line", access.offset),
    }
}

/// `worker (12) at queue.c:40`, for the busiest access of each thread.
fn users(accesses: &[Access]) -> String {
    let mut seen = BTreeSet::new();
    let busiest = accesses.iter().filter(|access| seen.insert(access.tid));
    list(busiest.map(|access| {
        let thread = names::task(access.thread.as_deref(), Some(access.tid)).text;
        format!("{thread} at {}", names::line(&access.location).text)
    }))
}

fn field_name(field: &FieldInfo) -> String {
    field.field.clone().unwrap_or_default()
}

fn memory_name(memory: &Memory) -> String {
    match (&memory.allocation, &memory.mapping, memory.start) {
        (Some(site), ..) => format!("the memory from {}", site_label(site)),
        (None, Some(mapping), Some(start)) => {
            let process = names::task(memory.command.as_deref(), memory.pid).text;
            format!("{mapping} at {start} in {process}")
        }
        _ => memory.variable.clone().unwrap_or_default(),
    }
}

fn list(names: impl IntoIterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    if names.len() > LISTED {
        let more = names.split_off(LISTED - 1).len();
        names.push(format!("{more} more"));
    }
    join(names)
}

/// `a, b and c`.
fn join(names: Vec<String>) -> String {
    match &names[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => names.concat(),
    }
}
