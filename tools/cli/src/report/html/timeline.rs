// SPDX-License-Identifier: MIT OR GPL-2.0

//! The samples and the latency over time, as SVG, coloured by the busiest function of each phase.

use ibs_analysis::{short_name, Phase, Slice, Timeline};
use ibs_trace::printable;
use maud::{html, Markup};

use super::charts::{label, rectangle};
use crate::number::grouped;
use crate::report::breakdown::time;
use crate::report::table::Table;

const WIDTH: f64 = 1200.0;

/// The room for the names of the strips, the height of each, and the room under it.
const LEFT: f64 = 64.0;
const STRIP: f64 = 44.0;
const GAP: f64 = 6.0;
const FOOT: f64 = 14.0;

/// The least distance between two labels of the time.
const LABEL_WIDTH: f64 = 60.0;

/// A strip's name, its unit, and its height in a slice.
type Strip = (&'static str, &'static str, fn(&Slice) -> u64);
const STRIPS: [Strip; 2] = [
    ("Samples", "samples", |slice| slice.activity.samples),
    ("Latency", "sampled cycles", |slice| slice.activity.cycles),
];

fn busiest(phase: &Phase) -> Option<&str> {
    Some(&phase.functions.first()?.name)
}

/// The chart takes the place of the bars that the table of phases draws with characters.
pub fn remove_bars(table: &mut Table) {
    if table.id == "timeline" {
        (table.columns).retain(|column| !column.cells.iter().any(|cell| cell.is_picture));
        table.caption = "a row is a phase, which --time selects".into();
    }
}

pub fn section(timeline: &Timeline) -> Markup {
    let Timeline {
        slices,
        phases,
        slice_ns,
        ..
    } = timeline;
    let mut names = Vec::new();
    for name in phases.iter().filter_map(busiest) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let class = |name: Option<&str>| {
        let index = names.iter().position(|&each| Some(each) == name);
        index.map_or(String::new(), |index| format!("phase{index}"))
    };
    let most = |height: fn(&Slice) -> u64| slices.iter().map(height).max().unwrap_or(0);
    let strips = Vec::from_iter(STRIPS.into_iter().filter(|strip| most(strip.2) > 0));
    let step = (WIDTH - LEFT) / slices.len() as f64;
    let x = |index: usize| LEFT + step * index as f64;

    let bar = |bottom: f64, (_, unit, height): Strip, (index, slice): (usize, &Slice)| {
        let phase = phases.iter().find(|phase| slice.start_ns < phase.end_ns);
        let tall = (STRIP * height(slice) as f64 / most(height) as f64).max(1.0);
        let [start, end] =
            [0, *slice_ns].map(|after| time(slice.start_ns.saturating_add(after), *slice_ns));
        let tip = format!("{start}..{end}: {} {unit}", grouped(height(slice)));
        let bounds = [x(index), bottom - tall, step - 1.0, tall];
        rectangle(&class(phase.and_then(busiest)), None, bounds, &tip)
    };
    let foot = (STRIP + GAP) * strips.len() as f64;
    let stride = (LABEL_WIDTH / step).ceil().max(1.0) as usize;
    let labelled = slices.iter().enumerate().step_by(stride);
    html! {
        section {
            h2 { "Over time " span { "a colour is the busiest function of a phase" } }
            svg role="img" aria-label="Over time" viewBox=(format!("0 0 {WIDTH} {}", foot + FOOT)) {
                @for (row, &strip) in strips.iter().enumerate() {
                    @let bottom = STRIP + (STRIP + GAP) * row as f64;
                    (label((0.0, bottom - 2.0), "start", strip.0))
                    path d=(format!("M{LEFT} {bottom}H{WIDTH}")) {}
                    @for each in slices.iter().enumerate().filter(|(_, slice)| strip.2(slice) > 0) {
                        (bar(bottom, strip, each))
                    }
                }
                @for (index, slice) in labelled.filter(|&(index, _)| x(index) + LABEL_WIDTH / 2.0 < WIDTH) {
                    (label((x(index), foot + 10.0), "middle", &time(slice.start_ns, *slice_ns)))
                }
            }
            p.legend {
                @for &name in &names { span { i class=(class(Some(name))) {} (printable(&short_name(name))) } }
            }
        }
    }
}
