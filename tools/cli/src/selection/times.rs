// SPDX-License-Identifier: MIT OR GPL-2.0

//! The values of `--time`: `A..B`, and the forms that `perf report` takes.

use std::ops::Range;

use crate::record::values;

const EXPECTED: &str = "expected a range such as 1.5..3, 200ms..1s, 2.., ..30%, \
                        or perf's 1.5,3 or 10%/2; a bare number is in seconds";

/// The ranges in one argument.
#[derive(Clone, Debug)]
pub struct Times(Vec<[End; 2]>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Open,
    Nanoseconds(i64),
    /// Of the time from the first sample to the last.
    Percent(f64),
}

impl Times {
    pub fn has_percentage(&self) -> bool {
        let mut ends = self.0.iter().flatten();
        ends.any(|end| matches!(end, End::Percent(_)))
    }

    /// `span` is what percentages are of.
    pub fn ranges(&self, span: &Range<i64>) -> Vec<Range<i64>> {
        let length = span.end as f64 - span.start as f64;
        let time = |end, open| match end {
            // A sample can be a little older than the clock reading in the trace's header.
            End::Open | End::Nanoseconds(0) => open,
            End::Nanoseconds(time) => time,
            End::Percent(100.0..) => span.end,
            End::Percent(percent) => span.start.saturating_add((length * percent / 100.0) as i64),
        };
        let range = |&[start, end]: &[End; 2]| time(start, i64::MIN)..time(end, i64::MAX);
        self.0.iter().map(range).collect()
    }
}

pub fn parse(text: &str) -> Result<Times, &'static str> {
    let all = |parts: Vec<&str>| {
        let parts = parts.into_iter().filter(|part| !part.trim().is_empty());
        let ranges: Option<Vec<_>> = parts.map(range).collect();
        ranges.filter(|ranges| !ranges.is_empty())
    };
    let ranges = all(vec![text])
        .or_else(|| all(text.split_whitespace().collect()))
        .or_else(|| all(text.split(',').collect()));
    let ranges = ranges.ok_or(EXPECTED)?;
    let is_empty = |range: &[End; 2]| match *range {
        [End::Nanoseconds(start), End::Nanoseconds(end)] => start >= end,
        [End::Percent(start), End::Percent(end)] => start >= end,
        [_, end] => end == End::Nanoseconds(0),
    };
    match ranges.iter().any(is_empty) {
        true => Err("a range must end after it starts"),
        false => Ok(Times(ranges)),
    }
}

fn range(text: &str) -> Option<[End; 2]> {
    if let Some((width, index)) = text.split_once("%/") {
        let (width, index) = (percent(width)?, index.trim().parse::<u32>().ok()?);
        let start = width * f64::from(index.checked_sub(1)?);
        return (start < 100.0).then_some([start, start + width].map(End::Percent));
    }
    let mut separators = ["..", ",", "-", "\u{2013}"].into_iter();
    let (start, end) = separators.find_map(|separator| text.split_once(separator))?;
    let (start, end) = (start.trim(), end.trim());
    // 0...5 could end at 5 or at .5, and 10..20ms could start at 10 s or at 10 ms.
    let number = |text: &str| text.trim_end_matches(['s', 'S']).trim().parse::<f64>();
    let lacks_unit = start.parse::<f64>().is_ok_and(|start| start != 0.0);
    if text.contains("...") || lacks_unit && !end.is_empty() && number(end).is_err() {
        return None;
    }
    Some([self::end(start)?, self::end(end)?]).filter(|ends| *ends != [End::Open; 2])
}

fn end(text: &str) -> Option<End> {
    match text.strip_suffix('%') {
        Some(number) => percent(number).map(End::Percent),
        None if text.is_empty() => Some(End::Open),
        None => (values::time(text, 1.0)?.as_nanos().try_into().ok()).map(End::Nanoseconds),
    }
}

fn percent(text: &str) -> Option<f64> {
    let percent = text.trim().parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000_000;

    /// In seconds, for samples from 10 s to 20 s.
    fn seconds(text: &str) -> Vec<(i64, i64)> {
        let ranges = parse(text).expect(text).ranges(&(10 * SECOND..20 * SECOND));
        let ends = |range: &Range<i64>| (range.start / SECOND, range.end / SECOND);
        ranges.iter().map(ends).collect()
    }

    #[test]
    fn every_spelling_gives_the_same_range() {
        for text in [
            "11..12",
            " 11 .. 12 s\r\n",
            "11.0,12.000000000",
            "11-12",
            "11000ms..12S",
            "10%/2",
            "10%-20%",
            "10%..20%",
            "11s..20%",
        ] {
            assert_eq!(seconds(text), [(11, 12)], "{text}");
        }
        for text in [
            "11,12 13,14",
            "11..12, 13..14",
            "10%/2,10%/4",
            "10%-20%,30%-40%",
        ] {
            assert_eq!(seconds(text), [(11, 12), (13, 14)], "{text}");
        }
        assert_eq!(seconds("3,"), [(3, i64::MAX / SECOND)]);
        assert_eq!(seconds("..3"), [(i64::MIN / SECOND, 3)]);
    }

    #[test]
    fn doubtful_ranges_are_refused() {
        for text in [
            "", "..", "5", "2..1", "..0", "1,5..2,5", "0...5", "10..20ms", "10..20%", "10%/0",
            "10%/11", "0%..101%", "nan..1", "1..1e99", "-1..2", "a..b",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
