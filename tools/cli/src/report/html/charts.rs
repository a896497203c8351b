// SPDX-License-Identifier: MIT OR GPL-2.0

//! The latency histogram and the heat map, as SVG.

use std::collections::BTreeMap;

use ibs_analysis::{Band, HeatMap, Latency, Report};
use ibs_trace::printable;
use maud::{html, Markup};

use crate::number::grouped;
use crate::report::names;
use crate::report::table::{duration, file_name, size};

const WIDTH: f64 = 600.0;

/// The heights of a plot, and of the labels under it.
const HEIGHT: f64 = 220.0;
const FOOT: f64 = 22.0;

/// The heat map's caption above each band.
const BAND_TITLE: f64 = 18.0;
const MOST_ROW_HEIGHT: f64 = 10.0;
const LEAST_ROW_HEIGHT: f64 = 2.0;

/// The class of a level's colour, its name, and its latencies.
type Series<'a> = (&'a str, &'a str, &'a Latency);

pub fn all(report: &Report) -> Markup {
    let levels = report.levels.iter();
    let loads: Vec<_> = levels
        .filter_map(|l| Some((l.level, names::level(l), l.latency.as_ref()?)))
        .collect();
    html! {
        div.charts {
            @if !loads.is_empty() { (histogram("Load latency", &loads)) }
            @if let Some(map) = &report.heat_map { (heat_map(map, report.recording.seconds)) }
            @if let Some(latency) = &report.fetch_latency {
                (histogram("Fetch latency", &[("fetches", "fetches", latency)]))
            }
        }
    }
}

fn chart(title: &str, caption: &str, height: f64, plot: Markup, legend: Markup) -> Markup {
    let view = format!("0 0 {WIDTH} {:.0}", height + FOOT);
    html! {
        section {
            h2 { (title) " " span { (caption) } }
            svg role="img" aria-label=(title) viewBox=(view) { (plot) }
            p.legend { (legend) }
        }
    }
}

/// A coordinate, with no more digits than a screen can show.
fn round(coordinate: f64) -> String {
    format!("{coordinate:.1}")
}

pub fn label((x, y): (f64, f64), anchor: &str, text: &str) -> Markup {
    html! { text x=(round(x)) y=(round(y)) text-anchor=(anchor) { (printable(text)) } }
}

/// `bounds` are x, y, width and height. `tip` is shown under the pointer.
pub fn rectangle(class: &str, style: Option<String>, bounds: [f64; 4], tip: &str) -> Markup {
    let [x, y, width, height] = bounds.map(round);
    html! {
        rect class=(class) style=[style] x=(x) y=(y) width=(width) height=(height) {
            title { (printable(tip)) }
        }
    }
}

/// The least of 1, 2, 5, 10, 20 and so on that reaches `most` in five steps.
fn grid_step(most: u64) -> u64 {
    let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    steps.find(|&step| step >= most.div_ceil(5)).unwrap_or(most)
}

