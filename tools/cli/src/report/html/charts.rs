// SPDX-License-Identifier: MIT OR GPL-2.0

//! The latency histogram and the heat map, as SVG.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use ibs_analysis::{Band, HeatMap, Latency, Report};

use super::Escaped;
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

/// A level's name in the report, which is also its colour's class, and its latencies.
type Series<'a> = (&'a str, &'a Latency);

pub fn write(out: &mut Formatter, report: &Report) -> fmt::Result {
    let levels = report.levels.iter();
    let loads: Vec<_> = levels
        .filter_map(|l| Some((l.level, l.latency.as_ref()?)))
        .collect();
    writeln!(out, "<div class=\"charts\">")?;
    if !loads.is_empty() {
        histogram(out, "Load latency", &loads)?;
    }
    if let Some(map) = &report.heat_map {
        heat_map(out, map, report.recording.seconds)?;
    }
    if let Some(latency) = &report.fetch_latency {
        histogram(out, "Fetch latency", &[("fetches", latency)])?;
    }
    writeln!(out, "</div>")
}

fn begin(out: &mut Formatter, title: &str, caption: &str, height: f64) -> fmt::Result {
    writeln!(
        out,
        "<section><h2>{title} <span>{caption}</span></h2>\
         <svg role=\"img\" aria-label=\"{title}\" viewBox=\"0 0 {WIDTH} {:.0}\">",
        height + FOOT
    )
}

fn label(out: &mut Formatter, (x, y): (f64, f64), anchor: &str, text: &str) -> fmt::Result {
    let text = Escaped(text);
    writeln!(
        out,
        "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>"
    )
}

/// A rectangle at x and y, of a width and height, that shows `tip` under the pointer.
fn rectangle(
    out: &mut Formatter,
    attributes: &str,
    [x, y, width, height]: [f64; 4],
    tip: &str,
) -> fmt::Result {
    writeln!(
        out,
        "<rect {attributes} x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\">\
         <title>{}</title></rect>",
        Escaped(tip)
    )
}

/// The least of 1, 2, 5, 10, 20 and so on that reaches `most` in five steps.
fn grid_step(most: u64) -> u64 {
    let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    steps.find(|&step| step >= most.div_ceil(5)).unwrap_or(most)
}

fn histogram(out: &mut Formatter, title: &str, series: &[Series]) -> fmt::Result {
    const LEFT: f64 = 56.0;
    const TOP: f64 = 8.0;

    let mut totals = BTreeMap::<u64, u64>::new();
    for bucket in series.iter().flat_map(|(_, latency)| &latency.histogram) {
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
        .map(|(_, latency)| latency.max)
        .max()
        .unwrap_or(0);
    let first = doublings(totals.keys().next().copied().unwrap_or(0)).floor();
    let last = (doublings(longest).floor() + 1.0).max(first + 4.0);
    let x = |cycles| LEFT + (WIDTH - LEFT - 16.0) * (doublings(cycles) - first) / (last - first);

    begin(out, title, "samples by cycles", HEIGHT)?;
    for samples in (0..=steps).map(|line| line * step) {
        writeln!(out, "<path d=\"M{LEFT} {:.1}H{WIDTH}\"/>", y(samples))?;
        label(
            out,
            (LEFT - 6.0, y(samples) + 4.0),
            "end",
            &grouped(samples),
        )?;
    }
    let stride = ((last - first) / 12.0).ceil() as usize;
    for power in (first as i32..=last as i32).step_by(stride) {
        let cycles = 2f64.powi(power) as u64;
        label(out, (x(cycles), HEIGHT + 16.0), "middle", &grouped(cycles))?;
    }
    let mut stacked = BTreeMap::<u64, u64>::new();
    for &(level, latency) in series {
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
            let (name, samples) = (names::level(level), grouped(bucket.samples));
            let tip = format!(
                "{name}: {samples} of {} to {} cycles",
                bucket.min, bucket.max
            );
            rectangle(out, &format!("class=\"{level}\""), bounds, &tip)?;
            *below += bucket.samples;
        }
    }
    write!(out, "</svg><p class=\"legend\">")?;
    for (level, _) in series {
        write!(
            out,
            "<span><i class=\"{level}\"></i>{}</span>",
            names::level(level)
        )?;
    }
    writeln!(out, "</p></section>")
}

fn heat_map(out: &mut Formatter, map: &HeatMap, seconds: Option<f64>) -> fmt::Result {
    let rows: usize = map.bands.iter().map(|band| band.rows.len()).sum();
    let titles = BAND_TITLE * map.bands.len() as f64;
    let row_height = ((HEIGHT - titles) / rows as f64).clamp(LEAST_ROW_HEIGHT, MOST_ROW_HEIGHT);
    let height = titles + row_height * rows as f64;
    let cells = map.bands.iter().flat_map(|band| band.rows.iter().flatten());
    let most = cells.copied().max().unwrap_or(0);

    begin(
        out,
        "Heat map",
        "accesses by address (down) and time (across)",
        height,
    )?;
    let mut top = 0.0;
    for each in &map.bands {
        band(out, each, top, row_height, most)?;
        top += BAND_TITLE + row_height * each.rows.len() as f64;
    }
    let end = seconds.map_or("last sample".into(), duration);
    label(out, (0.0, height + 16.0), "start", "first sample")?;
    label(out, (WIDTH, height + 16.0), "end", &end)?;
    writeln!(
        out,
        "</svg><p class=\"legend\"><span>1 <i class=\"ramp\"></i>{} in a cell, on a logarithmic \
         scale</span></p></section>",
        grouped(most)
    )
}

fn band(out: &mut Formatter, band: &Band, top: f64, row_height: f64, most: u64) -> fmt::Result {
    let owner = names::process(&band.process).text;
    let title = format!("{} {owner}", file_name(&band.mapping));
    let extent = format!("from {}, {} a row", band.start, size(band.row_bytes));
    label(out, (0.0, top + BAND_TITLE - 5.0), "start", &title)?;
    label(out, (WIDTH, top + BAND_TITLE - 5.0), "end", &extent)?;

    let top = top + BAND_TITLE;
    let whole = [0.0, top, WIDTH, row_height * band.rows.len() as f64];
    rectangle(out, "class=\"cold\"", whole, &band.mapping)?;
    for (row, cells) in band.rows.iter().enumerate() {
        let address = band.start.0 + row as u64 * band.row_bytes;
        let width = WIDTH / cells.len() as f64;
        for (column, &accesses) in cells.iter().enumerate().filter(|(_, &n)| n > 0) {
            let heat = 100.0 * (accesses as f64).ln() / (most.max(2) as f64).ln();
            // Cells overlap a little, or rounding leaves hairlines between them.
            let bounds = [
                width * column as f64,
                top + row_height * row as f64,
                width + 0.2,
                row_height + 0.2,
            ];
            let attributes = format!("class=\"heat\" style=\"--heat:{heat:.0}%\"");
            rectangle(
                out,
                &attributes,
                bounds,
                &format!("{address:#x}: {}", grouped(accesses)),
            )?;
        }
    }
    Ok(())
}
