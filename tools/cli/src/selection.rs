// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options that narrow a trace down to some of its samples. They have perf's names.

mod times;

use anyhow::{bail, Context, Result};
use ibs_analysis::{Selected, Selection};
use ibs_client::Require;
use ibs_record::CpuList;
use ibs_trace::{Item, Reader};

use crate::errors;
use crate::input::Input;
use crate::record::filters::Filters;
use crate::record::values::{self, Ids};
use times::Times;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct SelectionArgs {
    /// Keep only the samples of these processes, such as 1234,1240
    #[arg(short, long, alias = "pids", value_name = "PIDS", value_parser = values::ids)]
    pid: Vec<Ids>,

    /// Keep only those of these threads
    #[arg(short, long, alias = "tids", value_name = "TIDS", value_parser = values::ids)]
    tid: Vec<Ids>,

    /// Keep only those of these CPUs, such as 0-3,8
    #[arg(short = 'C', long = "cpu", alias = "cpus", value_name = "CPUS")]
    cpus: Vec<CpuList>,

    /// Keep only those of this time since recording began, such as 1.5..3, 200ms.. or 10%..20%
    #[arg(long = "time", value_name = "A..B", value_parser = times::parse)]
    times: Vec<Times>,

    #[command(flatten)]
    names: NameArgs,

    #[command(flatten)]
    filters: Filters,
}

/// The filters that a recorder does not have.
#[derive(clap::Args)]
pub struct NameArgs {
    /// Keep only the samples of the threads with these names
    #[arg(long = "comm", alias = "comms", value_name = "NAMES", value_parser = words)]
    comms: Vec<Names>,

    /// Keep only those in these functions, inlined or not; arguments and namespaces may be left out
    #[arg(long = "function", aliases = ["functions", "symbols"], short_alias = 'S')]
    #[arg(value_name = "NAMES", value_parser = functions)]
    functions: Vec<Names>,

    /// Keep only those in these binaries, such as libc.so.6 or kernel
    #[arg(short = 'd', long = "object", aliases = ["objects", "dso", "dsos"])]
    #[arg(value_name = "NAMES", value_parser = words)]
    objects: Vec<Names>,
}

#[derive(Clone)]
struct Names(Vec<String>);

fn names<'a>(names: impl Iterator<Item = &'a str>) -> Result<Names, &'static str> {
    let names = names.map(str::trim).filter(|name| !name.is_empty());
    let names = Vec::from_iter(names.map(String::from));
    // An empty shell variable must not turn a filter off.
    let names = Some(names).filter(|names| !names.is_empty());
    names
        .map(Names)
        .ok_or("expected a name, or several with commas between them")
}

fn words(list: &str) -> Result<Names, &'static str> {
    names(list.split([',', '\n']))
}

fn functions(list: &str) -> Result<Names, &'static str> {
    names(split_names(list))
}

/// Splits at line ends, and at the commas that are not within a C++ or Rust name's brackets.
pub fn split_names(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut at) = (0u32, 0);
    let names = list.split(move |c: char| {
        match c {
            '<' if list[..at].ends_with("operator") || list[..at].ends_with("operator<") => {}
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += c.len_utf8();
        c == '\n' || c == ',' && depth == 0
    });
    let names = names.map(|name| name.trim().trim_end_matches(" (inlined)"));
    names.filter(|name| !name.is_empty())
}

impl NameArgs {
    pub fn selection(&self) -> Selection {
        let all = |lists: &[Names]| lists.iter().flat_map(|names| names.0.clone()).collect();
        let mut selection = Selection::default();
        selection.comms = all(&self.comms);
        selection.functions = all(&self.functions);
        selection.objects = all(&self.objects);
        selection
    }
}

impl SelectionArgs {
    /// If a time is a percentage, this reads `input` to find its first and last sample.
    pub fn selection(&self, input: &Input) -> Result<Selection> {
        let mut selection = self.names.selection();
        selection.pids = values::merged(self.pid.clone()).into_iter().collect();
        selection.tids = values::merged(self.tid.clone()).into_iter().collect();
        selection.cpus = self.cpus.iter().flat_map(|list| list.0.clone()).collect();

        let mut span = 0..0;
        if self.times.iter().any(Times::has_percentage) {
            input.make_rereadable()?;
            span = time_span(input.open()?).with_context(|| input.context())?;
        }
        let ranges = self.times.iter().flat_map(|times| times.ranges(&span));
        selection.times = ranges.collect();

        let filters = ibs_record::Filters::from(self.filters.clone());
        let mut require = Require::empty();
        require.set(Require::USER, filters.user);
        require.set(Require::KERNEL, filters.kernel);
        require.set(Require::NOT_IDLE, filters.no_idle);
        require.set(Require::MISS, filters.miss);
        require.set(Require::L3_MISS, filters.l3_miss);
        selection.require = require.bits();
        (selection.kinds, selection.sources) = (filters.kinds.bits(), filters.sources.bits());
        selection.min_latency = filters.min_latency.unwrap_or(0);
        (selection.code, selection.data) = (filters.code, filters.data);
        Ok(selection)
    }
}

/// From the first sample to just after the last, in nanoseconds since recording began.
fn time_span(mut reader: Reader) -> Result<std::ops::Range<i64>> {
    let (mut first, mut last) = (u64::MAX, 0);
    while let Some(item) = reader.next_item()? {
        if let Item::Batch(batch) = item {
            for tsc in batch.samples().filter_map(|sample| sample.tsc) {
                (first, last) = (first.min(tsc), last.max(tsc));
            }
        }
    }
    let time = |tsc| reader.header().clock.elapsed_ns(tsc).unwrap_or(0);
    Ok(time(first.min(last))..time(last).saturating_add(1))
}

/// Fails if the filters kept nothing, and else warns of each value that matched no sample.
pub fn check(selected: Option<&Selected>, input: &Input) -> Result<()> {
    let Some(selected) = selected else {
        return Ok(());
    };
    let file = input.file.display();
    if selected.samples() == 0 {
        bail!("{file}: {}", selected.unmatched.join(". Also, "));
    }
    for problem in &selected.unmatched {
        errors::warn(format_args!("{file}: {problem}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_brackets_is_part_of_a_name() {
        let names = split_names("a, f(int, char),map<a, b>::at,,g (inlined)\r\noperator<<,h");
        let expected = ["a", "f(int, char)", "map<a, b>::at", "g", "operator<<", "h"];
        assert!(names.eq(expected));
    }
}
