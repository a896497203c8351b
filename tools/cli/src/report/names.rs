// SPDX-License-Identifier: MIT OR GPL-2.0

//! The words for places in code and memory.

use std::collections::{BTreeMap, BTreeSet};

use ibs_analysis::{
    short_name, Access, ContendedLine, Frame, FunctionName, Level, Location, Process, Sharing,
};

use super::table::{file_name, Cell, FunctionId};

pub const NO_SYMBOL: &str = "[no symbol]";

pub fn position(frame: &Frame) -> Option<String> {
    Some(format!(
        "{}:{}",
        file_name(frame.file.as_ref()?),
        frame.line?
    ))
}

/// `file.c:12`, or without a line, `libfoo.so:0x1234` or `branch after libfoo.so:0x1234`.
pub fn line(location: &Location) -> Cell {
    let innermost = location.frames.first();
    let source = innermost.and_then(|frame| Some((position(frame)?, frame.file.clone())));
    let (text, detail) = source.unwrap_or_else(|| {
        let text = match location.address {
            Some(address) => format!("{}:{address}", file_name(&location.object)),
            None => "[no valid address]".into(),
        };
        (text, Some(location.object.clone()))
    });
    let text = match location.branch_after {
        true => format!("branch after {text}"),
        false => text,
    };
    Cell {
        detail,
        ..Cell::text(text)
    }
}

/// The innermost function, and below it those that it was inlined into.
pub fn function(location: &Location) -> Cell {
    let Some((innermost, callers)) = location.frames.split_first() else {
        return Cell::default();
    };
    let name = |frame: &Frame| short_name(frame.function.as_deref().unwrap_or(NO_SYMBOL));
    let below = callers.iter().map(|caller| match position(caller) {
        Some(position) => format!("inlined at {position} in {}", name(caller)),
        None => format!("inlined in {}", name(caller)),
    });
    Cell {
        below: below.collect(),
        function: Some(FunctionId(
            location.object.clone(),
            location.entry,
            location.label(),
        )),
        ..Cell::name(innermost.function.as_deref().unwrap_or(NO_SYMBOL))
    }
}

/// A function's name, marked as perf marks it if it was inlined.
pub fn stack_function(function: &FunctionName) -> String {
    match function.inlined {
        true => format!("{} (inlined)", short_name(&function.label)),
        false => short_name(&function.label),
    }
}

/// The same as a cell, which leads to the function's own code.
pub fn stack_cell(function: &FunctionName) -> Cell {
    let entry = function.address.map_or(0, |address| address.0);
    let id = FunctionId(function.object.clone(), entry, function.label.clone());
    Cell {
        function: (!function.inlined).then_some(id),
        ..Cell::text(stack_function(function))
    }
}

pub fn process(process: &Process) -> Cell {
    task(process.command.as_deref(), process.pid)
}

pub fn task(name: Option<&str>, id: Option<i32>) -> Cell {
    match (name, id) {
        (Some(name), Some(id)) => Cell::text(format!("{name} ({id})")),
        (None, Some(id)) => Cell::text(format!("({id})")),
        (_, None) => Cell::default(),
    }
}

pub fn sharing(sharing: Sharing) -> &'static str {
    match sharing {
        Sharing::FalseSharing => "false sharing",
        Sharing::TrueSharing => "true sharing",
        Sharing::Mixed => "mixed true and false sharing",
        _ => "sharing of unknown kind",
    }
}

pub fn level(level: &Level) -> &'static str {
    level_name(level.level, level.may_be_l3)
}

pub fn level_name(level: &'static str, may_be_l3: bool) -> &'static str {
    match level {
        "l1" => "L1",
        "l2" => "L2",
        "l3" => "L3",
        "peer_cache" if may_be_l3 => "L3 or peer cache",
        "peer_cache" => "Peer cache",
        "remote_cache" => "Remote cache",
        "local_dram" => "Local DRAM",
        "remote_dram" => "Remote DRAM",
        "persistent" => "Persistent",
        "cxl" => "CXL",
        "io" => "Device",
        "other" => "Other",
        "unknown" => "Not reported",
        other => other,
    }
}

/// The variable that holds some data, or else the mapping.
pub fn holder(variable: Option<&str>, mapping: &str) -> Cell {
    variable.map_or_else(|| Cell::path(mapping), Cell::name)
}

/// Where the block that an access goes to was allocated.
pub fn block(access: &Access) -> Option<String> {
    Some(line(&access.allocation.as_ref()?.site.location).text)
}

/// The variables, blocks or structs in a line, each with its fields there, or else its mapping.
pub fn contents(line: &ContendedLine) -> Cell {
    let mut objects = BTreeMap::<String, BTreeSet<&str>>::new();
    for access in &line.accesses {
        let ty = access.field.as_ref().and(access.type_name.as_deref());
        let ty = ty.map(short_name);
        let object = match (&access.variable, block(access), ty.as_deref()) {
            (Some(variable), ..) => short_name(variable),
            (_, Some(site), _) => format!("{} from {site}", ty.as_deref().unwrap_or("block")),
            (_, _, Some(ty)) => ty.into(),
            _ => continue,
        };
        objects
            .entry(object)
            .or_default()
            .extend(access.field.as_deref());
    }
    let objects = objects
        .into_iter()
        .map(|(object, fields)| match fields.is_empty() {
            true => object,
            false => format!("{object} ({})", Vec::from_iter(fields).join(", ")),
        });
    let objects = Vec::from_iter(objects).join(", ");
    match objects.is_empty() {
        true => Cell::path(&line.mapping),
        false => Cell::text(objects),
    }
}

/// `NAME+OFFSET`.
pub fn variable(access: &Access) -> Cell {
    let variable = access.variable.as_ref().zip(access.variable_offset);
    variable.map_or_else(Cell::default, |(name, offset)| {
        Cell::text(format!("{}+{offset}", short_name(name)))
    })
}
