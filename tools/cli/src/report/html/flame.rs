// SPDX-License-Identifier: MIT OR GPL-2.0

//! The flame graph. Each frame is an element that holds its name, and `flame.js` only moves them.

use ibs_analysis::{CallNode, CallTree, FunctionName, Weight, Weights};
use ibs_trace::printable;
use maud::{html, Markup};

use crate::number::grouped;
use crate::report::names;
use crate::report::table::file_name;

/// These three limits keep a graph to a few megabytes, whatever the trace has.
const MAX_FRAMES: usize = 5000;
const MAX_ROWS: u32 = 300;
const MAX_NAME_CHARS: usize = 200;

/// Each weight, with the text of its button and its unit.
const WEIGHTS: [(Weight, &str, &str); 3] = [
    (Weight::Samples, "Samples", "samples"),
    (Weight::Latency, "Latency", "cycles"),
    (Weight::Misses, "L1 misses", "misses"),
];

struct Frame<'a> {
    node: &'a CallNode,
    /// The weights of all that lies to its left.
    start: Weights,
}

pub fn section((id, title): (&str, &str), tree: &CallTree) -> Markup {
    let frames = widest_frames(tree);
    let rows = frames.iter().map(|f| f.node.depth + 2).max().unwrap_or(1);
    let (all, left_out) = (&tree.total, tree.nodes.len() - frames.len());
    html! {
        section.flame id=(id) {
            h2 {
                (title) " "
                span {
                    "each function stands on its caller; click one to zoom"
                    @if left_out > 0 {
                        "; " (grouped(left_out as u64)) " narrow or deep frames are left out"
                    }
                }
            }
            div.controls {
                @for (index, &(weight, text, unit)) in WEIGHTS.iter().enumerate() {
                    button data-unit=(unit) aria-pressed=(index == 0) disabled[all.get(weight) == 0] {
                        (text)
                    }
                }
                input type="search" placeholder="Find a function" aria-label="Find a function";
                output {}
            }
            div.scroll {
                div.frames style=(format!("--rows:{rows}")) {
                    (frame("all", "user", None, 0, [Weights::default(), *all], all))
                    @for Frame { node, start } in &frames {
                        @let function = tree.function(node);
                        (frame(
                            &names::stack_function(function),
                            class(function),
                            Some(file_name(&function.object)),
                            node.depth + 1,
                            [*start, node.inclusive],
                            all,
                        ))
                    }
                }
            }
            p.legend {
                span { i.user {} "user" }
                span { i.inlined {} "inlined" }
                span { i.kernel {} "kernel" }
                span { i.other {} "missing frames" }
            }
        }
    }
}

/// The frames that have the greatest share of any weight, in the tree's order.
fn widest_frames(tree: &CallTree) -> Vec<Frame<'_>> {
    let share = |node: &CallNode| {
        let of = |weight| node.inclusive.get(weight) as f64 / tree.total.get(weight).max(1) as f64;
        WEIGHTS.iter().map(|w| of(w.0)).fold(0.0, f64::max)
    };
    let nodes = tree.nodes.iter().enumerate();
    let low = nodes.filter(|(_, node)| node.depth < MAX_ROWS);
    let mut kept = Vec::from_iter(low.map(|(index, node)| (share(node), index)));
    if kept.len() > MAX_FRAMES {
        // A caller is no narrower than its callee and comes before it, so it is kept with it.
        kept.select_nth_unstable_by(MAX_FRAMES, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        kept.truncate(MAX_FRAMES);
    }
    kept.sort_unstable_by_key(|&(_, index)| index);

    // Where the next frame of each row starts.
    let mut starts = vec![Weights::default()];
    let frames = kept.into_iter().map(|(_, index)| {
        let node = &tree.nodes[index];
        let depth = node.depth as usize;
        let start = starts[depth];
        starts[depth] += node.inclusive;
        starts.truncate(depth + 1);
        starts.push(start);
        Frame { node, start }
    });
    frames.collect()
}

fn class(function: &FunctionName) -> &'static str {
    match (function.address, &*function.object) {
        _ if function.inlined => "inlined",
        (Some(address), _) if address.0 >> 63 == 1 => "kernel",
        (_, "[kernel]") => "kernel",
        (_, "[unknown]" | ibs_analysis::TRUNCATED) => "other",
        _ => "user",
    }
}

fn frame(
    name: &str,
    class: &str,
    object: Option<&str>,
    row: u32,
    [start, width]: [Weights; 2],
    all: &Weights,
) -> Markup {
    let spans = WEIGHTS.map(|(weight, ..)| format!("{} {}", start.get(weight), width.get(weight)));
    let [left, width] = [start, width].map(|w| 100.0 * w.samples as f64 / all.samples as f64);
    let style = format!("--row:{row};left:{left:.3}%;width:{width:.3}%");
    html! {
        div class=(class) style=(style) data-spans=(spans.join(" ")) data-object=[object.map(shorten)] {
            (shorten(name))
        }
    }
}

fn shorten(name: &str) -> String {
    let name = printable(name);
    match name.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}..", &name[..end]),
        None => name.into(),
    }
}
