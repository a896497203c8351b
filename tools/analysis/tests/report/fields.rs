// SPDX-License-Identifier: MIT OR GPL-2.0

//! Types and fields, of the accesses in `fields.c` as several compiler options leave them.

use crate::trace::*;
use ibs_analysis::{Options, Report};
use ibs_trace::Mapping;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::process::Command;
use tempfile::TempDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/report/fields.c");

/// Where the binary is mapped, and an address that is in none of its variables.
const BASE: u64 = 0x40_0000;
const ELSEWHERE: u64 = 0x7000_0000;

pub struct Subject {
    dir: TempDir,
    pub symbols: BTreeMap<String, Range<u64>>,
}

impl Subject {
    fn new(flags: &str) -> Self {
        Self::of(SOURCE, flags)
    }

    pub fn of(source: &str, flags: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let script =
            format!("cc -O2 -g -Wl,--build-id=0xabcdef01 -o subject \"$0\" {flags}; nm -S subject");
        let output = Command::new("sh")
            .args(["-ec", &script, source])
            .current_dir(&dir)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let symbol = |line: &str| {
            let [start, size, _, name] = Vec::from_iter(line.split(' '))[..] else {
                return None;
            };
            let [start, size] = [start, size].map(|hex| u64::from_str_radix(hex, 16).unwrap());
            Some((name.into(), (start | BASE)..(start | BASE) + size))
        };
        let symbols = String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .filter_map(symbol)
            .collect();
        Self { dir, symbols }
    }

    fn mapping(&self) -> Mapping {
        let path = self.dir.path().join("subject");
        let mut whole = mapping(BASE..2 * BASE, path.to_str().unwrap());
        (whole.executable, whole.build_id) = (true, vec![0xab, 0xcd, 0xef, 0x01]);
        whole
    }

    pub fn trace(&self) -> Trace {
        let mut trace = Trace::new(&zen(4));
        trace.event(self.mapping());
        trace
    }

    /// A load from `address` at each byte of a function. Most are not the start of an instruction.
    fn run(&self, function: &str, address: u64) -> Trace {
        let mut trace = self.trace();
        for ip in self.symbols[function].clone() {
            trace.add(1, access(ip, address, LOAD));
        }
        trace
    }

    fn fields_of(&self, function: &str) -> String {
        fields(&self.run(function, ELSEWHERE).report())
    }

    /// A trace of misses at offsets in variables, by code that says nothing about them.
    fn misses(&self, at: &[(&str, u64, u64)]) -> Trace {
        let mut trace = self.trace();
        for &(variable, offset, cycles) in at {
            trace.add(
                1,
                miss(1, self.symbols[variable].start + offset, LOCAL_DRAM, cycles),
            );
        }
        trace
    }

    fn assert_the_plain_cases(&self) {
        assert_eq!(self.fields_of("chain"), "struct node.key, struct node.next");
        assert_eq!(self.fields_of("corner"), "struct body.corners[].y");
        assert_eq!(self.fields_of("flexible"), "struct packet.points[].z");
        assert_eq!(self.fields_of("skewed"), "struct packet.points[].z");
        assert_eq!(self.fields_of("on_stack"), "struct task.runtime");
        assert_eq!(
            fields(&self.misses(&[("bodies", 64 + 56, 1)]).report()),
            "struct body.mass"
        );
    }

    fn assert_thread_locals(&self) {
        let expected = "struct body.mass, struct node.key, struct task.runtime";
        assert_eq!(self.fields_of("thread_local"), expected);
    }
}

fn fields(report: &Report) -> String {
    let infos = report.fields.iter().map(|row| &row.info);
    let names =
        infos.filter_map(|info| Some(format!("{}.{}", info.type_name, info.field.as_ref()?)));
    let mut names = Vec::from_iter(names);
    names.sort();
    names.join(", ")
}

fn asking_for(name: &str) -> Options {
    let mut options = Options::default();
    options.types = vec![name.into()];
    options
}

#[test]
fn every_kind_of_build_has_the_same_fields() {
    let builds = [
        "",
        "-O0",
        "-O3 -flto",
        "-fno-pie -no-pie",
        "-fno-omit-frame-pointer -gdwarf-4 -fdebug-types-section",
        "-gz",
        "-fPIC -shared",
        "-fPIC -shared -ftls-model=initial-exec",
        "-fPIC -shared -mtls-dialect=gnu2",
    ];
    for flags in builds {
        println!("with '{flags}'");
        let subject = Subject::new(flags);
        subject.assert_the_plain_cases();
        subject.assert_thread_locals();
    }
}

