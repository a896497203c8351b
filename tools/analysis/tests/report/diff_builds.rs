// SPDX-License-Identifier: MIT OR GPL-2.0

//! Matching the rows of two builds, whose paths, addresses, offsets and line numbers all differ.

use crate::diff::{diff, header};
use crate::trace::*;
use ibs_analysis::diff::{Diff, Row, Verdict};
use ibs_trace::HeapKind;
use std::fs;
use std::ops::Range;
use std::process::Command;
use tempfile::TempDir;

const BASE: u64 = 0x40_0000;

const OLD: &str = "struct item { long key; long pad[9]; long weight; struct item *next; };
long weigh(struct item *item, long bias)
{
	long sum = item->weight * bias;
	sum ^= sum >> 7;
	sum += item->key / bias;
	item->next->key = sum;
	return sum;
}
int main(void) { return 0; }
";

const NEW: &str = "/* The hot fields come first. */
struct item { long weight; long key; struct item *next; long pad[9]; };
long other(long a) { return a * a - 3; }
long weigh(struct item *item, long bias)
{
	/* Nothing divides by zero. */
	if (bias == 0)
		bias = other(7) | 1;
	long sum = item->weight * bias;
	sum ^= sum >> 7;

	sum += item->key / bias;
	item->next->key = sum;
	return sum;
}
int main(void) { return 0; }
";

struct Build {
    dir: TempDir,
    name: &'static str,
    weigh: Range<u64>,
}

impl Build {
    /// The name is that of its source file too, and is its build id in hexadecimal.
    fn new(name: &'static str, source: &str, flags: &str) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join(format!("{name}.c")), source).unwrap();
        let script = format!(
            "cc {flags} -Wl,--build-id=0x{name} -o {name} {name}.c; nm -S {name} | grep -w weigh"
        );
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-ec", &script])
            .current_dir(&dir)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let mut numbers = text
            .split(' ')
            .map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let (start, size) = (numbers.next().unwrap() | BASE, numbers.next().unwrap());
        let weigh = start..start + size;
        Self { dir, name, weigh }
    }

    /// Misses at each byte of `weigh`.
    fn run(&self, cycles: u64) -> Trace {
        let path = self.dir.path().join(self.name);
        let mut code = mapping(BASE..2 * BASE, path.to_str().unwrap());
        let id = u32::from_str_radix(self.name, 16).unwrap();
        (code.executable, code.build_id) = (true, id.to_be_bytes().into());
        let mut trace = Trace::new(&header());
        trace.event(code).event(ibs_trace::End::default());
        for ip in self.weigh.clone() {
            trace.add(60, miss(ip, 0x7000_0000, LOCAL_DRAM, cycles));
        }
        trace
    }
}

fn of_builds(flags: [&str; 2]) -> Diff {
    let old = Build::new("aaaaaaaa", OLD, flags[0]);
    let new = Build::new("bbbbbbbb", NEW, flags[1]);
    diff(old.run(300), new.run(30))
}

fn both<T>(row: &Row<T>) -> Option<(&T, &T)> {
    row.before.as_ref().zip(row.after.as_ref())
}

#[test]
fn functions_lines_and_fields_are_matched_across_builds() {
    for flags in ["-g -O0", "-g -O1 -fno-inline"] {
        let diff = of_builds([flags; 2]);
        let [weigh] = &diff.functions[..] else {
            panic!("{:?}", diff.functions);
        };
        assert_eq!(both(weigh).unwrap().1.name.as_deref(), Some("weigh"));
        assert_eq!(weigh.figures.latency.verdict, Verdict::Fell);

        let lines = diff.lines.iter().filter_map(both);
        let lines = Vec::from_iter(lines.map(|(old, new)| (old.line.unwrap(), new.line.unwrap())));
        for pair in [(4, 9), (5, 10), (6, 12), (7, 13)] {
            assert!(lines.contains(&pair), "{flags}: {pair:?} in {lines:?}");
        }
        let added = diff.lines.iter().find(|row| row.latest().line == Some(8));
        assert!(added.unwrap().before.is_none());

        let fields = diff.fields.iter().filter_map(both);
        let mut moves = fields.map(|(old, new)| (new.field.as_deref(), old.offset, new.offset));
        assert!(moves.any(|moved| moved == (Some("weight"), 80, 0)));
    }
}

#[test]
fn a_build_without_debug_information_does_not_show_its_lines_as_gone() {
    let diff = of_builds(["-g -O1", "-O1"]);
    assert!(diff.functions.len() == 1 && diff.lines.is_empty() && diff.fields.is_empty());
    assert!(diff.warnings[0].starts_with("source lines are not compared: the second"));
}

/// Each site is an address, the bytes that it allocated, and the cycles of its 200 loads.
fn allocating(sites: &[(u64, u64, u64)]) -> Trace {
    let mut trace = Trace::new(&header());
    trace.event(ibs_trace::HeapStats::default());
    for (id, &(address, bytes, cycles)) in (1..).zip(sites) {
        let block = with!(HeapBlock {
            pid: PID,
            kind: HeapKind::Malloc,
            stack: id,
            start: u64::from(id) << 20,
            size: bytes,
            last: 2000
        });
        trace.add(200, miss(1, block.start, LOCAL_DRAM, cycles));
        trace.event(with!(HeapBlocks {
            blocks: vec![block]
        }));
        trace.event(with!(HeapStack {
            id: id,
            frames: vec![(0, address + 1)],
            blocks: 1,
            bytes: bytes
        }));
    }
    trace.event(ibs_trace::End::default());
    trace
}

#[test]
fn allocation_sites_keep_their_rows_when_one_is_added_before_them() {
    let before = allocating(&[(10, 64, 400), (20, 128, 100)]);
    let after = allocating(&[(10, 32, 50), (20, 64, 40), (30, 128, 100)]);
    let rows = diff(before, after).allocations.into_iter().map(|row| {
        let sites = [row.before, row.after].map(|site| Some(site?.location.address?.0));
        (sites, row.figures.latency.verdict)
    });
    let expected = [
        ([Some(10), Some(20)], Verdict::Fell),
        ([None, Some(10)], Verdict::Rose),
        ([Some(20), Some(30)], Verdict::Noise),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
}

#[test]
fn allocations_of_one_trace_alone_are_not_compared() {
    let mut untracked = Trace::new(&header());
    untracked.add(200, miss(1, 1 << 20, LOCAL_DRAM, 400));
    let diff = diff(allocating(&[(10, 64, 400)]), untracked);
    assert!(!diff.changed && diff.allocations.is_empty());
    assert!(diff.warnings[0].contains("only the first trace was recorded with --heap"));
}
