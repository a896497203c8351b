// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names, from a real program that says where its own code and data are.

use crate::trace::*;
use ibs_analysis::{Location, Options, Report, Status};
use ibs_core::abi::ibs_op;
use ibs_trace::Mapping;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/report/subject.c");
const FUNCTION: &str = "grid::step(int)";
const BUILD: &str = "cc -O2 -g -Wl,--build-id=0xabcdef01 -o subject \"$SOURCE\"";

struct Subject {
    dir: TempDir,
    ip: u64,
    lines: [u32; 2],
    variables: [u64; 3],
    mappings: Vec<Mapping>,
}

fn shell(dir: &TempDir, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .env("SOURCE", SOURCE)
        .current_dir(dir);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn parse_mapping(line: &str) -> Mapping {
    let words: Vec<_> = line.split_whitespace().collect();
    let (start, end) = words[0].split_once('-').unwrap();
    let mut parsed = mapping(hex(start)..hex(end), &words[5..].join(" "));
    (parsed.writable, parsed.executable) = (words[1].contains('w'), words[1].contains('x'));
    parsed.offset = hex(words[2]);
    if parsed.path.ends_with("subject") {
        parsed.build_id = vec![0xab, 0xcd, 0xef, 0x01];
    }
    parsed
}

impl Subject {
    fn new(flags: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let output = shell(&dir, &format!("{BUILD} {flags}; ./subject"));
        let words: Vec<_> = output.split_whitespace().take(6).map(hex).collect();
        Self {
            dir,
            ip: words[1],
            lines: [words[0] as u32, words[2] as u32],
            variables: [words[3], words[4], words[5]],
            mappings: output.lines().skip(3).map(parse_mapping).collect(),
        }
    }

    fn path(&self) -> PathBuf {
        self.dir.path().join("subject")
    }

    fn code(&self) -> &Mapping {
        let mut mappings = self.mappings.iter();
        mappings
            .find(|m| (m.start..m.end).contains(&self.ip))
            .unwrap()
    }

    /// Keeps only the mappings that the driver would report for samples at `addresses`.
    fn report_lazily(&mut self, addresses: &[u64]) {
        let is_sampled = |m: &&Mapping| addresses.iter().any(|a| (m.start..m.end).contains(a));
        let mut kept = Vec::new();
        for sampled in self.mappings.iter().filter(is_sampled) {
            let is_below = |m: &&Mapping| m.end == sampled.start && !sampled.path.has_root();
            kept.push(sampled.clone());
            kept.extend(self.mappings.iter().find(is_below).cloned());
        }
        kept.iter_mut().for_each(|mapping| mapping.lazy = true);
        self.mappings = kept;
    }

    fn trace(&self) -> Trace {
        let mut trace = Trace::new(&zen(4));
        for mapping in &self.mappings {
            trace.event(mapping.clone());
        }
        trace
    }

    /// A report of one, two and three loads from the three variables.
    fn report(&self, options: &Options) -> Report {
        let mut trace = self.trace();
        for (index, &address) in self.variables.iter().enumerate() {
            trace.add(index + 1, access(self.ip, address, LOAD));
        }
        trace.report_with(options)
    }

    fn assert_named(&self, options: &Options) {
        let report = self.report(options);
        let frames = report.lines[0].location.frames.iter();
        let frames = frames.map(|f| (f.function.as_deref(), f.file.as_deref(), f.line));
        let expected = [
            (Some("inner"), Some(SOURCE), Some(self.lines[0])),
            (Some(FUNCTION), Some(SOURCE), Some(self.lines[1])),
        ];
        assert_eq!(Vec::from_iter(frames), expected);
        assert_eq!(report.functions[0].name.as_deref(), Some(FUNCTION));
        let variables = report
            .variables
            .iter()
            .map(|v| (&*v.name, v.size, v.traffic.accesses));
        let expected = [
            ("zeroed", 1 << 20, 3),
            ("initialised", 32, 2),
            ("constants", 32, 1),
        ];
        assert_eq!(Vec::from_iter(variables), expected);
        assert_eq!(report.pages[0].variable.as_deref(), Some("zeroed"));
        assert_eq!(
            (report.objects[0].status, report.objects[0].samples),
            (Status::Lines, 6)
        );
    }

    fn assert_nameless(&self, status: Status) {
        let report = self.report(&Options::default());
        assert_eq!(report.objects[0].status, status);
        assert_eq!(
            report.objects[0].problem.is_some(),
            status != Status::Stripped
        );
        assert!(report.lines[0].location.frames.is_empty() && report.variables.is_empty());
    }
}

#[test]
fn code_and_data_are_named_however_the_program_is_linked() {
    for flags in [
        "-fPIE -pie",
        "-no-pie",
        "-Wl,-z,noseparate-code",
        "-gz -gdwarf-4",
    ] {
        Subject::new(flags).assert_named(&Options::default());
    }
}

#[test]
fn a_binary_that_is_not_the_one_that_ran_gives_no_names() {
    let subject = Subject::new("");
    for (change, status) in [
        (&*format!("{BUILD} -Wl,--build-id=0x99"), Status::Rebuilt),
        ("echo text >subject", Status::Unreadable),
        ("rm subject", Status::Missing),
        ("mkfifo subject", Status::Unreadable),
    ] {
        shell(&subject.dir, change);
        subject.assert_nameless(status);
    }
}

#[test]
fn without_a_build_id_the_size_and_time_must_match() {
    let mut subject = Subject::new("-Wl,--build-id=none");
    subject.mappings.iter_mut().for_each(|m| m.build_id.clear());
    subject.assert_nameless(Status::Unverified);

    let file = fs::metadata(subject.path()).unwrap();
    for mapping in &mut subject.mappings {
        mapping.file_size = file.len();
        mapping.modified_ns = file.mtime() * 1_000_000_000 + file.mtime_nsec();
    }
    subject.assert_named(&Options::default());
    shell(&subject.dir, "touch -d 2001-01-01 subject");
    subject.assert_nameless(Status::Rebuilt);
}

#[test]
fn variables_are_named_from_the_mappings_of_code_alone() {
    let mut subject = Subject::new("");
    subject.mappings.retain(|mapping| mapping.executable);
    subject.assert_named(&Options::default());
}

#[test]
fn a_file_that_perf_did_not_identify_must_be_older_and_laid_out_alike() {
    const YEAR_2020_NS: i64 = 1_577_836_800_000_000_000;
    let mut subject = Subject::new("");
    for mapping in &mut subject.mappings {
        (mapping.build_id, mapping.mapped_before_ns) = (vec![], YEAR_2020_NS);
    }
    shell(&subject.dir, "touch -d 2021-01-01 subject");
    subject.assert_nameless(Status::Rebuilt);
    let mut vouched_for = Options::default();
    vouched_for.search.symfs = Some("/".into());
    subject.assert_named(&vouched_for);
    shell(&subject.dir, "touch -d 2019-01-01 subject");
    subject.assert_named(&Options::default());

    let other = "-static && touch -d 2019-01-01 subject";
    shell(&subject.dir, &format!("{BUILD} {other}"));
    subject.assert_nameless(Status::Rebuilt);
}

#[test]
fn a_separate_debug_file_is_found_by_build_id_or_link() {
    let subject = Subject::new("");
    let run = |script| shell(&subject.dir, script);
    run("objcopy --only-keep-debug subject apart; strip subject; mkdir -p .build-id/ab");
    subject.assert_nameless(Status::Stripped);

    let mut options = Options::default();
    options.search.debug_dirs = vec![subject.dir.path().into()];
    run("cp apart .build-id/ab/cdef01.debug");
    subject.assert_named(&options);

    run("objcopy --add-gnu-debuglink=apart subject");
    subject.assert_named(&Options::default());
    run("cc -g -Wl,--build-id=0x99 -o apart \"$SOURCE\"");
    subject.assert_nameless(Status::Stripped);
}

#[test]
fn symfs_finds_another_machines_files() {
    let mut subject = Subject::new("");
    for mapping in subject
        .mappings
        .iter_mut()
        .filter(|m| !m.build_id.is_empty())
    {
        mapping.path = "/subject (deleted)".into();
    }
    let mut options = Options::default();
    options.search.symfs = Some(subject.dir.path().into());
    subject.assert_named(&options);
}

#[test]
fn mappings_follow_fork_exec_dlclose_and_the_reuse_of_a_pid() {
    const CHILD: i32 = PID + 1;
    let subject = Subject::new("");
    let code = subject.code();
    let mut other = code.clone();
    (other.tsc, other.path) = (400, "/other.so".into());

    let object = |pid, tsc| {
        let mut trace = subject.trace();
        trace
            .add(
                1,
                ibs_op {
                    pid,
                    tsc,
                    ..op(subject.ip)
                },
            )
            .event(other.clone());
        trace.event(with!(Unmap {
            tsc: 300,
            pid: PID,
            start: code.start,
            end: code.end
        }));
        trace.event(with!(Exec {
            tsc: 500,
            pid: CHILD
        }));
        for tsc in [600, 200] {
            trace.event(with!(Fork {
                tsc: tsc,
                pid: CHILD,
                tid: CHILD,
                parent: PID
            }));
        }
        let object = trace.report().lines.remove(0).location.object;
        object.rsplit('/').next().unwrap().to_owned()
    };
    let parent = [299, 300, 400].map(|tsc| object(PID, tsc));
    assert_eq!(parent, ["subject", "[unknown]", "other.so"]);
    let child = [499, 500, 600].map(|tsc| object(CHILD, tsc));
    assert_eq!(child, ["subject", "[unknown]", "other.so"]);
}

#[test]
fn the_kernel_has_names_from_the_trace_but_not_from_another_boot() {
    const START: u64 = 0xffff_ffff_c000_0000;
    let report = |symbols| {
        let mut trace = Trace::new(&zen(4));
        trace.add(1, op(START + 8)).event(with!(Kernel {
            boot_id: "another".into()
        }));
        trace.event(with!(KernelSymbols { symbols: symbols }));
        trace.report()
    };
    let symbol = with!(KernelSymbol {
        start: START,
        end: START + 16,
        name: "ext4_read".into(),
        module: "ext4".into()
    });
    let named: Location = report(vec![symbol]).lines.remove(0).location;
    assert_eq!(
        (named.function(), &*named.object),
        (Some("ext4_read"), "[ext4]")
    );

    let nameless = report(Vec::new());
    assert_eq!(nameless.functions[0].name, None);
    assert!(nameless.objects[0]
        .problem
        .as_ref()
        .unwrap()
        .contains("another boot"));
}

#[test]
fn a_binary_that_is_loaded_into_a_freed_block_has_its_variables() {
    let subject = Subject::new("");
    let zeroed = subject.variables[2];
    let mut mappings = subject.mappings.iter();
    let tail = mappings.find(|m| (m.start..m.end).contains(&zeroed));
    let mut block = tail.unwrap().clone();
    assert_eq!(block.path, PathBuf::new());
    block.start = subject.mappings[0].start - 0x1000;

    let mut trace = Trace::new(&zen(4));
    trace.event(block);
    for mut mapping in subject.mappings.iter().cloned() {
        mapping.tsc = 1;
        trace.event(mapping);
    }
    trace.add(1, access(subject.ip, zeroed, LOAD));
    assert_eq!(trace.report().variables[0].name, "zeroed");
}

/// The variables that get a load from `address`.
fn variables_at(mut trace: Trace, address: u64) -> Vec<String> {
    trace.add(1, access(0x1000, address, LOAD));
    let variables = trace.report().variables.into_iter();
    variables.map(|variable| variable.name).collect()
}

#[test]
fn one_lazily_reported_mapping_is_enough_to_name_its_variables() {
    for flags in ["-fPIE -pie", "-no-pie", "-Wl,-z,noseparate-code", "-static"] {
        let mut subject = Subject::new(flags);
        let all = subject.mappings.clone();
        let names = ["constants", "initialised", "zeroed"];
        for (address, name) in subject.variables.into_iter().zip(names) {
            subject.mappings = all.clone();
            subject.report_lazily(&[address]);
            assert_eq!(variables_at(subject.trace(), address), [name], "{flags}");
        }
    }
}

#[test]
fn memory_where_a_closed_library_was_has_none_of_its_variables() {
    let mut subject = Subject::new("");
    let zeroed = subject.variables[2];
    subject.report_lazily(&[zeroed]);
    let bss = subject.mappings[0].clone();
    // The block starts where .bss did, above it, or within the library's data.
    for start in [bss.start, bss.start + 0x2000, bss.start - 0x1000] {
        let (mut trace, mut block) = (subject.trace(), bss.clone());
        (block.tsc, block.start) = (500, start);
        trace.event(block).event(with!(Unmap {
            tsc: 500,
            pid: PID,
            start: start - 0x1000,
            end: start
        }));
        assert_eq!(variables_at(trace, zeroed), [""; 0], "{start:#x}");
    }
}

#[test]
fn a_file_that_is_mapped_to_be_read_has_no_variables_and_is_no_binary() {
    let mut subject = Subject::new("");
    let constants = subject.variables[0];
    subject.report_lazily(&[constants]);
    let whole = &mut subject.mappings[0];
    (whole.start, whole.offset) = (whole.start - whole.offset, 0);
    assert_eq!(variables_at(subject.trace(), constants), [""; 0]);

    (subject.mappings[0].path, subject.mappings[0].build_id) = (SOURCE.into(), Vec::new());
    let mut trace = subject.trace();
    trace.add(1, access(0x1000, constants, LOAD));
    let report = trace.report();
    assert_eq!(
        (&*report.mappings[0].name, report.objects.len()),
        (SOURCE, 0)
    );
}

#[test]
fn a_guest_gets_none_of_the_hosts_names() {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    let subject = Subject::new("");
    let symbol = with!(KernelSymbol {
        start: KERNEL,
        end: KERNEL + 8,
        name: "schedule".into()
    });
    let mut trace = subject.trace();
    trace.event(with!(KernelSymbols {
        symbols: vec![symbol]
    }));
    for (ip, data) in [(subject.ip, subject.variables[1]), (KERNEL, KERNEL)] {
        let mut load = access(ip, data, LOAD);
        trace.add(1, load);
        load.kern_mode = 2;
        trace.add(5, load);
    }
    let report = trace.report();
    let functions = report.functions.iter();
    let functions = Vec::from_iter(functions.map(|f| (f.name.as_deref(), f.counts.samples)));
    assert_eq!(
        functions,
        [(None, 10), (Some(FUNCTION), 1), (Some("schedule"), 1)]
    );
    assert_eq!(report.functions[0].object, "[guest]");
    assert_eq!(report.recording.samplers[0].guest, 10);
    assert_eq!((report.totals.loads, report.traffic.accesses), (12, 2));
}

#[test]
fn a_fused_branch_is_at_its_jump_and_its_load_at_the_compare() {
    const FUSED_AND_MISPREDICTED: u64 = 1 << 39 | 1 << 37 | 1 << 36;
    let subject = Subject::new("-no-pie");
    let compare = hex(shell(&subject.dir, "nm subject | sed -n 's/ t compare$//p'").trim());
    let report = || {
        let mut trace = subject.trace();
        for (times, mut fused) in [(3, op(compare)), (2, miss(compare, 8, LOCAL_DRAM, 100))] {
            fused.op_data = FUSED_AND_MISPREDICTED;
            trace.add(times, fused);
        }
        trace.report()
    };
    let found = report();
    let [branch] = &found.branches[..] else {
        panic!("{:?}", found.branches)
    };
    assert_eq!(branch.location.function(), Some("jump"));
    assert!(!branch.location.branch_after);
    assert_eq!(branch.counts.mispredicted.count, 5);
    let load = &found.lines[0];
    assert_eq!(load.location.function(), Some("compare"));
    assert_eq!((load.counts.cycles, load.counts.mispredicted.of), (200, 0));
    assert_eq!(found.totals.samples, 5);

    fs::remove_file(subject.path()).unwrap();
    let found = report();
    assert!(found.branches[0].location.branch_after && !found.lines[0].location.branch_after);
}

#[test]
fn the_kernel_has_lines_from_a_vmlinux_with_its_build_id() {
    const MOVED_BY: u64 = 0xffff_ffff_8120_0000;
    let subject = Subject::new("-no-pie");
    let found = shell(&subject.dir, "mv subject vmlinux; nm vmlinux | grep 'T _Z'");
    let words = Vec::from_iter(found.split_whitespace());
    let line = |build_id: [u8; 4]| {
        let symbol = with!(KernelSymbol {
            start: hex(words[0]) + MOVED_BY,
            end: subject.ip + MOVED_BY + 1,
            name: words[2].into()
        });
        let mut trace = Trace::new(&zen(4));
        trace.add(1, op(subject.ip + MOVED_BY));
        trace.event(with!(Kernel {
            build_id: build_id.into()
        }));
        trace.event(with!(KernelSymbols {
            symbols: vec![symbol]
        }));
        let mut options = Options::default();
        options.search.debug_dirs = vec![subject.dir.path().into()];
        let location = trace.report_with(&options).lines.remove(0).location;
        assert_eq!(location.function(), Some(FUNCTION));
        location.frames[0].line
    };
    assert_eq!(line([0xab, 0xcd, 0xef, 0x01]), Some(subject.lines[0]));
    assert_eq!(line([0xab, 0xcd, 0xef, 0x02]), None);
}