fn histogram(title: &str, series: &[Series]) -> Markup {
    const LEFT: f64 = 56.0;
    const TOP: f64 = 8.0;

    let mut totals = BTreeMap::<u64, u64>::new();
    for bucket in series.iter().flat_map(|(_, _, latency)| &latency.histogram) {
        *totals.entry(bucket.min).or_default() += bucket.samples;
    }
    let most = totals.values().copied().max().unwrap_or(1);
    let step = grid_step(most);
    let steps = most.div_ceil(step);
    let y = |samples: u64| HEIGHT - (HEIGHT - TOP) * samples as f64 / (steps * step) as f64;

    // The scale is logarithmic, with room for zero before one.
    let doublings = |cycles: u64| (cycles as f64).max(0.5).log2();
    let longest = series
        .iter()
        .map(|(_, _, latency)| latency.max)
        .max()
        .unwrap_or(0);
    let first = doublings(totals.keys().next().copied().unwrap_or(0)).floor();
    let last = (doublings(longest).floor() + 1.0).max(first + 4.0);
    let x = |cycles| LEFT + (WIDTH - LEFT - 16.0) * (doublings(cycles) - first) / (last - first);

    let mut bars = Vec::new();
    let mut stacked = BTreeMap::<u64, u64>::new();
    for &(class, name, latency) in series {
        for bucket in &latency.histogram {
            let below = stacked.entry(bucket.min).or_default();
            let (left, right) = (x(bucket.min), x(bucket.max + 1));
            let height = (y(*below) - y(*below + bucket.samples)).max(1.0);
            let bounds = [
                left,
                y(*below) - height,
                (right - left - 1.0).max(1.0),
                height,
            ];
            let samples = grouped(bucket.samples);
            let tip = format!(
                "{name}: {samples} of {} to {} cycles",
                bucket.min, bucket.max
            );
            bars.push(rectangle(class, None, bounds, &tip));
            *below += bucket.samples;
        }
    }
    let stride = ((last - first) / 12.0).ceil() as usize;
    let powers = (first as i32..=last as i32).step_by(stride);
    let plot = html! {
        @for samples in (0..=steps).map(|line| line * step) {
            path d=(format!("M{LEFT} {:.1}H{WIDTH}", y(samples))) {}
            (label((LEFT - 6.0, y(samples) + 4.0), "end", &grouped(samples)))
        }
        @for cycles in powers.map(|power| 2f64.powi(power) as u64) {
            (label((x(cycles), HEIGHT + 16.0), "middle", &grouped(cycles)))
        }
        @for bar in bars { (bar) }
    };
    let legend = html! {
        @for (class, name, _) in series { span { i class=(class) {} (name) } }
    };
    chart(title, "samples by cycles", HEIGHT, plot, legend)
}

fn heat_map(map: &HeatMap, seconds: Option<f64>) -> Markup {
    let rows: usize = map.bands.iter().map(|band| band.rows.len()).sum();
    let titles = BAND_TITLE * map.bands.len() as f64;
    let row_height = ((HEIGHT - titles) / rows as f64).clamp(LEAST_ROW_HEIGHT, MOST_ROW_HEIGHT);
    let height = titles + row_height * rows as f64;
    let cells = map.bands.iter().flat_map(|band| band.rows.iter().flatten());
    let most = cells.copied().max().unwrap_or(0);

    let (mut top, mut bands) = (0.0, Vec::new());
    for each in &map.bands {
        bands.push(band(each, top, row_height, most));
        top += BAND_TITLE + row_height * each.rows.len() as f64;
    }
    let end = seconds.map_or("last sample".into(), duration);
    let plot = html! {
        @for each in bands { (each) }
        (label((0.0, height + 16.0), "start", "first sample"))
        (label((WIDTH, height + 16.0), "end", &end))
    };
    let legend = html! {
        span { "1 " i.ramp {} (grouped(most)) " in a cell, on a logarithmic scale" }
    };
    let caption = "accesses by address (down) and time (across)";
    chart("Heat map", caption, height, plot, legend)
}

/// One mapping's part of the heat map. `most` is the count that gets the hottest colour.
fn band(band: &Band, top: f64, row_height: f64, most: u64) -> Markup {
    let owner = names::process(&band.process).text;
    let title = format!("{} {owner}", file_name(&band.mapping));
    let extent = format!("from {}, {} a row", band.start, size(band.row_bytes));
    let top = top + BAND_TITLE;
    let whole = [0.0, top, WIDTH, row_height * band.rows.len() as f64];

    let cell = |row: usize, column: usize, accesses: u64| {
        let address = band.start.0 + row as u64 * band.row_bytes;
        let width = WIDTH / band.rows[row].len() as f64;
        let heat = 100.0 * (accesses as f64).ln() / (most.max(2) as f64).ln();
        // Cells overlap a little, or rounding leaves hairlines between them.
        let bounds = [
            width * column as f64,
            top + row_height * row as f64,
            width + 0.2,
            row_height + 0.2,
        ];
        let tip = format!("{address:#x}: {}", grouped(accesses));
        rectangle("heat", Some(format!("--heat:{heat:.0}%")), bounds, &tip)
    };
    html! {
        (label((0.0, top - 5.0), "start", &title))
        (label((WIDTH, top - 5.0), "end", &extent))
        (rectangle("cold", None, whole, &band.mapping))
        @for (row, cells) in band.rows.iter().enumerate() {
            @for (column, &accesses) in cells.iter().enumerate() {
                @if accesses > 0 { (cell(row, column, accesses)) }
            }
        }
    }
}