#[test]
fn split_dwarf_has_them_too() {
    Subject::new("-gsplit-dwarf").assert_the_plain_cases();
    Subject::new("-gsplit-dwarf -gdwarf-4").assert_the_plain_cases();
}

#[test]
fn a_doubtful_access_gets_no_field() {
    let subject = Subject::new("");
    for function in ["past_the_member", "either_array", "previous", "page_start"] {
        assert_eq!(subject.fields_of(function), "", "{function}");
    }
    assert_eq!(subject.fields_of("by_offset"), "struct header.offset");
    let report = subject.run("by_kind", ELSEWHERE).report();
    assert_eq!(fields(&report), "struct circle.radius");
    assert_eq!(report.typed_traffic.accesses, 1);
}

#[test]
fn a_pool_of_bytes_has_the_type_that_the_code_gives_it() {
    let subject = Subject::new("");
    let report = subject
        .run("in_pool", subject.symbols["pool"].start)
        .report();
    assert_eq!(fields(&report), "struct node.key");
}

#[test]
fn variables_are_ranked_by_the_latency_of_their_fields() {
    let report = Subject::new("")
        .misses(&[
            ("bodies", 4 + 4, 100),
            ("bodies", 3 * 64 + 4 + 2 * 12 + 4, 200),
            ("bodies", 52, 1000),
            ("cell", 8, 400),
            ("cell", 17, 50),
            ("table", 16, 20),
        ])
        .report();
    let rows = report.fields.iter().map(|row| {
        let (info, cycles) = (&row.info, row.usage.traffic.cycles);
        (
            &*info.type_name,
            info.field.as_deref(),
            info.offset,
            info.size,
            cycles,
        )
    });
    let expected = [
        ("cell_t", Some("{whole|real}"), 8, 8, 400),
        ("struct body", Some("corners[].y"), 8, 4, 300),
        ("cell_t", Some("{low|high}"), 16, 2, 50),
        ("long int", None, 0, 8, 20),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    // The access to a hole has no field.
    assert_eq!(
        (report.typed_traffic.cycles, report.traffic.cycles),
        (770, 1770)
    );
}

#[test]
fn a_layout_has_holes_and_the_traffic_of_nested_objects() {
    let subject = Subject::new("");
    let layout = |name| {
        let trace = subject.misses(&[("bodies", 4 + 12 + 8, 70), ("cell", 0, 5)]);
        let report = trace.report_with(&asking_for(name));
        let members = report.types.iter().flat_map(|layout| &layout.members);
        Vec::from_iter(members.map(|m| {
            (
                m.info.offset,
                m.info.size,
                m.info.hole,
                m.usage.traffic.cycles,
            )
        }))
    };
    assert_eq!(
        layout("body"),
        [(0, 4, 0, 0), (4, 48, 4, 70), (56, 8, 0, 0)]
    );
    assert_eq!(
        layout("struct  vec"),
        [(0, 4, 0, 0), (4, 4, 0, 0), (8, 4, 0, 70)]
    );
    let cell = layout("cell_t");
    assert_eq!((cell[0], cell[6]), ((0, 1, 7, 5), (18, 2, 4, 0)));
    assert_eq!(layout("circle"), [(0, 4, 4, 0), (8, 8, 0, 0)]);
    assert_eq!(layout("bod"), []);
}

#[test]
fn a_type_that_is_nested_too_deep_has_no_wrong_field() {
    let dir = TempDir::new().unwrap();
    let mut source = String::from("struct s0 { long leaf; };\n");
    for level in 1..=1000 {
        source += &format!(
            "struct s{level} {{ long own; struct s{} in; }};\n",
            level - 1
        );
    }
    source += "struct s1000 deep; struct s100 shallow; int main(void) { return 0; }\n";
    let path = dir.path().join("deep.c");
    fs::write(&path, source).unwrap();
    let subject = Subject::of(path.to_str().unwrap(), "");
    let field = |variable, offset| fields(&subject.misses(&[(variable, offset, 1)]).report());
    assert_eq!(
        field("shallow", 800),
        format!("struct s100.{}leaf", "in.".repeat(100))
    );
    assert_eq!(field("deep", 8), "struct s1000.in.own");
    assert_eq!(field("deep", 8000), "");
}

#[test]
fn damaged_dwarf_does_not_stop_a_report() {
    let subject = Subject::new("");
    let path = subject.dir.path().join("subject");
    let whole = fs::read(&path).unwrap();
    // The linker puts DWARF after the compiler's name in .comment.
    let start = whole.windows(5).position(|text| text == b"GCC: ").unwrap();
    let mut without_fields = 0;
    for seed in 0..200 {
        let mut bytes = whole.clone();
        for at in (start + seed..start + 6000).step_by(211) {
            bytes[at] ^= 1 << (seed % 8);
        }
        fs::write(&path, bytes).unwrap();
        let mut trace = subject.run("corner", ELSEWHERE);
        trace.add(1, access(1, subject.symbols["cell"].start + 8, LOAD));
        let report = trace.report_with(&asking_for("body"));
        without_fields += u32::from(report.fields.is_empty());
    }
    assert!(without_fields > 0);
}

/// Blocks of `struct task`, or of what else `wrapper` is called for.
mod heap {
    use super::*;

    impl Subject {
        /// The address after the first call in a function, as a frame of a stack.
        fn return_address(&self, function: &str) -> (u32, u64) {
            let only = format!("--disassemble={function}");
            let mut objdump = Command::new("objdump");
            let output = objdump
                .args([&only, "subject"])
                .current_dir(&self.dir)
                .output()
                .unwrap();
            let text = String::from_utf8(output.stdout).unwrap();
            let after = text
                .lines()
                .skip_while(|line| !line.contains("\tcall"))
                .nth(1);
            (
                1,
                u64::from_str_radix(after.unwrap().split(':').next().unwrap().trim(), 16).unwrap(),
            )
        }

        /// Adds a block at `ELSEWHERE`, and a miss at `offset` in it by code without types.
        fn with_block(
            &self,
            mut trace: Trace,
            (callers, name): (&[&str], &str),
            size: u64,
            offset: u64,
        ) -> Report {
            trace.event(with!(HeapBinary {
                id: 1,
                mapping: self.mapping()
            }));
            let frames = callers.iter().map(|function| self.return_address(function));
            trace.event(with!(HeapStack {
                id: 1,
                frames: frames.collect(),
                name: name.into()
            }));
            let block = with!(HeapBlock {
                pid: PID,
                stack: 1,
                start: ELSEWHERE,
                size: size,
                last: 2000
            });
            trace.event(with!(HeapBlocks {
                blocks: vec![block]
            }));
            trace.add(1, miss(1, ELSEWHERE + offset, LOCAL_DRAM, 100));
            trace.report()
        }
    }

    /// The type of the site, and the field of the miss.
    fn answers(report: &Report) -> (Option<&str>, Option<&str>) {
        let missed = report
            .fields
            .iter()
            .find(|row| row.usage.traffic.cycles > 0);
        (
            report.allocations[0].type_name.as_deref(),
            missed.and_then(|row| row.info.field.as_deref()),
        )
    }

    #[test]
    fn a_site_has_the_type_that_its_code_or_its_pool_gives_it() {
        let subject = Subject::new("");
        let report = |site, offset| subject.with_block(subject.trace(), site, 64, offset);
        let through_wrapper = (&["wrapper", "new_task"][..], "");
        assert_eq!(
            answers(&report(through_wrapper, 16)),
            (Some("struct task"), Some("run.next"))
        );
        // What follows the struct in its block may be anything.
        assert_eq!(
            answers(&report(through_wrapper, 48)),
            (Some("struct task"), None)
        );
        assert_eq!(answers(&report((&["wrapper"], ""), 16)), (None, None));
        assert_eq!(
            answers(&report((&["wrapper"], "vec"), 4)),
            (Some("struct vec"), Some("y"))
        );
    }

    #[test]
    fn a_site_has_the_type_that_all_accesses_agree_on() {
        let subject = Subject::new("");
        let report = |trace, offset| subject.with_block(trace, (&["wrapper"], ""), 6400, offset);
        let tenth_body = || subject.run("corner", ELSEWHERE + 9 * 64 + 8);
        assert_eq!(
            answers(&report(tenth_body(), 64 + 56)),
            (Some("struct body"), Some("mass"))
        );
        assert_eq!(
            answers(&report(tenth_body(), 640 + 56)),
            (Some("struct body"), None)
        );

        let out_of_step = subject.run("corner", ELSEWHERE + 9 * 64 + 4);
        assert_eq!(answers(&report(out_of_step, 56)), (None, None));
        let mut mixed = tenth_body();
        for ip in subject.symbols["chain"].clone() {
            mixed.add(1, access(ip, ELSEWHERE, LOAD));
        }
        assert_eq!(answers(&report(mixed, 56)), (None, None));
    }
}
