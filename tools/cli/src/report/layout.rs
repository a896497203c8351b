// SPDX-License-Identifier: MIT OR GPL-2.0

//! Draws a struct as `pahole` does, with the traffic of each member beside it.

use ibs_analysis::{Layout, Member, Usage};
use ibs_trace::printable;
use unicode_width::UnicodeWidthStr;

use super::fit::{clip, wrap};
use super::table::percent;
use crate::number::grouped;

const LINE_BYTES: u64 = 64;
const INDENT: &str = "    ";

/// A longer declaration pushes its own figures to the right, and not those of all the others.
const ALIGNED_WIDTH: usize = 72;

const HEADINGS: [&str; 5] = ["offset", "size", "reads", "writes", "latency"];

pub struct Line {
    pub text: String,
    /// The member's share of the struct's latency, or without any, of its accesses.
    pub heat: Option<f64>,
}

enum Row<'a> {
    Remark(String),
    Member(String, &'a Member),
}

fn bytes(count: u64) -> String {
    format!(
        "{} byte{}",
        grouped(count),
        if count == 1 { "" } else { "s" }
    )
}

fn declaration(member: &Member) -> String {
    let info = &member.info;
    let (ty, name) = (&*info.type_name, info.name.as_deref().unwrap_or_default());
    // The brackets of an array follow its name. Those within template arguments do not end it.
    let lengths = ty.trim_end_matches(|c: char| c.is_ascii_digit() || c == '[' || c == ']');
    let lengths = ty[lengths.len()..]
        .find('[')
        .map_or(ty.len(), |at| lengths.len() + at);
    let (ty, lengths) = ty.split_at(lengths);
    let space = if ty.ends_with(['*', '&']) || name.is_empty() {
        ""
    } else {
        " "
    };
    let bits = info.bits.map_or(String::new(), |bits| format!(":{bits}"));
    let indent = INDENT.repeat(info.depth as usize + 1);
    printable(&format!("{indent}{ty}{space}{name}{lengths}{bits}")).into()
}

fn rows(layout: &Layout) -> Vec<Row<'_>> {
    let (mut rows, mut line) = (Vec::new(), 0);
    let mut open: Vec<&Member> = Vec::new();
    for (index, member) in layout.members.iter().enumerate() {
        let info = &member.info;
        let indent = |member: &Member| INDENT.repeat(member.info.depth as usize + 1);
        if info.offset / LINE_BYTES > line {
            line = info.offset / LINE_BYTES;
            let ago = match info.offset % LINE_BYTES {
                0 => String::new(),
                past => format!(" was {} ago", bytes(past)),
            };
            let at = bytes(line * LINE_BYTES);
            rows.push(Row::Remark(format!(
                "{}/* --- cacheline {line} boundary ({at}){ago} --- */",
                indent(member)
            )));
        }
        let next_depth = layout.members.get(index + 1).map(|next| next.info.depth);
        let has_members = next_depth > Some(info.depth);
        let end = if has_members { " {" } else { ";" };
        rows.push(Row::Member(declaration(member) + end, member));
        open.push(member);
        while let Some(done) = open.pop() {
            if Some(done.info.depth) < next_depth {
                open.push(done);
                break;
            }
            if done.info.depth < info.depth {
                rows.push(Row::Remark(indent(done) + "};"));
            }
            let (hole, indent) = (bytes(done.info.hole), indent(done));
            match done.info.hole {
                0 => {}
                _ if Some(done.info.depth) == next_depth => {
                    rows.push(Row::Remark(format!(
                        "{indent}/* XXX {hole} hole, try to pack */"
                    )));
                }
                _ => rows.push(Row::Remark(format!("{indent}/* {hole} of padding */"))),
            }
        }
    }
    rows
}

fn figures(member: &Member, all: &Usage) -> [String; 5] {
    let Usage { loads, traffic, .. } = member.usage;
    let count = |count| {
        if count == 0 {
            "-".into()
        } else {
            grouped(count)
        }
    };
    [
        member.info.offset.to_string(),
        member.info.size.to_string(),
        count(loads),
        count(traffic.stores),
        match traffic.cycles {
            0 => "-".into(),
            cycles => percent(cycles, all.traffic.cycles),
        },
    ]
}

fn totals(layout: &Layout) -> String {
    let own = Vec::from_iter(layout.members.iter().filter(|m| m.info.depth == 0));
    let (padding, inner) = own
        .split_last()
        .map_or((0, &[][..]), |(last, rest)| (last.info.hole, rest));
    let holes = Vec::from_iter(inner.iter().map(|m| m.info.hole).filter(|&hole| hole > 0));
    format!(
        "{INDENT}/* size: {}, cachelines: {}, members: {}, holes: {}, sum holes: {}, padding: {padding} */",
        layout.size,
        layout.size.div_ceil(LINE_BYTES),
        own.len(),
        holes.len(),
        holes.iter().sum::<u64>(),
    )
}

/// How much of the trace the struct has. `cycles` is the latency of all loads.
pub fn caption(layout: &Layout, cycles: u64) -> String {
    match layout.usage.traffic {
        traffic if traffic.accesses == 0 => "no sample is known to be in it".into(),
        traffic => format!(
            "{} sampled accesses and {} of all load latency; a member's latency is its share of the struct's",
            grouped(traffic.accesses),
            percent(traffic.cycles, cycles)
        ),
    }
}

pub fn draw(layout: &Layout) -> Vec<Line> {
    draw_within(layout, usize::MAX)
}

/// Cuts declarations, so that no line has more than `limit` columns.
pub fn draw_within(layout: &Layout, limit: usize) -> Vec<Line> {
    let (rows, all) = (rows(layout), &layout.usage);
    let head = format!("{} {{", printable(&layout.type_name));
    let (mut width, mut widths) = (head.width().min(ALIGNED_WIDTH), HEADINGS.map(str::len));
    for row in &rows {
        if let Row::Member(text, member) = row {
            width = width.max(text.width().min(ALIGNED_WIDTH));
            let figures = figures(member, all);
            widths = std::array::from_fn(|column| widths[column].max(figures[column].len()));
        }
    }
    let figures_width = widths.iter().map(|width| width + 2).sum::<usize>() + "/*  */".len();
    let room = limit.saturating_sub(figures_width);
    let width = width.min(room);
    let beside = |text: &str, figures: [String; 5]| {
        let text = clip(text, room);
        let figures =
            (figures.iter().zip(widths)).map(|(figure, width)| format!("{figure:>width$}"));
        let padding = " ".repeat(width.saturating_sub(text.width()));
        format!(
            "{text}{padding}  /* {} */",
            Vec::from_iter(figures).join("  ")
        )
    };
    let remark = |text: String| Line {
        text: clip(&text, limit),
        heat: None,
    };
    let mut lines = vec![remark(beside(&head, HEADINGS.map(String::from)))];
    lines.extend(rows.into_iter().map(|row| match row {
        Row::Remark(text) => remark(text),
        Row::Member(text, member) => Line {
            text: beside(&text, figures(member, all)),
            heat: Some(match (member.usage.traffic, all.traffic) {
                (own, all) if all.cycles > 0 => own.cycles as f64 / all.cycles as f64,
                (own, all) => own.accesses as f64 / all.accesses.max(1) as f64,
            }),
        },
    }));
    let totals = wrap(&totals(layout), limit);
    lines.extend(totals.into_iter().chain(["};".into()]).map(remark));
    lines
}
